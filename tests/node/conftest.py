import json
import sys
import time

import pytest

from framework_ctl.api.executor import ExecutorSettings
from framework_ctl.workflows.executor_pod import Duties, attach_executor
from testbed import images
from testbed.node import Node
from testbed.node_isolation import NODE_ADDRESS
from testbed.s3 import S3Server


@pytest.fixture(scope="session")
def control_plane():
    with Node() as node:
        yield node


class Pods:
    """Runs pods in one namespace, whose default account may only create and patch task results."""

    def __init__(self, node, namespace):
        self.node, self.namespace = node, namespace
        self.path = f"/api/v1/namespaces/{namespace}/pods"
        self.argo = f"/apis/argoproj.io/v1alpha1/namespaces/{namespace}"
        # A result whose owner is missing would be collected. No controller takes this one up.
        labels = {"workflows.argoproj.io/controller-instanceid": "nobody"}
        owner = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "spec": {}}
        owner["metadata"] = {"name": "owner", "labels": labels}
        self.owner_uid = node.request("POST", f"{self.argo}/workflows", owner)["metadata"]["uid"]
        node.admit_executors(namespace)

    def kubectl(self, *arguments, **options):
        return self.node.kubectl("--namespace", self.namespace, *arguments, **options)

    def start(self, name, container, spec=None, index=None, **duties):
        main = {"name": "main", "image": images.BUSYBOX, **container}
        pod = {
            "metadata": {"name": name, "namespace": self.namespace},
            "spec": {"restartPolicy": "Never", "containers": [main], **(spec or {})},
        }
        settings = ExecutorSettings(image=images.EXECUTOR, images=index or {})
        duties = Duties(workflow="owner", workflow_uid=self.owner_uid, node_id=name, **duties)
        self.node.request("POST", self.path, attach_executor(pod, duties, settings))

    def until(self, path, condition):
        deadline = time.monotonic() + 120
        while not condition(found := self.node.request("GET", path)):
            assert time.monotonic() < deadline, json.dumps(found.get("status"), indent=1) + self.kubectl(
                "events"
            )
            time.sleep(0.05)
        return found

    def wait(self, name, phases=("Succeeded", "Failed")):
        return self.until(f"{self.path}/{name}", lambda pod: pod["status"]["phase"] in phases)["status"]

    def wait_for_log(self, name, text):
        self.wait(name, ["Running"])
        self.until(f"{self.path}/{name}", lambda _: text in self.logs(name))

    def ending(self, name):
        """The exit code and the message of the container that decided the pod's fate."""
        status = self.wait(name)
        states = [
            each["state"] for each in status.get("initContainerStatuses", []) + status["containerStatuses"]
        ]
        ended = [state["terminated"] for state in states if "terminated" in state]
        decisive = max(ended, key=lambda state: state["exitCode"])
        return decisive["exitCode"], decisive.get("message", "")

    def result(self, name):
        return self.node.request("GET", f"{self.argo}/workflowtaskresults/{name}")

    def outputs(self, name):
        assert self.ending(name) == (0, "")
        return self.result(name)["outputs"]

    def logs(self, name):
        return self.kubectl("logs", name, "--container=main")


@pytest.fixture
def pods(control_plane, namespace):
    return Pods(control_plane, namespace)


@pytest.fixture(scope="session")
def s3(control_plane):
    return S3Server(control_plane.processes, NODE_ADDRESS)


@pytest.fixture
def controller(control_plane, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps({"executor": {"image": images.EXECUTOR}}))
    command = [sys.executable, "-m", "framework_ctl", "controller", "--config", config]
    process = control_plane.processes.start(
        "controller", command, {"KUBECONFIG": str(control_plane.kubeconfig)}
    )
    try:
        process.wait_for_line("controller ready")
        yield process
    finally:
        process.stop()
        print(process.output())
