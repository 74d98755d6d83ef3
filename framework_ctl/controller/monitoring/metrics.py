"""The controller's own metrics. Gauges are read when they are scraped, so they cost nothing in between."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily

from framework_ctl.api.resources import FRAMEWORK, JSON, WORKFLOW, Resource
from framework_ctl.api.times import seconds
from framework_ctl.controller.loop import Controller
from framework_ctl.controller.monitoring.custom import CustomMetrics
from framework_ctl.nodes.plan import Notice, Plan
from states.attempt import AttemptState, AttemptTrigger

_PREFIX = "framework_ctl"
_SHORT = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)
# Stored times are whole seconds.
_LONG = (0, 1, 2, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)


class Metrics:
    """Attaches itself to a controller."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self.registry = CollectorRegistry()
        counter = partial(Counter, namespace=_PREFIX, registry=self.registry)
        histogram = partial(Histogram, namespace=_PREFIX, registry=self.registry)
        edge = ["machine", "source", "trigger", "dest"]
        # `labels` costs more than the count that follows it, hence the caches.
        self._transitions = cache(counter("transitions", "Edges taken and stored.", edge).labels)
        self._stays = cache(
            histogram(
                "state_seconds", "Time spent in a state, on leaving it.", edge[:2], buckets=_LONG
            ).labels
        )
        self._retries = cache(counter("retries", "Retries of a framework, task or step.", ["of"]).labels)
        self._expiries = counter("ttl_deletions", "Finished jobs deleted after their time.", ["kind"])
        self._rounds = cache(
            histogram(
                "sync_seconds", "A job's round: sync, write and effects.", ["kind", "result"], buckets=_SHORT
            ).labels
        )
        self._requests = cache(
            histogram(
                "api_request_seconds",
                "API requests, except watches. The code is `ok`, an HTTP status, or 0 for no reply.",
                ["verb", "resource", "code"],
                buckets=_SHORT,
            ).labels
        )
        self._custom = CustomMetrics(controller.config.max_custom_series, controller.clock)
        # The jobs whose deletion has been asked for. It is planned again until it succeeds.
        self._expiring: set[str] = set()
        for kind in (FRAMEWORK, WORKFLOW):
            self._expiries.labels(kind.kind)
        for subject in ("framework", "task", "step"):
            self._retries(subject)
        ProcessCollector(registry=self.registry)
        self.registry.register(self)
        self.registry.register(self._custom)
        controller.reporter.listeners.append(self._planned)
        controller.reporter.deletion_listeners.append(self._deleted)
        for loop in controller.loops:
            loop.timed = partial(self._synced, loop.cache.kind.resource.kind)

    def requested(self, verb: str, resource: Resource, code: str, elapsed: float) -> None:
        self._requests(verb, resource.plural, code).observe(elapsed)

    def _synced(self, kind: str, result: str, elapsed: float) -> None:
        self._rounds(kind, result).observe(elapsed)

    def _planned(self, raw: JSON, plan: Plan[Any]) -> None:
        uid = raw["metadata"]["uid"]
        for machine, _, source, trigger, dest, since in plan.moves:
            if dest == AttemptState.EXPIRED:
                if uid in self._expiring:
                    continue
                self._expiring.add(uid)
            self._transitions(machine, source, trigger, dest).inc()
            if since:
                stay = 0 if since == plan.stamp else max(0, seconds(plan.stamp) - seconds(since))
                self._stays(machine, source).observe(stay)
            if trigger == AttemptTrigger.RETRY and source == AttemptState.ATTEMPT_COMPLETED:
                self._retries("framework" if machine == "framework" else "task").inc()
        if plan.retried_steps:
            self._retries("step").inc(plan.retried_steps)
        if plan.samples:
            problems = (self._custom.record(sample, uid) for sample in plan.samples)
            for problem in list(dict.fromkeys(filter(None, problems)))[:5]:
                self._controller.reporter.notify(WORKFLOW, raw, Notice("MetricsError", problem))
        if plan.moves and raw.get("status", {}).get("finishedAt"):
            self._custom.stop_clocks(uid)

    def _deleted(self, resource: Resource, obj: JSON) -> None:
        uid = obj["metadata"]["uid"]
        self._custom.stop_clocks(uid)
        if uid in self._expiring:
            self._expiring.remove(uid)
            self._expiries.labels(resource.kind).inc()

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"{_PREFIX}_{name}", meaning, labels=labels)

        leader = gauge("leader", "1 if this process runs jobs, 0 if it stands by.")
        depth = gauge("queue_depth", "Jobs that wait for a sync.", "kind")
        busy = gauge("workers_busy", "Workers that are syncing a job.", "kind")
        workers = gauge("workers", "Workers in all.", "kind")
        jobs = gauge("jobs", "Jobs that exist.", "kind", "finished")
        silence = gauge("watch_silence_seconds", "Time since a watch last worked.", "kind", "resource")
        leader.add_metric([], self._controller.running)
        for loop in self._controller.loops:
            kind = loop.cache.kind.resource.kind
            depth.add_metric([kind], len(loop.queue))
            busy.add_metric([kind], loop.busy)
            workers.add_metric([kind], loop.workers)
            finished = [record.finished for record in loop.cache.records.values() if record.raw is not None]
            jobs.add_metric([kind, "true"], sum(finished))
            jobs.add_metric([kind, "false"], len(finished) - sum(finished))
            for informer in loop.informers:
                silence.add_metric([kind, informer.resource.plural], informer.silence)
        yield from (leader, depth, busy, workers, jobs, silence)
