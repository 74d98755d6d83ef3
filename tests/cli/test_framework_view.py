"""What the command line says of a Framework that does something surprising."""

import asyncio

from framework_ctl.cli.jobs.framework_view import FrameworkView
from testbed.frameworks import FOREVER, code, framework, role
from testbed.world import in_world


@in_world
async def test_a_job_with_no_tasks_says_what_it_waits_for(world):
    job = await world.submit(framework(role("a", 0)))
    await asyncio.sleep(5)
    assert "taskNumber" in job.status["attemptStatus"]["message"]
    await job.edit(taskRoles=[role("a", 1)])
    assert code(await job.finished()) == 0


@in_world
async def test_a_missed_deadline_is_shown_as_a_failure(world):
    job = await world.submit(framework(role("a", 1, FOREVER), activeDeadlineSec=5))
    await job.finished()
    assert FrameworkView(job.raw).phase == "Failed"


@in_world
async def test_a_success_owns_up_to_failed_tasks(world):
    job = await world.submit(framework(role("a", 2, {"exit_code": 1}, failed=-1), role("b")))
    await job.finished()
    head = FrameworkView(job.raw).head
    assert (head.phase, head.message) == ("Succeeded", "2 failed task(s) reached no minFailedTaskCount")
