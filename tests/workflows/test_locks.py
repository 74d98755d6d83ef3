import asyncio

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP, WORKFLOW
from testbed.workflows import nodes, phases, pod, step, steps, workflow
from testbed.world import NAMESPACE, in_world

SEMAPHORE = {"semaphores": [{"configMapKeyRef": {"name": "limits", "key": "n"}}]}
MUTEX = {"mutexes": [{"name": "m"}]}


async def limit(world, count):
    await world.store.create(
        CONFIG_MAP, {"metadata": {"name": "limits", "namespace": NAMESPACE}, "data": {"n": str(count)}}
    )


def locked(level, name, lock=SEMAPHORE, **spec):
    work = pod("work", {"seconds": 100})
    if level == "workflow":
        return workflow(work, name=name, synchronization=lock, **spec)
    return workflow(work | {"synchronization": lock}, name=name, **spec)


@pytest.mark.parametrize("level", ["workflow", "template"])
@pytest.mark.parametrize(("lock", "at_once"), [(SEMAPHORE, 3), (MUTEX, 1)])
@in_world
async def test_a_lock_admits_its_limit_and_no_more(world, level, lock, at_once):
    await limit(world, 3)
    jobs = [await world.submit(locked(level, f"wf{n}", lock)) for n in range(9)]
    for job in jobs:
        assert "synchronization" not in await job.finished()
    assert (len(world.started), world.most_at_once) == (9, at_once)
    assert world.clock() - world.kubelet.starts[0].started < 900 / at_once + 5


@pytest.mark.parametrize("level", ["workflow", "template"])
@in_world
async def test_a_holder_keeps_its_lock_across_a_restart(world, level):
    await limit(world, 1)
    await world.submit(locked(level, "z-holder"))
    await asyncio.sleep(5)
    waiter = await world.submit(locked(level, "a-waiter", priority=9))
    await asyncio.sleep(5)
    await world.restart()
    await asyncio.sleep(5)
    shown = waiter.status if level == "workflow" else nodes(waiter.status)["a-waiter"]
    assert (shown["phase"], shown["message"]) == ("Pending", "Waiting for default/ConfigMap/limits/n lock")
    await waiter.finished()
    assert world.most_at_once == 1


@in_world
async def test_priority_goes_before_age(world):
    for name, priority in [("first", 0), ("old", 0), ("young", 0), ("urgent", 5)]:
        last = await world.submit(locked("workflow", name, MUTEX, priority=priority))
        await asyncio.sleep(2)
    await last.finished()
    await asyncio.sleep(300)
    assert world.started == ["first", "urgent", "old", "young"]


@pytest.mark.parametrize("level", ["workflow", "template"])
@pytest.mark.parametrize("ending", ["Stop", "Terminate", "delete", "delete unseen"])
@in_world
async def test_no_slot_leaks(world, level, ending):
    jobs = []
    for name in ("holder", "waiter", "last"):
        jobs.append(await world.submit(locked(level, name, MUTEX)))
        await asyncio.sleep(2)
    for job in reversed(jobs[:2]):
        if ending == "delete unseen":
            await world.crash()
        await (world.delete(WORKFLOW, job.name) if "delete" in ending else job.edit(shutdown=ending))
        if "delete" not in ending:
            assert (await job.finished(within=1))["phase"] == "Failed"
    if ending == "delete unseen":
        await world.restart()
    assert (await jobs[2].finished(within=105))["phase"] == "Succeeded"
    assert world.started == ["holder", "last"]


@in_world
async def test_the_exit_handler_of_a_workflow_stopped_before_it_began_waits_for_the_lock(world):
    await world.submit(locked("workflow", "holder", MUTEX))
    await asyncio.sleep(2)
    waiter = await world.submit(locked("workflow", "waiter", MUTEX, onExit="work", shutdown="Stop"))
    assert (await waiter.finished())["phase"] == "Failed"
    assert (len(world.started), world.most_at_once) == (2, 1)


@in_world
async def test_a_steps_exit_hook_in_a_stopped_workflow_waits_for_the_lock(world):
    main = steps(step("a", "ask", hooks={"exit": {"template": "slow"}}))
    job = await world.submit(workflow(main, {"name": "ask", "suspend": {}}, synchronization=MUTEX))
    await asyncio.sleep(2)
    running = job.status
    await job.edit(shutdown="Terminate")
    await world.submit(locked("workflow", "holder", MUTEX))
    await asyncio.sleep(2)
    # A client sets it running again, with no lock, and it is stopped before it gets one.
    status = {key: value for key, value in running.items() if key != "synchronization"}
    await world.store.update(
        WORKFLOW, job.raw | {"spec": job.raw["spec"] | {"shutdown": "Stop"}, "status": status}
    )
    assert (await job.finished())["phase"] == "Failed"
    assert (len(world.started), world.most_at_once) == (2, 1)


@in_world
async def test_a_failed_write_that_took_a_lock_blocks_nobody_for_ever(world):
    async def refuse(verb, resource, send):
        if (verb, resource) == ("update", WORKFLOW) and refusals:
            raise refusals.pop()
        return await send()

    holder = await world.submit(locked("workflow", "holder", MUTEX))
    await asyncio.sleep(2)
    waiter = await world.submit(locked("workflow", "waiter", MUTEX))
    await asyncio.sleep(2)
    refusals, world.link.intercept = [ApiError(403, "Forbidden", "not now")], refuse
    await world.delete(WORKFLOW, holder.name)
    await asyncio.sleep(0.001)
    urgent = await world.submit(locked("workflow", "urgent", MUTEX, priority=5))
    assert [(await job.finished())["phase"] for job in (waiter, urgent)] == ["Succeeded"] * 2
    assert not refusals


@in_world
async def test_a_raised_limit_takes_effect(world):
    await limit(world, 0)
    job = await world.submit(locked("template", "wf"))
    await asyncio.sleep(100)
    await world.store.patch(CONFIG_MAP, NAMESPACE, "limits", {"data": {"n": "1"}})
    assert (await job.finished(within=135))["phase"] == "Succeeded"


@in_world
async def test_a_missing_limit_is_an_error(world):
    assert (
        "ConfigMap default/limits has no whole number"
        in (await world.run(locked("template", "wf")))["message"]
    )


@in_world
async def test_steps_of_one_workflow_share_a_lock_and_then_the_cache(world):
    memoize = {"key": "k", "cache": {"configMap": {"name": "cache"}}}
    work = pod("work", {"seconds": 10}, synchronization=MUTEX, memoize=memoize)
    status = await world.run(workflow(steps(step("a", "work", withSequence={"count": 5})), work))
    assert (set(phases(status).values()), len(world.started)) == ({"Succeeded"}, 1)


@in_world
async def test_two_locks_taken_in_either_order_do_not_deadlock(world):
    jobs = [
        await world.submit(locked("template", f"wf{n}", {"mutexes": [{"name": each} for each in order]}))
        for n, order in enumerate(["ab", "ba", "a", "b", "ab"])
    ]
    assert {(await job.finished())["phase"] for job in jobs} == {"Succeeded"}
    assert world.most_at_once == 2


@pytest.mark.parametrize("setting", ["parallelism", "namespaceParallelism"])
@in_world
async def test_the_controllers_own_limits(world, setting):
    await world.restart(**{setting: 2})
    jobs = [await world.submit(workflow(entrypoint="slow", name=f"wf{n}")) for n in range(6)]
    await asyncio.sleep(50)
    await world.restart()
    assert {(await job.finished())["phase"] for job in jobs} == {"Succeeded"}
    assert world.most_at_once == 2
