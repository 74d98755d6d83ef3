"""The checker's own record of every attempt, built from what was stored and what the kubelet ran."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from math import inf

from framework_ctl.local.store import Change
from states.attempt import AttemptState
from states.lifecycle import Action, Actor, Lifecycle
from testbed.kubelet import Start
from testbed.simulator.world import Request, World

_OVER = (AttemptState.ATTEMPT_COMPLETED, AttemptState.COMPLETED)


@cache
def reachable(machine: Lifecycle, source: str) -> frozenset[str]:
    """Where one write of the controller may take a state. A return to the start is a new attempt."""
    first, found = next(iter(machine.states)), [source]
    for state in found:
        for edge in machine.edges:
            if state in edge.sources and edge.actor != Actor.CLIENT and edge.dest not in (first, *found):
                found.append(edge.dest)
    return frozenset(found)


def check_move(world: World, machine: Lifecycle, name: str, source: str, dest: str) -> None:
    """A client's write must be one edge, which is counted here since no sync takes it."""
    if source == dest:
        return
    if world.request:
        legal = dest in reachable(machine, source)
    else:
        edges = [
            e for e in machine.edges if source in e.sources and (e.dest, e.actor) == (dest, Actor.CLIENT)
        ]
        world.edges.update((machine.name, source, edge.trigger) for edge in edges)
        legal = bool(edges)
    world.require(legal, "edges", f"{name} went from {source} to {dest}")


@dataclass
class Child:
    """The life of one pod or ConfigMap."""

    uid: str
    created_by: Request | None
    succeeded: bool = False
    recorded: bool = False
    # Someone other than a controller began its deletion; and did so before it had ended.
    taken: bool = False
    cut_short: bool = False


@dataclass
class Attempt:
    title: str
    machine: Lifecycle
    state: str
    child_uid: str | None = None
    outcome: object = None
    # All that its stored states have ever permitted.
    permitted: set[Action] = field(default_factory=set)
    children: list[Child] = field(default_factory=list)
    starts: list[Start] = field(default_factory=list)
    # It is in the stored status of a job that exists.
    current: bool = True
    # The earliest stored time at which a step's pod was being stopped.
    ending_since: float = inf

    @property
    def over(self) -> bool:
        return self.state in _OVER

    def claims(self, uid: str) -> bool:
        """Whether the object is this attempt's own, and not a leftover."""
        return self.current and not self.over and self.child_uid in (None, uid)


class Attempts:
    def __init__(self, world: World) -> None:
        self._world = world
        self._attempts: dict[Hashable, Attempt] = {}
        self._of_job: dict[str, list[Attempt]] = {}
        self.children: dict[str, Child] = {}

    def get(self, key: Hashable) -> Attempt | None:
        return self._attempts.get(key)

    def forget(self, job: str) -> None:
        """A new version of the job is stored: only the attempts that it lists are current."""
        for attempt in self._of_job.get(job, ()):
            attempt.current = False

    def stored(
        self,
        job: str,
        key: Hashable,
        title: str,
        machine: Lifecycle,
        state: str,
        uid: str | None,
        outcome: object,
    ) -> Attempt:
        require = self._world.require
        if (attempt := self._attempts.get(key)) is None:
            attempt = self._attempts[key] = Attempt(title, machine, next(iter(machine.states)))
            self._of_job.setdefault(job, []).append(attempt)
        if self._world.request:
            legal = state in reachable(machine, attempt.state)
            require(legal, "edges", f"{title} went from {attempt.state} to {state}")
            kept = attempt.outcome in (None, outcome)
            require(kept, "edges", f"the outcome of {title} changed from {attempt.outcome} to {outcome}")
        attempt.state, attempt.child_uid, attempt.outcome, attempt.current = state, uid, outcome, True
        attempt.permitted.update(machine.states[state].permits)
        if uid in self.children:
            self.children[uid].recorded = True
        return attempt

    def child_changed(self, key: Hashable, change: Change, needs: Action) -> None:
        """`needs` is what a controller's change other than a creation amounts to."""
        world, meta, attempt = self._world, change.object["metadata"], self.get(key)
        title = f"{change.resource.kind} {meta['name']}"
        if change.type == "ADDED":
            self.children[meta["uid"]] = Child(meta["uid"], world.request)
            permitted = attempt and Action.CREATE in attempt.permitted
            world.require(permitted, "permit", f"{title} was created, and no stored state permitted that")
            if attempt:
                attempt.children.append(self.children[meta["uid"]])
            return
        child, phase = self.children[meta["uid"]], change.object.get("status", {}).get("phase")
        child.succeeded |= phase == "Succeeded"
        if world.request is None:
            if began_deletion(change):
                child.taken, child.cut_short = True, phase not in ("Succeeded", "Failed")
        elif attempt and attempt.claims(meta["uid"]):
            message = f"{needs} of {title}, and no stored state of {attempt.title} permitted that"
            world.require(needs in attempt.permitted or not self._world.fenced, "permit", message)

    def started(self, key: Hashable, start: Start, *, unprotected: bool) -> None:
        """An `unprotected` pod has no finalizer, so it can vanish before any controller knows of it."""
        if (attempt := self.get(key)) is None:
            return
        request = self.children[start.uid].created_by
        for earlier in (self.children[each.uid] for each in attempt.starts):
            unknowable = (
                earlier.taken and not earlier.recorded and request and earlier.uid not in request.known
            )
            excused = (unprotected and unknowable) or not self._world.fenced
            self._world.require(excused, "once", f"{attempt.title} started again")
        self._world.require(
            not attempt.over or not self._world.fenced, "over", f"{attempt.title} started after its end"
        )
        attempt.starts.append(start)


def began_deletion(change: Change) -> bool:
    going = change.type == "DELETED" or "deletionTimestamp" in change.object["metadata"]
    return going and "deletionTimestamp" not in (change.previous or change.object)["metadata"]
