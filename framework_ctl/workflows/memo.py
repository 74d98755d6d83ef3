"""Memoization: outputs kept in ConfigMaps, in Argo's format."""

from collections.abc import Container, Hashable
from typing import Any

import orjson

from framework_ctl.api.resources import CONFIG_MAP, JSON
from framework_ctl.api.times import seconds
from framework_ctl.api.workflow import NodeStatus
from framework_ctl.nodes.effects import Create, Patch
from framework_ctl.nodes.plan import Plan
from framework_ctl.nodes.sighting import Seen, sighting
from framework_ctl.workflows import names
from framework_ctl.workflows.errors import NotYet, StepError
from framework_ctl.workflows.job import WHOLE
from framework_ctl.workflows.lookups import Lookups
from states.lifecycle import Action

# A ConfigMap holds 1 MiB.
CACHE_BYTES = 900_000
# A hit is recorded, for the sake of eviction, when the last one is this old.
_TOUCH_AFTER = 600


def _entry(text: str) -> JSON:
    """Empty, if the text is no entry."""
    try:
        entry = orjson.loads(text)
        seconds(entry["creationTimestamp"])
        seconds(entry["lastHitTimestamp"])
    except ValueError, KeyError, TypeError:
        return {}
    return dict(entry)


class MemoCaches:
    """Gathers one sync's reads and writes into one request for each cache."""

    def __init__(self, plan: Plan[Any], seen: Seen, lookups: Lookups) -> None:
        self._plan = plan
        self._seen = seen
        self._lookups = lookups
        # By cache, and then by key and writer.
        self._writes: dict[str, dict[tuple[str, Hashable], str]] = {}

    def load(self, cache: str, key: str, max_age: float | None) -> JSON | None:
        """The cached outputs; None for a miss. Raises NotYet."""
        entry = self._read(cache, key)
        now = self._plan.now
        if not entry or (max_age is not None and now - seconds(entry["creationTimestamp"]) > max_age):
            return None
        refused = self._lookups.refusal(CONFIG_MAP, cache)
        if now - seconds(entry["lastHitTimestamp"]) > _TOUCH_AFTER and not refused:
            self._write(cache, key, entry | {"lastHitTimestamp": self._plan.stamp}, WHOLE)
            raise NotYet
        return entry.get("outputs") or {}

    def save(self, node: NodeStatus, outputs: JSON | None) -> bool:
        """Returns whether the cache holds the node's outputs, or need not. Raises StepError."""
        memoized = node.memoization_status
        if memoized is None or (node.node_flag and node.node_flag.retried):
            return True
        try:
            entry = self._read(memoized.cache_name, memoized.key)
        except NotYet:
            return False
        if entry and entry["creationTimestamp"] >= (node.started_at or ""):
            return True
        self._lookups.give_up_if_failing(CONFIG_MAP, memoized.cache_name)
        # If the clock has gone back, an entry dated now would never pass for this node's.
        now = max(self._plan.stamp, node.started_at or "")
        entry = {"nodeID": node.id, "outputs": outputs, "creationTimestamp": now, "lastHitTimestamp": now}
        self._write(memoized.cache_name, memoized.key, entry, node.id)
        return False

    def _read(self, cache: str, key: str) -> JSON:
        if problem := names.cache_key_rule(key):
            raise StepError(problem)
        return _entry((self._lookups.config_map(cache, "Cache") or {}).get("data", {}).get(key, ""))

    def _write(self, cache: str, key: str, entry: JSON, writer: Hashable) -> None:
        text = orjson.dumps(entry)
        if len(text) > CACHE_BYTES:
            raise StepError(f"the outputs take {len(text)} bytes; a memoization cache holds {CACHE_BYTES}")
        self._writes.setdefault(cache, {})[key, writer] = text.decode()

    def flush(self, namespace: str, unfinished: Container[Hashable]) -> None:
        """A node that was stopped later in the same sync no longer saves anything."""
        for cache, writes in self._writes.items():
            wanted = {
                each: text for each, text in writes.items() if each[1] is WHOLE or each[1] in unfinished
            }
            if wanted:
                self._plan.effects.append(self._request(namespace, cache, wanted))

    def _request(self, namespace: str, cache: str, writes: dict[tuple[str, Hashable], str]) -> Create | Patch:
        existing = sighting(self._seen, CONFIG_MAP, cache).live
        data = _fit(
            existing.get("data", {}) if existing else {}, {key: text for (key, _), text in writes.items()}
        )
        subject = frozenset(writer for _, writer in writes)
        if existing:
            uid = existing["metadata"]["uid"]
            return Patch(CONFIG_MAP, cache, Action.MEMOIZE, subject, uid=uid, body={"data": data})
        metadata = {"name": cache, "namespace": namespace, "labels": {names.CONFIG_MAP_TYPE_LABEL: "Cache"}}
        created = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        return Create(CONFIG_MAP, cache, Action.MEMOIZE, subject, build=lambda: created)


def _fit(stored: dict[str, str], writes: dict[str, str]) -> dict[str, str | None]:
    """As many of the writes as fit, and a null for each least recently used entry in their way."""
    changes: dict[str, str | None] = {}
    room = CACHE_BYTES
    for key, text in writes.items():
        if changes and room < len(text.encode()):
            break
        changes[key] = text
        room -= len(key) + len(text.encode())
    sizes = {key: len(key) + len(text.encode()) for key, text in stored.items() if key not in changes}
    room -= sum(sizes.values())
    for key in (
        sorted(sizes, key=lambda key: _entry(stored[key]).get("lastHitTimestamp", "")) if room < 0 else ()
    ):
        changes[key] = None
        if (room := room + sizes[key]) >= 0:
            break
    return changes
