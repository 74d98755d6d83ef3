import asyncio
import json

import pytest

from framework_ctl.api.resources import POD
from framework_ctl.cli.main import main
from testbed.frameworks import after, framework, role
from testbed.world import in_world

NAMED = role()
NAMED["task"]["pod"]["spec"]["hostname"] = "mine"
RULE = {"action": "FailTask", "onReasons": ["Evicted"]}
BAD = [
    (framework(suspend="yes"), "expected true or false"),
    (framework(pendingTimeoutSec=0), "must be at least 1"),
    (framework(retryPolicy={"backoff": {"delaySec": 9, "maxDelaySec": 3}}), "maxDelaySec 3 is less than"),
    (framework(retryPolicy={"backoff": {"delaySec": 9, "jitter": 2}}), "must be at most 1"),
    (framework(retryPolicy={"backoff": {"delay": 9}}), "did you mean 'delaySec'"),
    (framework(failureRules=[{"action": "FailTask"}]), "needs onExitCodes, onReasons or onPodConditions"),
    (framework(failureRules=[RULE | {"action": "FailTasks"}]), "did you mean 'FailTask'"),
    (framework(failureRules=[RULE | {"roles": ["x"]}]), "there is no role 'x'"),
    (framework(failureRules=[RULE | {"onExitCodes": {"values": [0]}}]), "must be at least 1"),
    (
        framework(failureRules=[RULE | {"onExitCodes": {"values": [1], "containerName": "x"}}]),
        "no container 'x'",
    ),
    (framework(after(role("a"), b="Ready"), role("b")), "not a role listed before it"),
    (framework(after(role("a"), a="Ready")), "not a role listed before it"),
    (framework(NAMED, service=True), "sets its pods' hostname"),
    (framework(role("a" * 60), service=True), "too long for a DNS name"),
    (framework(torch={"roles": ["a", "a"]}), "a role is named twice"),
    (framework(role("a"), after(role("b"), a="Complete"), torch={}), "can't train together"),
    (framework(podGroup={"provider": "SchedulerPlugins", "queue": "q"}), "queue is for the provider Volcano"),
]


@pytest.mark.parametrize(("job", "words"), BAD, ids=[words for _, words in BAD])
@in_world
async def test_lint_and_the_object_name_the_cause(world, job, words, tmp_path, capsys):
    (tmp_path / "job.json").write_text(json.dumps(job))
    assert main(["lint", str(tmp_path / "job.json")]) == 2
    assert words in "".join(capsys.readouterr())
    submitted = await world.submit(job)
    await asyncio.sleep(5)
    assert words in submitted.status["attemptStatus"]["message"]
    assert world.names(POD) == []
