"""When the pods and results of finished steps are tidied up."""

import asyncio

from framework_ctl.api.resources import POD, TASK_RESULT
from testbed.workflows import step, steps, workflow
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
async def test_in_a_rush_tidying_waits_ten_seconds(world):
    jobs = [await world.submit(chain(f"wf{index}")) for index in range(200)]
    for job in jobs:
        await job.finished()
    await asyncio.sleep(5)
    assert untidy(world)[0] > 200
    await asyncio.sleep(5.5)
    assert untidy(world) == (0, 0)
