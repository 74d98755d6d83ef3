"""The controller: informers, a queue and workers for each kind of job."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from framework_ctl.api.config import Config
from framework_ctl.api.errors import ApiError
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.controller.cache import ChildSink, JobCache
from framework_ctl.controller.holds import backoff
from framework_ctl.controller.informer import Informer, Key
from framework_ctl.controller.queue import Rank, WorkQueue
from framework_ctl.controller.reconciler import Next, Reconciler
from framework_ctl.controller.reporter import Reporter, about
from framework_ctl.controller.requests import Requests
from framework_ctl.nodes.plan import Kind, Notice

log = logging.getLogger(__name__)
# Timers run on a monotonic clock and deadlines on the wall clock, so long waits are checked now and then.
_LONGEST_SLEEP = 3600.0


class Controller:
    def __init__(
        self,
        cluster: Cluster,
        kinds: Sequence[Kind[Any]],
        config: Config,
        *,
        namespace: str = "",
        clock: Callable[[], float] = time.time,
        stretch: Callable[[float], float] = lambda rest: rest,
    ) -> None:
        """`stretch` may lengthen the rest that a large job gets between its rounds."""
        self.cluster = cluster
        self.config = config
        self.namespace = namespace
        self.clock = clock
        self.stretch = stretch
        self.requests = Requests(config.max_requests_in_flight, config.rate_limit)
        self.reporter = Reporter(cluster, clock)
        self.loops = [KindLoop(self, kind) for kind in kinds]
        self.running = False
        self.ready = asyncio.Event()

    async def run(self) -> None:
        """Runs until cancelled. It may be cancelled at any moment: all that matters is stored."""
        self.running = True
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.reporter.run())
            for loop in self.loops:
                tasks.create_task(loop.run())
            for loop in self.loops:
                for informer in loop.informers:
                    await informer.answered.wait()
            log.info("controller ready")
            self.ready.set()


class KindLoop[Job]:
    def __init__(self, controller: Controller, kind: Kind[Job]) -> None:
        cluster, namespace = controller.cluster, controller.namespace
        self._config = controller.config
        self._reporter = controller.reporter
        self._stretch = controller.stretch
        self.workers = min(self._config.worker_number, self._config.max_requests_in_flight)
        self.busy = 0
        # Is given the result and the seconds of each round.
        self.timed: Callable[[str, float], None] | None = None
        self.queue = WorkQueue(self._rank, crowd=self.workers)
        self.cache = JobCache(kind, self.queue, self._reporter.deleted)
        self.informers = [Informer(cluster, kind.resource, namespace, kind.selector, self.cache)] + [
            Informer(cluster, child.resource, namespace, child.selector, ChildSink(self.cache, child))
            for child in kind.children
        ]
        self._reconciler = Reconciler(
            cluster, controller.requests, self.cache, self._reporter, controller.clock
        )

    def _rank(self, key: Key) -> Rank:
        record = self.cache.records.get(key)
        if record is None or record.raw is None or record.finished:
            return Rank.FINISHED
        return Rank.STARTED if record.raw.get("status") else Rank.NEW

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for informer in self.informers:
                    tasks.create_task(informer.run())
                # A kind that is not installed holds nothing up: that a cache lacks an object proves nothing.
                for informer in self.informers[1:]:
                    await informer.answered.wait()
                await self.informers[0].synced.wait()
                # More workers than requests would only take new jobs out of the queue ahead of started ones.
                for _ in range(self.workers):
                    tasks.create_task(self._work())
                await self._resync()
        finally:
            self.queue.close()

    async def _resync(self) -> None:
        while self._config.resync_period_sec:
            await asyncio.sleep(self._config.resync_period_sec)
            for key, record in self.cache.records.items():
                if record.activity:
                    self.queue.add(key)

    async def _work(self) -> None:
        while True:
            key = await self.queue.get()
            self.busy += 1
            result, began = "ok", time.perf_counter()
            try:
                wake_in, rest = await self._reconciler.reconcile(key)
            except Exception as error:
                result = "error"
                wake_in, rest = self._failed(key, error)
            else:
                if (record := self.cache.records.get(key)) and record.activity:
                    record.activity.failures = 0
            self.busy -= 1
            if self.timed:
                self.timed(result, time.perf_counter() - began)
            self.queue.done(key, wake_in and min(wake_in, _LONGEST_SLEEP), rest and self._stretch(rest))
            # An embedded cluster answers without ever yielding.
            await asyncio.sleep(0)

    def _failed(self, key: Key, error: Exception) -> Next:
        """One job's trouble is reported and backed off; the others go on."""
        record, resource = self.cache.record(key), self.cache.kind.resource
        activity = record.active()
        activity.failures += 1
        passing = isinstance(error, ApiError) and error.transient
        log.warning(
            "can't sync %s %s/%s: %s",
            resource.kind,
            *key,
            error,
            exc_info=not isinstance(error, ApiError),
            extra=about(resource, key),
        )
        if record.raw and not passing:
            self._reporter.notify(
                resource, record.raw, Notice("SyncFailed", f"{type(error).__name__}: {error}")
            )
        pause = backoff(activity.failures)
        return Next(pause, min(pause, 1))
