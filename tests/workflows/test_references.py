"""Workflow templates, ConfigMaps, volume claims, suspension and metrics."""

import asyncio

import pytest

from framework_ctl.api.resources import CLAIM, CONFIG_MAP, DISRUPTION_BUDGET, WORKFLOW
from framework_ctl.api.workflow_kinds import CLUSTER_WORKFLOW_TEMPLATE, WORKFLOW_TEMPLATE
from testbed.workflows import nodes, phases, pod, step, steps, text_of, workflow
from testbed.world import NAMESPACE, in_world


async def library(world, *templates, resource=WORKFLOW_TEMPLATE, **spec):
    metadata = {"name": "library"} | ({"namespace": NAMESPACE} if resource.namespaced else {})
    await world.store.create(resource, {"metadata": metadata, "spec": workflow(*templates, **spec)["spec"]})


def from_library(**spec):
    return workflow() | {"spec": {"workflowTemplateRef": {"name": "library"}} | spec}


@pytest.mark.parametrize(
    ("resource", "home"), [(WORKFLOW_TEMPLATE, "namespaced"), (CLUSTER_WORKFLOW_TEMPLATE, "cluster")]
)
@in_world
async def test_a_referenced_template_is_stored_whole_at_the_start(world, resource, home):
    await library(world, steps(step("inner", text="theirs"), name="outer"), resource=resource)
    reference = {"name": "library", "template": "outer", "clusterScope": home == "cluster"}
    job = await world.submit(workflow(steps(step("a", "slow"), {"name": "b", "templateRef": reference})))
    await asyncio.sleep(5)
    gone = world.store.objects(resource)[0]["metadata"]
    await world.store.delete(resource, gone.get("namespace", ""), "library", uid=gone["uid"])
    await world.restart()
    status = await job.finished()
    assert set(status["storedTemplates"]) == {f"{home}/library/outer", f"{home}/library/say"}
    inner = nodes(status)["inner"]
    assert (text_of(inner), inner["templateScope"]) == ("theirs", f"{home}/library")
    assert nodes(status)["b"]["templateRef"]["template"] == "outer"


@in_world
async def test_a_missing_workflow_template_is_named(world):
    assert "WorkflowTemplate library not found" in (await world.run(from_library()))["message"]


@in_world
async def test_a_whole_spec_from_a_template_follows_later_edits(world):
    parameters = {"parameters": [{"name": "a", "value": "1"}, {"name": "b", "value": "2"}]}
    main = steps(step("x", text="{{workflow.parameters.a}}{{workflow.parameters.b}}{{workflow.labels.c}}"))
    metadata = {"labelsFrom": {"c": {"expression": "workflow.parameters.b"}}}
    await library(
        world, main, arguments=parameters, workflowMetadata=metadata, ttlStrategy={"secondsAfterSuccess": 9}
    )
    job = await world.submit(
        from_library(arguments={"parameters": [{"name": "b", "value": "3"}]}, suspend=True)
    )
    await asyncio.sleep(50)
    assert world.started == []
    await job.edit(suspend=None)
    assert text_of(nodes(await job.finished())["x"]) == "133"
    await world.until(lambda: not job.raw, within=10)


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (workflow(), "only Workflows that have"),
        (from_library(serviceAccountName="root"), "serviceAccountName"),
        (from_library(), None),
    ],
)
@in_world
async def test_restrictions(world, job, cause):
    await world.restart(workflowRestrictions={"templateReferencing": "Strict"})
    await library(world)
    status = await world.run(job)
    assert (cause in status["message"] and not world.started) if cause else status["phase"] == "Succeeded"


@in_world
async def test_inline_templates_and_template_defaults(world):
    inline = {key: value for key, value in pod(outcome=[{"exit_code": 1}]).items() if key != "name"}
    status = await world.run(
        workflow(steps({"name": "a", "inline": inline}), templateDefaults={"retryStrategy": {"limit": 1}})
    )
    assert (status["phase"], len(world.started)) == ("Failed", 4)
    assert all(name.count("-") == 1 for name in world.started)


@pytest.mark.parametrize("labelled", [True, False])
@in_world
async def test_parameters_from_config_maps(world, labelled):
    labels = {"workflows.argoproj.io/configmap-type": "Parameter"} if labelled else {}
    metadata = {"name": "values", "namespace": NAMESPACE, "labels": labels}
    await world.store.create(CONFIG_MAP, {"metadata": metadata, "data": {"k": "{{workflow.name}}"}})

    def taken(name, key, **more):
        return {
            "parameters": [
                {"name": name, "valueFrom": {"configMapKeyRef": {"name": "values", "key": key}} | more}
            ]
        }

    main = steps(
        [
            step("a", text="{{workflow.parameters.g}}"),
            step("b", arguments=taken("text", "absent", default="d")),
        ]
    )
    status = await world.run(workflow(main, arguments=taken("g", "k")))
    if labelled:
        assert [text_of(nodes(status)[name]) for name in "ab"] == ["{{workflow.name}}", "d"]
    else:
        assert "lacks the label" in status["message"]


@pytest.mark.parametrize(
    ("exit_code", "strategy", "kept"), [(0, "", []), (1, "", ["wf-work"]), (1, "OnWorkflowCompletion", [])]
)
@in_world
async def test_claims_and_the_disruption_budget(world, exit_code, strategy, kept):
    template = pod(outcome={"seconds": 10, "exit_code": exit_code})
    template["container"]["volumeMounts"] = [{"name": "work", "mountPath": "/work"}]
    claim = {"metadata": {"name": "work"}, "spec": {"accessModes": ["ReadWriteOnce"]}}
    spec = {
        "volumeClaimTemplates": [claim],
        "volumeClaimGC": {"strategy": strategy},
        "podDisruptionBudget": {"minAvailable": 9},
    }
    await world.submit(workflow(template, **spec))
    await world.until(lambda: world.pod("wf"))
    assert (world.names(CLAIM), world.names(DISRUPTION_BUDGET)) == (["wf-work"], ["wf"])
    assert world.pod("wf")["spec"]["volumes"] == [
        {"name": "work", "persistentVolumeClaim": {"claimName": "wf-work"}}
    ]
    await asyncio.sleep(20)
    assert (world.names(CLAIM), world.names(DISRUPTION_BUDGET)) == (kept, [])


@pytest.mark.parametrize("answer", ["yes", None])
@in_world
async def test_a_suspend_template_waits_for_a_client_or_its_time(world, answer):
    outputs = {"parameters": [{"name": "ok", "valueFrom": {"supplied": {}, "default": "no"}}]}
    gate = {"name": "gate", "suspend": {"duration": "100"}, "outputs": outputs}
    job = await world.submit(
        workflow(steps(step("a", "gate"), step("b", text="{{steps.a.outputs.parameters.ok}}")), gate)
    )
    await asyncio.sleep(50)
    node = nodes(job.status)["a"]
    assert (node["type"], node["phase"], node["outputs"]) == ("Suspend", "Running", outputs)
    if answer:
        answered = {"phase": "Succeeded", "outputs": {"parameters": [{"name": "ok", "value": answer}]}}
        await world.store.patch(WORKFLOW, NAMESPACE, "wf", {"status": {"nodes": {node["id"]: answered}}})
    assert text_of(nodes(await job.finished(within=1 if answer else 51))["b"]) == (answer or "no")


@in_world
async def test_a_workflows_own_hooks(world):
    hooks = {
        "running": {"template": "say", "expression": "workflow.status == 'Running'"},
        "failed": {"template": "say", "expression": "workflow.status == 'Failed'"},
        "exit": {"template": "say"},
    }
    status = await world.run(workflow(entrypoint="slow", hooks=hooks))
    assert set(phases(status)) == {"wf", "wf.hooks.running", "wf.onExit"}


@in_world
async def test_custom_metrics_are_measured_once(world):
    def metric(name, **kind):
        return {"name": name, "help": "h", "labels": [{"key": "status", "value": "{{status}}"}]} | kind

    samples = []
    world.controller.reporter.listeners.append(lambda raw, plan: samples.extend(plan.samples))
    counted = [
        metric("runs", counter={"value": "1"}),
        metric("bad", counter={"value": "1"}, when="{{status}} == Failed"),
    ]
    work = pod("work", {"seconds": 10}, metrics={"prometheus": counted})
    whole = {"prometheus": [metric("took", gauge={"value": "{{workflow.duration}}"})]}
    await world.run(workflow(steps(step("a", "work", withItems=[1, 2])), work, metrics=whole))
    await asyncio.sleep(5)
    assert [(each.name, each.labels["status"], round(each.value)) for each in samples] == [
        ("runs", "Succeeded", 1),
        ("runs", "Succeeded", 1),
        ("took", "Succeeded", 10),
    ]
