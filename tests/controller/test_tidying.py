"""When the pods and results of finished steps are tidied up."""

import asyncio

from framework_ctl.api.resources import POD, TASK_RESULT
from testbed.workflows import pod, step, steps, workflow
from testbed.world import in_world


def chain(name):
    return workflow(steps(step("a"), step("b", text="{{steps.a.outputs.result}}")), name=name)


def untidy(world):
    held = [pod for pod in world.store.objects(POD) if pod["metadata"].get("finalizers")]
    return len(held), len(world.store.objects(TASK_RESULT))


@in_world
async def test_a_lone_workflow_is_tidied_at_its_end(world):
    await world.run(chain("wf"))
    await asyncio.sleep(0.1)
    assert untidy(world) == (0, 0)


@in_world
async def test_tidying_waits_for_a_pause_between_steps_but_not_for_ever(world):
    quick = [step(f"s{index}", "quick") for index in range(40)]
    await world.submit(workflow(steps(*quick, step("last", "slow")), pod("quick", {"seconds": 0.4})))
    await asyncio.sleep(9)
    assert untidy(world)[0] == len(world.started) > 20
    await asyncio.sleep(2)
    assert untidy(world)[0] < 5
    await world.until(lambda: len(world.started) == 41)
    await asyncio.sleep(1.1)
    assert untidy(world)[0] == 1


async def burst(world, seconds_a_write):
    async def slowly(verb, resource, send):
        await asyncio.sleep(seconds_a_write * (verb == "update"))
        return await send()

    world.link.intercept = slowly
    return [await world.submit(chain(f"wf{index}")) for index in range(200)]


@in_world
async def test_tidying_waits_for_the_end_of_a_rush(world):
    jobs = await burst(world, 0.2)
    await jobs[100].finished()
    assert untidy(world)[0] > 200
    for job in jobs:
        await job.finished()
    await asyncio.sleep(1.1)
    assert untidy(world) == (0, 0)


@in_world
async def test_tidying_does_not_wait_for_the_end_of_a_long_rush(world):
    jobs = await burst(world, 2)
    await jobs[150].finished()
    assert any(not pod["metadata"].get("finalizers") for pod in world.store.objects(POD))
    assert not jobs[-1].status
