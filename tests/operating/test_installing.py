import json
import os
import subprocess

import pytest
import yaml

from framework_ctl.api.crds import definitions
from framework_ctl.cli.installing import chart
from framework_ctl.cli.main import main
from framework_ctl.cli.reference import reference
from testbed.control_plane import ROOT, ControlPlane
from testbed.programs import install

CHART = ROOT / "deploy/chart"
INSTALLED = "serviceaccounts,configmaps,deployments,roles,rolebindings,clusterroles,clusterrolebindings"


def test_generated_files_are_current():
    """If this fails, run `make generate`."""
    assert (ROOT / "docs/configuration.md").read_text() == reference()
    files = {str(path.relative_to(CHART)): path.read_text() for path in CHART.rglob("*") if path.is_file()}
    assert files == chart.files()


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("controller --kinds Job", "kinds[0]"),
        ("controller --listen 9090", "--listen"),
        ("controller -n A_B", "namespace"),
        ("controller --config FILE", "watchStallSec: must be at least 90"),
        ("install --print --image x --config FILE", "watchStallSec"),
        ("install --print --image x --no-cluster-role", "--namespaced"),
        ("install --print", "--image"),
    ],
)
def test_a_bad_value_is_refused_by_name(command, named, tmp_path, capsys):
    (file := tmp_path / "config.yaml").write_text("watchStallSec: 1\n")
    arguments = [str(file) if word == "FILE" else word for word in command.split()]
    assert main([*arguments, f"--kubeconfig={tmp_path / 'absent'}"]) == 2
    assert named in capsys.readouterr().err


def test_frameworkcontrollers_file_keeps_its_snapshots(tmp_path, capsys):
    (file := tmp_path / "frameworkcontroller.yaml").write_text(
        "logObjectSnapshot: {pod: {onPodDeletion: false}}"
    )
    assert main(["install", "--print", "--no-crds", "--image=x", f"--config={file}"]) == 0
    config = comparable(capsys.readouterr().out)["ConfigMap", "framework-ctl", "framework-ctl"]["data"]
    assert config["logObjectSnapshot"]["task"] == {"onTaskRetry": True, "onTaskDeletion": True}
    assert config["logObjectSnapshot"]["pod"] == {"onPodDeletion": False}


def test_installing_again_loses_nothing(operator, capsys):
    home, kubectl = "again", operator.plane.kubectl
    assert operator.install("-n", home, "--namespaced", f"--config={operator.file({'parallelism': 3})}") == 0
    pinned = {"spec": {"template": {"spec": {"nodeSelector": {"pool": "system"}}}}}
    kubectl("-n", home, "patch", "deployment", "framework-ctl", "--patch", json.dumps(pinned))
    before = operator.listed(home, INSTALLED)
    capsys.readouterr()
    assert operator.install("-n", home) == 0
    assert "updated" not in (said := capsys.readouterr().out) and "created" not in said
    assert operator.listed(home, INSTALLED) == before

    assert operator.install("-n", home, "--kinds=Framework", "--image=example/ctl:2") == 0
    [deployment], [config] = operator.listed(home, "deployments"), operator.listed(home, "configmaps")
    pod = deployment["spec"]["template"]["spec"]
    assert (pod["nodeSelector"], pod["containers"][0]["image"]) == ({"pool": "system"}, "example/ctl:2")
    expected = {"kinds": ["Framework"], "namespace": home, "parallelism": 3}
    assert yaml.safe_load(config["data"]["config.yaml"]) == expected
    assert "argoproj" not in kubectl("-n", home, "get", "role", "framework-ctl-jobs", "-oyaml")


def test_a_refused_installation_writes_nothing(operator, capsys):
    home = operator.plane.create_namespace()
    operator.plane.kubectl("-n", home, "create", "configmap", "framework-ctl")
    before = operator.listed(home, INSTALLED)
    assert operator.install("-n", home) == 1
    assert f"ConfigMap {home}/framework-ctl belongs to another" in capsys.readouterr().err
    assert operator.install("-n", home, "--name=other", "--job-namespace=absent") == 1
    assert "there is no namespace absent" in capsys.readouterr().err
    assert operator.listed(home, INSTALLED) == before


@pytest.fixture
def helm(tmp_path):
    def run(*arguments, kubeconfig=tmp_path / "absent"):
        env = os.environ | {"KUBECONFIG": str(kubeconfig)}
        env |= {f"HELM_{name}_HOME": str(tmp_path) for name in ("CACHE", "CONFIG", "DATA")}
        command = [install("kubernetes-helm 4.*") / "helm", *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def comparable(text):
    found = {}
    for obj in filter(None, yaml.safe_load_all(text)):
        metadata = obj["metadata"]
        metadata.get("labels", {}).pop("app.kubernetes.io/managed-by", None)
        if obj["kind"] == "CustomResourceDefinition":
            metadata.pop("annotations", None)
        elif obj["kind"] == "ConfigMap":
            obj["data"] = yaml.safe_load(obj["data"]["config.yaml"])
        elif obj["kind"] == "Deployment":
            del obj["spec"]["template"]["metadata"]["annotations"]["framework-ctl/config-digest"]
            pod = obj["spec"]["template"]["spec"]
            obj["spec"]["template"]["spec"] = {key: value for key, value in pod.items() if value}
        if obj["kind"] != "Namespace":
            found[obj["kind"], metadata.get("namespace"), metadata["name"]] = obj
    return found


@pytest.mark.parametrize(
    ("config", "values", "flags"),
    [
        ({}, {}, []),
        ({"kinds": ["Framework"]}, {"jobNamespaces": ["a", "1"]}, ["--job-namespace=a", "--job-namespace=1"]),
        ({"instanceID": "x", "namespace": "b", "executor": {"image": 'a: "{{ b }}'}}, {}, []),
        ({"namespace": "home"}, {"clusterRole": False, "crds": False}, ["--no-cluster-role", "--no-crds"]),
    ],
)
def test_the_chart_gives_what_install_prints(helm, config, values, flags, tmp_path, capsys):
    (tmp_path / "config").write_text(json.dumps(config))
    (tmp_path / "values").write_text(json.dumps(values | {"image": "example/ctl:1", "config": config}))
    helm("lint", "--strict", CHART, "--values", tmp_path / "values")
    rendered = helm("template", "ctl", CHART, "-n", "home", "--values", tmp_path / "values")
    options = ["--name=ctl", "-n", "home", "--image=example/ctl:1", f"--config={tmp_path / 'config'}", *flags]
    assert main(["install", "--print", *options]) == 0
    assert comparable(rendered) == comparable(capsys.readouterr().out)


def test_helm_leaves_others_definitions_alone_and_deletes_none(helm):
    def stored():
        listed = json.loads(plane.kubectl("get", "crds", "-ojson"))["items"]
        return {crd["spec"]["names"]["plural"]: crd for crd in listed}

    workflow = definitions()[1]
    workflow["spec"]["names"]["shortNames"] = ["theirs"]
    with ControlPlane([workflow]) as plane:
        plane.kubectl("delete", "crd", "cronworkflows.argoproj.io")
        before = stored()
        for _ in range(2):
            helm("upgrade", "--install", "ctl", CHART, "--set=image=a:1", kubeconfig=plane.kubeconfig)
            assert "cronworkflows" in stored()
        assert "2" in plane.kubectl("get", "deployment", "ctl", "-ojsonpath={.spec.replicas}")
        helm("uninstall", "ctl", kubeconfig=plane.kubeconfig)
        after = stored()
        assert "deletionTimestamp" not in after.pop("cronworkflows")["metadata"]
        assert after == before
