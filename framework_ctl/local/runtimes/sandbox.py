"""Containers in bubblewrap sandboxes: their own files and processes, and the host's network."""

import asyncio
import fcntl
import os
import signal
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import orjson

from framework_ctl.api.executor_layout import API_SOCKET
from framework_ctl.api.resources import JSON
from framework_ctl.local.runtimes.bubblewrap import find_bwrap, no_sandbox
from framework_ctl.local.runtimes.layout import lay_out
from framework_ctl.local.runtimes.processes import Child, Spawner
from framework_ctl.local.runtimes.programs import HostFiles
from framework_ctl.local.runtimes.protocol import SOCKET, Launch, Mount, Output, StartError, require_command

CONFINED = ("--die-with-parent", "--cap-drop", "ALL", "--unshare-ipc", "--unshare-uts")
_NEW_NAMESPACES = ("--unshare-user", "--unshare-pid")
_NS_GET_USERNS = 0xB701


def container_options(host: HostFiles, launch: Launch) -> list[str]:
    """Prepares a container's root, and returns the options that its command and its probes share."""
    options = lay_out(launch.scratch / "root", host, launch, Mount(launch.api_socket, SOCKET))
    options += ["--hostname", launch.hostname]
    usual = {"PATH": os.pathsep.join(host.search_path), "HOME": "/root", "HOSTNAME": launch.hostname}
    for name, value in (usual | launch.env | {API_SOCKET: SOCKET}).items():
        if "\0" in value:
            raise StartError(f"the variable {name} holds a NUL byte")
        options += ["--setenv", name, value]
    return options


def own_namespaces(launch: Launch) -> list[str]:
    return [*_NEW_NAMESPACES, "--uid", str(launch.user), "--gid", str(launch.group)]


class Sandbox:
    _host: HostFiles

    def __init__(self, spawner: Spawner, bwrap: str) -> None:
        self._spawner = spawner
        self._bwrap = bwrap

    @classmethod
    async def open(cls, spawner: Spawner, state_dir: Path, host_paths: Sequence[Path] | None) -> Sandbox:
        """Raises `LocalError` where no sandbox can work."""
        sandbox = cls(spawner, await find_bwrap())
        said = bytearray()
        trial = [*_NEW_NAMESPACES, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
        try:
            child = sandbox.spawn(trial, ["/bin/sh", "-c", ":"], said.extend)
        except StartError as error:
            raise no_sandbox(str(error)) from error
        # While the trial runs.
        sandbox._host = HostFiles(host_paths, [state_dir])
        if await child.result():
            raise no_sandbox(f"{said.decode(errors='replace').strip()} (are user namespaces allowed?)")
        return sandbox

    def check(self, container: JSON, field: str) -> None:
        require_command(container, field)

    async def start(self, launch: Launch, output: Output) -> _Process:
        return _Process(self, launch, container_options(self._host, launch), output)

    def spawn(self, options: list[str], argv: Sequence[str], out: Output, fds: Sequence[int] = ()) -> Child:
        """The options go through a pipe, which keeps secrets out of `ps`.

        It also holds bubblewrap back until the janitor knows of it.
        """
        if any("\0" in option for option in options):
            raise StartError("a path holds a NUL byte")
        reader, writer = os.pipe()
        with suppress(BrokenPipeError), open(writer, "wb") as pipe:
            try:
                command = [self._bwrap, "--args", str(reader), "--", *argv]
                child = self._spawner.spawn(command, {}, out, fds=[reader, *fds], held_back=True)
            finally:
                os.close(reader)
            pipe.write(os.fsencode("\0".join([*CONFINED, *options, ""])))
        return child


class _Process:
    """Our child is bubblewrap. Its child is the sandbox's init, whose first child is the command."""

    def __init__(self, sandbox: Sandbox, launch: Launch, options: list[str], output: Output) -> None:
        self._sandbox, self._options, self._output = sandbox, options, output
        self._reports = launch.scratch / "reports"
        self._first_words = b""
        with self._reports.open("wb") as reports:
            own = [*own_namespaces(launch), "--json-status-fd", str(reports.fileno())]
            argv = [*launch.command, *launch.args]
            self._child = sandbox.spawn(own + options, argv, self._hear, [reports.fileno()])
        self.exited = self._child.exited

    def _hear(self, data: bytes) -> None:
        self._first_words += data[: 1024 - len(self._first_words)]  # bubblewrap writes a line in pieces.
        self._output(data)

    def start_error(self) -> str | None:
        # bubblewrap reports an exit code only for a command that it did start.
        if self.exited.result() != 1 or b"exit-code" in self._reports.read_bytes():
            return None
        return self._first_words.decode(errors="replace").removeprefix("bwrap: ").strip()

    async def _command_pid(self) -> int | None:
        """Waits until the sandbox is set up. None if it is gone."""
        while not self.exited.done():
            with suppress(OSError, IndexError, orjson.JSONDecodeError):
                init = orjson.loads(self._reports.read_bytes().splitlines()[0])["child-pid"]
                return int(Path(f"/proc/{init}/task/{init}/children").read_text().split()[0])
            await asyncio.sleep(0.01)
        return None

    async def terminate(self) -> None:
        if pid := await self._command_pid():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)

    def kill(self) -> None:
        self._child.kill()

    async def execute(self, argv: Sequence[str]) -> int:
        """A second sandbox on the same root and volumes, among the container's processes."""
        pid = await self._command_pid()
        with ExitStack() as files:
            try:
                processes = os.open(f"/proc/{pid}/ns/pid", os.O_RDONLY)
                files.callback(os.close, processes)
                users = fcntl.ioctl(processes, _NS_GET_USERNS)
            except OSError as error:
                raise StartError("the container is not running") from error
            files.callback(os.close, users)
            joined = ["--userns", str(users), "--pidns", str(processes), *self._options]
            child = self._sandbox.spawn(joined, argv, lambda _: None, [users, processes])
        return await child.result()
