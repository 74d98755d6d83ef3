"""What the controller tells the executor about artifacts."""

import pytest

from framework_ctl.api.resources import CONFIG_MAP
from testbed.stand_in_executor import orders_of
from testbed.workflows import pod, step, steps, workflow
from testbed.world import NAMESPACE, in_world

BUCKET = {"endpoint": "s3.example:9000", "bucket": "b"}


def writer(**fields):
    return pod("write", outputs={"artifacts": [{"name": "out", "path": "/out"} | fields]})


def reader(**fields):
    return pod(
        "read",
        inputs={
            "parameters": [{"name": "text", "default": ""}],
            "artifacts": [{"name": "in", "path": "/in"} | fields],
        },
    )


def passing(when="", **argument):
    given = {"artifacts": [{"name": "in", "from": "{{steps.a.outputs.artifacts.out}}"} | argument]}
    return steps(step("a", "write", when=when), step("b", "read", arguments=given))


def loaded(world, name):
    init = world.pod(name)["spec"].get("initContainers", [{}])[0]
    return orders_of({"spec": {"containers": [init | {"name": "main"}]}}).get("inputs", [])


@in_world
async def test_an_output_goes_to_the_repository_and_on_to_the_next_step(world):
    await world.restart(
        artifactRepository={"archiveLogs": True, "s3": BUCKET | {"keyFormat": "runs/{{pod.name}}"}}
    )
    status = await world.run(
        workflow(passing(subPath="part"), writer(archive={"none": {}}, globalName="g"), reader())
    )
    first, second = world.started
    assert orders_of(world.pod(first))["logs"] == {"s3": BUCKET | {"key": f"runs/{first}/main.log"}}
    assert loaded(world, second)[0]["s3"] == BUCKET | {"key": f"runs/{first}/out/part"}
    assert [each["name"] for each in status["outputs"]["artifacts"]] == ["g"]


@in_world
async def test_a_namespaces_repository_completes_a_key(world):
    annotations = {"workflows.argoproj.io/default-artifact-repository": "main"}
    metadata = {"name": "artifact-repositories", "namespace": NAMESPACE, "annotations": annotations}
    await world.store.create(CONFIG_MAP, {"metadata": metadata, "data": {"main": "gcs: {bucket: theirs}"}})
    await world.run(workflow(writer(s3={"key": "k"})))
    assert orders_of(world.pod("wf"))["outputs"][0]["gcs"] == {"bucket": "theirs", "key": "k"}


@in_world
async def test_an_output_with_nowhere_to_go_is_an_error(world):
    status = await world.run(workflow(writer()))
    assert status["phase"] == "Error" and "no artifact repository is configured" in status["message"]


@pytest.mark.parametrize(("optional", "phase"), [(True, "Succeeded"), (False, "Failed")])
@in_world
async def test_the_artifact_of_a_skipped_step(world, optional, phase):
    status = await world.run(workflow(passing(when="1 == 2"), writer(), reader(optional=optional)))
    assert status["phase"] == phase
    assert optional or "unable to resolve the artifact" in status["message"]
