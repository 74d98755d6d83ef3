import asyncio

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP, EVENT, FRAMEWORK, POD
from testbed.frameworks import FOREVER, code, counts, framework, retries, role, tasks
from testbed.world import NAMESPACE, in_world


async def running(world, *roles, **spec):
    job = await world.submit(framework(*roles or [role(outcome=FOREVER)], **spec))
    await world.until(lambda: job.status and all(t["state"] == "AttemptRunning" for t in tasks(job.status)))
    return job


@in_world
async def test_a_short_job_costs_three_writes_and_leaves_nothing(world):
    status = await world.run(framework(name="my-job"))
    assert (status["state"], code(status)) == ("Completed", 0)
    assert status["runTime"] and tasks(status)[0]["attemptStatus"]["podUID"]
    assert world.started == ["my-job-a-0"]
    assert world.link.requests == [
        ("update", "Framework"),
        ("create", "ConfigMap"),
        ("create", "Pod"),
        ("update", "Framework"),
        ("delete", "Pod"),
        ("delete", "ConfigMap"),
        ("update", "Framework"),
    ]
    assert world.names(POD) == world.names(CONFIG_MAP) == []


@in_world
async def test_a_slow_job_costs_five_writes(world):
    await world.run(framework(role(outcome={"pending_seconds": 5, "seconds": 60})))
    assert world.link.requests.count(("update", "Framework")) == 5


@in_world
async def test_a_pod_gets_its_identity(world):
    worker = role("worker", 2, FOREVER)
    container = worker["task"]["pod"]["spec"]["containers"][0]
    container |= {
        "args": ["{{FC_POD_NAME}}/{{FC_TASK_INDEX}}/{{other}}"],
        "env": [{"name": "A", "value": "b"}],
    }
    job = await running(world, worker)
    pod, attempt = world.pod("job-worker-1"), job.status["attemptStatus"]
    container = pod["spec"]["containers"][0]
    env = {each["name"]: each.get("value") for each in container["env"]}
    assert container["args"] == ["job-worker-1/1/{{other}}"]
    assert pod["metadata"]["labels"] == {
        "FC_FRAMEWORK_NAME": "job",
        "FC_TASKROLE_NAME": "worker",
        "FC_TASK_INDEX": "1",
    }
    assert [owner["uid"] for owner in pod["metadata"]["ownerReferences"]] == [attempt["configMapUID"]]
    assert (
        env["FC_FRAMEWORK_ATTEMPT_INSTANCE_UID"] == attempt["instanceUID"] == f"0_{attempt['configMapUID']}"
    )
    assert env["FC_TASK_UID"] == tasks(job.status)[1]["instanceUID"]
    assert env["FC_TASK_ATTEMPT_INSTANCE_UID"] == "0_$(FC_POD_UID)"
    assert len(env) == 16 and list(env)[-1] == "A"


@in_world
async def test_create_waits_for_start(world):
    job = await world.submit(framework(executionType="Create"))
    await asyncio.sleep(1000)
    assert (job.status["state"], world.names(CONFIG_MAP)) == ("AttemptCreationPending", [])
    await job.edit(executionType="Start")
    assert code(await job.finished()) == 0


@pytest.mark.parametrize("requests_before", range(8))
@in_world
async def test_stop_at_every_moment(world, requests_before):
    job = await world.submit(framework(role(tasks=2, outcome=FOREVER), retryPolicy=retries(-2)))
    await asyncio.sleep(requests_before * 0.001 if requests_before < 7 else 10)
    await job.edit(executionType="Stop")
    status = await job.finished(within=5)
    assert (code(status), [code(task) for task in tasks(status)]) == (-210, [-220, -220])
    assert world.names(POD) == world.names(CONFIG_MAP) == []


@in_world
async def test_stop_ends_a_retry_delay_at_once(world):
    job = await world.submit(framework(role(outcome={"exit_code": 201}), retryPolicy=retries(0, fancy=True)))
    await world.until(lambda: job.status.get("state") == "AttemptCompleted")
    await job.edit(executionType="Stop")
    assert code(await job.finished(within=1)) == -210
    assert len(world.started) == 1


@in_world
async def test_a_conflicts_delay_is_drawn_once_and_survives_a_restart(world):
    outcomes = [{"exit_code": 201}, {}]
    job = await world.submit(framework(role(outcome=outcomes), retryPolicy=retries(0, fancy=True)))
    await world.until(lambda: job.status.get("state") == "AttemptCompleted")
    delay = job.status["retryPolicyStatus"]["retryDelaySec"]
    assert 60 <= delay <= 900
    await world.restart(
        frameworkMinRetryDelaySecForTransientConflictFailed=1,
        frameworkMaxRetryDelaySecForTransientConflictFailed=2,
    )
    status = await job.finished()
    first, second = world.kubelet.starts
    assert second.started - first.started == pytest.approx(delay, abs=1)
    assert (code(status), counts(status)) == (0, (1, 0))


@pytest.mark.parametrize("level", ["task", "framework"])
@pytest.mark.parametrize(
    ("policy", "exit_codes", "expected"),
    [
        (retries(0), [1], (1, 0, 0)),
        (retries(2), [1], (1, 2, 2)),
        (retries(2), [1, 0], (0, 1, 1)),
        (retries(-1), [1, 2, 3, 210, 0], (0, 4, 4)),
        (retries(-2, fancy=True), [0, 0, 210], (210, 2, 2)),
        (retries(1, fancy=True), [200, 1, 200, 2], (2, 3, 1)),
        (retries(5, fancy=True), [210], (210, 0, 0)),
        (retries(1), [200], (200, 1, 1)),
    ],
)
@in_world
async def test_retry_policies(world, level, policy, exit_codes, expected):
    outcomes = [{"exit_code": each} for each in exit_codes]
    if level == "task":
        (status,) = tasks(await world.run(framework(role(outcome=outcomes, retryPolicy=policy))))
    else:
        status = await world.run(framework(role(outcome=outcomes), retryPolicy=policy))
    assert (code(status), *counts(status)) == expected
    assert len(world.started) == expected[1] + 1


@pytest.mark.parametrize(
    ("roles", "expected", "trigger"),
    [
        ([role("a", 2, FOREVER), role("b", 2, succeeded=2)], 0, "b"),
        ([role("a", 2, FOREVER), role("b", 2, {"exit_code": 3}, failed=2)], 3, "b"),
        ([role("a", 2, {"exit_code": 3}, failed=3), role("b", 1, {"seconds": 9})], 0, "b"),
        ([role("a", 2, {"exit_code": 3}, failed=0), role("b", 0)], 0, "a"),
        ([role("a", 1, {"exit_code": 3, "seconds": 9}), role("b", 1, {"seconds": 5}, succeeded=1)], 0, "b"),
    ],
)
@in_world
async def test_completion_policies(world, roles, expected, trigger):
    status = await world.run(framework(*roles))
    assert code(status) == expected
    assert status["attemptStatus"]["completionStatus"]["trigger"]["taskRoleName"] == trigger
    assert {task["state"] for task in tasks(status)} == {"Completed"}


@in_world
async def test_a_pod_that_others_delete_is_replaced_only_when_it_is_gone(world):
    slow_to_stop = FOREVER | {"stop_seconds": 20}
    job = await running(world, role(outcome=[slow_to_stop, {}], retryPolicy=retries(0, fancy=True)))
    await world.delete(POD, "job-a-0")
    await asyncio.sleep(10)
    (task,) = tasks(job.status)
    assert (task["state"], code(task), len(world.started)) == ("AttemptDeleting", -101, 1)
    assert counts(tasks(await job.finished())[0]) == (1, 0)


@pytest.mark.parametrize("propagation", ["Foreground", "Background", "Orphan"])
@in_world
async def test_a_config_map_that_others_delete_ends_the_attempt_after_its_pods(world, propagation):
    job = await running(world, role(outcome=FOREVER | {"stop_seconds": 20}))
    await world.delete(CONFIG_MAP, "job-attempt", propagation=propagation)
    assert code(await job.finished()) == -100
    assert world.names(POD) == []


@in_world
async def test_a_pod_deleted_while_the_controller_is_down(world):
    job = await running(world)
    await world.crash()
    await world.delete(POD, "job-a-0", grace_seconds=0)
    await world.restart()
    assert code(await job.finished(within=5)) == -101


@pytest.mark.parametrize(("resource", "expected"), [(POD, -111), (CONFIG_MAP, -110)])
@in_world
async def test_what_never_reaches_the_cache_is_deleted(world, resource, expected):
    async def strip_labels(verb, kind, send):
        if (verb, kind) == ("create", resource):
            send.args[1]["metadata"]["labels"] = {}
        return await send()

    world.link.intercept = strip_labels
    began = world.clock()
    assert code(await world.run(framework(role(outcome=FOREVER)))) == expected
    assert 300 <= world.clock() - began < 340
    assert world.names(POD) == world.names(CONFIG_MAP) == []


@pytest.mark.parametrize("timeout", [None, 60])
@in_world
async def test_a_pod_on_a_lost_node(world, timeout):
    job = await running(
        world, role(outcome=FOREVER, retryPolicy=retries(1), podGracefulDeletionTimeoutSec=timeout)
    )
    await world.kubelet.__aexit__()
    await world.delete(POD, "job-a-0")
    await asyncio.sleep(45)
    await world.restart()
    # The timeout follows the pod's own 30 seconds of grace.
    await asyncio.sleep(43)
    assert counts(tasks(job.status)[0]) == (0, 0)
    await asyncio.sleep(4 if timeout else 100_000)
    assert counts(tasks(job.status)[0]) == ((1, 1) if timeout else (0, 0))
    assert world.link.requests.count(("create", "Pod")) == (2 if timeout else 1)


@pytest.mark.parametrize(
    "error", [ApiError(0, "", "connection reset"), ApiError(403, "Forbidden", "exceeded quota: compute")]
)
@in_world
async def test_a_passing_refusal_spends_no_retry(world, error):
    until = world.clock() + 100

    async def refuse(verb, resource, send):
        if (verb, resource) == ("create", POD) and world.clock() < until:
            raise error
        return await send()

    world.link.intercept = refuse
    job = await world.submit(framework())
    await asyncio.sleep(50)
    assert ("exceeded quota" in tasks(job.status)[0]["attemptStatus"].get("message", "")) == bool(
        error.status
    )
    status = await job.finished()
    assert (code(status), counts(tasks(status)[0]), len(world.started)) == (0, (0, 0), 1)


@pytest.mark.parametrize(("containers", "expected"), [([], -200), ("oops", -310)])
@in_world
async def test_an_invalid_pod_fails_its_task(world, containers, expected):
    status = await world.run(framework(role(pod={"spec": {"containers": containers}})))
    assert code(status) == expected
    assert "Failed to create Pod" in status["attemptStatus"]["completionStatus"]["diagnostics"]


@in_world
async def test_why_a_pod_waits_shows_in_status_and_events(world):
    job = await world.submit(framework(role(outcome={"pending_seconds": 1000})))
    await asyncio.sleep(5)
    waiting = {"name": "main", "state": {"waiting": {"reason": "ErrImagePull", "message": "no such image"}}}
    await world.store.patch(POD, NAMESPACE, "job-a-0", {"status": {"containerStatuses": [waiting]}}, "status")
    await asyncio.sleep(1)
    assert tasks(job.status)[0]["attemptStatus"]["message"] == "ErrImagePull: no such image"
    assert [event["reason"] for event in world.store.objects(EVENT)] == ["ErrImagePull"]


@in_world
async def test_nothing_is_created_for_a_framework_that_is_being_deleted(world):
    job = await running(world, role(outcome=FOREVER, retryPolicy=retries(-2)), retryPolicy=retries(-2))
    await world.store.patch(FRAMEWORK, NAMESPACE, "job", {"metadata": {"finalizers": ["example.com/hold"]}})
    await world.delete(FRAMEWORK, "job", propagation="Foreground")
    await asyncio.sleep(1000)
    assert job.raw and len(world.started) == 1
    assert world.names(POD) == world.names(CONFIG_MAP) == []


@in_world
async def test_a_completed_framework_is_deleted_after_its_retain_time(world):
    await world.restart(frameworkCompletedRetainSec=100)
    job = await world.submit(framework())
    await job.finished()
    await world.restart()
    await asyncio.sleep(98)
    assert job.raw
    await asyncio.sleep(3)
    assert job.raw is None
    assert not world.controller.loops[0].cache.records


@in_world
async def test_an_invalid_edit_leaves_the_pods_alone_and_stop_still_works(world):
    job = await running(world)
    await job.edit(taskRoles=[role(), role()])
    await asyncio.sleep(100)
    assert "two task roles are named 'a'" in job.status["attemptStatus"]["message"]
    assert world.pod("job-a-0")["status"]["phase"] == "Running"
    assert code(await world.run(framework(name="other"))) == 0
    await job.edit(executionType="Stop")
    assert code(await job.finished()) == -210


@in_world
async def test_a_reused_name_waits_for_the_old_frameworks_pods(world):
    await running(world, role(outcome=FOREVER | {"stop_seconds": 20}))
    await world.delete(FRAMEWORK, "job")
    assert code(await world.run(framework(role("b")))) == 0
    old, new = world.kubelet.starts
    assert old.ended <= new.started
