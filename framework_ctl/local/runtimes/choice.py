"""Which runtime a run uses. With no engine installed, choosing costs two searches of PATH."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from socket import AF_UNIX, socket

from framework_ctl.local.errors import LocalError

ENGINES = ("docker", "podman")
RUNTIMES = (*ENGINES, "sandbox", "host")
AUTO = "auto"
_PATIENCE_SECONDS = 10


def choose_runtime(asked: str | None) -> str:
    """What was asked for, or else what the environment says, or else an engine that answers."""
    asked = asked or os.environ.get("FRAMEWORK_CTL_RUNTIME") or AUTO
    if asked == AUTO:
        return _automatic()
    if asked not in RUNTIMES:
        raise LocalError(f"there is no runtime {asked!r}: choose {', '.join(RUNTIMES)} or {AUTO}")
    return asked


@cache
def _automatic() -> str:
    if sys.platform == "linux":
        if docker_socket():
            return "docker"
        if podman := shutil.which("podman"):
            with suppress(OSError, subprocess.SubprocessError):
                asking = [podman, "info", "--format", "{{.Host.ServiceIsRemote}}"]
                said = subprocess.run(asking, capture_output=True, timeout=_PATIENCE_SECONDS).stdout
                if said.strip() == b"false":
                    return "podman"
    return "sandbox"


def docker_socket() -> Path | None:
    """Where Docker answers. An engine on another machine is of no use, as it can't mount our files."""
    if not shutil.which("docker"):
        return None
    if host := os.environ.get("DOCKER_HOST"):
        places = [host.removeprefix("unix://")] if host.startswith("unix://") else []
    else:
        rootless = os.environ.get("XDG_RUNTIME_DIR")
        places = [*([f"{rootless}/docker.sock"] if rootless else []), "/var/run/docker.sock"]
    return next((Path(place) for place in places if answers(place)), None)


def answers(path: str | Path) -> bool:
    with suppress(OSError), socket(AF_UNIX) as connection:
        connection.settimeout(_PATIENCE_SECONDS)
        connection.connect(os.fspath(path))
        connection.sendall(b"GET /_ping HTTP/1.0\r\n\r\n")
        return b" 200 " in connection.recv(32)
    return False
