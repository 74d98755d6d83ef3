"""Starts the Go controllers that we are compared with, from the paths in the environment."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from framework_ctl.api.resources import JSON, Resource
from testbed.control_plane import ControlPlane
from testbed.objects import schemaless_crd
from testbed.processes import Process

# The most that it allows, and the best of 2, 8, 32 and 200 workers.
FRAMEWORKCONTROLLER_TUNING = {"kubeClientQps": 10000, "kubeClientBurst": 10000, "workerNumber": 8}
ARGO_TUNING_FLAGS = ("--qps=10000", "--burst=10000")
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
    plane: ControlPlane, *, tuned: bool = True, kubeconfig: Path | None = None, requeue: str = "100ms"
) -> Iterator[Process]:
    """`requeue` is how long the tuned controller waits before it looks at a changed Workflow."""
    program = peer_path("PEER_ARGO_CONTROLLER")
    settings = {
        "metadata": {"generateName": "argo-"},
        # Its metrics server would listen on every interface.
        "data": {"metricsConfig": "{enabled: false}"},
    }
    name = plane.request("POST", "/api/v1/namespaces/default/configmaps", settings)["metadata"]["name"]
    flags = [f"--kubeconfig={kubeconfig or plane.kubeconfig}", f"--configmap={name}"]
    with ExitStack() as stack:
        # So would its health server, which has no setting. It goes without one if the port is taken.
        with suppress(OSError):
            stack.enter_context(socket.create_server(("127.0.0.1", 6060)))
        process = plane.processes.start(
            "argo",
            [program, *flags, *(ARGO_TUNING_FLAGS if tuned else ())],
            ARGO_ENV | ({"DEFAULT_REQUEUE_TIME": requeue} if tuned else {}),
        )
        stack.callback(process.stop)
        process.wait_for_line("Performing periodic GC")
        yield process
