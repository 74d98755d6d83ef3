"""A lifecycle: a table of states and edges, run by one shared `transitions` machine."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from transitions import Machine, MachineError


class Action(StrEnum):
    """A kind of side effect. It runs only if a stored state permits it."""

    CREATE = "create"
    PROVIDE = "provide"
    DELETE = "delete"
    FORCE_DELETE = "force-delete"
    HALT = "halt"
    SUSPEND = "suspend"
    RELEASE = "release"
    MEMOIZE = "memoize"
    SWEEP = "sweep"
    EXPIRE = "expire"


ACTIONS = {
    Action.CREATE: "Create the attempt's pod or ConfigMap.",
    Action.PROVIDE: "Create what pods need beside them (a Service, PodGroups, claims, a disruption budget), "
    "or the pod that deletes a finished Workflow's artifacts.",
    Action.DELETE: "Delete the pod or ConfigMap, gracefully and by UID.",
    Action.FORCE_DELETE: "Delete a pod with no grace period, after `podGracefulDeletionTimeoutSec`.",
    Action.HALT: "End a Workflow's pod through its deadline, which keeps the pod and its logs; "
    "or stop a step's Framework.",
    Action.SUSPEND: "Suspend or resume a step's Framework, as its Workflow is.",
    Action.RELEASE: "Label a Workflow's pod completed, drop its finalizer, apply podGC, delete its result.",
    Action.MEMOIZE: "Save a success in the memoization cache.",
    Action.SWEEP: "Remove a leftover that belongs to no current attempt.",
    Action.EXPIRE: "Delete the finished job itself.",
}


class Actor(StrEnum):
    CONTROLLER = "controller"
    TIMER = "timer"
    CLIENT = "client"


class State(NamedTuple):
    name: StrEnum
    meaning: str
    permits: tuple[Action, ...] = ()


class Edge(NamedTuple):
    sources: tuple[StrEnum, ...]
    trigger: StrEnum
    dest: StrEnum
    guard: str
    actor: Actor = Actor.CONTROLLER


class Move(NamedTuple):
    """One edge, taken."""

    machine: str
    who: str
    source: str
    trigger: str
    dest: str
    # When `source` was entered, if that is stored.
    since: str | None = None


class Stateful(Protocol):
    state: Any


class IllegalMove(Exception):
    """A trigger that has no edge from the object's state."""


class Lifecycle:
    """The first state is the initial one."""

    def __init__(self, name: str, summary: str, states: Iterable[State], edges: Iterable[Edge]) -> None:
        self.name = name
        self.summary = summary
        self.states = {state.name: state for state in states}
        self.edges = tuple(edges)
        # No model is registered: that costs more with each one, and any object with a `state` can be moved.
        self._machine = Machine(model=None, states=list(self.states), initial=None, auto_transitions=False)
        for edge in self.edges:
            self._machine.add_transition(edge.trigger, list(edge.sources), edge.dest)

    def fire(self, obj: Stateful, trigger: StrEnum, who: str, since: str | None = None) -> Move:
        """Moves `obj` along an edge. `who` names it in the record and in errors."""
        source = obj.state
        try:
            self._machine.events[trigger].trigger(obj)
        except MachineError, KeyError, ValueError:
            raise IllegalMove(f"{self.name} {who}: no edge '{trigger}' from state {source}") from None
        return Move(self.name, who, source, trigger, obj.state, since)

    def permits(self, state: StrEnum, action: Action) -> bool:
        return action in self.states[state].permits
