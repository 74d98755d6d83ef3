"""Work that the controller saves itself and the API server."""

import asyncio
import json

from framework_ctl.api.config import Config
from framework_ctl.api.resources import WORKFLOW
from framework_ctl.api.workflow_kinds import WORKFLOW_TEMPLATE
from framework_ctl.controller.loop import Controller
from framework_ctl.local.tasks import alongside
from framework_ctl.workflows.kind import Workflows
from testbed.workflows import nodes, pod, step, steps, text_of, workflow
from testbed.world import NAMESPACE, in_world


def saying(text):
    return {"spec": workflow(steps(step("a", text=text)))["spec"]}


def from_library(name):
    return workflow(name=name) | {"spec": {"workflowTemplateRef": {"name": "library"}}}


@in_world
async def test_a_burst_shares_its_reads_of_a_template(world):
    metadata = {"name": "library", "namespace": NAMESPACE}
    await world.store.create(WORKFLOW_TEMPLATE, {"metadata": metadata} | saying("old"))
    await world.crash()
    jobs = [await world.submit(from_library(f"wf{index}")) for index in range(100)]

    async def slowly(verb, resource, send):
        await asyncio.sleep(0.01)
        return await send()

    world.link.intercept = slowly
    await world.restart()
    assert {text_of(nodes(await job.finished())["a"]) for job in jobs} == {"old"}
    assert world.link.requests.count(("get", "WorkflowTemplate")) < 40


@in_world
async def test_a_workflow_sees_an_edit_of_its_template_made_just_before(world):
    metadata = {"name": "library", "namespace": NAMESPACE}
    await world.store.create(WORKFLOW_TEMPLATE, {"metadata": metadata} | saying("old"))
    await world.run(from_library("first"))
    await world.store.patch(WORKFLOW_TEMPLATE, NAMESPACE, "library", saying("new"))
    assert text_of(nodes(await world.run(from_library("second")))["a"]) == "new"


@in_world
async def test_a_quick_step_takes_one_sync(world):
    rounds = []
    loop = next(each for each in world.controller.loops if each.cache.kind.resource == WORKFLOW)
    loop.timed = lambda *_: rounds.append(1)
    chain = [
        step(f"s{n}", "quick", f"{{{{steps.s{n - 1}.outputs.result}}}}" if n else "x") for n in range(10)
    ]
    await world.run(workflow(steps(*chain), pod("quick", {"pending_seconds": 0.02})))
    assert len(rounds) <= 13


@in_world
async def test_a_result_that_follows_its_pods_end_is_taken_at_once(world):
    job = await world.submit(
        workflow(
            steps(step("a", "mute"), step("b", text="{{steps.a.outputs.result}}")), pod("mute", silent=True)
        )
    )
    await asyncio.sleep(5)
    await world.report(world.started[0], result="late")
    assert text_of(nodes(await job.finished(within=0.05))["b"]) == "late"


async def test_field_owners_are_kept_only_for_server_side_apply(control_plane, kube, namespace):
    def kubectl(*arguments, name, **spec):
        text = json.dumps(workflow({"name": "wait", "suspend": {}}, name=name, **spec))
        return asyncio.to_thread(control_plane.kubectl, "-n", namespace, *arguments, "-f-", stdin=text)

    async def managers(name):
        async for _, stored in kube.watch(WORKFLOW, namespace, "", ""):
            if stored["metadata"].get("name") == name and "status" in stored:
                return {each["manager"] for each in stored["metadata"].get("managedFields", ())}
        raise TimeoutError(f"{name} did not start")

    config = Config()
    async with alongside(Controller(kube, [Workflows(config)], config, namespace=namespace).run()):
        await kubectl("apply", "--server-side", name="applied", priority=1)
        await kubectl("apply", name="plain", priority=1)
        assert "kubectl" in await managers("applied")
        assert await managers("plain") == set()
        for name in ("applied", "plain"):
            await kubectl("apply", "--server-side", name=name, priority=2)
            assert (await kube.get(WORKFLOW, namespace, name))["spec"]["priority"] == 2
