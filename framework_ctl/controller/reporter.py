"""Tells people what has happened: log lines, and Events for what needs their attention."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from typing import Any

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import EVENT, JSON, Resource
from framework_ctl.api.times import stamp
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.controller.informer import Key, key_of
from framework_ctl.controller.snapshots import SnapshotLog
from framework_ctl.nodes.plan import Notice, Plan
from states.attempt import AttemptState
from states.workflow import COMPLETED

log = logging.getLogger(__name__)
_EVENTS_PER_PLAN = 5
_BACKLOG = 500
_ENDS = frozenset([*COMPLETED, AttemptState.COMPLETED, AttemptState.EXPIRED])


def about(resource: Resource, key: Key, **more: object) -> JSON:
    """The `extra` of a log line about a job. A JSON log shows its fields."""
    return {"fields": {"kind": resource.kind, "namespace": key[0], "name": key[1], **more}}


def _log_end(resource: Resource, raw: JSON, plan: Plan[Any]) -> None:
    for move in plan.moves:
        if move.dest in _ENDS and move.machine == resource.kind.lower():
            fields = about(resource, key := key_of(raw), state=move.dest)
            log.info("%s %s/%s: %s", resource.kind, *key, move.dest, extra=fields)


class Reporter:
    def __init__(self, cluster: Cluster, clock: Callable[[], float]) -> None:
        self._cluster = cluster
        self._clock = clock
        self._events: asyncio.Queue[JSON] = asyncio.Queue(_BACKLOG)
        # Each is called with a job and its plan, once the plan is stored.
        self.listeners: list[Callable[[JSON, Plan[Any]], None]] = []
        # Each is called with every job and child whose deletion a watch shows.
        self.deletion_listeners: list[Callable[[Resource, JSON], None]] = []
        self.snapshots: SnapshotLog | None = None

    def planned(self, resource: Resource, raw: JSON, plan: Plan[Any]) -> None:
        if log.isEnabledFor(logging.DEBUG):
            namespace = raw["metadata"]["namespace"]
            for move in plan.moves:
                log.debug(
                    "%s %s/%s: %s -> %s (%s)",
                    move.machine,
                    namespace,
                    move.who,
                    move.source,
                    move.dest,
                    move.trigger,
                    extra=about(resource, key_of(raw), **move._asdict()),
                )
        if plan.moves and log.isEnabledFor(logging.INFO):
            _log_end(resource, raw, plan)
        for notice in plan.notices[:_EVENTS_PER_PLAN]:
            self.notify(resource, raw, notice)
        for listener in self.listeners:
            listener(raw, plan)
        if self.snapshots:
            self.snapshots.planned(raw, plan)

    def deleted(self, resource: Resource, obj: JSON) -> None:
        for listener in self.deletion_listeners:
            listener(resource, obj)
        if self.snapshots:
            self.snapshots.deleted(resource, obj)

    def notify(self, resource: Resource, raw: JSON, notice: Notice) -> None:
        namespace, name, uid = (raw["metadata"][field] for field in ("namespace", "name", "uid"))
        fields = about(resource, (namespace, name), reason=notice.reason)
        log.info("%s %s/%s: %s", resource.kind, namespace, name, notice.message, extra=fields)
        now = stamp(self._clock())
        # A notice that recurs within ten minutes has the same name, so the server keeps just one.
        suffix = blake2b(repr((uid, notice, now[:15])).encode(), digest_size=8).hexdigest()
        with suppress(asyncio.QueueFull):
            self._events.put_nowait(
                {
                    "apiVersion": "v1",
                    "kind": "Event",
                    "metadata": {"name": f"{name[:200]}.{suffix}", "namespace": namespace},
                    "involvedObject": {
                        "apiVersion": resource.api_version,
                        "kind": resource.kind,
                        "namespace": namespace,
                        "name": name,
                        "uid": uid,
                    },
                    "type": "Warning",
                    "reason": notice.reason,
                    "message": notice.message[:1000],
                    "source": {"component": "framework-ctl"},
                    "firstTimestamp": now,
                    "lastTimestamp": now,
                    "count": 1,
                }
            )

    async def run(self) -> None:
        """Events are a courtesy: they go one at a time, and one that fails is dropped."""
        while True:
            event = await self._events.get()
            try:
                await self._cluster.create(EVENT, event)
            except ApiError as error:
                log.debug("can't create an Event: %s", error)
            await asyncio.sleep(0.05)
