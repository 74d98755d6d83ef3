"""A stand-in for the scheduler and the kubelet: pods run nothing, and end as a script says."""

import asyncio
import ipaddress
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, POD, Resource
from framework_ctl.api.times import stamp
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.local.store import Store

_BINDING = Resource("v1", "Binding", "bindings")
_NODE = "stand-in"
_FIRST_IP = ipaddress.ip_address("10.128.0.1")


class Outcome(NamedTuple):
    exit_code: int = 0
    # Time spent Running. With 0 the pod is never seen Running; with `math.inf` it runs until stopped.
    seconds: float = 0
    pending_seconds: float = 0
    # How long it takes to obey SIGTERM.
    stop_seconds: float = 0
    # The containers' termination reason and message, such as OOMKilled.
    reason: str = ""
    message: str = ""
    # The pod's own failure reason, such as Evicted.
    pod_reason: str = ""


# Is given the pod and the number of earlier starts under its name.
Script = Callable[[JSON, int], Outcome]


@dataclass
class Start:
    """One pod that began to run. Times are by the kubelet's clock."""

    namespace: str
    name: str
    uid: str
    labels: dict[str, str]
    annotations: dict[str, str]
    started: float
    ended: float | None = None


class WatchedPod:
    def __init__(self, obj: JSON) -> None:
        self.obj = obj
        self.gone = False
        self.changed = asyncio.Event()

    @property
    def stopping(self) -> bool:
        return self.gone or "deletionTimestamp" in self.obj["metadata"]

    async def wait(self, until: Callable[[], bool], seconds: Callable[[], float]) -> None:
        """Waits for a condition, or for a time that may change as the pod does."""
        loop = asyncio.get_running_loop()
        began = loop.time()
        while not until() and (limit := seconds()) > 0:
            self.changed.clear()
            try:
                async with asyncio.timeout_at(None if limit == math.inf else began + limit):
                    await self.changed.wait()
            except TimeoutError:
                return


class Kubelet:
    """Runs every pod of a namespace, or of the cluster.

    With `bind`, pods are first bound to a node, so that they are deleted gracefully. It costs
    a request for each pod. `before_end` runs before a pod's end is reported, as an executor would.
    """

    def __init__(
        self,
        cluster: Cluster,
        script: Script,
        *,
        namespace: str = "",
        bind: bool = False,
        clock: Callable[[], float] = time.time,
        on_start: Callable[[Start], object] | None = None,
        before_end: Callable[[JSON, Outcome], Awaitable[None]] | None = None,
    ) -> None:
        self.script = script
        self.starts: list[Start] = []
        self.ready = asyncio.Event()
        self._cluster = cluster
        self._namespace = namespace
        self._bind = bind
        self._clock = clock
        self._on_start = on_start
        self._before_end = before_end
        self._pods: dict[str, WatchedPod] = {}
        self._starts_by_name: Counter[tuple[str, str]] = Counter()
        self._requests = asyncio.Semaphore(32)

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self.run())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        if not self._task.cancelled():
            self._task.result()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            while True:
                try:
                    await self._follow()
                except ApiError as error:
                    if not error.transient and error.status not in (403, 410):
                        raise
                    await asyncio.sleep(0.2)

    async def _follow(self) -> None:
        version, missing = "", dict.fromkeys(self._pods)
        async for page in self._cluster.list(POD, self._namespace):
            version = page.resource_version
            for obj in page.items:
                missing.pop(obj["metadata"]["uid"], None)
                self._observe(obj)
        for uid in missing:
            self._forget(uid)
        self.ready.set()
        while True:
            async for kind, obj in self._cluster.watch(POD, self._namespace, "", version):
                version = obj["metadata"]["resourceVersion"]
                if kind == "DELETED":
                    self._forget(obj["metadata"]["uid"])
                elif kind != "BOOKMARK":
                    self._observe(obj)

    def _observe(self, obj: JSON) -> None:
        if pod := self._pods.get(obj["metadata"]["uid"]):
            pod.obj = obj
            pod.changed.set()
        else:
            pod = self._pods[obj["metadata"]["uid"]] = WatchedPod(obj)
            self._tasks.create_task(self._live(pod))

    def _forget(self, uid: str) -> None:
        if pod := self._pods.pop(uid, None):
            pod.gone = True
            pod.changed.set()

    async def _live(self, pod: WatchedPod) -> None:
        meta = pod.obj["metadata"]
        if pod.obj.get("status", {}).get("phase") not in ("Succeeded", "Failed"):
            await self._run(pod)
        await pod.wait(lambda: pod.stopping, lambda: math.inf)
        if not pod.obj["metadata"].get("deletionGracePeriodSeconds"):
            # The server removes such a pod itself, unless its client died half-way through the DELETE.
            await pod.wait(lambda: pod.gone, lambda: 1)
        if not pod.gone:
            await self._send(
                lambda: self._cluster.delete(
                    POD, meta["namespace"], meta["name"], uid=meta["uid"], grace_seconds=0
                )
            )

    async def _run(self, pod: WatchedPod) -> None:
        meta = pod.obj["metadata"]
        key = meta["namespace"], meta["name"]
        outcome = self.script(pod.obj, self._starts_by_name[key])
        if self._bind and not pod.obj["spec"].get("nodeName"):
            await self._send(lambda: self._schedule(meta))

        def deadline() -> float:
            return float(pod.obj["spec"].get("activeDeadlineSeconds", math.inf))

        await pod.wait(lambda: pod.stopping, lambda: min(outcome.pending_seconds, deadline()))
        if pod.stopping:
            return await self._report(pod, {"phase": "Failed"})
        if outcome.pending_seconds > deadline():
            return await self._report(pod, {"phase": "Failed", "reason": "DeadlineExceeded"})

        ip = str(_FIRST_IP + len(self.starts))
        start = Start(*key, meta["uid"], meta.get("labels", {}), meta.get("annotations", {}), self._clock())
        self.starts.append(start)
        self._starts_by_name[key] += 1
        if self._on_start:
            self._on_start(start)
        if outcome.seconds:
            await self._report(pod, _status(pod.obj, ip, start, None))
            await pod.wait(
                lambda: pod.stopping, lambda: min(outcome.seconds, deadline() - outcome.pending_seconds)
            )
            if pod.stopping:
                grace = pod.obj["metadata"].get("deletionGracePeriodSeconds", 0)
                await pod.wait(lambda: pod.gone, lambda: min(outcome.stop_seconds, grace))
                outcome = Outcome(143 if outcome.stop_seconds <= grace else 137)
            elif outcome.pending_seconds + outcome.seconds > deadline():
                outcome = Outcome(143, pod_reason="DeadlineExceeded")
        start.ended = self._clock()
        if self._before_end and not pod.gone:
            await self._send(partial(self._before_end, pod.obj, outcome))
        return await self._report(pod, _status(pod.obj, ip, start, outcome))

    async def _schedule(self, meta: JSON) -> JSON:
        if isinstance(self._cluster, Store):
            return await self._cluster.bind(meta["namespace"], meta["name"], _NODE)
        identity = {field: meta[field] for field in ("namespace", "name", "uid")}
        return await self._cluster.create(_BINDING, {"metadata": identity, "target": {"name": _NODE}})

    async def _report(self, pod: WatchedPod, status: JSON) -> None:
        if not pod.gone:
            meta = pod.obj["metadata"]
            patch = {"metadata": {"uid": meta["uid"]}, "status": status}
            await self._send(
                lambda: self._cluster.patch(POD, meta["namespace"], meta["name"], patch, "status")
            )

    async def _send(self, request: Callable[[], Awaitable[object]]) -> None:
        while True:
            try:
                async with self._requests:
                    await request()
                return
            except ApiError as error:
                if error.status in (404, 409) or (error.status == 422 and "uid" in error.message):
                    return  # The pod is gone, or another has its name.
                # A server that has just restarted may answer 403 until it has read its roles.
                if not error.transient and error.status != 403:
                    raise
                await asyncio.sleep(error.retry_after or 0.2)


def _status(pod: JSON, ip: str, start: Start, outcome: Outcome | None) -> JSON:
    """The status of a running pod, or of one that ended with an outcome."""
    started = stamp(start.started)

    def containers(field: str, ending: Outcome | None, at: float | None) -> list[JSON]:
        state: JSON = {"running": {"startedAt": started}}
        if ending:
            reason = ending.reason or ("Error" if ending.exit_code else "Completed")
            ended = {"exitCode": ending.exit_code, "reason": reason, "message": ending.message}
            state = {"terminated": {**ended, "startedAt": started, "finishedAt": stamp(at or start.started)}}
        common = {"state": state, "ready": not ending, "restartCount": 0, "imageID": ""}
        return [
            {"name": c["name"], "image": c.get("image", ""), **common} for c in pod["spec"].get(field, ())
        ]

    failed = outcome and (outcome.exit_code or outcome.pod_reason)
    status = {
        "phase": "Failed" if failed else "Succeeded" if outcome else "Running",
        "startTime": started,
        "podIP": ip,
        "podIPs": [{"ip": ip}],
        "conditions": [{"type": "Ready", "status": "False" if outcome else "True"}],
        "containerStatuses": containers("containers", outcome, start.ended),
    }
    if pod["spec"].get("initContainers"):
        status["initContainerStatuses"] = containers("initContainers", Outcome(), None)
    if outcome and outcome.pod_reason:
        status |= {"reason": outcome.pod_reason, "message": outcome.message}
    return status
