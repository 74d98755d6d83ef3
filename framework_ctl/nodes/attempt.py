"""Follows one attempt's child object, from before it exists until it is over."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from enum import Enum, auto
from typing import Any, ClassVar

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, Resource
from framework_ctl.api.times import seconds
from framework_ctl.nodes.effects import Create, Delete, Effect, Lookup
from framework_ctl.nodes.plan import Plan
from framework_ctl.nodes.sighting import Sighting
from states.attempt import ENDING, LIVE, OVER
from states.attempt import AttemptState as S
from states.attempt import AttemptTrigger as T
from states.lifecycle import Action

# How often to ask about a child that the watch does not show.
_POLL_SECONDS = 5


class Mishap(Enum):
    NEVER_CACHED = auto()
    BEING_DELETED = auto()
    DELETED = auto()


class Attempt[Outcome](ABC):
    """Decides which trigger to fire. Subclasses say what their child is, and how their status looks."""

    resource: ClassVar[Resource]
    # The child is a pod whose name no finalizer of ours holds.
    unprotected: ClassVar[bool] = False

    def __init__(self, plan: Plan[Any], name: str, seen: Sighting, creation_timeout: float) -> None:
        self.plan = plan
        self.name = name
        self.seen = seen
        self.creation_timeout = creation_timeout
        # What the last `follow` asked for.
        self.effects: list[Effect] = []
        # The attempt began in this sync, so no stored state has ever permitted its child.
        self.unstored = False

    @property
    @abstractmethod
    def state(self) -> S: ...

    @property
    @abstractmethod
    def subject(self) -> Hashable:
        """Names this attempt, and no other, when its effects ask for their permit."""

    @property
    @abstractmethod
    def child_uid(self) -> str | None: ...

    @property
    @abstractmethod
    def requested_at(self) -> str: ...

    @abstractmethod
    def fire(self, trigger: T) -> None: ...

    @abstractmethod
    def build(self) -> JSON: ...

    @abstractmethod
    def identifies(self, child: JSON) -> bool:
        """Whether the object carries this attempt's identity."""

    @abstractmethod
    def adopt(self, uid: str) -> None: ...

    @abstractmethod
    def observe(self, child: JSON) -> None:
        """Copies what the child shows into the status, and fires what its progress calls for."""

    @abstractmethod
    def interruption(self) -> Outcome | None:
        """The outcome, if the attempt must end now."""

    @abstractmethod
    def mishap(self, mishap: Mishap) -> Outcome: ...

    @abstractmethod
    def conclude(self, outcome: Outcome) -> None: ...

    def may_create(self) -> bool:
        return True

    def refused(self, error: ApiError) -> Outcome | None:
        """The outcome, if there is no use in asking for the child again."""
        return None

    def accepted(self, child: JSON) -> bool:
        """Whether the child, though not marked for deletion, shows that it was told to end."""
        return False

    def ceased(self, child: JSON | None) -> bool:
        return child is None

    def remove(self, child: JSON) -> None:
        """Asks for what brings the child to its end."""
        if "deletionTimestamp" not in child["metadata"]:
            self.effects.append(self.deletion(child))

    def deletion(self, child: JSON) -> Delete:
        return Delete(self.resource, self.name, Action.DELETE, self.subject, uid=child["metadata"]["uid"])

    def end(self, trigger: T, outcome: Outcome) -> None:
        self.conclude(outcome)
        self.fire(trigger)

    def child(self) -> JSON | None:
        """The last known form of this attempt's child, which may be gone."""
        obj, uid = self.seen.obj, self.child_uid
        if obj is not None and (obj["metadata"]["uid"] == uid if uid else self.identifies(obj)):
            return obj
        return None

    def follow(self) -> None:
        """Takes every edge that what is known allows, up to AttemptCompleted."""
        self.effects = []
        child = self.child()
        if self.state == S.CREATION_PENDING:
            if child is None:
                self._await_child()
                return
            if self.unprotected and (self.seen.gone or self.seen.cut_short) and not self.seen.asked:
                # A controller that never saw it go may have made another, which the cache has yet to show.
                self.effects.append(Lookup(self.resource, self.name))
                return
            self.adopt(child["metadata"]["uid"])
            self.fire(T.CREATED)
        if self.state not in LIVE and self.state not in ENDING:
            return
        if child is None and not self.seen.asked:
            self.effects.append(Lookup(self.resource, self.name))
            return
        if self.state in LIVE:
            self._follow_live(child)
        if self.state in ENDING:
            self._follow_ending(None if self.seen.gone else child)

    def hand_over(self) -> None:
        """Moves the effects to the plan. They refer to this attempt, and a cycle would keep it in memory."""
        self.plan.effects += self.effects
        self.effects = []

    @property
    def claims_name(self) -> bool:
        """Whether what holds the name now is this attempt's business, and not a leftover."""
        return self.state not in OVER and self.child() is not None

    def _await_child(self) -> None:
        outcome = self.interruption()
        refusal = self.seen.refusal
        if outcome is None and refusal and refusal.subject == self.subject:
            outcome = self.refused(refusal.error)
        if outcome is not None:
            if self.unstored or self.seen.asked:
                self.end(T.CANCEL, outcome)
            else:
                self.effects.append(Lookup(self.resource, self.name))
        # The watch will say when another object has given up the name.
        elif self.may_create() and not (self.seen.watched and self.seen.live):
            target = self.resource, self.name, Action.CREATE, self.subject
            self.effects.append(
                Create(*target, build=self.build, once=self.unprotected, follows=self.seen.uid)
            )

    def _follow_live(self, child: JSON | None) -> None:
        if child is not None:
            if self.state == S.CREATION_REQUESTED and self.seen.watched:
                self.fire(T.CACHED)
            if self.state != S.CREATION_REQUESTED:
                self.observe(child)
        if self.state not in LIVE:
            return
        if child is None or self.seen.gone:
            self.end(T.LOST, self.mishap(Mishap.DELETED))
        elif self.seen.cut_short:
            self.end(T.LOST, self.mishap(Mishap.BEING_DELETED))
        elif (outcome := self.interruption()) is not None:
            self.end(T.STOP, outcome)
        elif self.state == S.CREATION_REQUESTED and self.plan.due(
            seconds(self.requested_at) + self.creation_timeout
        ):
            self.end(T.CREATION_TIMEOUT, self.mishap(Mishap.NEVER_CACHED))

    def _follow_ending(self, child: JSON | None) -> None:
        marked = child is None or "deletionTimestamp" in child["metadata"]
        if self.state == S.DELETION_PENDING and (child is None or marked or self.accepted(child)):
            self.fire(T.ACCEPTED)
        if self.state == S.DELETION_REQUESTED and marked:
            self.fire(T.TERMINATING)
        if self.state != S.DELETION_PENDING and self.ceased(child):
            self.fire(T.CEASED)
        elif child is not None:
            # In Deleting, a form with no mark is an old one, from a cache that has gone back in time.
            if marked or self.state != S.DELETING:
                self.remove(child)
            if not self.seen.watched:
                self.plan.due(self.plan.now + _POLL_SECONDS)
