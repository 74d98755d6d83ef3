"""Pods and their task results, in every order."""

import asyncio

import pytest
import yaml

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import EVENT, POD, TASK_RESULT, WORKFLOW
from testbed.workflows import dag, from_file, nodes, phases, pod, step, steps, text_of, workflow
from testbed.world import NAMESPACE, in_world


def a_then_b(outcome=None, **fields):
    use = step("b", text="{{tasks.a.outputs.parameters.out}}", depends="a")
    main = dag(step("a", "late"), use, step("c", "slow"), step("d", depends="c"))
    return workflow(main, pod("late", outcome, silent=True, outputs=from_file(), **fields))


async def late_pod(world):
    await world.until(lambda: any("late" in name for name in world.started))
    return next(name for name in world.started if "late" in name)


@pytest.mark.parametrize("order", ["pod first", "result first", "partial result first"])
@pytest.mark.parametrize("argos_format", [False, True])
@in_world
async def test_nothing_starts_before_the_outputs_that_it_needs(world, order, argos_format):
    job = await world.submit(a_then_b({"seconds": 200 if order == "result first" else 0}))
    name = await late_pod(world)
    if order != "pod first":
        await world.report(name, out="early", complete=order == "result first", marked=not argos_format)
    await asyncio.sleep(150)
    assert phases(job.status) == {"a": "Running", "c": "Succeeded", "d": "Succeeded"}
    await world.report(name, out="value", marked=not argos_format)
    status = await job.finished()
    assert (status["phase"], text_of(nodes(status)["b"]), len(world.started)) == ("Succeeded", "value", 4)
    assert nodes(status)["a"]["outputs"]["exitCode"] == "0"


@in_world
async def test_the_report_of_late_outputs(world, corpus):
    status = await world.run(yaml.safe_load((corpus / "argo/late-output-pr-12537.yaml").read_text()))
    assert status["phase"] == "Succeeded"
    assert text_of(nodes(status)["hello2a"]).startswith("steps-")


@in_world
async def test_a_pod_that_is_force_deleted_after_a_partial_result_is_retried(world):
    job = await world.submit(a_then_b({"seconds": 50}, retryStrategy={"limit": 1, "retryPolicy": "OnError"}))
    name = await late_pod(world)
    await world.report(name, out="partial", complete=False)
    await asyncio.sleep(5)
    await world.delete(POD, name, grace_seconds=0)
    await asyncio.sleep(5)
    assert (nodes(job.status)["a(0)"]["phase"], nodes(job.status)["a(0)"]["message"]) == (
        "Error",
        "pod deleted",
    )
    await world.report(world.started[-1], out="whole")
    assert text_of(nodes(await job.finished())["b"]) == "whole"


@in_world
async def test_a_result_that_never_completes_is_an_error_in_bounded_time(world):
    job = await world.submit(a_then_b())
    await world.report(await late_pod(world), out="partial", complete=False)
    await asyncio.sleep(200)
    await world.restart()
    status = await job.finished(within=105)
    assert status["phase"] == "Error"
    assert "task result was not complete after 300 seconds" in nodes(status)["a"]["message"]


@in_world
async def test_terminate_ends_the_wait_for_a_result(world):
    job = await world.submit(a_then_b())
    await asyncio.sleep(150)
    await job.edit(shutdown="Terminate")
    assert (await job.finished(within=1))["message"] == "Stopped with strategy 'Terminate'"


@in_world
async def test_a_client_that_erases_our_fields_loses_nothing(world):
    job = await world.submit(a_then_b())
    await asyncio.sleep(50)
    erased = {node_id: {"attempt": None} for node_id in job.status["nodes"]}
    await world.store.patch(WORKFLOW, NAMESPACE, "wf", {"status": {"nodes": erased}})
    await asyncio.sleep(10)
    await world.report(await late_pod(world), out="value")
    assert ((await job.finished())["phase"], len(world.started)) == ("Succeeded", 4)


@pytest.mark.parametrize("marked", [False, True])
@in_world
async def test_an_earlier_runs_result_and_pod_never_count_for_a_retry(world, marked):
    job = await world.submit(workflow(pod("late", [{"exit_code": 1}, {}], silent=True, outputs=from_file())))
    await job.finished()
    await world.crash()
    await world.report("wf", out="stale", marked=marked)
    await world.store.patch(
        WORKFLOW, NAMESPACE, "wf", {"status": {"phase": None, "finishedAt": None, "nodes": None}}
    )
    await world.restart()
    await asyncio.sleep(60)
    assert (world.started, phases(job.status)) == (["wf", "wf"], {"wf": "Running"})
    await world.report("wf", out="fresh")
    assert nodes(await job.finished())["wf"]["outputs"]["parameters"][0]["value"] == "fresh"


@in_world
async def test_progress_is_taken_only_when_valid_and_written_only_when_new(world):
    template = pod("late", {"seconds": 100}, silent=True, outputs=from_file())
    job = await world.submit(workflow(template))
    await asyncio.sleep(5)
    await world.report("wf", complete=False, progress="3/10")
    await asyncio.sleep(5)
    writes = world.link.requests.count(("update", "Workflow"))
    await world.report("wf", complete=False, progress="11/10")
    await asyncio.sleep(5)
    assert (job.status["progress"], world.link.requests.count(("update", "Workflow"))) == ("3/10", writes)


@in_world
async def test_a_stale_copy_of_the_workflow_starts_nothing_again(world):
    job = await world.submit(
        workflow(steps(step("a"), step("b", "slow")), podGC={"strategy": "OnPodCompletion"})
    )
    await world.until(lambda: job.status)
    stale = job.raw
    await asyncio.sleep(10)
    listing = world.link.list

    async def list_from_the_past(resource, *arguments):
        async for page in listing(resource, *arguments):
            yield page._replace(items=[stale]) if resource == WORKFLOW and page.items else page

    world.link.list = list_from_the_past
    await world.restart()
    assert (await job.finished())["phase"] == "Succeeded"
    assert len(world.started) == 2


@in_world
async def test_a_pod_that_succeeds_and_is_deleted_unseen_counts(world):
    job = await world.submit(workflow(pod("slow", {"seconds": 100})))
    await asyncio.sleep(5)
    await world.crash()
    await asyncio.sleep(200)
    await world.delete(POD, "wf")
    await world.restart()
    assert ((await job.finished())["phase"], world.started) == ("Succeeded", ["wf"])
    await world.until(lambda: not world.names(POD), within=1)


@pytest.mark.parametrize("propagation", ["Background", "Foreground"])
@pytest.mark.parametrize("recreated", [False, True])
@in_world
async def test_no_finalizer_outlives_a_workflow_deleted_unseen(world, propagation, recreated):
    await world.submit(workflow(pod("slow", {"seconds": 100})))
    await asyncio.sleep(5)
    await world.crash()
    await world.delete(WORKFLOW, "wf", propagation=propagation)
    if recreated and propagation == "Background":
        job = await world.submit(workflow(pod()))
        await world.restart()
        assert (await job.finished())["phase"] == "Succeeded"
        await asyncio.sleep(60)
        assert (world.started, world.names(POD)) == (["wf", "wf"], ["wf"])
    else:
        await world.restart()
        await asyncio.sleep(60)
        assert world.names(POD) == world.names(WORKFLOW) == []


@in_world
async def test_queued_clean_up_spares_the_pod_of_a_recreated_workflow(world):
    collected = workflow(pod(), podGC={"strategy": "OnPodCompletion"})

    async def recreate_first(verb, resource, send):
        if (verb, resource) == ("delete", POD) and len(world.started) == 1:
            old = world.pod("wf")
            await world.store.patch(POD, NAMESPACE, "wf", {"metadata": {"finalizers": None}})
            await world.delete(WORKFLOW, "wf")
            await world.until(lambda: not world.pod("wf"))
            await world.store.create(
                POD, {"metadata": {"name": "wf", "namespace": NAMESPACE}, "spec": old["spec"]}
            )
        return await send()

    world.link.intercept = recreate_first
    await world.submit(collected)
    await asyncio.sleep(100)
    assert ("delete", "Pod") in world.link.requests
    assert "deletionTimestamp" not in world.pod("wf")["metadata"]


@in_world
async def test_pods_are_collected_only_after_their_outcome_is_stored(world):
    async def watchful(verb, resource, send):
        if (verb, resource) == ("update", WORKFLOW) and len(world.started) > 100:
            await world.store.patch(WORKFLOW, NAMESPACE, "wf", {"metadata": {"labels": {"touched": "yes"}}})
        if resource == POD and verb in ("delete", "patch"):
            node = world.pod(send.args[2])["metadata"]["annotations"]["workflows.argoproj.io/node-id"]
            assert job.status["nodes"][node]["phase"] == "Succeeded"
        return await send()

    world.link.intercept = watchful
    main = steps(step("a", withSequence={"count": 200}))
    job = await world.submit(workflow(main, podGC={"strategy": "OnPodSuccess"}))
    assert (await job.finished())["progress"] == "200/200"
    await world.until(lambda: not world.names(POD), within=5)
    assert (len(world.started), job.raw["metadata"]["labels"]["touched"]) == (200, "yes")


@pytest.mark.parametrize(
    ("collector", "midway", "at_the_end"),
    [
        ({"strategy": "OnPodCompletion"}, ["slow"], []),
        ({"strategy": "OnPodSuccess"}, ["fail", "slow"], ["fail"]),
        ({"strategy": "OnWorkflowCompletion"}, ["fail", "say", "slow"], []),
        ({"strategy": "OnWorkflowSuccess"}, ["fail", "say", "slow"], ["fail", "say", "slow"]),
        ({"strategy": "OnPodCompletion", "deleteDelayDuration": "60s"}, ["fail", "say", "slow"], ["slow"]),
        (
            {"strategy": "OnPodCompletion", "labelSelector": {"matchLabels": {"a": "b"}}},
            ["fail", "say", "slow"],
            ["fail", "say", "slow"],
        ),
    ],
)
@in_world
async def test_pod_gc(world, collector, midway, at_the_end):
    await world.submit(workflow(dag(step("a"), step("b", "fail"), step("c", "slow")), podGC=collector))
    await asyncio.sleep(50)
    assert [name.split("-")[1] for name in world.names(POD)] == midway
    await world.restart()
    await asyncio.sleep(60)
    assert [name.split("-")[1] for name in world.names(POD)] == at_the_end
    assert world.names(TASK_RESULT) == []


@in_world
async def test_a_quota_holds_a_step_without_failing_it(world):
    until = world.clock() + 100

    async def refuse(verb, resource, send):
        if (verb, resource) == ("create", POD) and world.clock() < until:
            raise ApiError(403, "Forbidden", "exceeded quota: pods")
        return await send()

    world.link.intercept = refuse
    job = await world.submit(workflow(pod(retryStrategy={"limit": 0})))
    await asyncio.sleep(50)
    assert "exceeded quota" in nodes(job.status)["wf(0)"]["message"]
    assert (await job.finished())["phase"] == "Succeeded"


@pytest.mark.parametrize("lands", [False, True])
@in_world
async def test_a_dropped_connection_spends_no_retry_and_starts_one_pod(world, lands):
    dropped = []

    async def drop(verb, resource, send):
        if (verb, resource) == ("create", POD) and not dropped:
            dropped.append(lands and await send())
            raise ApiError(0, "Unreachable", "connection reset")
        return await send()

    world.link.intercept = drop
    status = await world.run(workflow(pod(retryStrategy={"limit": 0})))
    assert (status["phase"], phases(status)) == ("Succeeded", {"wf(0)": "Succeeded"})
    assert len(dropped) == len(world.started) == 1


@in_world
async def test_an_image_that_can_not_be_pulled_shows_in_status_and_events(world):
    job = await world.submit(workflow(pod("stuck", {"pending_seconds": 1e9}, pendingTimeout="60s")))
    await asyncio.sleep(5)
    waiting = {"name": "main", "state": {"waiting": {"reason": "ErrImagePull", "message": "no such image"}}}
    (name,) = world.names(POD)
    await world.store.patch(POD, NAMESPACE, name, {"status": {"containerStatuses": [waiting]}}, "status")
    await asyncio.sleep(1)
    assert nodes(job.status)["wf"]["message"] == "ErrImagePull: no such image"
    assert "ErrImagePull" in [event["reason"] for event in world.store.objects(EVENT)]
    assert (await job.finished(within=60))["phase"] == "Failed"
