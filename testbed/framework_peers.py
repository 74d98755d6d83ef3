"""Hands one control plane's Frameworks from the Go controller to ours, and back."""

import json
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from framework_ctl.api.resources import FRAMEWORK, JSON
from testbed import peers
from testbed.control_plane import ROOT, ControlPlane
from testbed.processes import Process

COMMAND = [sys.executable, "-m", "framework_ctl"]


@contextmanager
def theirs(plane: ControlPlane, settings: JSON | None = None) -> Iterator[Process]:
    """It puts its own definition of the Framework in place as it starts."""
    with (
        patch.dict(peers.FRAMEWORKCONTROLLER_TUNING, settings or {}),
        peers.frameworkcontroller(plane) as process,
    ):
        yield process


@contextmanager
def ours(
    plane: ControlPlane, settings: JSON | None = None, *flags: str, file: str = "frameworkcontroller.yaml"
) -> Iterator[Process]:
    """Runs `install` and then the controller, which finds the cluster through its configuration file."""
    install = [*COMMAND, "install", "--crds-only", "--take-over", "--kubeconfig", str(plane.kubeconfig)]
    subprocess.run(install, check=True, capture_output=True, cwd=ROOT)
    plane.controller_manager.wait_until(lambda: _serves_status(plane), "the new definition was served")
    config = plane.processes.folder / secrets.token_hex(4) / file
    config.parent.mkdir()
    config.write_text(json.dumps({"kubeConfigFilePath": str(plane.kubeconfig)} | (settings or {})))
    command = [*COMMAND, "controller", "--no-leader-elect", "--config", config, *flags]
    process = plane.processes.start("framework-ctl", command, cwd=ROOT)
    try:
        process.wait_for_line("controller ready")
        yield process
    finally:
        process.stop()


def _serves_status(plane: ControlPlane) -> bool:
    served = plane.request("GET", f"/apis/{FRAMEWORK.api_version}")["resources"]
    return any(each["name"] == "frameworks/status" for each in served)
