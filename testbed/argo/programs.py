"""The `argo` command, and each controller as a block."""

import asyncio
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from framework_ctl.api.resources import JSON
from testbed import peers
from testbed.control_plane import ROOT, ControlPlane
from testbed.processes import Process


class ArgoFailed(Exception):
    pass


async def argo(kubeconfig: Path, *arguments: str, stdin: str = "") -> str:
    """Runs the real command in Kubernetes mode, and returns its output."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ARGO_")}
    process = await asyncio.create_subprocess_exec(
        peers.peer_path("PEER_ARGO_CLI"),
        *arguments,
        env=inherited | {"KUBECONFIG": str(kubeconfig)},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        output, errors = await process.communicate(stdin.encode())
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise ArgoFailed(f"argo {' '.join(arguments)} exited {process.returncode}: {errors.decode()}")
    return output.decode()


def crds_only_argo_needs() -> list[JSON]:
    kinds = ("WorkflowTaskSet", "WorkflowArtifactGCTask")
    return [each for each in peers.argo_crds() if each["spec"]["names"]["kind"] in kinds]


@contextmanager
def our_controller(plane: ControlPlane, *flags: str, **config: Any) -> Iterator[Process]:
    file = plane.processes.folder / "ours.json"
    file.write_text(json.dumps(config))
    command = [sys.executable, "-m", "framework_ctl", "controller", f"--kubeconfig={plane.kubeconfig}"]
    command += ["--no-leader-elect", f"--config={file}", *flags]
    process = plane.processes.start("framework-ctl", command, cwd=ROOT)
    try:
        process.wait_for_line("controller ready")
        yield process
    finally:
        process.stop()
