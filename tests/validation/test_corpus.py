import os
import subprocess
from pathlib import Path

import pytest

from framework_ctl.cli.checks import check
from framework_ctl.cli.manifests import read


@pytest.fixture(scope="module")
def refused(corpus):
    """The errors by file, apart from features that are refused by name."""
    manifests, findings = read([corpus / "argo", corpus / "kfp"])
    assert len(manifests) > 200
    errors = {}
    for finding in findings + check(manifests):
        if not finding.warning and not finding.problem.message.endswith("are not supported"):
            errors.setdefault(finding.file, []).append(str(finding))
    return errors


def test_only_the_broken_files_of_the_corpus_are_refused(refused):
    assert {Path(file).name for file in refused} == {"k8s-patch-json-workflow.yaml"}, refused


def test_argo_refuses_them_too(refused):
    argo = os.environ.get("PEER_ARGO_CLI") or pytest.skip("PEER_ARGO_CLI is not set")
    for file, errors in refused.items():
        assert subprocess.run([argo, "lint", "--offline", file], capture_output=True).returncode, errors
