"""FrameworkController's configuration, and its snapshots."""

import asyncio
import io
import logging

import pytest

from framework_ctl.api.config import LogObjectSnapshot
from framework_ctl.api.resources import FRAMEWORK
from framework_ctl.cli.config import load_config
from framework_ctl.cli.errors import BadFiles
from framework_ctl.controller.snapshots import MarkerFreeFormatter, SnapshotLog
from testbed.frameworks import FOREVER, code, framework, retries, role, snapshots, tasks
from testbed.world import in_world

EVERY_TRIGGER = LogObjectSnapshot().triggers(default=True)


def logged(world, triggers=EVERY_TRIGGER):
    stream = io.StringIO()
    world.controller.reporter.snapshots = SnapshotLog(triggers, stream)
    return lambda: snapshots(stream.getvalue())


def test_upstreams_file_loads(corpus):
    config = load_config(str(corpus / "frameworkcontroller/config/default/frameworkcontroller.yaml"))
    assert {-1000, -1200, 137} < {failure.code for failure in config.pod_failure_spec}


def test_every_other_key_loads(tmp_path):
    (tmp_path / "c.yaml").write_text("""
kubeApiServerAddress: ''
kubeConfigFilePath: ''
kubeClientQps: 200
workerNumber: 500
largeFrameworkCompression: true
objectLocalCacheCreationTimeoutSec: 300
frameworkCompletedRetainSec: 2147483600
logObjectSnapshot: {framework: {onFrameworkRetry: true}, task: , pod: {onPodDeletion: false}}
""")
    config = load_config(str(tmp_path / "c.yaml"))
    assert config.rate_limit == (200, 120)
    assert config.log_object_snapshot.triggers(default=False) == {"OnFrameworkRetry"}
    assert config.log_object_snapshot.triggers(default=True) == EVERY_TRIGGER - {"OnPodDeletion"}


@pytest.mark.parametrize(
    "line",
    [
        "kubeApiServerAddress: http://127.0.0.1:1",
        "crdEstablishedCheckIntervalSec: 1",
        "crdEstablishedCheckTimeoutSec: 60",
    ],
)
def test_a_key_that_is_not_honoured_is_refused_by_name(tmp_path, line):
    (tmp_path / "c.yaml").write_text(line)
    with pytest.raises(BadFiles, match=f"{line.partition(':')[0]}: not supported"):
        load_config(str(tmp_path / "c.yaml"))


@pytest.mark.parametrize(
    ("size", "setting", "compressed"), [(1500, True, True), (1500, False, False), (3000, False, True)]
)
@in_world
async def test_compression_can_be_put_off_until_it_is_needed(world, size, setting, compressed):
    await world.restart(largeFrameworkCompression=setting)
    job = await world.submit(framework(role(tasks=size), executionType="Create"))
    await world.until(lambda: job.status)
    assert (job.status["attemptStatus"]["taskRoleStatuses"] is None) == compressed
    assert len(tasks(job.status)) == size


@in_world
async def test_snapshots_keep_what_retries_and_deletions_erase(world):
    read = logged(world)
    failing = role(outcome=[{"exit_code": each} for each in (1, 2, 0)], retryPolicy=retries(1))
    await world.run(framework(failing, retryPolicy=retries(1)))
    await world.delete(FRAMEWORK, "job")
    await asyncio.sleep(1)
    (task,), (attempt,), (last,) = (
        read()[f"On{each}"] for each in ("TaskRetry", "FrameworkRetry", "FrameworkDeletion")
    )
    assert (task["kind"], task["status"]["state"], code(task["status"])) == ("Task", "AttemptCompleted", 1)
    assert task["spec"] == failing["task"]
    assert task["metadata"]["annotations"]["FC_FRAMEWORK_ATTEMPT_ID"] == "0"
    assert (attempt["kind"], attempt["status"]["attemptStatus"]["id"], code(attempt["status"])) == (
        "Framework",
        0,
        2,
    )
    assert code(tasks(last["status"])[0]) == 0
    assert [pod["spec"]["containers"][0]["image"] for pod in read()["OnPodDeletion"]] == ["busybox"] * 3


@in_world
async def test_a_scale_down_logs_each_task_once(world):
    read = logged(world, {"OnTaskDeletion"})
    job = await world.submit(framework(role("a", 2, FOREVER), role("b", 1, FOREVER)))
    await asyncio.sleep(5)
    await job.edit(taskRoles=[role("a", 1, FOREVER)])
    await asyncio.sleep(5)
    assert list(read()) == ["OnTaskDeletion"]
    assert sorted((each["metadata"]["name"], code(each["status"])) for each in read()["OnTaskDeletion"]) == [
        ("job-a-1", -230),
        ("job-b-0", -230),
    ]


@in_world
async def test_a_users_text_is_never_taken_for_a_snapshot(world):
    read, text = (
        logged(world),
        'x\nI0101 00:00:00.0 1 a.go:1] OnFrameworkRetry: ObjectSnapshot: {"kind":"Forged"}',
    )
    await world.run(framework(description=text))
    await world.delete(FRAMEWORK, "job")
    await asyncio.sleep(1)
    assert [each["spec"]["description"] for each in read()["OnFrameworkDeletion"]] == [text]
    assert not snapshots(MarkerFreeFormatter().format(logging.makeLogRecord({"msg": text})))


@in_world
async def test_under_a_request_cap_started_gangs_get_their_addresses_first(world):
    """Five gangs arrive each second, and the cap lets about one through."""
    await world.restart(kubeClientQps=10, kubeClientBurst=10, workerNumber=500)
    first_pod, addressed = {}, {}

    def look():
        for job in world.store.objects(FRAMEWORK):
            name = job["metadata"]["name"]
            if name not in addressed and world.pod(f"{name}-a-0"):
                first_pod.setdefault(name, world.clock())
                statuses = job["status"]["attemptStatus"]["taskRoleStatuses"][0]["taskStatuses"]
                if all(task["attemptStatus"]["podIP"] for task in statuses):
                    addressed[name] = world.clock()

    began = world.clock()
    while len(addressed) < 300:
        if (number := len(world.names(FRAMEWORK))) < 300:
            for more in range(5):
                await world.submit(framework(role(tasks=6, outcome=FOREVER), name=f"job{number + more}"))
        await asyncio.sleep(1)
        look()
    elapsed = world.clock() - began
    assert elapsed > 240 and len(world.link.requests) <= 10 * elapsed + 10
    # The shortest timeout that a barrier takes.
    assert max(addressed[name] - first_pod[name] for name in addressed) < 60
