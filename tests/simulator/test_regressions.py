"""Faults that the simulator has found, each in its smallest form."""

import asyncio

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP, FRAMEWORK, POD, TASK_RESULT, WORKFLOW
from framework_ctl.api.times import stamp
from framework_ctl.controller.children import Children
from framework_ctl.controller.queue import Rank, WorkQueue
from testbed.frameworks import code, framework, retries, role
from testbed.simulator import clients
from testbed.workflows import dag, from_file, nodes, phases, pod, step, steps, text_of, workflow
from testbed.world import NAMESPACE, in_world


@in_world
async def test_a_timer_too_short_for_the_clock_lets_time_pass(world):
    queue, loop = WorkQueue(lambda key: Rank.STARTED, crowd=1), asyncio.get_running_loop()
    queue.add(("a", "b"))
    due = loop.time() + 1e-7
    queue.done(await queue.get(), due - loop.time())
    await asyncio.sleep(0)
    await queue.get()
    assert loop.time() >= due


@in_world
async def test_a_creation_that_lands_late_does_not_run_a_task_again(world):
    late = []

    async def delay_the_first(verb, resource, send):
        if (verb, resource) == ("create", POD) and not late:
            late.append(send)
            raise ApiError(504, "Timeout", "it may yet complete")
        return await send()

    world.link.intercept = delay_the_first
    job = await world.submit(framework(*(role(name, 1, {"seconds": 100}, failed=-1) for name in "ab")))
    await asyncio.sleep(5)
    if world.pod("job-a-0"):
        await world.delete(POD, "job-a-0")
    await asyncio.sleep(5)
    await late[0]()
    await job.finished()
    assert sorted(world.started) == ["job-a-0", "job-b-0"]


@in_world
async def test_an_old_listing_of_a_pod_that_is_being_deleted_raises_nothing(world):
    job = await world.submit(framework(role(outcome={"seconds": 100, "stop_seconds": 20})))
    await asyncio.sleep(5)
    old, version = world.pod("job-a-0"), world.pod("job-a-0")["metadata"]["resourceVersion"]
    await job.edit(executionType="Stop")
    await asyncio.sleep(5)
    listing, watch = world.link.list, world.link.watch

    async def list_from_the_past(resource, *arguments):
        async for page in listing(resource, *arguments):
            yield (
                page._replace(items=[old], resource_version=version)
                if resource == POD and page.items
                else page
            )

    async def watch_slowly(*arguments):
        await asyncio.sleep(1)
        async for event in watch(*arguments):
            yield event

    world.link.list, world.link.watch = list_from_the_past, watch_slowly
    await world.restart()
    assert (await job.finished())["state"] == "Completed"


@in_world
async def test_a_stopped_step_with_no_node_keeps_its_verdict_when_a_client_erases_it(world):
    async def erase_after_the_deletion(verb, resource, send):
        reply = await send()
        if (verb, resource) == ("delete", POD):
            await world.store.update(WORKFLOW, clients.erased(job.raw))
        return reply

    async def never_schedule(_):
        await asyncio.sleep(1e6)

    world.kubelet._schedule, world.link.intercept = never_schedule, erase_after_the_deletion
    job = await world.submit(workflow(pod()))
    await asyncio.sleep(5)
    await job.edit(shutdown="Terminate")
    await asyncio.sleep(5)
    assert (job.status["phase"], world.names(POD)) == ("Failed", [])


@in_world
async def test_a_step_is_memoized_in_one_write_after_the_clock_has_gone_back(world):
    memoize = {"key": "k", "cache": {"configMap": {"name": "cache"}}}
    job = await world.submit(workflow(pod("slow", {"seconds": 100}, outputs=from_file(), memoize=memoize)))
    await asyncio.sleep(5)
    clock = world.clock
    world.clock = lambda: clock() - 120
    await world.restart()
    assert (await job.finished())["phase"] == "Succeeded"
    assert ("patch", "ConfigMap") not in world.link.requests


async def resubmitted(world, job):
    job = await world.submit(job)
    assert (await job.finished())["phase"] == "Failed"
    again = clients.resubmitted(job.raw, stamp(world.clock()))
    await world.delete(WORKFLOW, "wf")
    await asyncio.sleep(1)
    world.kubelet.starts.clear()
    return await (await world.submit(again)).finished()


ONCE_FAILING = pod("flaky", [{"exit_code": 1, "seconds": 5}, {"seconds": 5}])


@pytest.mark.parametrize(
    ("main", "limit"),
    [
        (dag(step("a", "flaky"), step("b", "flaky", depends="a.Failed || a.Succeeded")), {}),
        (steps(step("a", "flaky", continueOn={"failed": True}), step("b", "flaky")), {}),
        (steps([step("a", "flaky"), step("b", "flaky")]), {"parallelism": 1}),
        (steps([step("a", "flaky"), step("b", "flaky")], parallelism=1), {}),
    ],
    ids=["depends", "steps", "parallelism", "a template's parallelism"],
)
@in_world
async def test_a_memoized_resubmission_keeps_to_order_and_limits(world, main, limit):
    status = await resubmitted(world, workflow(main, ONCE_FAILING, **limit))
    first, second = world.kubelet.starts
    assert (status["phase"], first.ended <= second.started) == ("Succeeded", True)


@in_world
async def test_a_memoized_resubmission_counts_what_it_reuses_as_succeeded(world):
    main = dag(
        step("a"),
        step("items", "make", text="{{item}}", withItems=["x", "y"]),
        step("b", "flaky", text="{{tasks.items.outputs.parameters.out}}", depends="a.Succeeded && items"),
    )
    status = await resubmitted(world, workflow(main, ONCE_FAILING, pod("make", outputs=from_file())))
    assert (phases(status)["b"], text_of(nodes(status)["b"]), len(world.started)) == (
        "Succeeded",
        '["x","y"]',
        1,
    )


@in_world
async def test_a_workflow_that_fails_before_it_starts_is_deleted_after_its_ttl(world):
    job = await world.submit(
        workflow(pod(), entrypoint="missing", ttlStrategy={"secondsAfterCompletion": 10})
    )
    assert (await job.finished())["phase"] == "Failed"
    await asyncio.sleep(11)
    assert job.raw is None


def test_a_reply_that_a_listing_overtook_revives_nothing():
    children = Children()
    children.missing(POD, lambda name: False, 9)
    for name, version in (("before", "7"), ("after", "10")):
        children.answered(POD, name, {"metadata": {"uid": name, "resourceVersion": version}}, awaited=True)
    assert {name: seen.gone for name, seen in children.seen[POD].items()} == {"before": True, "after": False}


@in_world
async def test_a_pod_that_ends_during_an_invalid_edit_is_still_collected(world):
    job = await world.submit(
        workflow(steps(step("a", "slow"), step("b")), podGC={"strategy": "OnPodCompletion"})
    )
    await asyncio.sleep(5)
    await job.edit(mistyped=True)
    await asyncio.sleep(200)
    await job.edit(mistyped=None)
    await asyncio.sleep(5)
    assert (job.status["phase"], world.names(POD)) == ("Succeeded", [])


@in_world
async def test_a_task_that_ends_and_is_deleted_during_an_invalid_edit_keeps_its_outcome(world):
    job = await world.submit(framework(role(outcome={"seconds": 10})))
    await asyncio.sleep(5)
    await job.edit(mistyped=True)
    await asyncio.sleep(10)
    await world.delete(POD, "job-a-0")
    await asyncio.sleep(5)
    await job.edit(mistyped=None)
    assert code(await job.finished()) == 0


@in_world
async def test_a_retry_that_is_stopped_in_the_queue_leaves_no_node_running(world):
    await world.restart(parallelism=1)
    job = await world.submit(workflow(steps(step("a", "fail"))))
    await job.finished()
    await world.submit(workflow(steps(step("a", "slow")), name="other"))
    await asyncio.sleep(5)
    await world.store.update(WORKFLOW, clients.retried(job.raw, stamp(world.clock())))
    await asyncio.sleep(5)
    assert job.status["phase"] == "Pending"
    await job.edit(shutdown="Stop")
    assert phases(await job.finished(), "Steps") == {"wf": "Failed"}


@in_world
async def test_a_step_that_is_stopped_as_it_is_memoized_raises_nothing(world):
    async def slow_cache(verb, resource, send):
        await asyncio.sleep(20 if (verb, resource) == ("get", CONFIG_MAP) and world.started else 0)
        return await send()

    world.link.intercept = slow_cache
    memoize = {"key": "k", "cache": {"configMap": {"name": "cache"}}}
    status = await world.run(workflow(steps(step("a"), step("b")), pod(memoize=memoize, timeout="5s")))
    await asyncio.sleep(1)
    assert phases(status)["a"] == "Succeeded"


@in_world
async def test_an_absence_that_the_watch_overtook_does_not_hide_a_newer_object(world):
    async def answer_slowly(verb, resource, send):
        try:
            return await send()
        finally:
            if (verb, resource) == ("get", TASK_RESULT):
                await world.report("wf", out="late")
                await asyncio.sleep(1)

    world.link.intercept = answer_slowly
    await world.run(workflow(pod("late", silent=True, outputs=from_file())))
    await asyncio.sleep(5)
    assert world.names(TASK_RESULT) == []


@in_world
async def test_a_pod_that_the_watch_shows_after_the_sync_is_not_asked_for_again(world):
    async def hold_back(verb, resource, send):
        if (verb, resource) == ("create", POD) and not held:
            held.append(send)
            await asyncio.sleep(1e6)
        if (verb, resource) == ("get", FRAMEWORK):
            await held[0]()
            await asyncio.sleep(5)
            await world.delete(POD, "job-a-0")
            await asyncio.sleep(0.1)
        return await send()

    held, world.link.intercept = [], hold_back
    job = await world.submit(framework())
    await asyncio.sleep(0.1)
    await world.restart()
    assert (code(await job.finished()), world.started) == (0, ["job-a-0"])


@in_world
async def test_a_framework_waits_for_the_pods_of_an_earlier_one_of_its_name(world):
    job = await world.submit(framework(role("old", outcome={"seconds": 100, "stop_seconds": 20})))
    await asyncio.sleep(5)
    # Its ConfigMap does not wait for a pod that it doesn't know.
    await world.store.patch(POD, NAMESPACE, "job-old-0", {"metadata": {"ownerReferences": None}})
    await world.delete(FRAMEWORK, "job")
    await world.delete(POD, "job-old-0")
    await world.submit(framework())
    await job.finished()
    old, new = world.kubelet.starts
    assert old.ended is not None and old.ended <= new.started


@in_world
async def test_a_long_outage_does_not_fail_a_workflow_that_reads_a_config_map(world):
    back = world.clock() + 600

    async def be_down(verb, resource, send):
        if world.clock() < back:
            raise ApiError(503, "ServiceUnavailable", "the server is restarting")
        return await send()

    world.link.intercept = be_down
    assert (await world.run(workflow(pod())))["phase"] == "Succeeded"


@in_world
async def test_a_server_that_has_yet_to_read_its_roles_costs_no_attempt(world):
    ready = world.clock() + 3

    async def know_no_roles(verb, resource, send):
        if (verb, resource) == ("create", POD) and world.clock() < ready:
            raise ApiError(403, "Forbidden", 'User "controller" cannot create resource "pods"')
        return await send()

    world.link.intercept = know_no_roles
    assert code(await world.run(framework())) == 0


@in_world
async def test_a_partial_result_never_replaces_the_complete_one(world):
    async def hang(verb, resource, send):
        await asyncio.sleep(1e6 if (verb, resource) == ("create", CONFIG_MAP) else 0)
        return await send()

    memoize = {"key": "k", "cache": {"configMap": {"name": "cache"}}}
    world.link.intercept = hang
    job = await world.submit(
        workflow(pod("late", {"seconds": 7}, silent=True, outputs=from_file(), memoize=memoize))
    )
    for complete, value in ((True, "whole"), (False, "partial")):
        await asyncio.sleep(5)
        await world.report("wf", complete=complete, out=value)
    world.link.intercept = lambda verb, resource, send: send()
    await world.restart()
    assert nodes(await job.finished())["wf"]["outputs"]["parameters"][0]["value"] == "whole"


@pytest.mark.parametrize("whole", [True, False], ids=["the Workflow's", "a template's"])
@in_world
async def test_a_revived_workflow_waits_for_its_semaphore_without_writing(world, whole):
    lock = {"synchronization": {"semaphores": [{"configMapKeyRef": {"name": "limits", "key": "s"}}]}}
    limits = {"metadata": {"name": "limits", "namespace": NAMESPACE}, "data": {"s": "1"}}
    await world.store.create(CONFIG_MAP, limits)
    job = await world.submit(
        workflow(dag(step("a", "fail"), **{} if whole else lock), **lock if whole else {})
    )
    await job.finished()
    await world.submit(workflow(pod("slow", {"seconds": 100}), name="other", **lock))
    await asyncio.sleep(1)
    await world.store.update(WORKFLOW, clients.restarted(job.raw, stamp(world.clock())))
    await asyncio.sleep(3)
    version = job.raw["metadata"]["resourceVersion"]
    await asyncio.sleep(40)
    assert (job.raw["metadata"]["resourceVersion"], len(world.started)) == (version, 2)


@in_world
async def test_an_unrecorded_pod_that_came_and_went_is_not_started_again(world):
    async def refuse_writes(verb, resource, send):
        if (verb, resource) == ("update", FRAMEWORK) and world.started:
            raise ApiError(503, "ServiceUnavailable", "not now")
        return await send()

    async def hold_back_the_config_map(verb, resource, send):
        if resource == CONFIG_MAP:
            raise ApiError(503, "ServiceUnavailable", "not now")
        return await send()

    world.link.intercept = refuse_writes
    job = await world.submit(framework(role(outcome={"seconds": 100})))
    await asyncio.sleep(1)
    await world.crash()
    await world.store.patch(POD, NAMESPACE, "job-a-0", {"metadata": {"ownerReferences": None}})
    await world.delete(CONFIG_MAP, "job-attempt")
    world.link.intercept = hold_back_the_config_map
    await world.restart()
    world.link.intercept = hold_back_the_config_map
    await world.delete(POD, "job-a-0")
    await asyncio.sleep(60)
    world.link.intercept = lambda verb, resource, send: send()
    await job.finished()
    assert world.started == ["job-a-0"]


@in_world
async def test_pods_are_not_made_again_and_again_for_a_config_map_that_is_gone(world):
    watch = world.link.watch

    async def hide_its_deletion(resource, *arguments):
        async for event in watch(resource, *arguments):
            if (resource, event.type) == (CONFIG_MAP, "DELETED"):
                await asyncio.sleep(5)
            yield event

    world.link.watch = hide_its_deletion
    await world.restart()
    job = await world.submit(framework(role(outcome={"seconds": 100}, retryPolicy=retries(0, fancy=True))))
    await asyncio.sleep(5)
    await world.delete(CONFIG_MAP, "job-attempt")
    await job.finished()
    assert world.link.requests.count(("create", "Pod")) <= 2
