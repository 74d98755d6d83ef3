"""Workflows are queued, run and deleted three times over. `WORKFLOWS` sets how many each time."""

import asyncio
import gc
import os
import sys
import types

from framework_ctl.api.resources import POD, WORKFLOW
from testbed.workflows import from_file, pod, workflow
from testbed.world import in_world

COUNT = int(os.environ.get("WORKFLOWS", 150))


def held_by(controller):
    """All that the controller can reach, short of the cluster and the event loop."""
    outside = (type, types.ModuleType, types.FunctionType, asyncio.AbstractEventLoop, asyncio.Future)
    seen, pending = {id(controller.cluster): None}, [controller]
    while pending:
        each = pending.pop()
        if id(each) not in seen and not isinstance(each, outside):
            seen[id(each)] = each
            pending += [*each, *each.values()] if type(each) is dict else gc.get_referents(each)
    return list(seen.values())


@in_world
async def test_nothing_is_left_of_deleted_workflows(world):
    await world.restart(resyncPeriodSec=0, parallelism=25)
    lock = {"synchronization": {"mutexes": [{"name": "{{workflow.name}}"}]}}
    shapes = [pod(outputs=from_file()), pod("main", {"exit_code": 1}), pod("main", {"seconds": 5}, **lock)]
    sizes, blocks = [], []
    for turn in range(3):
        names = [f"passing-{turn}-{index}" for index in range(COUNT)]
        for index, name in enumerate(names):
            await world.submit(workflow(shapes[index % 3], name=name))
        await asyncio.sleep(1)
        assert any(isinstance(each, str) and each in names for each in held_by(world.controller))
        # Some are deleted while they wait or run.
        for name in names[::10]:
            await world.delete(WORKFLOW, name)
        await asyncio.sleep(COUNT)
        assert all(each["status"].get("finishedAt") for each in world.store.objects(WORKFLOW))
        for name in world.names(WORKFLOW):
            await world.delete(WORKFLOW, name)
        await asyncio.sleep(COUNT)
        assert world.names(POD) == []
        held = held_by(world.controller)
        assert [each for each in held if isinstance(each, str) and "passing-" in each] == []
        sizes.append(sum(map(sys.getsizeof, held)))
        blocks.append(len(held))
    print(f"the controller holds {sizes} bytes in {blocks} objects")
    assert blocks[2] - blocks[0] < COUNT / 10
    # A dict's table grows in doublings, and keeps its size when it is emptied.
    assert sizes[2] < 2 * sizes[0]
