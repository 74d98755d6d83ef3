"""Faults that came of acting on a stale or unstored state, each in its smallest form."""

import asyncio

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CLAIM, FRAMEWORK, POD, WORKFLOW
from framework_ctl.api.times import stamp
from framework_ctl.controller.kinds import all_kinds
from framework_ctl.controller.loop import Controller
from framework_ctl.local.tasks import alongside
from testbed.frameworks import code, framework, role, tasks
from testbed.simulator import clients
from testbed.workflows import from_file, pod, workflow
from testbed.world import NAMESPACE, in_world


def hold_back(world, held, seconds, which=bool):
    """From the next restart, the cache of one kind is empty, and then its events are late."""
    listing, watch = world.link.list, world.link.watch

    async def list_nothing(resource, *arguments):
        async for page in listing(resource, *arguments):
            yield page._replace(items=[], resource_version="1") if resource == held else page

    async def watch_late(resource, *arguments):
        async for event in watch(resource, *arguments):
            if resource == held and which(event.object):
                await asyncio.sleep(seconds)
            yield event

    world.link.list, world.link.watch = list_nothing, watch_late


@in_world
async def test_claims_are_not_created_again_and_again_for_a_deleted_workflow(world):
    hold_back(world, WORKFLOW, 20)
    await world.restart()
    claim = {"metadata": {"name": "work"}, "spec": {"accessModes": ["ReadWriteOnce"]}}
    await world.submit(workflow(pod("slow", {"seconds": 100}), volumeClaimTemplates=[claim]))
    await world.until(lambda: world.started)
    await asyncio.sleep(5)
    await world.delete(WORKFLOW, "wf")
    await asyncio.sleep(1)
    assert world.link.requests.count(("create", CLAIM.kind)) == 1


@in_world
async def test_a_leftover_is_swept_only_once_the_stored_status_disowns_it(world):
    async def refuse_the_first(verb, resource, send):
        if (verb, resource) == ("create", POD) and not refused:
            refused.append(send)
            raise ApiError(422, "Invalid", "a policy refused it")
        if (verb, resource) == ("delete", POD):
            stored.append(tasks(job.status)[0]["state"])
        return await send()

    refused, stored, world.link.intercept = [], [], refuse_the_first
    job = await world.submit(framework(role(tasks=2, outcome={"seconds": 100}, failed=-1)))
    await asyncio.sleep(0.1)
    # As if an earlier request landed now.
    await refused[0]()
    await asyncio.sleep(5)
    assert stored == ["Completed"]


@in_world
async def test_a_pod_that_goes_before_its_framework_is_cached_is_not_started_again(world):
    job = await world.submit(framework(role(outcome={"seconds": 100})))
    await world.until(lambda: world.started)
    await world.crash()
    assert tasks(job.status)[0]["state"] == "AttemptCreationPending"
    hold_back(world, FRAMEWORK, 20)
    await world.restart()
    await world.delete(POD, "job-a-0", grace_seconds=0)
    await job.finished()
    assert world.started == ["job-a-0"]


@in_world
async def test_a_vanished_pod_does_not_make_us_adopt_another_instances_workflow(world):
    ours = {"workflows.argoproj.io/workflow": "wf"}
    theirs = {"workflows.argoproj.io/controller-instanceid": "other"}
    job = await world.submit(workflow(pod()) | {"metadata": {"name": "wf", "labels": theirs}})
    left = {"metadata": {"name": "left", "namespace": NAMESPACE, "labels": ours}}
    await world.store.create(POD, left | {"spec": {"containers": [{"name": "main", "image": "busybox"}]}})
    await world.delete(POD, "left", grace_seconds=0)
    await asyncio.sleep(5)
    assert (world.link.requests, job.status) == ([("get", WORKFLOW.kind)], {})


@in_world
async def test_a_controller_that_missed_a_retry_leaves_the_new_run_alone(world):
    hold_back(world, WORKFLOW, 50)
    await world.restart()
    job = await world.submit(workflow(pod("flaky", [{"exit_code": 1}, {"seconds": 5}], outputs=from_file())))
    await job.finished()
    await world.store.update(WORKFLOW, clients.retried(job.raw, stamp(world.clock())))
    second = Controller(world.store, all_kinds(world.config), world.config, clock=world.clock)
    async with alongside(second.run()):
        assert (await job.finished(30))["phase"] == "Succeeded"


@in_world
async def test_a_vanished_pod_is_not_adopted_in_place_of_its_successor(world):
    job = await world.submit(framework(role(outcome={"seconds": 100})))
    await world.until(lambda: world.started)
    await world.crash()
    await world.delete(POD, "job-a-0", grace_seconds=0)
    await world.restart()
    await world.until(lambda: len(world.started) == 2)
    await world.crash()
    hold_back(world, POD, 50, lambda pod: pod["metadata"]["uid"] == world.kubelet.starts[1].uid)
    await world.restart()
    assert code(await job.finished()) == 0
