import asyncio

import pytest

from framework_ctl.api.config import Config
from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP, FRAMEWORK, POD, TASK_RESULT, WORKFLOW
from framework_ctl.cli.jobs import retrying
from framework_ctl.cli.jobs.view import view_of
from framework_ctl.controller.loop import Controller
from framework_ctl.local.tasks import alongside
from framework_ctl.workflows.kind import Workflows
from testbed.frameworks import FOREVER, retries, role
from testbed.workflows import from_file, gang, nodes, step, steps, text_of, workflow
from testbed.world import in_world

FAILS = {"exit_code": 3}
SLOW_TO_STOP = FOREVER | {"stop_seconds": 20}


def training(template, *more, then="{{steps.train.status}}", text="hello", **spec):
    main = steps(step("train", template["name"], text), step("next", text=then))
    return workflow(main, template, *more, **spec)


def train(status):
    return nodes(status).get("train", {}) if status else {}


def child(world):
    [framework] = world.store.objects(FRAMEWORK)
    return framework


def running(world):
    return [start.name for start in world.kubelet.starts if start.ended is None]


async def started(world, template=None, **spec):
    job = await world.submit(training(template or gang(role("w", 2, SLOW_TO_STOP)), **spec))
    await world.until(lambda: "2 running" in train(job.status).get("message", ""))
    return job


@pytest.mark.parametrize("plugin", [False, True])
@in_world
async def test_parameters_go_in_and_the_named_tasks_outputs_come_out(world, plugin):
    template = gang(
        role("ps"),
        role("w", "{{workflow.parameters.size}}"),
        options={"outputsFrom": {"role": "w", "index": "{{=3-1}}"}, "service": "{{=true}}"},
        outputs=from_file(),
    )
    if plugin:
        template["plugin"] = {"framework": template.pop("framework")}
    size = {"parameters": [{"name": "size", "value": "3"}]}
    both = "{{steps.train.outputs.result}}, {{steps.train.outputs.parameters.out}}"
    status = await world.run(training(template, then=both, text="task {{FC_TASK_INDEX}}", arguments=size))
    assert (status["phase"], text_of(nodes(status)["next"])) == ("Succeeded", "task 2, task 2")
    assert [train(status)[key] for key in ("type", "progress")] == ["Plugin", "4/4"]
    await asyncio.sleep(5)
    assert not child(world)["metadata"].get("finalizers")
    assert (len(world.started), world.names(TASK_RESULT), world.names(CONFIG_MAP)) == (5, [], [])


@in_world
async def test_tasks_get_what_a_steps_pod_would(world):
    worker = role("w", 2, FOREVER)
    pod = worker["task"]["pod"]["spec"]
    del pod["restartPolicy"]
    pod["nodeSelector"] = {"gpu": "{{inputs.parameters.text}}"}
    pod["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    volumes = [{"name": "data", "emptyDir": {}}]
    given = {"serviceAccountName": "trainer", "nodeSelector": {"any": "node"}, "volumes": volumes}
    await started(world, gang(worker), text="a$$b", podMetadata={"labels": {"team": "x"}}, **given)
    pod = world.pod(running(world)[0])
    wanted = given | {"nodeSelector": {"gpu": "a$$b"}, "restartPolicy": "Never"}
    assert {key: pod["spec"][key] for key in wanted} == wanted
    assert (pod["spec"]["containers"][0]["args"], pod["metadata"]["labels"]["team"]) == (["a$$$$b"], "x")


@in_world
async def test_progress_counts_tasks_unless_the_named_one_reports_it(world):
    job = await world.submit(training(gang(role("a"), role("w", 2, FOREVER))))
    await asyncio.sleep(10)
    assert [train(job.status)[key] for key in ("progress", "message")] == [
        "1/3",
        "tasks: 2 running, 1 succeeded",
    ]
    marks = {"annotations": {"workflows.argoproj.io/progress": "0/50"}}
    job = await world.submit(training(gang(role("r", 2, FOREVER), metadata=marks), name="own"))
    await asyncio.sleep(10)
    assert train(job.status)["progress"] == "0/50"
    await world.report(
        next(each for each in running(world) if each.endswith("r-0")), complete=False, progress="7/50"
    )
    await asyncio.sleep(10)
    assert (train(job.status)["progress"], job.status["progress"]) == ("7/50", "7/50")


@in_world
async def test_a_failed_task_fails_the_step_by_default(world):
    worker = role("w", 1, FAILS | {"message": "first\nout of luck\n"})
    del worker["frameworkAttemptCompletionPolicy"]
    node = train(await world.run(training(gang(worker, role("other", 1, FOREVER)))))
    assert (node["phase"], node["message"]) == ("Failed", "w-0: main: Error (exit code 3): out of luck")
    assert (node["outputs"]["exitCode"], running(world)) == ("3", [])


@in_world
async def test_the_result_of_an_earlier_attempt_never_counts(world):
    """The named task succeeds in the first attempt. In the second, the job is over before it is."""
    named = role("w", 1, [{}, FOREVER])
    leader = role("leader", 1, [FAILS | {"seconds": 5}, {"seconds": 5}], succeeded=1)
    template = gang(named, leader, options={"retryPolicy": retries(1)}, outputs=from_file())
    node = train(await world.run(training(template)))
    assert node["phase"] == "Error"
    assert node["message"] == "w-0: the job succeeded, but not this task, whose outputs are the step's"
    assert "parameters" not in node["outputs"]


@in_world
async def test_a_last_attempt_that_reports_nothing_is_not_covered_by_the_one_before(world):
    silent = {"annotations": {"testbed/silent": ""}}
    worker = role("w", 1, [FAILS | {"seconds": 10}, {}], retryPolicy=retries(1))
    job = await world.submit(training(gang(worker, metadata=silent, outputs=from_file())))
    await asyncio.sleep(5)
    await world.report(running(world)[0], out="stale")
    node = train(await job.finished())
    assert (node["phase"], "task result was not complete" in node["message"]) == ("Error", True)


@in_world
async def test_a_result_that_the_watch_has_not_shown_yet_is_the_one_that_counts(world):
    """A container that restarts in its pod reports twice."""

    async def lagging(resource, *args):
        async for event in world.store.watch(resource, *args):
            if resource == TASK_RESULT and event.type == "MODIFIED":
                await asyncio.sleep(100)
            yield event

    world.link.watch = lagging
    await world.restart()
    job = await started(world, gang(role("w", 2, {"seconds": 10}), outputs=from_file()))
    await world.report(min(running(world)), out="stale")
    assert train(await job.finished(50))["outputs"]["parameters"][0]["value"] == "hello"


@pytest.mark.parametrize("shutdown", ["Stop", "Terminate"])
@in_world
async def test_stopping_the_workflow_stops_the_jobs_pods(world, shutdown):
    job = await started(world, onExit="say")
    await job.edit(shutdown=shutdown)
    await world.until(lambda: train(job.status)["phase"] == "Failed", 60)
    assert not [name for name in running(world) if "-w-" in name]
    assert (await job.finished())["phase"] == "Failed"
    assert len(world.started) == 2 + (shutdown == "Stop")


@pytest.mark.parametrize(
    ("own", "spec", "words"),
    [
        ({"timeout": "30s"}, {}, "timeout"),
        ({"activeDeadlineSeconds": 30}, {}, "activeDeadlineSec 30 has passed"),
        ({}, {"activeDeadlineSeconds": 30}, "deadline"),
    ],
)
@in_world
async def test_deadlines_reach_the_pods(world, own, spec, words):
    job = await started(world, gang(role("w", 2, SLOW_TO_STOP), **own), **spec)
    node = train(await job.finished(90))
    assert (node["phase"], words in node["message"], running(world)) == ("Failed", True, [])


@in_world
async def test_suspension_releases_the_pods_and_spends_no_retry(world):
    job = await started(world, gang(role("w", 2, [FOREVER, {}]), outputs=from_file()))
    await job.edit(suspend=True)
    await asyncio.sleep(100)
    assert (world.names(POD), train(job.status)["message"]) == ([], "suspended: its pods are released")
    await world.restart()
    await job.edit(suspend=None)
    assert ((await job.finished())["phase"], len(world.started)) == ("Succeeded", 5)


@in_world
async def test_a_suspended_step_can_be_stopped(world):
    job = await started(world)
    await job.edit(suspend=True)
    await asyncio.sleep(100)
    await job.edit(shutdown="Terminate")
    assert ((await job.finished(60))["phase"], len(world.started)) == ("Failed", 2)


@pytest.mark.parametrize("propagation", ["Background", "Foreground"])
@in_world
async def test_deleting_the_workflow_leaves_nothing(world, propagation):
    await started(world)
    await world.delete(WORKFLOW, "wf", propagation=propagation)
    await asyncio.sleep(100)
    assert [world.names(each) for each in (WORKFLOW, FRAMEWORK, CONFIG_MAP, POD)] == [[]] * 4
    assert not running(world)


@pytest.mark.parametrize("propagation", ["Background", "Foreground"])
@in_world
async def test_deleting_the_framework_is_an_error_once_its_pods_are_gone(world, propagation):
    job = await started(world)
    await world.delete(FRAMEWORK, child(world)["metadata"]["name"], propagation=propagation)
    node = train(await job.finished(60))
    assert (node["phase"], node["message"], running(world)) == ("Error", "framework deleted", [])
    await world.until(lambda: not world.names(FRAMEWORK), 60)


@in_world
async def test_each_retry_is_a_framework_of_its_own_which_pod_gc_takes(world):
    worker = role("w")
    worker["task"]["pod"]["metadata"]["annotations"]["testbed/outcome"] = (
        '{"exit_code": {{=retries == "0" ? 3 : 0}} }'
    )
    strategy = {"limit": 1, "expression": "lastRetry.exitCode == '3'"}
    status = await world.run(
        training(gang(worker, retryStrategy=strategy), podGC={"strategy": "OnPodSuccess"})
    )
    assert [nodes(status)[f"train({n})"]["phase"] for n in (0, 1)] == ["Failed", "Succeeded"]
    await asyncio.sleep(5)
    assert child(world)["status"]["attemptStatus"]["completionStatus"]["code"] == 3


@in_world
async def test_a_clients_retry_replaces_the_framework(world):
    job = await world.submit(training(gang(role("w", 1, [FAILS, {}]), outputs=from_file())))
    assert (await job.finished())["phase"] == "Failed"
    await asyncio.sleep(5)
    first = child(world)["metadata"]["uid"]
    await retrying.retry(world.store, view_of(job.raw))
    assert (await job.finished())["phase"] == "Succeeded"
    assert child(world)["metadata"]["uid"] != first


@in_world
async def test_a_client_that_drops_unknown_fields_breaks_nothing(world):
    inline = {key: value for key, value in gang(role("w")).items() if key != "name"}
    main = steps(step("train", "gang"), {"name": "inner", "inline": inline})
    job = await world.submit(workflow(main, gang(role("w", 2, {"seconds": 50}))))
    await asyncio.sleep(10)

    def as_argo_writes(value):
        if isinstance(value, dict):
            known = {key: each for key, each in value.items() if key not in ("framework", "attempt")}
            return {key: each if key == "plugin" else as_argo_writes(each) for key, each in known.items()}
        return [as_argo_writes(each) for each in value] if isinstance(value, list) else value

    await world.store.update(WORKFLOW, as_argo_writes(job.raw))
    await world.restart()
    assert ((await job.finished())["phase"], len(world.started)) == ("Succeeded", 3)


@pytest.mark.parametrize("after", [10, 100], ids=["running", "finished"])
@in_world
async def test_a_spec_that_is_applied_again_gets_the_form_that_clients_keep(world, after):
    written = workflow(gang(role("w", 2, {"seconds": 50})))
    job = await world.submit(written)
    await asyncio.sleep(after)
    before, writes = job.raw, world.link.requests.count(("update", "Workflow"))
    await job.edit(**written["spec"])
    assert job.raw["spec"] != before["spec"]
    await asyncio.sleep(0.1)
    assert (job.raw["spec"], job.status) == (before["spec"], before["status"])
    await asyncio.sleep(10)
    assert world.link.requests.count(("update", "Workflow")) == writes + 1


@pytest.mark.parametrize(
    ("size", "words"),
    [
        ("two", "framework.taskRoles[0].taskNumber: expected a whole number, got the string 'two'"),
        ("1.5", "framework.taskRoles[0].taskNumber: expected a whole number, got the number 1.5"),
        ("0", "framework: needs a role with a taskNumber of at least 1"),
    ],
)
@in_world
async def test_a_bad_value_is_an_error_on_the_node(world, size, words):
    node = train(await world.run(training(gang(role("w", "{{inputs.parameters.text}}")), text=size)))
    assert (node["phase"], node["message"], world.names(FRAMEWORK)) == ("Error", words, [])


@in_world
async def test_any_workflows_name_gives_a_valid_framework(world):
    status = await world.run(workflow(gang(options={"service": True}, name="Big-One"), name="a.b" + "c" * 60))
    assert status["phase"] == "Succeeded"
    assert len(child(world)["metadata"]["name"]) <= 63


@in_world
async def test_workflows_run_where_frameworks_are_not_installed(world):
    missing = ApiError(404, "NotFound", "the server could not find the requested resource")

    async def listing(resource, *args):
        if resource == FRAMEWORK:
            raise missing
        async for page in world.store.list(resource, *args):
            yield page

    async def intercept(verb, resource, send):
        if resource == FRAMEWORK:
            raise missing
        return await send()

    world.link.list, world.link.intercept = listing, intercept
    await world.restart()
    status = await world.run(workflow(steps(step("plain"), step("train", "gang")), gang()))
    assert nodes(status)["plain"]["phase"] == "Succeeded"
    assert train(status)["message"] == "Frameworks are not installed: run `framework-ctl install`"


@in_world
async def test_a_step_says_so_if_its_controller_runs_no_frameworks(world):
    await world.crash()
    config = Config(kinds=["Workflow"])
    async with alongside(Controller(world.link, [Workflows(config)], config, clock=world.clock).run()):
        job = await world.submit(training(gang()))
        await asyncio.sleep(10)
    assert train(job.status)["message"] == "waiting for another controller: this one runs no Frameworks"
