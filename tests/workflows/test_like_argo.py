"""Behaviour that running the same Workflows on Argo's controller brought to light."""

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import POD
from testbed.workflows import dag, nodes, pod, step, workflow
from testbed.world import in_world


@in_world
async def test_a_dag_loop_runs_its_exit_hook_for_each_item_and_its_other_hooks_once(world):
    hooks = {
        "exit": {"template": "say"},
        "done": {"expression": "tasks.each.status == 'Succeeded'", "template": "say"},
    }
    job = workflow(dag(step("each", withItems=["x", "y"], hooks=hooks), step("next", depends="each")))
    assert (await world.run(job))["phase"] == "Succeeded"
    ran = [start.annotations["workflows.argoproj.io/node-name"] for start in world.kubelet.starts]
    assert sorted(ran[2:4]) == ["wf.each(0:x).onExit", "wf.each(1:y).onExit"]
    assert ran[4:] == ["wf.each.hooks.done", "wf.each.onExit", "wf.next"]


@in_world
async def test_a_stopped_daemon_has_no_exit_code(world):
    server = pod("server", {"seconds": 1000}, daemon=True)
    status = await world.run(workflow(dag(step("a", "server"), step("b", depends="a")), server))
    assert (nodes(status)["a"]["phase"], nodes(status)["a"].get("outputs")) == ("Succeeded", None)


@in_world
async def test_a_local_container_without_a_command_takes_that_of_its_listed_image(world):
    await world.restart(
        executor={"local": True, "images": {"tool": {"entrypoint": ["t", "-v"], "cmd": ["help"]}}}
    )
    sidecars = [{"name": "side", "image": "tool"}]
    await world.run(
        workflow({"name": "main", "container": {"image": "tool", "args": ["go"]}, "sidecars": sidecars})
    )
    spec = world.pod("wf")["spec"]
    words = [each["command"] + each["args"] for each in spec["containers"] + spec["initContainers"]]
    assert words == [["t", "-v", "go"], ["t", "-v", "help"]]


@in_world
async def test_a_bucket_with_no_endpoint_or_region_is_the_repositorys(world):
    await world.restart(artifactRepository={"s3": {"endpoint": "store:9000", "bucket": "shared"}})
    places = {"vague": {"bucket": "b", "key": "k"}, "exact": {"bucket": "b", "key": "k", "endpoint": "other"}}
    outputs = {"artifacts": [{"name": name, "path": "/out", "s3": s3} for name, s3 in places.items()]}
    status = await world.run(workflow(pod("main", outputs=outputs)))
    vague, exact = (each["s3"] for each in nodes(status)["wf"]["outputs"]["artifacts"])
    assert (vague, exact) == ({"endpoint": "store:9000", "bucket": "shared", "key": "k"}, places["exact"])


@pytest.mark.parametrize(("late", "phase"), [(5, "Succeeded"), (10_000, "Error")])
@in_world
async def test_a_step_waits_only_a_minute_for_its_service_account(world, late, phase):
    comes = world.clock() + late

    async def admit(verb, resource, send):
        if (verb, resource) == ("create", POD) and world.clock() < comes:
            raise ApiError(403, "Forbidden", "error looking up service account default/typo")
        return await send()

    world.link.intercept = admit
    status = await world.run(workflow(pod("main")), within=120)
    assert (status["phase"], "typo" in status.get("message", "")) == (phase, phase == "Error")
