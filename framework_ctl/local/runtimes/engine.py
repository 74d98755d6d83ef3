"""Containers of the real images, on Docker or Podman, with the host's network."""

import asyncio
import logging
import os
import stat
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import aiohttp
import orjson

from framework_ctl.api import executor_layout as layout
from framework_ctl.api.resources import JSON
from framework_ctl.local.errors import LocalError
from framework_ctl.local.runtimes.engine_api import EngineApi, EngineError
from framework_ctl.local.runtimes.portable_executor import portable_executor
from framework_ctl.local.runtimes.processes import Spawner
from framework_ctl.local.runtimes.protocol import SOCKET, Launch, Mount, Output, Process, Runtime, StartError
from framework_ctl.workflows.executor_pod import LOCAL_LAUNCHER

_LAUNCHER = [word.replace("$$", "$") for word in LOCAL_LAUNCHER]
_KILLED = 137
_log = logging.getLogger(__name__)


class Engine:
    def __init__(
        self, api: EngineApi, spawner: Spawner, open_sandbox: Callable[[], Awaitable[Runtime]]
    ) -> None:
        self._api, self._spawner = api, spawner
        self._open_sandbox = open_sandbox
        self._sandbox: Runtime | None = None
        self._executor: Path | None = None
        self._setting_up = asyncio.Lock()
        self._finding: dict[tuple[str, bool], asyncio.Task[JSON]] = {}

    def check(self, container: JSON, field: str) -> None:
        """It runs whatever any local runtime can."""

    async def start(self, launch: Launch, output: Output) -> Process:
        wrapped = list(launch.command[: len(_LAUNCHER)]) == _LAUNCHER
        if wrapped and launch.command[len(_LAUNCHER)] != "run":
            # The executor's own containers are this installation, and need no image.
            return await (await self._own_sandbox()).start(launch, output)
        image = await self._image(launch)
        mounts = [*launch.files, *launch.mounts, Mount(launch.api_socket, SOCKET)]
        if wrapped:
            command = [
                *layout.launcher(layout.IMAGE_RUNTIME),
                *launch.command[len(_LAUNCHER) :],
                *launch.args,
            ]
            (commands := launch.scratch / "image.json").write_bytes(orjson.dumps({launch.image: image}))
            mounts.append(Mount(await self._own_executor(), layout.IMAGE_RUNTIME, True))
            mounts.append(Mount(commands, f"{layout.SHARED}/image.json", True))
        elif launch.command:
            command = [*launch.command, *launch.args]
        elif not (command := [*(image.get("Entrypoint") or ()), *(launch.args or image.get("Cmd") or ())]):
            raise StartError("neither the container nor its image names a command")
        created = await self._api.call(
            "POST", "/containers/create", self._body(launch, image, command, mounts)
        )
        container = _Container(self._api, created["Id"], output)
        await container.start()
        return container

    def _body(self, launch: Launch, image: JSON, command: list[str], mounts: list[Mount]) -> JSON:
        user = image.get("User") or "0"
        if launch.user_given or (launch.user and _is_root(user)):
            user = f"{launch.user}:{launch.group}"
        for mount in mounts if not _is_root(user) else ():
            if not mount.read_only:
                _open_to_all(mount.source)
        return {
            "Image": launch.image,
            "Entrypoint": command,
            "Cmd": [],
            "Env": [f"{name}={value}" for name, value in (launch.env | {layout.API_SOCKET: SOCKET}).items()],
            "WorkingDir": launch.working_dir,
            "Hostname": launch.hostname,
            "User": user,
            "Labels": self._api.labels,
            "Healthcheck": {"Test": ["NONE"]},
            "HostConfig": {
                "NetworkMode": "host",
                "ReadonlyRootfs": launch.read_only_root,
                "SecurityOpt": ["label=disable"],
                "Mounts": [
                    {"Type": "bind", "Source": str(each.source), "Target": target, "ReadOnly": each.read_only}
                    for target, each in {mount.target: mount for mount in mounts}.items()
                ],
            },
        }

    async def _image(self, launch: Launch) -> JSON:
        """Its configuration. Containers that start together share one look and one pull."""
        if (key := (launch.image, launch.may_pull)) not in self._finding:
            self._finding[key] = asyncio.create_task(self._find(*key))
            self._finding[key].add_done_callback(lambda _: self._finding.pop(key))
        return await asyncio.shield(self._finding[key])

    async def _find(self, image: str, may_pull: bool) -> JSON:
        inspect = f"/images/{quote(image, safe='')}/json"
        try:
            found = await self._api.call("GET", inspect)
        except EngineError as error:
            if error.status != 404:
                raise
            if not may_pull:
                raise StartError(f"the image {image} is not here, and imagePullPolicy is Never") from None
            await self._pull(image)
            found = await self._api.call("GET", inspect)
        return found.get("Config") or {}

    async def _pull(self, image: str) -> None:
        registry, slash, _ = image.partition("/")
        named = slash and ("." in registry or ":" in registry or registry == "localhost")
        _log.warning("the image %s is not here yet; pulling it", image)
        said = bytearray()
        pulling = [*self._api.program, "pull", "--quiet", "--", image if named else f"docker.io/{image}"]
        if await self._spawner.spawn(pulling, os.environ, said.extend).result():
            why = said.decode(errors="replace").strip().rpartition("\n")[2]
            raise StartError(f"the image {image} can't be pulled (--runtime sandbox needs none): {why}")

    async def _own_sandbox(self) -> Runtime:
        async with self._setting_up:
            try:
                self._sandbox = self._sandbox or await self._open_sandbox()
            except LocalError as error:
                raise StartError(str(error)) from error
            return self._sandbox

    async def _own_executor(self) -> Path:
        async with self._setting_up:
            self._executor = self._executor or await portable_executor(self._spawner)
            return self._executor


def _is_root(user: str) -> bool:
    return user.partition(":")[0] in ("0", "root")


def _open_to_all(path: Path) -> None:
    """As a kubelet does with a volume; but only inside a folder that other users can't enter."""
    if any(not parent.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH) for parent in path.parents):
        with suppress(PermissionError):
            path.chmod(path.stat().st_mode | (0o777 if path.is_dir() else 0o666))


class _Container:
    exited: asyncio.Future[int]

    def __init__(self, api: EngineApi, identity: str, output: Output) -> None:
        self._api, self._path, self._output = api, f"/containers/{identity}", output
        self._killing: asyncio.Task[None] | None = None
        self._lost: str | None = None

    async def start(self) -> None:
        stream = None
        try:
            # Attached first, so that no output is missed.
            stream = await self._api.open("POST", f"{self._path}/attach?stream=1&stdout=1&stderr=1")
            await self._api.call("POST", f"{self._path}/start")
        except BaseException:
            if stream:
                stream.close()
            await self._remove()
            raise
        self.exited = asyncio.create_task(self._see_out(stream))

    async def _see_out(self, stream: aiohttp.ClientResponse) -> int:
        try:
            async with stream:
                with suppress(asyncio.IncompleteReadError, aiohttp.ClientError):
                    while True:  # Each piece has a header that ends with its length.
                        header = await stream.content.readexactly(8)
                        self._output(await stream.content.readexactly(int.from_bytes(header[4:])))
            return int((await self._api.call("POST", f"{self._path}/wait"))["StatusCode"])
        except (EngineError, RuntimeError) as error:  # The latter, once the run has closed the session.
            self._lost = str(error)
            return _KILLED
        finally:
            await self._remove()

    async def _remove(self) -> None:
        with suppress(EngineError, RuntimeError):
            await self._api.call("DELETE", f"{self._path}?force=1&v=1")

    async def _signal(self, name: str) -> None:
        with suppress(EngineError, RuntimeError):
            await self._api.call("POST", f"{self._path}/kill?signal={name}")

    def start_error(self) -> str | None:
        return self._lost

    async def terminate(self) -> None:
        await self._signal("TERM")

    def kill(self) -> None:
        if not self.exited.done():
            self._killing = self._killing or asyncio.create_task(self._signal("KILL"))

    async def execute(self, argv: Sequence[str]) -> int:
        """The API can't kill it, so one that is cancelled runs on until the container ends."""
        order = {"Cmd": list(argv), "AttachStdout": True, "AttachStderr": True}
        path = f"/exec/{(await self._api.call('POST', f'{self._path}/exec', order))['Id']}"
        async with await self._api.open("POST", f"{path}/start", {"Detach": False}) as stream:
            with suppress(aiohttp.ClientError):
                while await stream.content.readany():
                    pass
        while (state := await self._api.call("GET", f"{path}/json"))["Running"]:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        return int(state["ExitCode"])
