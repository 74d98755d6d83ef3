"""The cluster of one run: its store, its clocks, its chances and its history."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any, NamedTuple

from framework_ctl.api.resources import JSON, LEASE, Resource
from framework_ctl.local.store import Change, Store
from framework_ctl.local.virtual_time import VirtualTimeLoop
from testbed.simulator.scenario import Scenario

NAMESPACE = "default"
# Syncs and requests. A run that needs more is taken to go round in circles.
MAX_STEPS = 5000


class Violation(NamedTuple):
    guarantee: str
    message: str


@dataclass
class Request:
    """A write from a controller."""

    sender: str
    verb: str
    # The UID that it is conditional on.
    uid: str | None
    grace_seconds: int | None
    # The UIDs of all that its sender had been shown when it was sent.
    known: frozenset[str]
    # Its sender was told that it succeeded.
    confirmed: bool = False


def at_once(call: Coroutine[Any, Any, Any]) -> Any:
    """The result of a call to the store, which never waits."""
    try:
        call.send(None)
    except StopIteration as done:
        return done.value
    raise AssertionError("the store waited")


class World:
    def __init__(self, scenario: Scenario, trace: Callable[[str], None] | None) -> None:
        loop = asyncio.get_running_loop()
        assert isinstance(loop, VirtualTimeLoop)
        self.loop = loop
        self.scenario = scenario
        self.trace = trace
        self.random = Random(f"faults {scenario.seed}")
        self.rates = dict(scenario.rates)
        # With two unfenced controllers, either may act on what the other has just made untrue.
        self.fenced = scenario.controllers != "unfenced"
        # How far all clocks have jumped, and how far the controllers' have jumped beyond that.
        self.jump = self.skew = 0.0
        # The latest time that a controller has read.
        self.latest = 0.0
        uids = count(1)
        self.store = Store(clock=self.clock, new_uid=lambda: f"u{next(uids)}")
        self.history: dict[Resource, list[Change]] = defaultdict(list)
        self.version = 1
        # Changes to anything but the Lease.
        self.changes = 0
        self.steps = 0
        # The request that is being committed, if a controller sent it.
        self.request: Request | None = None
        self.injected: Counter[str] = Counter()
        self.edges: set[tuple[str, str, str]] = set()
        self.verdict: asyncio.Future[Violation] = loop.create_future()
        self._waiting: dict[Resource | None, list[asyncio.Future[None]]] = defaultdict(list)
        self.store.subscribe(self._record)

    def clock(self) -> float:
        return self.loop.wall_time() + self.jump

    def controller_clock(self) -> float:
        self.step()
        now = self.clock() + self.skew
        self.latest = max(self.latest, now)
        return now

    def step(self) -> None:
        self.steps += 1
        self.require(self.steps < MAX_STEPS, "ends", f"the controller is still busy after {MAX_STEPS} steps")

    def strikes(self, fault: str) -> bool:
        if fault in self.rates and self.random.random() < self.rates[fault]:
            self.inject(fault)
            return True
        return False

    def inject(self, fault: str) -> None:
        self.injected[fault] += 1
        self.note(f"fault: {fault}")

    def note(self, text: str) -> None:
        if self.trace:
            self.trace(f"{self.loop.time():9.3f} {text}")

    def require(self, holds: object, guarantee: str, message: str) -> None:
        if not holds and not self.verdict.done():
            self.note(f"VIOLATED {guarantee}: {message}")
            self.verdict.set_result(Violation(guarantee, message))

    def peek(self, resource: Resource, name: str) -> JSON | None:
        return self.store.peek(resource, NAMESPACE, name)

    def next_change(self, resource: Resource | None = None) -> asyncio.Future[None]:
        self._waiting[resource].append(self.loop.create_future())
        return self._waiting[resource][-1]

    async def until(self, condition: Callable[[], object], resource: Resource | None = None) -> None:
        while not condition():
            await self.next_change(resource)

    def _record(self, change: Change) -> None:
        self.history[change.resource].append(change)
        self.version += 1
        self.changes += change.resource != LEASE
        for key in (change.resource,) if change.resource == LEASE else (change.resource, None):
            for waiter in self._waiting.pop(key, ()):
                if not waiter.done():
                    waiter.set_result(None)
