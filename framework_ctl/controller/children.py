"""Merges what watches and replies say about one job's children."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, Resource
from framework_ctl.controller.informer import version_of
from framework_ctl.nodes.pods import is_cut_short
from framework_ctl.nodes.sighting import UNSEEN, Refusal, Sighting

Name = tuple[Resource, str]


@dataclass(slots=True)
class _Entry(Sighting):
    # The watch has more to say of this object, so forgetting it would let an old event revive it.
    awaited: bool = False

    def take(self, obj: JSON, awaited: bool) -> bool:
        """Keeps the newer form. False if `obj` is an earlier holder of the name."""
        known = self.obj
        if known is not None and known["metadata"]["uid"] == obj["metadata"]["uid"]:
            if version_of(obj) >= version_of(known):
                self.obj = obj
            self.cut_short |= is_cut_short(obj)
            return True
        if known is not None and version_of(obj) < version_of(known):
            return False
        self.obj, self.awaited, self.cut_short = obj, awaited, is_cut_short(obj)
        self.gone = self.watched = self.asked = False
        return True


Consumed = list[tuple[Name, JSON | None, bool]]


class Children:
    """An absence or an answer is kept until a status that took it into account is stored."""

    __slots__ = ("_fleeting", "_listed", "seen")

    def __init__(self) -> None:
        self.seen: dict[Resource, dict[str, _Entry]] = {}
        self._fleeting: dict[Name, None] = {}
        # The version of the last listing of each kind.
        self._listed: dict[Resource, int] = {}

    def _entry(self, resource: Resource, name: str) -> _Entry:
        entries = self.seen.setdefault(resource, {})
        return entries.get(name) or entries.setdefault(name, _Entry())

    def _drop(self, resource: Resource, name: str) -> None:
        self._fleeting.pop((resource, name), None)
        del self.seen[resource][name]
        if not self.seen[resource]:
            del self.seen[resource]

    def shown(self, resource: Resource, name: str, obj: JSON, deleted: bool) -> bool:
        """Takes an event from the watch. Returns whether a sync could learn from it."""
        entry = self._entry(resource, name)
        if not entry.take(obj, awaited=True):
            return False
        news = not (entry.gone and entry.watched)
        entry.watched = True
        if deleted:
            self._close(resource, name, entry)
        elif not entry.gone:
            entry.awaited = True
        return news

    def _close(self, resource: Resource, name: str, entry: _Entry) -> None:
        if entry.gone and (resource, name) not in self._fleeting and not entry.refusal:
            self._drop(resource, name)
        else:
            self._fleeting[resource, name] = None
        entry.gone, entry.awaited = True, False

    def missing(self, resource: Resource, present: Callable[[str], bool], version: int) -> bool:
        """Takes a listing. Returns whether anything has gone."""
        self._listed[resource] = version
        absent = [
            (name, entry)
            for name, entry in self.seen.get(resource, {}).items()
            if entry.awaited and entry.obj and version_of(entry.obj) <= version and not present(name)
        ]
        for name, entry in absent:
            entry.watched = True
            self._close(resource, name, entry)
        return bool(absent)

    def answered(self, resource: Resource, name: str, obj: JSON | None, awaited: bool = False) -> None:
        """Takes the server's word on what holds a name. `awaited` is whether the watch will show it."""
        entry = self._entry(resource, name)
        if obj is None:
            entry.gone = True
        elif not entry.take(obj, awaited):
            return
        elif entry.awaited and not entry.watched and version_of(obj) <= self._listed.get(resource, 0):
            # A listing overtook this reply and lacked the object, so the watch will never speak of it.
            entry.gone, entry.watched, entry.awaited = True, True, False
        entry.asked = True
        self._fleeting[resource, name] = None

    def holder(self, resource: Resource, name: str) -> str | None:
        return self.seen.get(resource, {}).get(name, UNSEEN).uid

    def is_awaited(self, resource: Resource, name: str) -> bool:
        """Whether the watch has more to say of what holds the name, and its last change was not refused."""
        entry = self.seen.get(resource, {}).get(name)
        return entry is not None and entry.awaited and not entry.refusal

    def changing(self, resource: Resource, name: str) -> None:
        """A request is on its way, so earlier answers about the name no longer hold."""
        if entry := self.seen.get(resource, {}).get(name):
            entry.asked = False

    def accepted(self, resource: Resource, name: str, *, changed: bool) -> None:
        """A request succeeded. That a name can be read does not show that it can be written."""
        entry = self.seen.get(resource, {}).get(name)
        if entry and entry.refusal and (changed or entry.refusal.subject is None):
            entry.refusal = None

    def refused(self, resource: Resource, name: str, subject: Hashable, error: ApiError, now: float) -> None:
        entry = self._entry(resource, name)
        entry.refusal = Refusal(subject, error, entry.refusal.since if entry.refusal else now)

    def doubt(self) -> None:
        """The job has a new version, whose writer may have acted on its children."""
        for resource, name in self._fleeting:
            self.seen[resource][name].asked = False

    def consumed(self) -> Consumed:
        """What a sync that runs now takes into account."""
        entries = ((name, self.seen[name[0]][name[1]]) for name in self._fleeting)
        return [(name, entry.obj, entry.gone) for name, entry in entries]

    def settle(self, consumed: Consumed) -> None:
        """Forgets what the stored status now reflects."""
        for (resource, name), obj, gone in consumed:
            entry = self.seen.get(resource, {}).get(name)
            if entry is None or entry.obj is not obj or entry.gone != gone:
                continue
            self._fleeting.pop((resource, name), None)
            entry.asked = False
            if entry.awaited:
                continue
            if entry.refusal:
                self.seen[resource][name] = _Entry(refusal=entry.refusal)
            else:
                self._drop(resource, name)

    def forget_refusals(self) -> None:
        """Nothing that was refused is wanted any more."""
        for resource, entries in list(self.seen.items()):
            for name in [name for name, entry in entries.items() if entry.refusal and entry.obj is None]:
                self._drop(resource, name)

    def retire(self) -> None:
        """The job wants nothing more: keeps only what the watch will remove."""
        for resource, entries in list(self.seen.items()):
            for name, entry in list(entries.items()):
                entry.refusal = None
                self._fleeting.pop((resource, name), None)
                if not entry.awaited:
                    self._drop(resource, name)
