"""Retries, deadlines, shutdown, daemons, TTL and bad objects."""

import asyncio
import json
import random

import pytest

from framework_ctl.api.resources import POD, WORKFLOW
from framework_ctl.api.times import stamp
from testbed.simulator import clients
from testbed.workflows import dag, nodes, phases, pod, step, steps, text_of, workflow
from testbed.world import NAMESPACE, in_world

FOREVER = {"seconds": 1e9}


def start_times(world):
    return [round(start.started - world.kubelet.starts[0].started) for start in world.kubelet.starts]


@pytest.mark.parametrize(
    ("strategy", "times", "message"),
    [
        ({"limit": 2}, [0, 0, 0], "No more retries left"),
        (
            {"limit": "3", "backoff": {"duration": "10", "factor": 2, "cap": "25s"}},
            [0, 10, 30, 55],
            "No more",
        ),
        ({"limit": 9, "retryPolicy": "OnError"}, [0], "exit code 1"),
        ({"limit": 9, "retryPolicy": "OnTransientError"}, [0], "exit code 1"),
        ({"expression": "asInt(lastRetry.exitCode) == 1 && {{retries}} < 1"}, [0, 0], "evaluated to false"),
        ({"backoff": {"duration": "40s", "maxDuration": "100s"}}, [0, 40, 80], "maxDuration"),
    ],
)
@in_world
async def test_retry_strategies(world, strategy, times, message):
    status = await world.run(workflow(pod("fail", {"exit_code": 1}, retryStrategy=strategy)))
    assert (status["phase"], start_times(world)) == ("Failed", times)
    assert message in status["message"]


@in_world
async def test_a_retry_gives_the_last_attempts_outputs(world):
    flaky = pod("flaky", '{"exit_code": {{=retries == "2" ? 0 : 1}} }', retryStrategy={"limit": 5})
    status = await world.run(
        workflow(
            steps(step("a", "flaky", "try {{retries}}"), step("b", text="{{steps.a.outputs.result}}")), flaky
        )
    )
    assert phases(status) == {"a(0)": "Failed", "a(1)": "Failed", "a(2)": "Succeeded", "b": "Succeeded"}
    assert text_of(nodes(status)["b"]) == "try 2"


@in_world
async def test_max_duration_ends_a_running_attempt(world):
    strategy = {"backoff": {"duration": "10s", "maxDuration": "100s"}}
    status = await world.run(workflow(pod("fail", {"exit_code": 1, "seconds": 70}, retryStrategy=strategy)))
    first, second = world.kubelet.starts
    assert (round(second.started - first.started), round(second.ended - first.started)) == (80, 100)
    assert "maxDuration" in status["message"] and "maxDuration" in nodes(status)["wf(1)"]["message"]


@pytest.mark.parametrize(
    ("spec", "template", "outcome"),
    [
        ({"activeDeadlineSeconds": 30}, {}, FOREVER),
        ({}, {"timeout": "30s"}, FOREVER),
        ({}, {"activeDeadlineSeconds": "30"}, FOREVER),
        ({}, {"pendingTimeout": "30s"}, {"pending_seconds": 1e9}),
    ],
)
@in_world
async def test_deadlines(world, spec, template, outcome):
    began = world.clock()
    status = await world.run(
        workflow(steps(step("a", "stuck"), step("b")), pod("stuck", outcome, **template), **spec)
    )
    assert (status["phase"], phases(status)) == ("Failed", {"a": "Failed"})
    assert round(world.clock() - began) == 30
    assert len(world.names(POD)) == 1


@pytest.mark.parametrize(("shutdown", "handled"), [("Stop", True), ("Terminate", False)])
@pytest.mark.parametrize("body", [steps, dag])
@in_world
async def test_shutdown(world, shutdown, handled, body):
    loop = step("a", "slow", withSequence={"count": 50})
    handler = steps(step("tell", text="{{workflow.status}} {{workflow.failures}}"), name="handler")
    job = await world.submit(
        workflow(body(loop), handler, onExit="handler", parallelism=2, retryStrategy={"limit": 5})
    )
    await asyncio.sleep(10)
    await job.edit(shutdown=shutdown)
    status = await job.finished(within=5)
    assert (status["phase"], status["message"]) == ("Failed", f"Stopped with strategy '{shutdown}'")
    assert len(world.started) == 2 + handled and all(start.ended for start in world.kubelet.starts)
    assert not {"Pending", "Running"} & {node["phase"] for node in status["nodes"].values()}
    if handled:
        phase, _, failures = text_of(nodes(status)["tell(0)"]).partition(" ")
        assert phase == "Failed" and "a(0:0)(0)" in {
            each["displayName"] for each in json.loads(json.loads(failures))
        }


@in_world
async def test_terminate_does_not_wait_for_a_lost_host_for_ever(world):
    job = await world.submit(workflow(pod("stuck", FOREVER)))
    await asyncio.sleep(10)
    await world.kubelet.__aexit__()
    await job.edit(shutdown="Terminate")
    assert (await job.finished(within=605))["phase"] == "Failed"


@in_world
async def test_a_failed_exit_handler_fails_the_workflow(world):
    status = await world.run(workflow(pod(), onExit="fail"))
    assert (status["phase"], phases(status)) == ("Failed", {"wf": "Succeeded", "wf.onExit": "Failed"})


@in_world
async def test_suspend_lets_running_steps_end_and_starts_none(world):
    job = await world.submit(workflow(steps(step("a", "slow"), step("b"))))
    await asyncio.sleep(10)
    await job.edit(suspend=True)
    await asyncio.sleep(1000)
    assert phases(job.status) == {"a": "Succeeded"}
    await job.edit(suspend=False)
    assert (await job.finished())["phase"] == "Succeeded"


@pytest.mark.parametrize("ending", ["Succeeded", "Failed", "Terminate"])
@pytest.mark.parametrize("body", [steps, dag])
@pytest.mark.parametrize("retried", [{}, {"retryStrategy": {"limit": 1}}])
@in_world
async def test_a_daemon_is_stopped_however_its_workflow_ends(world, ending, body, retried):
    root, after = ("steps", {}) if body is steps else ("tasks", {"depends": "server"})
    client = pod("client", {"seconds": 50, "exit_code": int(ending == "Failed")})
    main = body(step("server", "serve"), step("use", "client", f"{{{{{root}.server.ip}}}}", **after))
    job = await world.submit(
        workflow(main, pod("serve", FOREVER, daemon=True, **retried), client, parallelism=1)
    )
    await asyncio.sleep(20)
    await world.restart()
    if ending == "Terminate":
        await job.edit(shutdown=ending)
    status = await job.finished(within=60)
    assert status["phase"] == ending.replace("Terminate", "Failed")
    assert text_of(nodes(status)["use"]) == "10.128.0.1"
    assert len(world.started) == 2 and all(start.ended for start in world.kubelet.starts)
    assert ending == "Terminate" or nodes(status)["server"]["phase"] == "Succeeded"


@pytest.mark.parametrize(("limit", "phase"), [(0, "Failed"), (1, "Succeeded")])
@in_world
async def test_a_daemon_that_ends_early(world, limit, phase):
    server = pod(
        "serve",
        '{"seconds": {{=retries == "0" ? 10 : 1000000}} }',
        daemon=True,
        retryStrategy={"limit": limit},
    )
    status = await world.run(workflow(steps(step("server", "serve"), step("use", "slow")), server))
    assert (status["phase"], phases(status)["server(0)"], phases(status)["use"]) == (
        phase,
        "Failed",
        "Succeeded",
    )


@pytest.mark.parametrize(
    ("template", "ttl", "lifetime"),
    [
        ("say", {"secondsAfterCompletion": 10, "secondsAfterSuccess": 20, "secondsAfterFailure": 30}, 20),
        ("fail", {"secondsAfterCompletion": 10, "secondsAfterSuccess": 20, "secondsAfterFailure": 30}, 30),
        ("fail", {"secondsAfterCompletion": 10, "secondsAfterSuccess": 20}, 10),
        ("say", {"secondsAfterSuccess": 0}, 0),
        ("say", None, 500),
    ],
)
@in_world
async def test_ttl(world, template, ttl, lifetime):
    await world.restart(workflowDefaults={"spec": {"ttlStrategy": {"secondsAfterCompletion": 500}}})
    began = world.clock()
    job = await world.submit(workflow(entrypoint=template, ttlStrategy=ttl))
    await world.until(lambda: not job.raw)
    assert round(world.clock() - began) == lifetime
    await asyncio.sleep(1)
    assert world.names(POD) == [] and not world.controller.loops[1].cache.records


@in_world
async def test_ttl_waits_for_archiving(world):
    waiting = workflow(pod(), ttlStrategy={"secondsAfterCompletion": 1})
    label = "workflows.argoproj.io/workflow-archiving-status"
    job = await world.submit(waiting | {"metadata": {"name": "wf", "labels": {label: "Pending"}}})
    await asyncio.sleep(100)
    await world.store.patch(WORKFLOW, NAMESPACE, "wf", {"metadata": {"labels": {label: "Archived"}}})
    await world.until(lambda: not job.raw, within=1)


@pytest.mark.parametrize("retry_at", [20, "the last moment"])
@in_world
async def test_a_retry_resets_the_ttl(world, retry_at):
    retried = []

    async def retry():
        retried.append(world.clock())
        await world.store.patch(
            WORKFLOW, NAMESPACE, "wf", {"status": {"phase": None, "finishedAt": None, "nodes": None}}
        )

    async def retry_before_the_delete(verb, resource, send):
        if (verb, resource) == ("delete", WORKFLOW) and not retried:
            await retry()
        return await send()

    world.link.intercept = retry_before_the_delete
    failing = pod("fail", [{"exit_code": 1}, {"exit_code": 1, "seconds": 80}])
    job = await world.submit(workflow(failing, ttlStrategy={"secondsAfterFailure": 60}))
    if retry_at == 20:
        await asyncio.sleep(20)
        await retry()
    await world.until(lambda: not job.raw)
    assert world.clock() - retried[0] == pytest.approx(140, abs=1)


@pytest.mark.parametrize(
    ("damage", "field"),
    [
        ({"spec": {"entrypoint": "say", "templates": "none"}}, "spec.templates"),
        ({"spec": {"entrypoint": "nowhere", "templates": [pod()]}}, "spec.entrypoint"),
        ({"status": {"phase": "Running", "nodes": {"x": 3}}}, "status.nodes.x"),
    ],
)
@in_world
async def test_a_malformed_object_gets_an_error_and_stops_no_other(world, damage, field):
    bad = await world.submit(workflow(name="bad") | damage)
    assert (await world.run(workflow()))["phase"] == "Succeeded"
    assert field in (await bad.finished())["message"]


@in_world
async def test_an_invalid_edit_leaves_the_pods_alone(world):
    job = await world.submit(workflow(steps(step("a", "slow"), step("b"))))
    await asyncio.sleep(10)
    await job.edit(parallelism="many")
    await asyncio.sleep(200)
    assert phases(job.status) == {"a": "Succeeded"} and "spec.parallelism" in job.status["message"]
    await job.edit(parallelism=None)
    assert (await job.finished())["phase"] == "Succeeded"


@in_world
async def test_only_this_instances_workflows_run(world):
    labelled = workflow(name="theirs")
    labelled["metadata"]["labels"] = {"workflows.argoproj.io/controller-instanceid": "blue"}
    job = await world.submit(labelled)
    await asyncio.sleep(10)
    assert not job.status
    await world.restart(instanceID="blue")
    assert (await job.finished())["phase"] == "Succeeded"


@in_world
async def test_a_large_status_is_compressed(world):
    status = await world.run(workflow(steps(step("a", text="{{item}}", withSequence={"count": 5000}))))
    assert (status["phase"], "nodes" in status, len(phases(status))) == ("Succeeded", False, 5000)


@in_world
async def test_a_status_that_can_not_fit_ends_in_a_small_error(world):
    main = steps(
        [step("a", "late", withSequence={"count": 20}), step("b", "stuck")],
        step("c", text="{{steps.a.outputs.result}}"),
    )
    job = await world.submit(workflow(main, pod("late", silent=True), pod("stuck", FOREVER)))
    await asyncio.sleep(5)
    noise = random.Random(0)
    for name in [each for each in world.started if "late" in each]:
        await world.report(name, result=noise.randbytes(100_000).hex())
    status = await job.finished(within=60)
    assert status["phase"] == "Error" and "even when compressed" in status["message"]
    assert all(start.ended for start in world.kubelet.starts)


@in_world
async def test_loops_that_would_make_too_many_nodes_are_refused_before_they_are_walked(world):
    loops = [step(f"s{n}", withSequence={"count": 10_000}) for n in range(100)]
    status = await world.run(workflow(steps(loops), parallelism=1))
    assert (status["phase"], world.started) == ("Error", [])
    assert "use fewer nodes" in status["message"]


@in_world
async def test_a_patch_that_gives_a_pod_the_wrong_shape_errs_its_step(world):
    status = await world.run(workflow(pod(podSpecPatch="containers: [{name: main, resources: {limits: 3}}]")))
    assert status["phase"] == "Error" and "resources.limits" in status["message"]


@pytest.mark.parametrize("parallelism", [1, 5])
@in_world
async def test_after_a_retry_a_task_waits_for_the_hook_before_it_if_that_has_room(world, parallelism):
    once_failing = [{"exit_code": 1}, {"seconds": 5}]
    inner = steps(step("c", "work"), name="inner")
    tasks = step("a", onExit="hook"), step("b", "inner", depends="a", withItems=[1])
    main = dag(*tasks, parallelism=parallelism)
    job = await world.submit(workflow(main, inner, pod("hook", once_failing), pod("work", once_failing)))
    assert (await job.finished())["phase"] == "Failed"
    await asyncio.sleep(2)
    await world.store.update(WORKFLOW, clients.retried(job.raw, stamp(world.clock())))
    assert (await job.finished())["phase"] == "Succeeded"
    first, second = world.kubelet.starts[3:]
    assert first.ended <= second.started
    assert ("-hook-" in first.name) == (parallelism > 1)


@in_world
async def test_the_wait_for_a_pod_of_a_terminated_workflow_is_stored_at_once(world):
    job = await world.submit(workflow(pod("stubborn", FOREVER | {"stop_seconds": 20})))
    await asyncio.sleep(5)
    await world.delete(POD, "wf")
    await job.edit(shutdown="Terminate")
    await asyncio.sleep(0.1)
    assert job.status["nodes"]["wf"]["attempt"]["state"].startswith("AttemptDelet")
