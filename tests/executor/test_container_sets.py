"""Container sets, through `run`."""

import pytest

from framework_ctl.api.executor import ExecutorSettings
from framework_ctl.workflows.container_set_pod import attach_container_set
from framework_ctl.workflows.executor_pod import Duties
from testbed.node_workflows import CONTAINER_SETS, check_sets


def member(name, script, *needs):
    return {"name": name, "image": "busybox", "command": ["sh", "-c", script], "dependencies": [*needs]}


@pytest.mark.parametrize("here", [False, True])
def test_a_set_that_needs_nothing_is_plain(here):
    pod = {"metadata": {"namespace": "n"}, "spec": {"containers": [member("a", ""), member("main", "")]}}
    duties = Duties(workflow="w", workflow_uid="u", node_id="n")
    spec = attach_container_set(pod, None, duties, ExecutorSettings(local=here))["spec"]
    plain = {"image": "busybox", "command": ["sh", "-c", ""]}
    assert spec == {"containers": [{"name": "a", **plain}, {"name": "main", **plain}]}


def test_order_retries_inputs_outputs_and_failures(local):
    local.run(CONTAINER_SETS)
    check_sets(local.workflow)


def test_a_killed_dependency_fails_its_dependents(local):
    members = [member("killed", "kill -9 $PPID; sleep 100"), member("main", "true", "killed")]
    outputs = {"parameters": [{"name": "p", "valueFrom": {"path": "/p"}}]}
    nodes = local.side_by_side({"set": {"containerSet": {"containers": members}, "outputs": outputs}})
    assert nodes["main"].message.endswith("its dependency 'killed' was killed, or could not run its command")


def test_a_stop_ends_waits_and_retries(local):
    members = [member("slow", "sleep 100"), member("waits", "true", "slow")]
    group = {"containers": members, "retryStrategy": {"retries": 5}}
    nodes = local.side_by_side({"set": {"containerSet": group, "activeDeadlineSeconds": 2}})
    assert nodes["set"].phase == "Failed"
    assert "retry 1" not in local.process.stderr


def test_each_member_has_an_archived_log(local):
    group = {"containers": [member("a", "echo one"), member("b", "echo two >&2", "a")]}
    nodes = local.side_by_side({"set": {"containerSet": group, "archiveLocation": {"archiveLogs": True}}})
    stored = {
        name: next(local.state.glob(f"**/{each['s3']['key']}")).read_text()
        for name, each in nodes["set"].artifacts.items()
    }
    assert stored == {"a-logs": "one\n", "b-logs": "two\n"}
