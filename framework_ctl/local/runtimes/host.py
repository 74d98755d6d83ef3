"""Containers as plain processes, with all of the user's rights."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress

from framework_ctl.api.executor_layout import API_SOCKET
from framework_ctl.api.resources import JSON
from framework_ctl.local.errors import Unsupported
from framework_ctl.local.runtimes.processes import Spawner
from framework_ctl.local.runtimes.programs import search_path
from framework_ctl.local.runtimes.protocol import TERMINATION_LOG, Launch, Output, require_command


class HostRuntime:
    def __init__(self, spawner: Spawner) -> None:
        self._spawner = spawner
        self._path = os.pathsep.join(search_path())

    def check(self, container: JSON, field: str) -> None:
        require_command(container, field)
        why = "can't be honoured by --runtime host, which gives a pod no file system of its own"
        if mounts := container.get("volumeMounts"):
            raise Unsupported(f"{field}.volumeMounts ({', '.join(m['name'] for m in mounts)}) {why}")
        if container.get("terminationMessagePath", TERMINATION_LOG) != TERMINATION_LOG:
            raise Unsupported(f"{field}.terminationMessagePath {why}")

    async def start(self, launch: Launch, output: Output) -> _Process:
        scratch = str(launch.scratch)
        env = {"PATH": self._path, "HOME": scratch, "HOSTNAME": launch.hostname}
        env |= launch.env | {API_SOCKET: str(launch.api_socket)}
        argv = [*launch.command, *launch.args]
        return _Process(self._spawner, argv, env, launch.working_dir or scratch, output)


class _Process:
    def __init__(self, spawner: Spawner, argv: list[str], env: dict[str, str], cwd: str, out: Output) -> None:
        self._spawner, self._env, self._cwd = spawner, env, cwd
        self._child = spawner.spawn(argv, env, out, cwd=cwd)
        self.exited = self._child.exited

    def start_error(self) -> None:
        return None

    async def terminate(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self._child.pid, signal.SIGTERM)

    def kill(self) -> None:
        self._child.kill()

    async def execute(self, argv: Sequence[str]) -> int:
        return await self._spawner.spawn(argv, self._env, lambda _: None, cwd=self._cwd).result()
