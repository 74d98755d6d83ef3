import pytest
import yaml

from framework_ctl.api.crds import definitions
from framework_ctl.cli.main import main
from testbed.control_plane import ControlPlane

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def test_print_needs_no_cluster(capsys):
    assert main(["install", "--crds-only", "--print"]) == 0
    assert list(yaml.safe_load_all(capsys.readouterr().out)) == definitions()


def test_a_missing_kubeconfig_gets_one_line(tmp_path, capsys):
    assert main(["install", "--crds-only", "--kubeconfig", str(tmp_path / "absent")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "absent" in line


@pytest.fixture
def used_before():
    """A cluster with others' definitions of Framework and Workflow, and none of CronWorkflow."""
    framework, workflow = definitions()[:2]
    version = framework["spec"]["versions"][0]
    del version["subresources"]
    version["schema"]["openAPIV3Schema"] = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    workflow["spec"]["names"]["shortNames"] = ["theirs"]
    with ControlPlane([framework, workflow], controllers=()) as plane:
        plane.kubectl("delete", "crd", "cronworkflows.argoproj.io")
        yield plane


def test_install_updates_creates_and_leaves_alone(used_before, capsys):
    def install():
        assert main(["install", "--crds-only", "--take-over", f"--kubeconfig={used_before.kubeconfig}"]) == 0
        lines = (line.partition(": ") for line in capsys.readouterr().out.splitlines())
        return {name.partition(".")[0]: outcome for name, _, outcome in lines}

    def stored():
        return {crd["spec"]["names"]["plural"]: crd for crd in used_before.request("GET", CRDS)["items"]}

    before = stored()
    assert main(["install", "--crds-only", f"--kubeconfig={used_before.kubeconfig}"]) == 1
    assert "--take-over" in capsys.readouterr().err
    assert stored() == before

    outcomes, after = install(), stored()
    assert outcomes["frameworks"].startswith("updated")
    assert after["frameworks"]["metadata"]["uid"] == before["frameworks"]["metadata"]["uid"]
    assert after["frameworks"]["spec"]["versions"] == definitions()[0]["spec"]["versions"]
    assert after["workflows"] == before["workflows"]
    assert outcomes["cronworkflows"] == "created"
    assert used_before.request("GET", "/apis/argoproj.io/v1alpha1/cronworkflows")["items"] == []

    assert install()["frameworks"] == "unchanged"
    assert stored() == after
