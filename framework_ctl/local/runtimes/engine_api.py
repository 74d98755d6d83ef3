"""The way to Docker or Podman: Docker's HTTP API, which both serve, on a Unix socket."""

import asyncio
import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import aiohttp
import orjson

from framework_ctl.api.resources import JSON
from framework_ctl.local.errors import LocalError
from framework_ctl.local.runtimes.choice import answers, docker_socket
from framework_ctl.local.runtimes.processes import Spawner
from framework_ctl.local.runtimes.protocol import StartError

# Containers are the engine's children and not ours. This removes those with a label once its input ends.
_JANITOR = """label=$1; shift; read -r _
left=$("$@" ps --all --quiet --filter "label=$label")
[ -z "$left" ] || { for each in $left; do "$@" kill "$each"; done; "$@" rm --force --volumes $left; }"""
_LABEL = "framework-ctl.run"


class EngineError(StartError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class EngineApi:
    def __init__(self, session: aiohttp.ClientSession, program: list[str], labels: dict[str, str]) -> None:
        self._session = session
        # The engine's command, which knows the user's registry credentials.
        self.program = program
        # What every container must carry to be removed after the run.
        self.labels = labels

    async def open(self, method: str, path: str, body: JSON | None = None) -> aiohttp.ClientResponse:
        try:
            response = await self._session.request(method, f"http://localhost{path}", json=body)
            if response.status >= 400:
                said = await response.text(errors="replace")
                message = orjson.loads(said)["message"] if said.startswith("{") else said
                raise EngineError(message.strip(), response.status)
        except aiohttp.ClientError as error:
            raise EngineError(f"the container engine does not answer: {error}") from error
        return response

    async def call(self, method: str, path: str, body: JSON | None = None) -> Any:
        async with await self.open(method, path, body) as response:
            try:
                return orjson.loads(await response.read() or b"null")
            except aiohttp.ClientError as error:
                raise EngineError(f"the container engine's answer was cut off: {error}") from error


def _unusable(name: str, why: str) -> LocalError:
    return LocalError(f"{name} can't be used: {why}. Pass --runtime sandbox to run without images.")


@asynccontextmanager
async def connect(name: str, spawner: Spawner, lock: int) -> AsyncIterator[EngineApi]:
    """Raises `LocalError`. However the run ends, `lock` is held until its containers are gone."""
    if sys.platform != "linux":
        raise LocalError(f"--runtime {name} needs Linux")
    if not (found := shutil.which(name)):
        raise _unusable(name, "it is not on PATH")
    if name == "podman":
        program, socket = [found], await _serve_podman(found, spawner)
    elif path := docker_socket():
        program, socket = [found, "--host", f"unix://{path}"], str(path)
    else:
        raise _unusable(name, "no engine answers on a local socket")
    run = uuid.uuid4().hex
    janitor = subprocess.Popen(  # noqa: ASYNC220
        ["/bin/sh", "-c", _JANITOR, "janitor", f"{_LABEL}={run}", *program],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[lock],
        start_new_session=True,
    )
    async with AsyncExitStack() as stack:
        stack.enter_context(janitor)
        connector = aiohttp.UnixConnector(socket, limit=0, force_close=True)
        session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        yield EngineApi(await stack.enter_async_context(session), program, {_LABEL: run})


async def _serve_podman(podman: str, spawner: Spawner) -> str:
    """Podman has no daemon, so each run starts a server of its own."""
    socket, said = str(spawner.socket_folder / "podman.sock"), bytearray()
    serving = [podman, "system", "service", "--time=0", f"unix://{socket}"]
    server = spawner.spawn(serving, os.environ, said.extend)
    while not await asyncio.to_thread(answers, socket):
        if (await asyncio.wait([server.exited], timeout=0.02))[0]:
            raise _unusable("podman", said.decode(errors="replace").strip().rpartition("\n")[2])
    return socket
