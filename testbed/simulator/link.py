"""One controller process's connection to the store, and all that can go wrong with it."""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from framework_ctl.api.errors import ApiError
from framework_ctl.api.labels import parse_selector
from framework_ctl.api.resources import EVENT, JSON, LEASE, POD, Resource
from framework_ctl.cluster.protocol import Event, Page
from framework_ctl.local.store import Change
from framework_ctl.local.table import View, key_of
from testbed.simulator.world import NAMESPACE, Request, World, at_once

# A request takes effect within this time of being sent, or never.
LIFETIME = 30
_NO_REPLY = (0, "ConnectionError", "the connection was cut")
_REFUSALS = {
    "throttle": (429, "TooManyRequests", "too many requests", 1),
    "error": (503, "ServiceUnavailable", "the server is restarting"),
}
_POD_REFUSALS = {
    "quota": (403, "Forbidden", "exceeded quota: compute"),
    "conflict": (409, "Conflict", "Operation cannot be fulfilled on resourcequotas"),
    "refuse pod": (422, "Invalid", "an admission policy refused the pod"),
}


def _version(change: Change) -> int:
    return int(change.object["metadata"]["resourceVersion"])


class Wire:
    """What the links of a run share."""

    def __init__(self) -> None:
        self.writes = 0
        # The writes that have yet to land, and when each will.
        self.in_flight: dict[Callable[[], None], asyncio.TimerHandle] = {}

    def flush(self) -> None:
        for land in list(self.in_flight):
            if land in self.in_flight:
                land()


class Link:
    """A `Cluster`."""

    def __init__(self, world: World, wire: Wire, name: str, crash: Callable[[], None]) -> None:
        self.name = name
        self.fence: Callable[[], None] = lambda: None
        self.dead = False
        # Until this time, the Lease is out of reach.
        self.cut_off_until = 0.0
        self._world = world
        self._wire = wire
        self._crash = crash
        self._known: set[str] = set()
        self._listed: set[tuple[Resource, str]] = set()

    async def get(self, resource: Resource, namespace: str, name: str) -> JSON:
        await self._reach(resource)
        try:
            return self._shown(at_once(self._world.store.get(resource, namespace, name)))
        finally:
            self._world.note(f"{self.name} reads {resource.kind} {name}")
            if delay := self._slowness():
                await asyncio.sleep(delay)

    async def create(self, resource: Resource, obj: JSON) -> JSON:
        if resource == EVENT:
            return obj
        return await self._write("create", resource, obj["metadata"].get("name", ""), None, obj)

    async def update(self, resource: Resource, obj: JSON, subresource: str = "", brief: bool = False) -> JSON:
        meta = obj["metadata"]
        return await self._write("update", resource, meta["name"], meta.get("uid"), obj, subresource)

    async def patch(
        self, resource: Resource, namespace: str, name: str, patch: Any, subresource: str = ""
    ) -> JSON:
        if isinstance(patch, dict):
            uid = patch.get("metadata", {}).get("uid")
        else:
            uid = next((each["value"] for each in patch if each["path"] == "/metadata/uid"), None)
        return await self._write("patch", resource, name, uid, namespace, name, patch, subresource)

    async def delete(self, resource: Resource, namespace: str, name: str, **options: Any) -> JSON | None:
        return await self._write("delete", resource, name, options["uid"], namespace, name, **options)

    def _shown(self, obj: JSON) -> JSON:
        self._known.add(obj["metadata"]["uid"])
        return obj

    def _slowness(self) -> float:
        return self._world.random.choice([0.3, 2, 8]) if self._world.strikes("slow") else 0

    def _refusal(self, resource: Resource, refusals: dict[str, Any]) -> ApiError | None:
        if resource == LEASE and self._world.loop.time() < self.cut_off_until:
            return ApiError(*_NO_REPLY)
        return next((ApiError(*how) for fault, how in refusals.items() if self._world.strikes(fault)), None)

    async def _depart(self, resource: Resource) -> None:
        if self.dead:
            await self._world.loop.create_future()
        if resource != LEASE:
            self._world.step()

    async def _reach(self, resource: Resource) -> None:
        """The way of a read to the server."""
        await self._depart(resource)
        await asyncio.sleep(0.002)
        if self._world.strikes("timeout"):
            await asyncio.sleep(self._world.random.choice([1, LIFETIME]))
            raise ApiError(*_NO_REPLY)
        if refusal := self._refusal(resource, _REFUSALS):
            raise refusal

    def _crash_point(self, resource: Resource) -> str | None:
        if resource == LEASE:
            return None
        world, number = self._world, self._wire.writes
        self._wire.writes += 1
        if (point := world.scenario.crash_point) and point[0] == number:
            world.inject("crash")
            return point[1]
        return world.random.choice(["before", "after"]) if world.strikes("crash") else None

    async def _write(
        self, verb: str, resource: Resource, name: str, uid: str | None, /, *args: Any, **options: Any
    ) -> Any:
        world, loop, random = self._world, self._world.loop, self._world.random
        await self._depart(resource)
        if resource != LEASE:
            self.fence()
        world.note(f"{self.name} sends {verb} {resource.kind} {name} {uid or ''}")
        reply: asyncio.Future[Any] = loop.create_future()

        def answer(outcome: Any) -> None:
            if not reply.done() and not self.dead:
                (reply.set_exception if isinstance(outcome, ApiError) else reply.set_result)(outcome)

        if crash := self._crash_point(resource):
            self._crash()
        refusals = _REFUSALS | _POD_REFUSALS if (verb, resource) == ("create", POD) else _REFUSALS
        there, back = random.choice([0.001, 0.002, 0.02]) + self._slowness(), self._slowness()
        if crash == "before" or world.strikes("timeout"):
            loop.call_later(random.choice([1, LIFETIME]), answer, ApiError(*_NO_REPLY))
            return await reply
        if not crash and (refusal := self._refusal(resource, refusals)):
            loop.call_later(there, answer, refusal)
            return await reply
        if world.strikes("late"):
            loop.call_later(random.choice([0.01, 1]), answer, ApiError(504, "Timeout", "it may yet complete"))
            there = random.choice([1.5, 3, 14, LIFETIME - 0.1])
        lost = world.strikes("lost reply")
        request = Request(self.name, verb, uid, options.get("grace_seconds"), frozenset(self._known))

        def land() -> None:
            self._wire.in_flight.pop(land).cancel()
            outcome = self._commit(request, resource, name, args, options)
            loop.call_later(back + 0.001, answer, ApiError(*_NO_REPLY) if lost else outcome)

        self._wire.in_flight[land] = loop.call_later(there, land)
        outcome = await reply
        request.confirmed = True
        return outcome and self._shown(outcome)

    def _commit(self, request: Request, resource: Resource, name: str, args: Any, options: Any) -> Any:
        world = self._world
        if resource == LEASE:
            lease = world.peek(LEASE, name)
            if lease and lease["spec"]["holderIdentity"] != args[0]["spec"]["holderIdentity"]:
                # The assumption that a former leader's requests have landed before the next one acts.
                self._wire.flush()
        elif request.verb == "update" and world.strikes("conflict"):
            touch = {"metadata": {"annotations": {"testbed/touched": str(world.version)}}}
            with suppress(ApiError):
                at_once(world.store.patch(resource, NAMESPACE, name, touch))
        world.request = request
        try:
            return at_once(getattr(world.store, request.verb)(resource, *args, **options))
        except ApiError as error:
            world.note(f"{self.name}'s {request.verb} of {resource.kind} {name} fails: {error.status}")
            return error.with_traceback(None)
        finally:
            world.request = None

    async def list(self, resource: Resource, namespace: str = "", selector: str = "") -> AsyncIterator[Page]:
        await self._reach(resource)
        world, version = self._world, self._world.version
        first = resource != LEASE and (resource, selector) not in self._listed
        self._listed.add((resource, selector))
        if first and world.strikes("old listing"):
            version = world.random.randint(1, version)
        objects: dict[tuple[str, str], JSON] = {}
        changes = world.history[resource]
        for change in changes[: bisect_right(changes, version, key=_version)]:
            objects[key_of(change.object)] = change.object
            if change.type == "DELETED":
                del objects[key_of(change.object)]
        world.note(f"{self.name} lists {resource.plural} as of {version}")
        if delay := self._slowness():
            await asyncio.sleep(delay)
        view = View(namespace, parse_selector(selector))
        yield Page([self._shown(obj) for _, obj in sorted(objects.items()) if view.shows(obj)], str(version))

    async def watch(
        self, resource: Resource, namespace: str, selector: str, resource_version: str
    ) -> AsyncIterator[Event]:
        await self._reach(resource)
        world, view = self._world, View(namespace, parse_selector(selector))
        changes = world.history[resource]
        position = bisect_right(changes, int(resource_version), key=_version)
        while True:
            await world.until(partial(_has_more, changes, position), resource)
            event = view.event(changes[position])
            position += 1
            if event is None:
                continue
            if world.strikes("lag"):
                await asyncio.sleep(world.random.choice([0.01, 0.6, 4, 15, 40]))
            if world.strikes("expire"):
                await asyncio.sleep(world.random.choice([0, 1, 15]))
                raise ApiError(410, "Expired", "too old resource version")
            if world.strikes("drop"):
                return
            if "merge" in world.rates and _is_superseded(event, changes[position:]):
                world.inject("merge")
                continue
            world.note(f"{self.name} sees {resource.kind} {event.type} {_version(changes[position - 1])}")
            yield Event(event.type, self._shown(event.object))


def _has_more(changes: Sequence[Change], position: int) -> bool:
    return position < len(changes)


def _is_superseded(event: Event, later: Sequence[Change]) -> bool:
    uid = event.object["metadata"]["uid"]
    return event.type != "DELETED" and any(change.object["metadata"]["uid"] == uid for change in later)
