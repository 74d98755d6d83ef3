import json
from pathlib import Path

import pytest

from framework_ctl.api.errors import ApiError, InvalidObject
from framework_ctl.api.framework import Framework
from framework_ctl.api.parsing import parse
from framework_ctl.api.resources import FRAMEWORK, WORKFLOW
from framework_ctl.cli.crds import files


def framework(namespace, name="with-hyphens", **role):
    pod = {"spec": {"privileged": True, "containers": [{"name": "main", "image": "busybox"}]}}
    return {
        "apiVersion": FRAMEWORK.api_version,
        "kind": "Framework",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"taskRoles": [{"name": "worker", "task": {"pod": pod}, **role}]},
    }


def test_committed_definitions_are_current():
    folder = Path(__file__).parents[2] / "crds"
    assert {file.name: file.read_text() for file in folder.iterdir()} == files(), "run `make generate`"


async def test_a_framework_is_stored_as_written(kube, namespace):
    written = framework(namespace)
    stored = await kube.create(FRAMEWORK, written)
    assert stored["spec"] == written["spec"]
    assert "status" not in stored


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"name": "a" * 64}, "metadata.name"),
        ({"name": "a.b"}, "metadata.name"),
        ({"taskNumber": 10_001}, "taskNumber"),
        ({"taskNumber": "two"}, "taskNumber"),
        ({"task": {}}, "task.pod"),
    ],
)
async def test_the_server_refuses_a_bad_framework(kube, namespace, change, field):
    with pytest.raises(ApiError, match=field) as refused:
        await kube.create(FRAMEWORK, framework(namespace, **change))
    assert refused.value.status == 422


async def test_a_misspelt_field_reaches_the_controller(kube, namespace):
    stored = await kube.create(FRAMEWORK, framework(namespace, taskNumbre=3))
    with pytest.raises(InvalidObject, match="did you mean 'taskNumber'"):
        parse(Framework, stored)


async def test_managed_fields_do_not_grow_with_status(kube, namespace):
    status = {"finishedAt": None, "nodes": {f"node-{index}": {"phase": "Running"} for index in range(500)}}
    stored = await kube.create(FRAMEWORK, framework(namespace))
    job = await kube.update(FRAMEWORK, stored | {"status": status}, "status")
    header = {"apiVersion": WORKFLOW.api_version, "kind": "Workflow"}
    metadata = {"name": "flow", "namespace": namespace}
    flow = await kube.create(WORKFLOW, header | {"metadata": metadata, "spec": {}, "status": status})
    for stored in (job, flow):
        assert stored["status"] == status
        assert len(json.dumps(stored["metadata"]["managedFields"])) < 1000
