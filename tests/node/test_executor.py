"""The executor in real containers."""

import json

import pytest

from framework_ctl.api.executor import ImageCommand
from framework_ctl.workflows.executor_pod import OutputFile
from testbed import images
from testbed.image_registry import Registry

pytestmark = pytest.mark.node

COMPLETED = "workflows.argoproj.io/report-outputs-completed"
TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"


def sh(script, **container):
    return {"command": ["sh", "-c", script], **container}


def test_outputs_take_one_request_and_text_survives_the_kubelet(pods):
    text = 'a $(HOME) $$ $(NAME) "quoted" \\ é\nline'
    wanted = [OutputFile("file", "/tmp/$(NAME)"), OutputFile("absent", "/none", text)]
    script = "echo out $(NAME); echo err >&2; echo value > '/tmp/$$(NAME)'"
    before = pods.node.request_count(resource="workflowtaskresults", verb="POST|PATCH|PUT|GET")
    pods.start(
        "step", sh(script, env=[{"name": "NAME", "value": "x"}]), capture_result=True, parameters=wanted
    )
    assert pods.ending("step") == (0, "")
    assert pods.node.request_count(resource="workflowtaskresults", verb="POST|PATCH|PUT|GET") == before + 1
    result = pods.result("step")
    parameters = [{"name": "file", "value": "value"}, {"name": "absent", "value": text}]
    assert result["outputs"] == {"result": "out x", "parameters": parameters}
    assert result["metadata"]["labels"][COMPLETED] == "true"
    assert sorted(pods.logs("step").splitlines()) == ["err", "out x"]


def test_the_command_sees_what_it_would_in_a_plain_pod(pods):
    hostile = {
        "PYTHONHOME": "/none",
        "PYTHONPATH": "/tmp",
        "LD_LIBRARY_PATH": "/bin",
        "OPENSSL_CONF": "/bin/sh",
    }
    env = [{"name": name, "value": value} for name, value in hostile.items()]
    container = sh("env | sort; grep -E 'SigBlk' /proc/self/status; ls /proc/self/fd; umask", env=env)
    pods.start("plain", container, {"hostname": "same"})
    pods.start("wrapped", container, {"hostname": "same"}, capture_result=True)
    pods.wait("plain")
    assert pods.outputs("wrapped")["result"] + "\n" == pods.logs("plain")


def test_an_image_with_no_shell_as_non_root_with_a_read_only_root_and_little_memory(pods):
    pods.kubectl("label", "namespace", pods.namespace, "pod-security.kubernetes.io/enforce=restricted")
    locked = {
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }
    container = {"image": images.BARE, "command": ["/cat", "/greeting"], "securityContext": locked}
    container["resources"] = {"limits": {"memory": "24Mi"}}
    user = {"runAsNonRoot": True, "runAsUser": 1234, "seccompProfile": {"type": "RuntimeDefault"}}
    wanted = [OutputFile("file", "/greeting")]
    pods.start(
        "step", container, {"securityContext": user}, capture_result=True, parameters=wanted, progress=True
    )
    assert pods.outputs("step") == {"result": "hello", "parameters": [{"name": "file", "value": "hello"}]}


def test_a_pod_that_declines_the_token_reports_without_seeing_it(pods):
    container = sh(f"echo 1/2 > $ARGO_PROGRESS_FILE; test -e {TOKEN} && echo present || echo absent")
    pods.start("step", container, {"automountServiceAccountToken": False}, capture_result=True, progress=True)
    assert pods.outputs("step") == {"result": "absent"}
    assert pods.result("step")["progress"] == "1/2"


def test_the_command_comes_from_the_index(pods):
    index = {images.BARE: ImageCommand(entrypoint=["/cat"], cmd=["/greeting"])}
    pods.start("default", {"image": images.BARE}, index=index, capture_result=True)
    pods.start("args", {"image": images.BARE, "args": ["/greeting"] * 2}, index=index, capture_result=True)
    assert pods.outputs("default") == {"result": "hello"}
    assert pods.outputs("args") == {"result": "hello\nhello"}


def test_the_command_comes_from_a_private_registry(pods):
    with Registry("user:password") as registry:
        image = images.busybox_image(pods.node.busybox, Entrypoint=["echo", "$(HOME)"], Cmd=["pulled"])
        name = registry.push("1", image)
        login = [
            f"--docker-server={registry.address}",
            "--docker-username=user",
            "--docker-password=password",
        ]
        pods.kubectl("create", "secret", "docker-registry", "pull", *login)
        spec = {"hostNetwork": True, "imagePullSecrets": [{"name": "missing"}, {"name": "pull"}]}
        pods.start("step", {"image": name}, spec, capture_result=True)
        pods.start("stranger", {"image": name}, {"hostNetwork": True}, capture_result=True)
        assert pods.outputs("step") == {"result": "$(HOME) pulled"}
        code, message = pods.ending("stranger")
    assert code == 64
    assert "401" in message and "imagePullSecrets" in message


def test_a_result_left_by_an_earlier_attempt_is_overwritten(pods):
    stale = {"apiVersion": "argoproj.io/v1alpha1", "kind": "WorkflowTaskResult", "metadata": {"name": "step"}}
    stale |= {"progress": "1/9", "outputs": {"exitCode": "3", "parameters": [{"name": "old", "value": "1"}]}}
    pods.kubectl("create", "-f", "-", stdin=json.dumps(stale))
    pods.start("step", sh("echo new"), capture_result=True, labels={"attempt": "2"})
    assert pods.outputs("step") == {"result": "new"}
    result = pods.result("step")
    assert "progress" not in result
    assert result["metadata"]["labels"]["attempt"] == "2"
    assert result["metadata"]["ownerReferences"][0]["uid"] == pods.owner_uid


def test_failures_of_the_executor_name_their_cause(pods):
    pods.kubectl("create", "serviceaccount", "powerless")
    pods.start("forbidden", sh("true"), {"serviceAccountName": "powerless"}, capture_result=True)
    pods.start("missing", sh("true"), parameters=[OutputFile("answer", "/none")])
    for name, cause in (
        ("forbidden", "create and patch on workflowtaskresults"),
        ("missing", "/none does not"),
    ):
        code, message = pods.ending(name)
        assert code == 64
        assert cause in message


def test_orphans_are_reaped(pods):
    pods.start("step", sh("(true &); sleep 1; ps -o stat | grep -c Z; true"), capture_result=True)
    assert pods.outputs("step") == {"result": "0"}


@pytest.mark.parametrize("token", [True, False])
def test_a_lowered_deadline_stops_the_command_gracefully(pods, token):
    container = sh("trap 'echo stopping; exit 7' TERM; echo started; sleep 600 & wait")
    spec = {"terminationGracePeriodSeconds": 600, "automountServiceAccountToken": token}
    pods.start("step", container, spec, capture_result=True)
    pods.wait_for_log("step", "started")
    pods.kubectl("patch", "pod", "step", "--patch", '{"spec": {"activeDeadlineSeconds": 1}}')
    status = pods.wait("step")
    assert (status["phase"], status["reason"]) == ("Failed", "DeadlineExceeded")
    assert pods.ending("step")[0] == 7
    assert pods.logs("step") == "started\nstopping\n"
    assert pods.result("step")["outputs"] == {"result": "started\nstopping"}
