"""The controllers that are compared."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.kinds import FRAMEWORKS, JOBS, PODS, WORKFLOWS, Kind
from framework_ctl.api.resources import JSON
from testbed import images, peers
from testbed.control_plane import ControlPlane
from testbed.node import Node
from testbed.processes import Process


class Contender(NamedTuple):
    kind: Kind
    # Starts the controller with a kubeconfig, and returns once it is ready. The floor has none.
    start: Callable[[ControlPlane, Path], AbstractContextManager[Process]] | None
    # The variable that names its program.
    program: str | None = None
    crds: tuple[JSON, ...] = ()
    # The variable that names its executor, which runs only on a real node.
    executor: str | None = None
    # Whether the stand-in kubelet makes the requests of that executor, and not of ours.
    argoexec: bool = False


@contextmanager
def _ours(plane: ControlPlane, kubeconfig: Path) -> Iterator[Process]:
    config = {"executor": {"image": images.EXECUTOR}} if isinstance(plane, Node) else {}
    process = plane.start_controller(kubeconfig, **config)
    process.wait_for_line("controller ready")
    yield process
    process.stop()


@contextmanager
def _job_controller(plane: ControlPlane, kubeconfig: Path) -> Iterator[Process]:
    """In a process of its own, so that its CPU and memory are not the garbage collector's."""
    process = plane.start_controller_manager(["job"], kubeconfig, "--concurrent-job-syncs=8")
    process.wait_for_line("Caches are synced")
    yield process


def _frameworkcontroller(tuned: bool) -> Contender:
    return Contender(
        FRAMEWORKS,
        lambda plane, kubeconfig: peers.frameworkcontroller(plane, tuned=tuned, kubeconfig=kubeconfig),
        "PEER_FRAMEWORKCONTROLLER",
    )


def _argo(tuned: bool, initless: bool = False) -> Contender:
    def start(plane: ControlPlane, kubeconfig: Path) -> AbstractContextManager[Process]:
        tuning = peers.ARGO_TUNING if tuned else {}
        config = peers.install_argoexec(plane, initless=initless) if isinstance(plane, Node) else {}
        config |= peers.ARGO_WITHOUT_EVENTS if tuned else {}
        return peers.argo_controller(plane, kubeconfig=kubeconfig, tuning=tuning, config=config)

    return Contender(
        WORKFLOWS,
        start,
        "PEER_ARGO_CONTROLLER",
        tuple(
            each
            for each in peers.argo_crds()
            if "TaskSet" in (kind := each["spec"]["names"]["kind"]) or "GC" in kind
        ),
        "PEER_ARGOEXEC",
        argoexec=True,
    )


ABOUT = {
    "ours": "framework-ctl, on its defaults",
    "frameworkcontroller": "tuned; with `-defaults` added, as it comes",
    "argo": "tuned; with `-defaults` added, as it comes",
    "argo-lean": "tuned, and as if its executor made as few requests as ours: no setting does that",
    "argo-initless": "tuned, and with pods that have no init container",
    "job": "Kubernetes' Job controller",
    "floor": "no controller: the driver makes plain pods",
}
CONTENDERS = {
    "ours": Contender(FRAMEWORKS, _ours),
    "frameworkcontroller": _frameworkcontroller(tuned=True),
    "frameworkcontroller-defaults": _frameworkcontroller(tuned=False),
    "argo": _argo(tuned=True),
    "argo-lean": _argo(tuned=True)._replace(argoexec=False),
    "argo-initless": _argo(tuned=True, initless=True),
    "argo-defaults": _argo(tuned=False),
    "job": Contender(JOBS, _job_controller),
    "floor": Contender(PODS, None),
}
