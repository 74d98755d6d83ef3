"""What the pod runner asks of a runtime."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from framework_ctl.api.resources import JSON
from framework_ctl.local.errors import Unsupported

TERMINATION_LOG = "/dev/termination-log"
# Where a container finds the embedded cluster's API.
SOCKET = "/dev/framework-ctl.sock"
# Receives standard output and error as they come.
Output = Callable[[bytes], None]


class Mount(NamedTuple):
    source: Path
    target: str
    read_only: bool = False


class Launch(NamedTuple):
    """One start of one container, with every reference resolved."""

    image: str
    command: Sequence[str]
    args: Sequence[str]
    env: dict[str, str]
    working_dir: str
    mounts: Sequence[Mount]
    # Files that the runner provides unasked: /etc/hosts and the termination log.
    files: Sequence[Mount]
    api_socket: Path
    hostname: str
    user: int
    group: int
    read_only_root: bool
    # An empty folder for the runtime's own use, removed afterwards.
    scratch: Path
    # For a runtime that uses the image: whether the pod names its user, and allows a pull.
    user_given: bool = False
    may_pull: bool = True


class StartError(Exception):
    """The container's command never ran."""


class Process(Protocol):
    @property
    def exited(self) -> asyncio.Future[int]:
        """Done once all of the container's processes are gone and its output is delivered."""

    def start_error(self) -> str | None:
        """After the exit: why the command never ran, if it did not."""

    async def terminate(self) -> None:
        """Sends SIGTERM to the container's command."""

    def kill(self) -> None: ...

    async def execute(self, argv: Sequence[str]) -> int:
        """Runs a probe or a hook in the container. Cancelling kills it."""


class Runtime(Protocol):
    def check(self, container: JSON, field: str) -> None:
        """Raises `Unsupported` for a container that this runtime can't run as written."""

    async def start(self, launch: Launch, output: Output) -> Process: ...


def require_command(container: JSON, field: str) -> None:
    if not container.get("command"):
        raise Unsupported(
            f"{field}.command is required: the image {container['image']} is not used by this runtime, "
            "so its entry point is unknown"
        )
