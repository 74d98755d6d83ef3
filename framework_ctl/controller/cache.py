"""The newest known form of every job of one kind, and of its children."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from framework_ctl.api.resources import FRAMEWORK, JSON, Resource
from framework_ctl.controller.children import Children
from framework_ctl.controller.holds import Holds
from framework_ctl.controller.informer import Key, key_of, version_of
from framework_ctl.controller.lanes import Pulse
from framework_ctl.controller.queue import LULL_SECONDS, WorkQueue
from framework_ctl.nodes.plan import Child, Kind, Plan, Sharing


@dataclass(slots=True)
class Activity[Job]:
    """What is kept only while a job has work, or children."""

    parsed: Job | None = None
    children: Children = field(default_factory=Children)
    holds: Holds = field(default_factory=Holds)
    pulse: Pulse = field(default_factory=Pulse)
    # The server has confirmed this job's version to this process: no older copy can follow.
    verified: bool = False
    # An update from the present version got no answer, and may yet land.
    write_in_doubt: bool = False
    # A plan that waits for company before it is stored, and since when. The next sync goes on from it.
    draft: Plan[Job] | None = None
    unsaved_since: float = 0
    # When the patient effects are due, and how far that may slip, by the loop's clock; 0 if there are none.
    tidy_at: float = 0
    tidy_by: float = 0
    # The last sync waits for news that is usually minor.
    expectant: bool = False
    failures: int = 0


@dataclass(slots=True)
class Record[Job]:
    # None if there is no such job; a digest if it is finished.
    raw: JSON | None = None
    # Also that of its deletion, so that no slower reply brings it back.
    version: int = 0
    finished: bool = False
    # When it got this form, by the loop's clock.
    changed_at: float = 0
    # The server itself has answered this process about the name, so no earlier leader's work is unknown.
    asked: bool = False
    activity: Activity[Job] | None = None

    def active(self) -> Activity[Job]:
        self.activity = self.activity or Activity()
        return self.activity


class JobCache[Job]:
    def __init__(self, kind: Kind[Job], queue: WorkQueue, deleted: Callable[[Resource, JSON], None]) -> None:
        self.kind = kind
        self.sharing = kind if isinstance(kind, Sharing) else None
        self.changed = queue.add
        # Is given the whole of each job and child whose deletion the watch shows.
        self.deleted = deleted
        self._now = asyncio.get_running_loop().time
        self.records: dict[Key, Record[Job]] = {}

    def record(self, key: Key) -> Record[Job]:
        return self.records.get(key) or self.records.setdefault(key, Record())

    def shown(self, obj: JSON, deleted: bool) -> None:
        if deleted:
            self.deleted(self.kind.resource, obj)
        key = key_of(obj)
        record = self.record(key)
        if deleted and version_of(obj) >= record.version:
            self.replace(key, record, None)
            record.version = version_of(obj)
        elif version_of(obj) > record.version:
            self.replace(key, record, obj)
        else:
            return
        self.changed(key)

    def listed(self, present: set[Key], version: int) -> None:
        for key, record in self.records.items():
            if record.raw is not None and record.version <= version and key not in present:
                self.replace(key, record, None)
                record.version = version
                self.changed(key)

    def replace(self, key: Key, record: Record[Job], raw: JSON | None) -> None:
        if activity := record.activity:
            same = raw and record.raw and raw["metadata"]["uid"] == record.raw["metadata"]["uid"]
            activity.verified &= bool(same)
            activity.parsed = activity.draft = None
            activity.write_in_doubt = False
            activity.children.doubt()
        digest = raw and self.kind.digest(raw)
        record.raw, record.finished = digest or raw, digest is not None
        record.changed_at = self._now()
        if raw is not None:
            record.version = version_of(raw)
        if self.sharing:
            for other in self.sharing.track(key, None if record.finished else raw):
                self.changed(other)

    def retire(self, key: Key) -> None:
        """Frees all that a finished or deleted job no longer needs."""
        record = self.records[key]
        if activity := record.activity:
            activity.children.retire()
            record.activity = Activity(children=activity.children) if activity.children.seen else None
        if record.raw is None and record.activity is None:
            del self.records[key]


class ChildSink[Job]:
    """Files each child under its job."""

    def __init__(self, cache: JobCache[Job], child: Child) -> None:
        self._cache = cache
        self._child = child

    def shown(self, obj: JSON, deleted: bool) -> None:
        # A step's Framework is a job too, whose own cache tells of its deletion.
        if deleted and self._child.resource != FRAMEWORK:
            self._cache.deleted(self._child.resource, obj)
        namespace, name = key_of(obj)
        key = namespace, obj["metadata"]["labels"][self._child.job_label]
        record = self._cache.record(key)
        activity, obj = record.active(), self._child.trim(obj)
        news = activity.children.shown(self._child.resource, name, obj, deleted)
        # A round is also what frees a finished job's record, once its last child has gone.
        if news or (not activity.children.seen and (record.finished or record.raw is None)):
            minor = not (deleted or activity.expectant) and self._child.is_minor(obj)
            self._cache.changed(key, LULL_SECONDS if minor else 0)

    def listed(self, present: set[Key], version: int) -> None:
        def is_present(namespace: str, name: str) -> bool:
            return (namespace, name) in present

        for key, record in self._cache.records.items():
            if record.activity and record.activity.children.missing(
                self._child.resource, partial(is_present, key[0]), version
            ):
                self._cache.changed(key)
