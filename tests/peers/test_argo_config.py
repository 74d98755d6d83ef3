"""The ConfigMap of Argo's controller, as our configuration."""

import json
import os
import re
from pathlib import Path

import pytest
import yaml

from framework_ctl.api.argo_config import translate
from framework_ctl.cli.config import load_config
from framework_ctl.cli.errors import BadInput
from framework_ctl.workflows import names
from testbed.argo.jobs import Jobs
from testbed.argo.programs import our_controller
from testbed.corpus.files import plain
from testbed.workflows import pod, workflow
from testbed.world import in_world

DATA = {
    "instanceID": "2024",
    "parallelism": "10",
    "namespaceParallelism": "3",
    "workflowRestrictions": "templateReferencing: Strict",
    "workflowDefaults": "kind: Workflow\nmetadata: {labels: {team: a}}\nspec:\n  serviceAccountName: steps\n",
    "artifactRepository": "archiveLogs: true\ns3: {bucket: b, endpoint: 'minio:9000'}\n",
    "images": "example/tool:1:\n  cmd: [/tool]\n",
    "executor": "image: example/argoexec:v4\nargs: [--loglevel, debug]\nresources: {requests: {cpu: 0.1}}\n",
    "podGCDeleteDelayDuration": "30s",
    "links": "- {name: Logs, scope: pod, url: 'http://logs'}\n",
    "persistence": "archive: false\npostgresql: {host: db}\n",
    "disableAgentPodCreation": "false",
    "workerNumber": "4",
}


@pytest.fixture
def load(tmp_path):
    def load(data):
        (tmp_path / "c.yaml").write_text(yaml.safe_dump(plain("ConfigMap", "argo", data=data)))
        return load_config(str(tmp_path / "c.yaml"))

    return load


@pytest.mark.parametrize("whole", [False, True])
def test_each_key_is_honoured_or_named(load, capsys, whole):
    settings = {key: yaml.safe_load(text) for key, text in DATA.items()} | {"instanceID": "2024"}
    config = load({"config": yaml.safe_dump(settings)} if whole else DATA)
    assert (config.instance_id, config.parallelism, config.namespace_parallelism) == ("2024", 10, 3)
    assert config.workflow_restrictions.template_referencing == "Strict"
    assert config.workflow_defaults.metadata.labels == {"team": "a"}
    assert config.workflow_defaults.spec.service_account_name == "steps"
    assert config.workflow_defaults.spec.pod_gc.delete_delay_duration == "30s"
    assert (config.artifact_repository.s3.bucket, config.artifact_repository.archive_logs) == ("b", True)
    assert config.executor.images["example/tool:1"].cmd == ["/tool"]
    assert config.executor.resources == {"requests": {"cpu": 0.1}}
    assert (config.executor.image, config.worker_number) == (load_config(None).executor.image, 4)
    named = [line.split(": ")[2] for line in capsys.readouterr().err.splitlines()]
    assert named == ["links", "persistence", "executor.image", "executor.args"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            {"resourceRateLimit": "limit: 10\nburst: 25\n"},
            r"c.yaml:3: error: resourceRateLimit: not supported",
        ),
        ({"disableAgentPodCreation": "true"}, "disableAgentPodCreation: not supported"),
        ({"kubeConfig": "secretName: other"}, "kubeConfig: not supported"),
        ({"persistence": "archive: true"}, "persistence.archive: not supported"),
        ({"persistence": "nodeStatusOffLoad: true"}, "persistence.nodeStatusOffLoad: not supported"),
        ({"workflowRestriction": "templateReferencing: Strict"}, "did you mean 'workflowRestrictions'"),
        ({"workflowRestrictions": "templateReferencing: strict"}, "did you mean 'Strict'"),
        ({"artifactRepository": "oss: {bucket: b}"}, "artifactRepository.oss: unknown field"),
        ({"parallelism": 10}, "parallelism: expected a string, got the number 10; put it in quotes"),
        ({"executor": "a: [b"}, "executor: line 1 of its value: invalid YAML"),
        ({"executor": "fast"}, "executor: expected a mapping"),
        ({"config": "parallelism: 1", "instanceID": "a"}, "must be alone"),
    ],
)
def test_what_restricts_users_or_is_unclear_stops_the_start(load, data, message):
    with pytest.raises(BadInput, match=message):
        load(data)


def test_argos_reference_file_loads_without_its_rate_limit(load):
    source = os.environ.get("PEER_ARGO_SOURCE") or pytest.skip("PEER_ARGO_SOURCE does not name Argo's source")
    data = yaml.safe_load(Path(source, "docs/workflow-controller-configmap.yaml").read_bytes())["data"]
    del data["resourceRateLimit"]
    assert load(data).instance_id == data["instanceID"]


@in_world
async def test_main_container_and_pod_gc_defaults(world):
    defaults = "env: [{name: A, value: a}, {name: B, value: b}]\nsecurityContext: {runAsNonRoot: true}\n"
    await world.restart(
        **translate({"data": {"mainContainer": defaults, "podGCDeleteDelayDuration": "1s"}}).settings
    )
    template = pod("main")
    template["container"]["env"] = [{"name": "B", "value": "own"}]
    assert (await world.run(workflow(template)))["phase"] == "Succeeded"
    (main,) = world.pod("wf")["spec"]["containers"]
    assert {each["name"]: each["value"] for each in main["env"]} == {"A": "a", "B": "own"}
    assert main["securityContext"] == {"runAsNonRoot": True}


async def test_by_name_from_the_cluster(control_plane, kube, namespace):
    jobs = Jobs(kube, namespace)
    defaults = json.dumps({"metadata": {"labels": {"from": "configmap", "winner": "configmap"}}})
    data = {"namespace": namespace, "instanceID": "blue", "workflowDefaults": defaults, "navColor": "red"}
    await jobs.create(plain("ConfigMap", "argo", data=data))
    own = {"workflowDefaults": {"metadata": {"labels": {"winner": "file"}}}}
    with our_controller(control_plane, f"--configmap={namespace}/argo", **own) as process:
        job = workflow({"name": "main", "suspend": {"duration": "0"}})
        await jobs.create(job | {"metadata": {"name": "wf", "labels": {names.INSTANCE_LABEL: "blue"}}})
        await jobs.finished()
        assert re.search(f"managing .*{namespace}", process.output())
        assert f"ConfigMap {namespace}/argo: warning: navColor: has no effect" in process.output()
    assert (await jobs.get())["metadata"]["labels"].items() >= {"from": "configmap", "winner": "file"}.items()
    missing = pytest.raises(RuntimeError, match=r"(?s)exited 2.*can't read the ConfigMap default/none")
    with missing, our_controller(control_plane, "--configmap=none"):
        pass
