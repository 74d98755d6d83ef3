"""Suspension, back-off, failure rules, timeouts, role order and conditions."""

import asyncio
from itertools import pairwise

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP, EVENT, POD
from testbed.frameworks import FOREVER, after, code, conditions, counts, framework, retries, role, tasks
from testbed.world import NAMESPACE, in_world


def gaps(world):
    return [round(b.started - a.started) for a, b in pairwise(world.kubelet.starts)]


@pytest.mark.parametrize("moment", [0, 0.001, 0.002, 0.003, 0.004, 0.005, 10])
@in_world
async def test_suspension_releases_the_pods_and_spends_no_retry(world, moment):
    job = await world.submit(framework(role(tasks=2, outcome={"seconds": 100, "stop_seconds": 5})))
    await asyncio.sleep(moment)
    await job.edit(suspend=True)
    await world.until(lambda: conditions(job.status).get("Suspended"))
    assert world.names(POD) == world.names(CONFIG_MAP) == []
    await world.restart()
    await asyncio.sleep(10_000)
    assert (job.status["state"], world.names(POD)) == ("AttemptCreationPending", [])
    await job.edit(suspend=False)
    status = await job.finished()
    assert (code(status), counts(status)[1], conditions(status)["Suspended"]) == (0, 0, False)
    assert world.names(EVENT) == []


@in_world
async def test_a_suspended_framework_can_be_stopped(world):
    job = await world.submit(framework(suspend=True))
    await asyncio.sleep(10)
    await job.edit(executionType="Stop")
    assert (code(await job.finished()), world.started) == (-210, [])


@pytest.mark.parametrize("edit", [{"suspend": True}, {"activeDeadlineSec": 20}])
@in_world
async def test_work_that_ended_while_the_controller_was_down_is_kept(world, edit):
    job = await world.submit(framework(role(outcome={"seconds": 10})))
    await asyncio.sleep(5)
    await world.crash()
    await asyncio.sleep(60)
    await job.edit(**edit)
    await world.restart()
    assert code(await job.finished()) == 0


@pytest.mark.parametrize("level", ["task", "framework"])
@pytest.mark.parametrize(("exit_code", "limit"), [(1, 4), (200, 0)])
@in_world
async def test_back_off(world, level, exit_code, limit):
    policy = retries(limit, fancy=True) | {"backoff": {"delaySec": 10, "factor": 3, "maxDelaySec": 100}}
    outcomes = [{"exit_code": exit_code}] * 4 + [{}]
    if level == "task":
        job = await world.submit(framework(role(outcome=outcomes, retryPolicy=policy)))
    else:
        job = await world.submit(framework(role(outcome=outcomes), retryPolicy=policy))
    await asyncio.sleep(25)
    await world.restart()
    assert code(await job.finished()) == 0
    assert gaps(world) == pytest.approx([10, 30, 90, 100], abs=1)


@in_world
async def test_jitter_spreads_the_retries_of_a_role(world):
    policy = retries(1) | {"backoff": {"delaySec": 100, "jitter": 0.5}}
    await world.run(framework(role(tasks=20, outcome=[{"exit_code": 1}, {}], retryPolicy=policy)))
    waits = {round(start.started - world.kubelet.starts[0].started) for start in world.kubelet.starts[20:]}
    assert len(waits) > 5 and 49 <= min(waits) < max(waits) <= 101


@in_world
async def test_a_resumption_does_not_lengthen_the_back_off(world):
    policy = retries(1) | {"backoff": {"delaySec": 10}}
    job = await world.submit(framework(role(outcome=[FOREVER, {"exit_code": 1}, {}]), retryPolicy=policy))
    for suspend in (True, False):
        await asyncio.sleep(5)
        await job.edit(suspend=suspend)
    assert (code(await job.finished()), counts(job.status)) == (0, (2, 1))
    assert gaps(world)[1] == pytest.approx(10, abs=1)


@pytest.mark.parametrize(
    ("action", "limits", "expected"),
    [
        ("RetryTask", 0, (0, (0, 0), (1, 0))),
        ("RetryFramework", 0, (0, (1, 0), (0, 0))),
        ("FailTask", 1, (0, (1, 1), (0, 0))),
        ("FailFramework", 5, (-240, (0, 0), (0, 0))),
        ("Count", 1, (0, (0, 0), (1, 1))),
    ],
)
@in_world
async def test_failure_rule_actions(world, action, limits, expected):
    rules = [{"action": each, "onExitCodes": {"values": [42]}} for each in (action, "FailFramework")]
    worker = role(outcome=[{"exit_code": 42}, {}], retryPolicy=retries(limits))
    status = await world.run(framework(worker, failureRules=rules, retryPolicy=retries(limits)))
    assert (code(status), counts(status), counts(tasks(status)[0])) == expected


@pytest.mark.parametrize(
    ("rule", "applies"),
    [
        ({"onExitCodes": {"values": [137], "containerName": "main"}}, True),
        ({"onExitCodes": {"values": [137], "containerName": "init"}}, False),
        ({"onExitCodes": {"values": [137], "operator": "NotIn"}}, False),
        ({"onExitCodes": {"values": [1], "operator": "NotIn"}}, True),
        ({"onReasons": ["OOMKilled"]}, True),
        ({"onReasons": ["Evicted"]}, True),
        ({"onReasons": ["ContainerUnrecognizedFailed"]}, True),
        ({"onReasons": ["Completed"]}, False),
        ({"onReasons": ["OOMKilled"], "onExitCodes": {"values": [1]}}, False),
        ({"onReasons": ["OOMKilled"], "roles": ["b"]}, False),
        ({"onPodConditions": ["Ready"]}, False),
    ],
)
@in_world
async def test_what_a_failure_rule_matches(world, rule, applies):
    worker = role(outcome={"exit_code": 137, "reason": "OOMKilled", "pod_reason": "Evicted"})
    worker["task"]["pod"]["spec"]["initContainers"] = [{"name": "init", "image": "busybox"}]
    job = framework(worker, role("b", 1, FOREVER), failureRules=[rule | {"action": "FailFramework"}])
    assert code(await world.run(job)) == (-240 if applies else 137)


@in_world
async def test_a_rule_that_ends_the_attempt_counts_before_the_failures_beside_it(world):
    rules = [{"action": "FailFramework", "onExitCodes": {"values": [42]}}]
    roles = (
        role("a", 1, {"exit_code": 1, "seconds": 5}),
        role("b", 1, {"exit_code": 42, "seconds": 5}, failed=-1),
    )
    status = await world.run(framework(*roles, failureRules=rules, retryPolicy=retries(3)))
    assert (code(status), counts(status)) == (-240, (0, 0))
    assert "(42)" in status["attemptStatus"]["completionStatus"]["diagnostics"]


@pytest.mark.parametrize("disrupted", [True, False])
@in_world
async def test_a_disruption_restarts_the_gang_at_no_cost(world, disrupted):
    rules = [{"action": "RetryFramework", "onPodConditions": ["DisruptionTarget"]}]
    job = await world.submit(
        framework(role(tasks=2, outcome=[FOREVER | {"stop_seconds": 5}, {}]), failureRules=rules)
    )
    await asyncio.sleep(5)
    if disrupted:
        marked = {"status": {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}}
        await world.store.patch(POD, NAMESPACE, "job-a-1", marked, "status")
    await world.delete(POD, "job-a-1")
    status = await job.finished()
    assert (code(status), counts(status)) == ((0, (1, 0)) if disrupted else (-101, (0, 0)))


@pytest.mark.parametrize("outcome", [FOREVER, {"exit_code": 1, "seconds": 30}, {"exit_code": 201}])
@in_world
async def test_the_deadline_spans_attempts_and_their_delays(world, outcome):
    await world.restart(frameworkMinRetryDelaySecForTransientConflictFailed=800)
    began = world.clock()
    job = await world.submit(
        framework(role(outcome=outcome), retryPolicy=retries(-2, True), activeDeadlineSec=100)
    )
    await asyncio.sleep(50)
    await world.restart()
    assert code(await job.finished()) == -250
    assert world.clock() - began == pytest.approx(100, abs=1)
    assert world.names(POD) == []


@pytest.mark.parametrize(
    ("held", "free"),
    [({"suspend": True}, {"suspend": False}), ({"executionType": "Create"}, {"executionType": "Start"})],
)
@in_world
async def test_the_deadline_does_not_run_while_the_framework_is_held(world, held, free):
    job = await world.submit(framework(role(outcome={"seconds": 90}), activeDeadlineSec=100, **held))
    await asyncio.sleep(1000)
    await job.edit(**free)
    assert code(await job.finished()) == 0


@pytest.mark.parametrize(("pending", "expected", "seconds"), [([1000], -330, 120), ([1000, 50], 0, 210)])
@in_world
async def test_the_pending_timeout(world, pending, expected, seconds):
    waits = iter([*pending, *pending])
    script = world.kubelet.script
    world.kubelet.script = lambda *pod: script(*pod)._replace(pending_seconds=next(waits), seconds=100)
    began = world.clock()
    status = await world.run(framework(role(failed=-1, retryPolicy=retries(1)), pendingTimeoutSec=60))
    assert (code(status), counts(tasks(status)[0])) == (expected, (1, 1))
    assert world.clock() - began == pytest.approx(seconds, abs=2)


@in_world
async def test_the_pending_timeout_covers_a_pod_that_a_quota_refuses(world):
    async def refuse(verb, resource, send):
        if (verb, resource) == ("create", POD):
            raise ApiError(403, "Forbidden", "exceeded quota: gpus")
        return await send()

    world.link.intercept = refuse
    job = await world.submit(framework(pendingTimeoutSec=60, executionType="Create"))
    await asyncio.sleep(500)
    await job.edit(executionType="Start")
    began = world.clock()
    status = await job.finished()
    assert (code(status), world.clock() - began) == (-330, pytest.approx(60, abs=1))
    assert "exceeded quota: gpus" in status["attemptStatus"]["completionStatus"]["diagnostics"]


@in_world
async def test_a_frameworks_own_retain_time_may_be_edited_after_it_completes(world):
    job = await world.submit(framework(completedRetainSec=100))
    before = tasks(await job.finished())
    await job.edit(completedRetainSec=200)
    await world.restart()
    await asyncio.sleep(198)
    assert (job.status["observedGeneration"], tasks(job.status)) == (2, before)
    await asyncio.sleep(3)
    assert job.raw is None


@in_world
async def test_roles_start_in_order(world):
    job = await world.submit(
        framework(
            role("data", 2, {"seconds": 10}),
            after(role("master", 1, {"pending_seconds": 7, "seconds": 100}), data="Complete"),
            after(role("worker", 2, {"seconds": 5}), master="Ready"),
        )
    )
    await asyncio.sleep(5)
    assert job.status["attemptStatus"]["message"] == "Waiting: role master starts when role data is Complete"
    assert code(await job.finished()) == 0
    assert [name.split("-")[1] for name in world.started] == ["data", "data", "master", "worker", "worker"]
    assert (gaps(world), world.names(EVENT)) == ([0, 17, 0, 0], [])


@in_world
async def test_a_running_role_is_not_ready_until_its_pods_say_so(world):
    job = await world.submit(framework(role("a", 1, {"pending_seconds": 1e6}), after(role("b"), a="Ready")))
    for ready in ("False", "True"):
        await asyncio.sleep(5)
        assert world.started == []
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}
        await world.store.patch(POD, NAMESPACE, "job-a-0", {"status": status}, "status")
    await world.until(lambda: world.started == ["job-b-0"], within=1)
    assert job.status["attemptStatus"]["taskRoleStatuses"][1]["releaseTime"]


@in_world
async def test_a_released_role_is_retried_though_its_dependency_has_since_failed(world):
    late = role("b", 1, [{"exit_code": 1, "seconds": 50}, {}], retryPolicy=retries(1))
    status = await world.run(
        framework(role("a", 1, {"exit_code": 1, "seconds": 9}, failed=-1), after(late, a="Ready"))
    )
    assert (code(status), world.started.count("job-b-0")) == (0, 2)


@pytest.mark.parametrize("needed", ["Ready", "Complete"])
@in_world
async def test_a_role_that_can_never_start_fails_the_attempt(world, needed):
    status = await world.run(framework(role("a", 1, {"exit_code": 3}, failed=-1), after(role("b"), a=needed)))
    assert (code(status), world.started) == (-340, ["job-a-0"])


@in_world
async def test_conditions_follow_the_job(world):
    job = await world.submit(framework(role(outcome={"seconds": 100, "exit_code": 3})))
    await asyncio.sleep(5)
    assert (conditions(job.status), job.status["observedGeneration"]) == ({"Running": True}, 1)
    await job.edit(activeDeadlineSec=-5)
    await asyncio.sleep(5)
    assert (conditions(job.status)["InvalidSpec"], job.status["observedGeneration"]) == (True, 2)
    assert "spec.activeDeadlineSec: must be at least 1" in job.status["conditions"][-1]["message"]
    await job.edit(activeDeadlineSec=None)
    status = await job.finished()
    assert conditions(status) == {"Running": False, "InvalidSpec": False, "Completed": True, "Failed": True}
    assert (status["observedGeneration"], len(world.started)) == (3, 1)


@in_world
async def test_an_invalid_spec_shortens_no_retain_time(world):
    await world.restart(frameworkCompletedRetainSec=10)
    job = await world.submit(framework(completedRetainSec=100, executionType="Stop", suspend="typo"))
    await asyncio.sleep(50)
    await job.edit(completedRetainSec="200")
    await asyncio.sleep(100)
    assert conditions(job.status)["InvalidSpec"]
    await job.edit(completedRetainSec=200)
    await asyncio.sleep(48)
    assert job.raw
    await asyncio.sleep(4)
    assert job.raw is None
