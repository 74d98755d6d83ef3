"""One pod, from its binding to its last status."""

import asyncio
import errno
import time
from contextlib import suppress

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, POD
from framework_ctl.local.errors import Unsupported, first_cause
from framework_ctl.local.files import remove_tree
from framework_ctl.local.pods.container import Container, any_of
from framework_ctl.local.pods.context import Node, PodContext
from framework_ctl.local.pods.references import NODE, Missing
from framework_ctl.local.pods.status import final_status, live_status
from framework_ctl.local.pods.support import check_pod, containers_of
from framework_ctl.local.store import Store
from framework_ctl.local.table import key_of

# Changes that come this close together share one write.
_GATHER_SECONDS = 0.02
# What a field of the wrong type or shape leads to, since the store checks only the common mistakes.
_MALFORMED = (KeyError, TypeError, AttributeError, ValueError)


async def write_status(store: Store, pod: JSON, status: JSON) -> None:
    """Does nothing if the pod is gone."""
    meta = {key: pod["metadata"][key] for key in ("namespace", "name", "uid")}
    try:
        await store.update(POD, {"metadata": meta, "status": status}, "status")
    except ApiError as error:
        if error.status not in (404, 409):
            raise


class Worker:
    def __init__(self, node: Node, pod: JSON) -> None:
        self._node = node
        self.context = PodContext(node, pod)
        self.containers = [Container(self.context, field, spec) for field, spec in containers_of(pod["spec"])]
        self._status: JSON = {}
        self._began = time.monotonic()
        self._stopping: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._timers: dict[object, asyncio.TimerHandle] = {}
        self._prepared = False
        self._failure: tuple[str, str] | None = None

    def observe(self, pod: JSON, gone: bool = False) -> None:
        """Takes in a change to the pod."""
        before, self.context.references.pod = self.context.references.pod["metadata"], pod
        meta = pod["metadata"]
        if gone or "deletionTimestamp" in meta:
            self._stop(0 if gone else meta["deletionGracePeriodSeconds"])
        deadline = pod["spec"].get("activeDeadlineSeconds")
        if deadline and ("deadline", deadline) not in self._timers:
            delay = max(0, self._began + deadline - time.monotonic())
            self._timers["deadline", deadline] = asyncio.get_running_loop().call_later(delay, self._expire)
        if any(before.get(key) != meta.get(key) for key in ("labels", "annotations")):
            self.context.mark_stale()

    def _expire(self) -> None:
        if not self._stopping.done():
            self._fail("DeadlineExceeded", "Pod was active on the node longer than the specified deadline")

    def _fail(self, reason: str, message: str) -> None:
        self._failure = self._failure or (reason, message)
        self._stop()

    def _stop(self, grace: int | None = None) -> None:
        """Begins a grace period. The one that ends first counts."""
        if grace is None:
            if self._stopping.done():
                return
            grace = self.context.spec["terminationGracePeriodSeconds"]
        if not self._stopping.done():
            self._stopping.set_result(None)
        for container in self.containers:
            if not container.sidecar:
                container.stop()
        if grace not in self._timers:
            self._timers[grace] = asyncio.get_running_loop().call_later(grace, self._end_grace)

    def _end_grace(self) -> None:
        if not self.context.out_of_time.done():
            self.context.out_of_time.set_result(None)

    async def run(self) -> None:
        pod = self.context.references.pod
        try:
            if not await self._bind(pod):
                return
            self.observe(self.context.references.pod)
            async with asyncio.TaskGroup() as tasks:
                reporter = tasks.create_task(self._report())
                await self._run_guarded()
                reporter.cancel()
            succeeded = not self._failure and all(c.succeeded for c in self.containers if not c.init)
            status = final_status(live_status(self._status, self.containers), succeeded, *self._failure or ())
            await write_status(self._node.store, pod, status)
        finally:
            for timer in self._timers.values():
                timer.cancel()
        await asyncio.to_thread(remove_tree, self.context.folder)

    async def _bind(self, pod: JSON) -> bool:
        """Stores a start time before anything runs, so that no later run starts this pod again."""
        current = self._node.store.peek(POD, *key_of(pod))
        if not current or current["metadata"]["uid"] != pod["metadata"]["uid"]:
            return False
        self._status = live_status({}, self.containers)
        if pod["spec"].get("nodeName"):
            await write_status(self._node.store, pod, self._status)
            return True
        try:
            await self._node.store.bind(*key_of(pod), NODE, self._status)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return False
        return True

    async def _report(self) -> None:
        context = self.context
        while True:
            await context.changed.wait()
            await asyncio.sleep(_GATHER_SECONDS)
            context.changed.clear()
            if context.stale and self._prepared:
                context.stale = False
                with suppress(Unsupported):  # The files stay as they were, as on a cluster.
                    context.volumes.set_up()
            self._status = live_status(self._status, self.containers)
            await write_status(self._node.store, context.references.pod, self._status)

    async def _run_guarded(self) -> None:
        """What is wrong with one pod fails that pod alone."""
        try:
            self._node.logs.begin(self.context.references.pod)
            check_pod(self.context.spec, self._node.runtime, self._node.run.artifacts)
            await self.context.prepare()
            self._prepared = True
            await self._run_containers()
        except Exception as group:
            error = first_cause(group)
            if isinstance(error, Unsupported):
                reason = "CreateContainerConfigError" if isinstance(error, Missing) else "Unsupported"
                self._fail(reason, str(error))
            elif isinstance(error, _MALFORMED):
                self._fail("InvalidPod", f"a field of the pod is missing or malformed: {error!r}")
            elif isinstance(error, OSError) and error.errno not in (errno.ENOSPC, errno.EDQUOT):
                self._fail("RunContainerError", str(error))
            else:
                raise

    async def _run_containers(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            sidecars = []
            for container in (c for c in self.containers if c.init):
                if self._stopping.done():
                    break
                if container.sidecar:
                    sidecars.append((container, tasks.create_task(container.run())))
                    await any_of(container.up, self._stopping)
                else:
                    await container.run()
                    if not container.succeeded:
                        self._stop()
            await asyncio.wait([tasks.create_task(c.run()) for c in self.containers if not c.init])
            self._stop()
            for container, task in reversed(sidecars):
                container.stop()
                await task
