"""Starts the Go controllers that we are compared with, from the paths in the environment."""

import json
import os
import shutil
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from framework_ctl.api.resources import JSON, Resource
from testbed import images
from testbed.control_plane import ControlPlane
from testbed.node import Node
from testbed.objects import schemaless_crd
from testbed.processes import Process

FRAMEWORKCONTROLLER_TUNING = {
    # The most that it allows.
    "kubeClientQps": 10000,
    "kubeClientBurst": 10000,
    # The best of 2, 8, 32 and 200.
    "workerNumber": 8,
    # Without it, the status of 10,000 tasks can't be stored, and the job never starts.
    "largeFrameworkCompression": True,
}
# Argo reads each flag from a variable too: ARGO_QPS is --qps. These are enough for tests.
ARGO_UNLIMITED = {"ARGO_QPS": "10000", "ARGO_BURST": "10000", "DEFAULT_REQUEUE_TIME": "100ms"}
# For benchmarks. To try another value, set the variable: `ARGO_WORKFLOW_WORKERS=8 python -m benchmarks`.
ARGO_TUNING = ARGO_UNLIMITED | {
    # The best of 1, 10 and 100 ms over a chain, a fan-out and many small workflows.
    "DEFAULT_REQUEUE_TIME": "10ms",
    # Only the first in a semaphore's queue may enter, and it is woken after this delay, by default 1 s.
    # Its cache of limits, `semaphoreLimitCacheSeconds`, stays off: with no database, setting it is fatal.
    "SEMAPHORE_NOTIFY_DELAY": "1ms",
    "ARGO_WORKFLOW_WORKERS": "32",
    "ARGO_POD_CLEANUP_WORKERS": "4",
}
ARGO_WITHOUT_EVENTS = {"nodeEvents": {"enabled": False}, "workflowEvents": {"enabled": False}}
ARGO_ENV = {"LEADER_ELECTION_DISABLE": "true"}

_ARGO_KINDS = (
    "Workflow",
    "WorkflowTemplate",
    "ClusterWorkflowTemplate",
    "CronWorkflow",
    "WorkflowTaskResult",
    "WorkflowTaskSet",
    "WorkflowArtifactGCTask",
)


class PeerMissing(Exception):
    pass


def peer_path(variable: str) -> Path:
    path = os.environ.get(variable)
    if not path or not os.access(path, os.X_OK):
        raise PeerMissing(f"{variable} does not name a program")
    return Path(path).resolve()


@contextmanager
def frameworkcontroller(
    plane: ControlPlane, *, tuned: bool = True, kubeconfig: Path | None = None
) -> Iterator[Process]:
    """It replaces the Framework CRD with its own, so give it a control plane to itself."""
    program = peer_path("PEER_FRAMEWORKCONTROLLER")
    config = {
        "kubeApiServerAddress": "",
        "kubeConfigFilePath": str(kubeconfig or plane.kubeconfig),
        **(FRAMEWORKCONTROLLER_TUNING if tuned else {}),
    }
    (plane.processes.folder / "frameworkcontroller.yaml").write_text(json.dumps(config))
    process = plane.processes.start("frameworkcontroller", [program])
    try:
        process.wait_for_line("Running frameworkcontroller")
        yield process
    finally:
        process.stop()


def install_argoexec(node: Node, *, initless: bool = False) -> JSON:
    """Puts Argo's executor on the node, and returns the settings that make its controller use it.

    `initless` is a beta layout of pods, with no init container. It mounts the executor's image as a volume,
    which the node's containerd is too old to do, so a patch mounts a folder with the same content instead.
    """
    program = peer_path("PEER_ARGOEXEC")
    node.load(images.ARGOEXEC, images.argoexec_image(program))
    config: JSON = {"executor": {"image": images.ARGOEXEC}}
    if initless:
        folder = node.processes.folder / "argoexec"
        (folder / "bin").mkdir(parents=True)
        shutil.copy(program, folder / "bin/argoexec")
        volume = {"name": "argoexec-bin", "image": None, "hostPath": {"path": str(folder)}}
        config["initlessPod"] = {"enabled": True}
        config["workflowDefaults"] = {"spec": {"podSpecPatch": json.dumps({"volumes": [volume]})}}
    return config


def argo_crds() -> list[JSON]:
    """Every kind that Argo's controller watches. Pass them to its `ControlPlane`."""
    return [
        schemaless_crd(
            Resource(
                "argoproj.io/v1alpha1",
                kind,
                f"{kind.lower()}s",
                namespaced=not kind.startswith("Cluster"),
                status_subresource=kind in ("WorkflowTaskSet", "WorkflowArtifactGCTask"),
            )
        )
        for kind in _ARGO_KINDS
    ]


@contextmanager
def argo_controller(
    plane: ControlPlane,
    *,
    kubeconfig: Path | None = None,
    tuning: Mapping[str, str] = ARGO_UNLIMITED,
    config: JSON | None = None,
) -> Iterator[Process]:
    """`tuning` holds variables, which give way to those of our environment. `config` is for its ConfigMap."""
    program = peer_path("PEER_ARGO_CONTROLLER")
    # Its metrics server would listen on every interface.
    config = {"metricsConfig": {"enabled": False}, **(config or {})}
    settings = {"metadata": {"generateName": "argo-"}, "data": {"config": json.dumps(config)}}
    name = plane.request("POST", "/api/v1/namespaces/default/configmaps", settings)["metadata"]["name"]
    flags = [f"--kubeconfig={kubeconfig or plane.kubeconfig}", f"--configmap={name}"]
    with ExitStack() as stack:
        # So would its health server, which has no setting. It goes without one if the port is taken.
        with suppress(OSError):
            stack.enter_context(socket.create_server(("127.0.0.1", 6060)))
        process = plane.processes.start("argo", [program, *flags], {**tuning, **os.environ, **ARGO_ENV})
        stack.callback(process.stop)
        process.wait_for_line("Performing periodic GC")
        yield process
