"""How much of the corpus passes `lint`."""

from framework_ctl.cli.checks import check
from framework_ctl.cli.manifests import read


def share_passing(folder):
    files = sorted(folder.rglob("*.yaml"))
    passing = 0
    for file in files:
        manifests, findings = read([file])
        passing += all(each.warning for each in findings + check(manifests))
    return passing / len(files)


def test_argos_examples(corpus):
    assert share_passing(corpus / "argo") >= 0.93


def test_the_output_of_kubeflow_pipelines(corpus):
    assert share_passing(corpus / "kfp") == 1
