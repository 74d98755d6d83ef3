"""`ObjectSnapshot` lines: whole objects in klog's format, from which log collectors build a job's history."""

import logging
import os
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, TextIO

import orjson

from framework_ctl.api.resources import JSON, Resource
from framework_ctl.nodes.plan import Plan, Snapshot

_MARKER = ": ObjectSnapshot: "
# The same text inside a JSON string, in a form that no collector takes for the marker.
_QUOTED_MARKER = r":\u0020ObjectSnapshot: "


class SnapshotLog:
    def __init__(self, triggers: Collection[str], stream: TextIO) -> None:
        self._triggers = triggers
        self._stream = stream

    def planned(self, raw: JSON, plan: Plan[Any]) -> None:
        for describe in plan.snapshots:
            for snapshot in describe(raw):
                self._write(snapshot)

    def deleted(self, resource: Resource, obj: JSON) -> None:
        # A Workflow's pods are no part of this history.
        if resource.kind != "Pod" or "FC_FRAMEWORK_NAME" in obj["metadata"].get("labels", ()):
            self._write(Snapshot(f"On{resource.kind}Deletion", obj))

    def _write(self, snapshot: Snapshot) -> None:
        if snapshot.trigger not in self._triggers:
            return
        metadata = {key: value for key, value in snapshot.obj["metadata"].items() if key != "managedFields"}
        text = orjson.dumps(snapshot.obj | {"metadata": metadata}).decode().replace(_MARKER, _QUOTED_MARKER)
        header = f"I{datetime.now(UTC):%m%d %H:%M:%S.%f} {os.getpid():7} snapshots.py:1]"
        key = f"{metadata['namespace']}/{metadata['name']}"
        self._stream.write(f"{header} [{key}]: {snapshot.trigger}{_MARKER}{text}\n")
        self._stream.flush()


class MarkerFreeFormatter(logging.Formatter):
    """Other log lines quote users' text, which must not pass for a snapshot."""

    def format(self, record: logging.LogRecord) -> str:
        return super().format(record).replace(_MARKER, _QUOTED_MARKER)
