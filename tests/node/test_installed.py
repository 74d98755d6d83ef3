"""The controller as `install` leaves it: two pods, with no rights but their own."""

import json
import urllib.request

import pytest

from framework_ctl.cli.main import main
from testbed import controller_image, images
from testbed.metrics import Metrics
from tests.node.test_controller import WORKFLOW, role

pytestmark = pytest.mark.node
HOME = "framework-ctl"


def get(pod, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{pod['status']['podIP']}:9090{path}", timeout=30) as reply:
        return reply.read().decode()


@pytest.fixture
def node(control_plane, tmp_path):
    runtime = control_plane.processes.folder / "runtime"
    control_plane.load(controller_image.NAME, controller_image.build(runtime, tmp_path))
    control_plane.create_namespace(HOME)
    control_plane.kubectl("label", "namespace", HOME, "pod-security.kubernetes.io/enforce=restricted")
    manager = control_plane.start_controller_manager(["deployment", "replicaset"], control_plane.kubeconfig)
    yield control_plane
    manager.stop()
    print(control_plane.kubectl("-n", HOME, "events"))
    try:
        print(logs(control_plane))
    finally:
        control_plane.kubectl("-n", HOME, "delete", "pods", "--all")


def logs(node):
    return node.kubectl("-n", HOME, "logs", "--tail=-1", "--selector=app.kubernetes.io/name=framework-ctl")


@pytest.mark.timeout(420)
def test_the_installed_controller_runs_jobs(node, pods):
    def copies():
        node.kubectl("-n", HOME, "rollout", "status", "deployment/framework-ctl", "--timeout=150s")
        listed = node.request("GET", f"/api/v1/namespaces/{HOME}/pods")["items"]
        return [pod for pod in listed if "deletionTimestamp" not in pod["metadata"]]

    def install(*flags):
        access = [f"--kubeconfig={node.kubeconfig}", f"--job-namespace={pods.namespace}"]
        assert main(["install", f"--image={controller_image.NAME}", *access, *flags]) == 0

    pods.kubectl("delete", "rolebinding", "executor")
    install("--kinds=Workflow")
    first = copies()
    pods.kubectl("create", "-f", "-", stdin=WORKFLOW.replace("IMAGE", images.BUSYBOX))
    done = pods.until(f"{pods.argo}/workflows/pipeline", lambda job: job.get("status", {}).get("finishedAt"))
    assert done["status"]["phase"] == "Succeeded", done["status"]
    assert sorted(get(pod, "/healthz") for pod in first) == ["leading\n", "standing by\n"]

    # A rollout, in which the new pods wait for the old ones' Lease though theirs has another name.
    install("--kinds=Framework,Workflow,CronWorkflow")
    second = copies()
    assert not {pod["metadata"]["uid"] for pod in first} & {pod["metadata"]["uid"] for pod in second}
    workers = role("worker", 2, "true", minFailedTaskCount=1, minSucceededTaskCount=2)
    barrier = {"name": "barrier", "image": controller_image.NAME, "args": ["barrier", "--output=/out"]}
    mounts = {"volumeMounts": [{"name": "barrier", "mountPath": "/out"}]}
    volumes = [{"name": "barrier", "emptyDir": {}}]
    workers["task"]["pod"]["spec"] |= {"initContainers": [barrier | mounts], "volumes": volumes}
    api = "frameworkcontroller.microsoft.com/v1"
    job = {"apiVersion": api, "kind": "Framework", "metadata": {"name": "job"}}
    pods.kubectl("create", "-f", "-", stdin=json.dumps(job | {"spec": {"taskRoles": [workers]}}))
    path = f"/apis/{api}/namespaces/{pods.namespace}/frameworks/job"
    done = pods.until(path, lambda found: (found.get("status") or {}).get("state") == "Completed")
    assert done["status"]["attemptStatus"]["completionStatus"]["code"] == 0, done["status"]

    metrics = Metrics("".join(get(pod, "/metrics") for pod in second))
    assert metrics.total("framework_ctl_leader") == 1
    assert metrics.total("framework_ctl_transitions_total", machine="framework", dest="Completed") == 1
    assert metrics.total("framework_ctl_api_request_seconds_count", code="403") == 0
    assert all(json.loads(line)["message"] for line in logs(node).splitlines())
