"""The pods that `attach_executor` makes, and how they run in the embedded cluster."""

import copy
import json

import pytest

from framework_ctl.api.executor import ExecutorSettings
from framework_ctl.api.resources import POD, TASK_RESULT, WORKFLOW
from framework_ctl.local.cluster import embedded
from framework_ctl.workflows.executor_pod import Duties, OutputFile, attach_executor
from testbed.objects import eventually, manifest

KEY = {"name": "store", "key": "secret"}
ARTIFACT = {"name": "a", "path": "/data/a", "s3": {"bucket": "b", "key": "k", "secretKeySecret": KEY}}


def plain(name="step", script="true", **spec):
    main = {"name": "main", "image": "busybox", "command": ["sh", "-c", script]}
    return manifest(POD, "default", name, spec={"containers": [main], **spec})


def duties(uid="uid", node_id="step", **fields):
    return Duties(workflow="flow", workflow_uid=uid, node_id=node_id, **fields)


def test_a_step_with_no_duties_keeps_its_pod():
    assert attach_executor(plain(), duties(labels={"a": "b"}), ExecutorSettings()) == plain()


@pytest.mark.parametrize("local", [False, True])
def test_the_given_pod_is_not_changed(local):
    pod = plain(volumes=[{"name": "own"}], initContainers=[{"name": "own"}])
    before = copy.deepcopy(pod)
    everything = duties(capture_result=True, input_artifacts=[ARTIFACT], output_artifacts=[ARTIFACT])
    assert attach_executor(pod, everything, ExecutorSettings(local=local, artifact_folder="/a")) != before
    assert pod == before


def test_outputs_add_one_init_container_and_no_sidecar():
    spec = attach_executor(plain(), duties(capture_result=True), ExecutorSettings())["spec"]
    assert [each["name"] for each in spec["initContainers"] + spec["containers"]] == ["init", "main"]


def test_inputs_alone_leave_the_command_unwrapped():
    spec = attach_executor(plain(), duties(input_artifacts=[ARTIFACT]), ExecutorSettings())["spec"]
    assert spec["containers"][0]["command"] == ["sh", "-c", "true"]


def test_main_gets_no_credentials_of_the_artifact_store():
    both = duties(input_artifacts=[ARTIFACT], output_artifacts=[ARTIFACT])
    spec = attach_executor(plain(), both, ExecutorSettings())["spec"]
    holders = [
        c["name"] for c in spec["initContainers"] + spec["containers"] if "secretKeyRef" in json.dumps(c)
    ]
    assert holders == ["init", "wait"]


async def run(cluster, pod):
    await cluster.create(POD, pod)

    async def ended():
        status = (await cluster.get(POD, "default", pod["metadata"]["name"]))["status"]
        return status["phase"] in ("Succeeded", "Failed") and status

    status = await eventually(ended)
    assert status["phase"] == "Succeeded", status
    return (await cluster.get(TASK_RESULT, "default", pod["metadata"]["name"]))["outputs"]


async def owner(cluster):
    return (await cluster.create(WORKFLOW, manifest(WORKFLOW, "default", "flow", spec={})))["metadata"]["uid"]


@pytest.mark.parametrize("runtime", ["sandbox", "host"])
async def test_outputs_in_the_embedded_cluster(tmp_path, runtime):
    async with embedded(tmp_path, runtime) as cluster:
        wanted = [OutputFile("p", "/none", "$(HOME) $$")]
        given = duties(await owner(cluster), capture_result=True, parameters=wanted, progress=True)
        pod = attach_executor(plain(script="echo x"), given, ExecutorSettings(local=True))
        assert "volumes" not in pod["spec"]
        assert await run(cluster, pod) == {
            "result": "x",
            "parameters": [{"name": "p", "value": "$(HOME) $$"}],
        }


@pytest.mark.parametrize("archive", [{}, {"none": {}}])
async def test_artifacts_pass_through_a_folder_in_the_embedded_cluster(tmp_path, archive):
    settings = ExecutorSettings(local=True, artifact_folder=str(tmp_path / "artifacts"))
    artifact = {"name": "a", "path": "/data", "s3": {"key": "flow/a"}, "archive": archive}
    async with embedded(tmp_path) as cluster:
        uid = await owner(cluster)
        first = plain("first", "mkdir /data; echo x > /data/file")
        await run(
            cluster, attach_executor(first, duties(uid, "first", output_artifacts=[artifact]), settings)
        )
        reading = duties(uid, "second", input_artifacts=[artifact], capture_result=True)
        second = attach_executor(plain("second", "cat /data/file"), reading, settings)
        assert await run(cluster, second) == {"result": "x"}
    assert (tmp_path / "artifacts/flow/a").exists()
