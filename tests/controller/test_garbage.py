"""The controller collects cycles rarely, so one that a sync made would keep a large job in memory."""

import asyncio
import gc

import pytest

from framework_ctl.nodes.plan import Plan
from testbed.frameworks import framework, role
from testbed.workflows import dag, step, steps, workflow
from testbed.world import in_world

LOOP = step("a", text="{{item}}", withSequence={"count": 5})
JOBS = {
    "framework": framework(role(tasks=5)),
    "steps": workflow(steps(LOOP, step("b", text="{{steps.a.outputs.result}}"))),
    "dag": workflow(dag(LOOP, step("b", text="{{tasks.a.outputs.result}}", depends="a"))),
}


def plans():
    return sum(type(each) is Plan for each in gc.get_objects())


@pytest.mark.parametrize("kind", JOBS)
@in_world
async def test_no_plan_outlives_its_job_without_the_collector(world, kind):
    gc.collect()
    gc.disable()
    try:
        before = plans()
        await world.run(JOBS[kind])
        await asyncio.sleep(5)
        assert len(world.started) >= 5
        assert plans() == before
    finally:
        gc.enable()
