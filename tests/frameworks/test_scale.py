import asyncio
import random

import pytest

from framework_ctl.api.resources import POD
from testbed.frameworks import FOREVER, code, framework, role, tasks
from testbed.kubelet import Outcome
from testbed.world import in_world

SLOW_TO_STOP = FOREVER | {"stop_seconds": 20}


@in_world
async def test_tasks_and_roles_come_and_go(world):
    job = await world.submit(framework(role("a", 3, FOREVER)))
    await asyncio.sleep(5)
    await job.edit(taskRoles=[role("a", 1, FOREVER), role("b", 2, FOREVER)])
    await asyncio.sleep(5)
    assert world.names(POD) == ["job-a-0", "job-b-0", "job-b-1"]
    await job.edit(taskRoles=[role("b", 2, FOREVER)])
    await asyncio.sleep(5)
    assert [task["attemptStatus"]["podName"] for task in tasks(job.status)] == ["job-b-0", "job-b-1"]
    assert (job.status["state"], len(world.started)) == ("AttemptRunning", 5)


@in_world
async def test_a_task_that_was_scaled_away_is_never_reused(world):
    job = await world.submit(framework(role("a", 2, SLOW_TO_STOP)))
    await asyncio.sleep(5)
    before = [task["instanceUID"] for task in tasks(job.status)]
    await job.edit(taskRoles=[role("a", 1, SLOW_TO_STOP)])
    await world.until(lambda: tasks(job.status)[1]["deletionPending"])
    await job.edit(taskRoles=[role("a", 2, SLOW_TO_STOP)])
    await asyncio.sleep(60)
    after = [task["instanceUID"] for task in tasks(job.status)]
    assert after[0] == before[0] and after[1] != before[1]
    old, new = (start for start in world.kubelet.starts if start.name == "job-a-1")
    assert old.ended <= new.started


@in_world
async def test_a_policy_edited_with_a_scale_down_ignores_the_removed_tasks(world):
    world.kubelet.script = lambda pod, _: (
        Outcome(1) if pod["metadata"]["name"] > "job-a-1" else Outcome(0, 50)
    )
    job = await world.submit(framework(role("a", 4, failed=4)))
    await asyncio.sleep(5)
    await job.edit(taskRoles=[role("a", 2, failed=2)])
    assert code(await job.finished()) == 0


@in_world
async def test_thousands_of_long_failures_still_fit(world):
    noise = random.Random(0)
    world.kubelet.script = lambda *_: Outcome(7, message=noise.randbytes(2000).hex())
    status = await world.run(framework(role("a", 2000, failed=2000)))
    assert code(status) == 7
    assert status["attemptStatus"]["taskRoleStatuses"] is None
    assert {code(task) for task in tasks(status)} == {7}
    assert max(len(task["attemptStatus"]["completionStatus"]["diagnostics"]) for task in tasks(status)) > 4000


@pytest.mark.parametrize("seed", range(10))
@in_world
async def test_a_rescale_touches_a_pod_only_after_clients_could_see_it(world, seed):
    """Edits follow each other faster than the controller's writes, so some take effect and some never do."""
    chance, shown, leaving = random.Random(seed), set(), set()
    job = await world.submit(framework(role("a", 3, SLOW_TO_STOP)))
    faults = []

    def audit(_):
        for task in tasks(job.status):
            shown.add(task["instanceUID"])
            if task["deletionPending"]:
                leaving.add(task["instanceUID"])
            elif task["instanceUID"] in leaving:
                faults.append(("reused", task))
        for pod in world.store.objects(POD):
            uid = pod["metadata"]["annotations"]["FC_TASK_UID"]
            if uid not in (leaving if "deletionTimestamp" in pod["metadata"] else shown):
                faults.append(("unannounced", pod))

    world.store.subscribe(audit)
    for _ in range(40):
        await asyncio.sleep(chance.choice([0, 0.0005, 0.001, 0.002, 0.6, 25]))
        await job.edit(taskRoles=[role("a", size := chance.randint(0, 4), SLOW_TO_STOP)])
    await asyncio.sleep(60)
    assert leaving and not faults
    assert [task["state"] for task in tasks(job.status)] == ["AttemptRunning"] * size
    assert len(world.names(POD)) == size
