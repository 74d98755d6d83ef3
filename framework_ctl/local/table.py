"""The objects of one kind, their recent changes, and who is watching them."""

import asyncio
from collections import deque
from collections.abc import Iterable
from typing import Literal, NamedTuple

from framework_ctl.api.errors import ApiError
from framework_ctl.api.labels import Selector, matches
from framework_ctl.api.resources import JSON, Resource
from framework_ctl.cluster.protocol import Event

Key = tuple[str, str]
HISTORY_BYTES = 16 * 1024 * 1024


class Change(NamedTuple):
    """One committed change. For a deletion, `object` is the last state, at the deletion's version."""

    resource: Resource
    type: Literal["ADDED", "MODIFIED", "DELETED"]
    object: JSON
    previous: JSON | None


def key_of(obj: JSON) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def at_version(obj: JSON, version: int | str) -> JSON:
    return obj | {"metadata": obj["metadata"] | {"resourceVersion": str(version)}}


class View(NamedTuple):
    namespace: str
    selector: Selector

    def shows(self, obj: JSON) -> bool:
        meta = obj["metadata"]
        inside = not self.namespace or meta.get("namespace") == self.namespace
        return inside and (not self.selector or matches(self.selector, meta.get("labels", {})))

    def event(self, change: Change) -> Event | None:
        """An object that enters the view is added to it, and one that leaves is deleted from it."""
        before = change.previous if change.previous is not None and self.shows(change.previous) else None
        if change.type != "DELETED" and self.shows(change.object):
            return Event("MODIFIED" if before else "ADDED", change.object)
        if before:
            return Event("DELETED", at_version(before, change.object["metadata"]["resourceVersion"]))
        return None


class Table:
    def __init__(self, objects: Iterable[JSON], version: int, history: int) -> None:
        self.objects = {key_of(obj): obj for obj in objects}
        self.watchers: dict[asyncio.Queue[Event], View] = {}
        self._history: deque[tuple[int, int, Change]] = deque()
        self._limit = history
        self._bytes = 0
        self._complete_after = version

    def select(self, view: View) -> list[JSON]:
        return [self.objects[key] for key in sorted(self.objects) if view.shows(self.objects[key])]

    def apply(self, change: Change, version: int, size: int) -> None:
        if change.type == "DELETED":
            del self.objects[key_of(change.object)]
        else:
            self.objects[key_of(change.object)] = change.object
        self._history.append((version, size, change))
        self._bytes += size
        while len(self._history) > self._limit or self._bytes > HISTORY_BYTES:
            self._complete_after, freed, _ = self._history.popleft()
            self._bytes -= freed
        for queue, view in self.watchers.items():
            if event := view.event(change):
                queue.put_nowait(event)

    def replay(self, view: View, after: int) -> list[Event]:
        if after < self._complete_after:
            raise ApiError(410, "Expired", f"too old resource version: {after} ({self._complete_after})")
        changes = (change for version, _, change in self._history if version > after)
        return [event for change in changes if (event := view.event(change))]
