"""One container of a pod: started, probed, restarted and stopped."""

import asyncio
import os
import time
from pathlib import Path
from typing import Any

from framework_ctl.api.resources import JSON
from framework_ctl.api.times import stamp
from framework_ctl.local.files import remove_tree
from framework_ctl.local.logs import LogWriter
from framework_ctl.local.pods.context import PodContext
from framework_ctl.local.pods.probes import act, verdicts
from framework_ctl.local.runtimes.protocol import Process, StartError

# The first restart is at once. Then the delay doubles, and starts over after a long healthy run.
FIRST_BACK_OFF, MAX_BACK_OFF, HEALTHY_SECONDS = 1, 60, 600
_MESSAGE_BYTES = 4096
_START_ERROR = 128


async def any_of(*futures: asyncio.Future[Any], timeout: float | None = None) -> None:
    """Waits for one of them, and cancels none."""
    await asyncio.wait(futures, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)


class Container:
    def __init__(self, pod: PodContext, field: str, spec: JSON) -> None:
        self._pod, self._field, self._spec = pod, field, spec
        self.name: str = spec["name"]
        self.init = field.startswith("spec.initContainers")
        self.sidecar = self.init and spec.get("restartPolicy") == "Always"
        self._policy = spec.get("restartPolicy") or pod.spec["restartPolicy"]
        if self.init and not self.sidecar and self._policy == "Always":
            self._policy = "OnFailure"
        waiting = "PodInitializing" if pod.spec.get("initContainers") else "ContainerCreating"
        self.state: JSON = {"waiting": {"reason": waiting}}
        self._last_state: JSON = {}
        self._starts = 0
        self._started = self._ready = False
        loop = asyncio.get_running_loop()
        self._stop: asyncio.Future[None] = loop.create_future()
        # Done once it has started for the first time: what the containers after a sidecar wait for.
        self.up: asyncio.Future[None] = loop.create_future()

    @property
    def succeeded(self) -> bool:
        return bool(self.state.get("terminated", {}).get("exitCode") == 0)

    @property
    def ready(self) -> bool:
        return self.succeeded if self.init and not self.sidecar else self._ready

    @property
    def began(self) -> bool:
        return self._starts > 0

    def status(self) -> JSON:
        status = {
            "name": self.name,
            "image": self._spec["image"],
            "imageID": "",
            "state": self.state,
            "lastState": self._last_state,
            "ready": self.ready,
            "started": self._started,
            "restartCount": max(0, self._starts - 1),
        }
        return status | {"containerID": self._id()} if self.began else status

    def _id(self) -> str:
        return f"local://{self._pod.folder.name}-{self.name}-{self._starts}"

    def stop(self) -> None:
        if not self._stop.done():
            self._stop.set_result(None)

    async def run(self) -> None:
        """Returns when the container has ended for good."""
        delay = 0
        while not self._stop.done():
            began = time.monotonic()
            await self._run_once()
            if self._policy == "Never" or (self._policy == "OnFailure" and self.succeeded):
                return
            if time.monotonic() - began > HEALTHY_SECONDS:
                delay = 0
            earlier, self._last_state = self._last_state, self.state
            message = f"back-off {delay}s restarting failed container={self.name}"
            self.state = {"waiting": {"reason": "CrashLoopBackOff", "message": message}}
            await any_of(self._stop, timeout=delay)
            if self._stop.done():
                self.state, self._last_state = self._last_state, earlier
            else:
                await asyncio.to_thread(remove_tree, self._scratch())
            delay = min(MAX_BACK_OFF, delay * 2 or FIRST_BACK_OFF)

    def _scratch(self) -> Path:
        return self._pod.folder / self.name

    async def _run_once(self) -> None:
        pod, node = self._pod, self._pod.node
        self._scratch().mkdir()
        message_file = pod.folder / f"{self.name}.termination.log"
        message_file.write_bytes(b"")
        launch = await pod.launch(self._spec, self._field, self._scratch(), message_file)
        log = LogWriter(node.logs, pod.references.pod, self.name, node.fail)
        started_at = stamp(time.time())
        self._starts += 1
        try:
            process = await node.runtime.start(launch, log.write)
        except StartError as error:
            code, failure = _START_ERROR, str(error)
        else:
            self.state = {"running": {"startedAt": started_at}}
            pod.changed.set()
            await self._see_out(process)
            log.flush()
            code, failure = process.exited.result(), process.start_error() or ""
        if failure:
            ending = {"exitCode": _START_ERROR, "reason": "StartError", "message": failure}
        else:
            ending = {"exitCode": code, "reason": "Error" if code else "Completed"}
            if message := self._message(message_file, code, log):
                ending["message"] = message.decode(errors="replace")
        times = {"startedAt": started_at, "finishedAt": stamp(time.time())}
        self.state = {"terminated": ending | times | {"containerID": self._id()}}
        self._started = self._ready = False
        pod.changed.set()

    def _message(self, path: Path, code: int, log: LogWriter) -> bytes:
        path.chmod(0o600)
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _MESSAGE_BYTES))
            message = file.read()
        if not message and code and self._spec.get("terminationMessagePolicy") == "FallbackToLogsOnError":
            return log.last_words()
        return message

    async def _see_out(self, process: Process) -> None:
        """Waits for the exit, and brings it about if the container is stopped or unhealthy."""
        helper = asyncio.create_task(self._until_unhealthy(process))
        try:
            await any_of(process.exited, self._stop, helper)
            if not process.exited.done():
                grace = helper.result() if helper.done() else None
                helper.cancel()
                self._ready = False
                self._pod.changed.set()
                helper = asyncio.create_task(self._ask_to_end(process))
                await any_of(process.exited, self._pod.out_of_time, timeout=grace)
        finally:
            helper.cancel()
            process.kill()
        await any_of(process.exited)

    async def _ask_to_end(self, process: Process) -> int:
        if hook := (self._spec.get("lifecycle") or {}).get("preStop"):
            await act(hook, self._spec, process)
        await process.terminate()
        return 0

    async def _until_unhealthy(self, process: Process) -> int:
        """Returns only if the container must be ended, with the grace period for that."""
        spec, grace = self._spec, int(self._pod.spec["terminationGracePeriodSeconds"])
        if (hook := (spec.get("lifecycle") or {}).get("postStart")) and not await act(hook, spec, process):
            return grace
        if (probe := spec.get("startupProbe")) and not await anext(verdicts(probe, spec, process)):
            return int(probe.get("terminationGracePeriodSeconds", grace))
        self._started, self._ready = True, not spec.get("readinessProbe")
        self._pod.changed.set()
        if not self.up.done():
            self.up.set_result(None)
        async with asyncio.TaskGroup() as tasks:
            readiness = tasks.create_task(self._follow_readiness(process))
            if not (probe := spec.get("livenessProbe")):
                return await asyncio.Future[int]()
            async for alive in verdicts(probe, spec, process):
                if not alive:
                    break
            readiness.cancel()
        return int(probe.get("terminationGracePeriodSeconds", grace))

    async def _follow_readiness(self, process: Process) -> None:
        if probe := self._spec.get("readinessProbe"):
            async for ready in verdicts(probe, self._spec, process):
                self._ready = ready
                self._pod.changed.set()
