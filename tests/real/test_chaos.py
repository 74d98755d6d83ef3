import subprocess
import sys

import pytest

from testbed.chaos import audit
from testbed.chaos.jobs import mix
from testbed.control_plane import ROOT
from testbed.kubelet import Start

WORKFLOW_LABEL = "workflows.argoproj.io/workflow"


@pytest.mark.timeout(400)
def test_a_slice():
    command = [sys.executable, "-m", "testbed.chaos", "--jobs=24", "--kills=2", "--restarts=1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2  leaders killed" in done.stdout


def test_the_audit_finds_each_kind_of_violation():
    def start(name, **annotations):
        return Start("default", name, "uid", {WORKFLOW_LABEL: case.name}, annotations, 0)

    def pod(phase, **metadata):
        metadata |= {"name": "a", "labels": {WORKFLOW_LABEL: case.name}}
        return {"kind": "Pod", "metadata": metadata, "status": {"phase": phase}}

    case = next(each for each in mix(12) if each.manifest["spec"].get("onExit") and each.starts)
    right, wrong = (
        {case.name: {"status": {"phase": phase, "finishedAt": "t"}}} for phase in ("Failed", "Error")
    )
    starts = [start(name) for name in "abc"]
    assert not audit.started_twice([start("a", FC_TASK_ATTEMPT_ID="0"), start("a", FC_TASK_ATTEMPT_ID="1")])
    assert audit.started_twice([*starts, start("a")])
    assert not audit.lost([case], right, starts)
    assert all(audit.lost([case], *each) for each in [(right, starts[1:]), (wrong, starts), ({}, starts)])
    assert not audit.stuck([case], right)
    assert audit.stuck([case], {case.name: {"status": {"phase": "Running"}}})
    assert not audit.leaked([pod("Failed")], right)
    assert len(audit.leaked([pod("Running"), pod("Failed", finalizers=["a"])], right)) == 2
    assert audit.leaked([pod("Failed")], {})
    trace = 'Traceback (most recent call last):\n  File "{}.py", line 1\nKeyError\n'
    assert audit.unhandled(trace.format("framework_ctl/a"))
    assert not audit.unhandled(trace.format("uvloop/a"))
