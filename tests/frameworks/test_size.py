"""Frameworks whose spec leaves little or no room for their status."""

import asyncio

import orjson
import pytest

from framework_ctl.api.resources import CONFIG_MAP, EVENT, POD
from framework_ctl.cli.jobs.framework_view import FrameworkView
from framework_ctl.local.store import MAX_OBJECT_BYTES
from testbed.frameworks import FOREVER, code, conditions, framework, retries, role, tasks
from testbed.world import in_world


def filler(job, spare):
    return "x" * (MAX_OBJECT_BYTES - len(orjson.dumps(job)) - spare)


def crowded(spare, *roles):
    job = framework(*roles, retryPolicy=retries(-1))
    job["spec"]["description"] = filler(job, spare)
    return job


@in_world
async def test_no_room_for_the_first_status_is_a_failure(world):
    job = await world.submit(crowded(3000, role("a", 2000)))
    status = await job.finished()
    assert code(status) == -260
    assert "too large" in status["attemptStatus"]["completionStatus"]["diagnostics"]
    assert conditions(status) == {"TooLarge": True, "Completed": True, "Failed": True}
    assert FrameworkView(job.raw).phase == "Failed"
    assert world.started == []


@pytest.mark.parametrize("restart", [False, True])
@in_world
async def test_a_running_job_that_outgrows_the_server_gives_up_its_pods(world, restart):
    job = await world.submit(crowded(8000, role("a", 2, FOREVER)))
    await world.until(lambda: job.status.get("state") == "AttemptRunning")
    await job.edit(taskRoles=[role("a", 2000, FOREVER)])
    await world.until(lambda: "TooLarge" in conditions(job.status))
    if restart:
        await world.restart()
    assert code(await job.finished()) == -260
    assert world.names(POD) == world.names(CONFIG_MAP) == []
    assert len(world.started) == 2


@in_world
async def test_compression_is_tried_first(world):
    status = await world.run(crowded(12_000, role("a", 40)))
    assert code(status) == 0
    assert len(tasks(status)) == 40


@pytest.mark.parametrize("spare", [400, 1200])
@in_world
async def test_with_no_room_for_the_error_an_event_tells_and_writes_stop(world, spare):
    await world.submit(crowded(spare, role("a", 2000)))
    await asyncio.sleep(60)
    assert "TooLarge" in [event["reason"] for event in world.store.objects(EVENT)]
    world.link.requests.clear()
    await asyncio.sleep(3600)
    assert world.link.requests == world.started == []
