"""Carries out a plan's effects, and feeds each reply back as an observation."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from framework_ctl.api.errors import ApiError, InvalidObject
from framework_ctl.api.labels import matches, parse_selector
from framework_ctl.api.resources import JSON
from framework_ctl.cluster.protocol import Cluster, find
from framework_ctl.controller.answers import Answer
from framework_ctl.controller.cache import Record
from framework_ctl.controller.informer import Key
from framework_ctl.controller.lanes import Lanes
from framework_ctl.controller.requests import Requests
from framework_ctl.nodes.effects import Change, Create, Delete, Effect, Lookup, Patch
from framework_ctl.nodes.plan import Child

log = logging.getLogger(__name__)


class EffectRunner:
    """For one round of one job."""

    def __init__(
        self,
        cluster: Cluster,
        requests: Requests,
        watched: Sequence[Child],
        key: Key,
        record: Record[Any],
        now: float,
    ) -> None:
        self._cluster = cluster
        self._requests = requests
        self._watched = watched
        self._namespace, self._job = key
        self._children, self._holds = record.active().children, record.active().holds
        self._pulse = record.active().pulse
        self._changed_at = record.changed_at
        self._now = now
        self._loop = asyncio.get_running_loop()

    async def run(self, effects: Sequence[Effect], go_on: Callable[[], bool]) -> None:
        """What is left when `go_on` turns false is planned again by the next sync."""
        key = self._namespace, self._job
        alone_for = partial(self._requests.company.alone_for, key)
        await Lanes(effects, self._try, go_on, alone_for, self._pulse).run()

    async def _try(self, effect: Effect) -> bool:
        """Returns whether the server carried out a write."""
        try:
            written = await self._send(effect)
        except ApiError as error:
            await self._failed(effect, error)
            return False
        self._holds.succeeded(effect)
        self._children.accepted(effect.resource, effect.name, changed=isinstance(effect, Change))
        return written

    async def _send(self, effect: Effect) -> bool:
        if isinstance(effect, Lookup):
            await self._look_up(effect)
            return False
        self._children.changing(effect.resource, effect.name)
        target = effect.resource, self._namespace, effect.name
        holder = self._children.holder(effect.resource, effect.name)
        reply: JSON | None
        if isinstance(effect, Create):
            reply = await self._requests.send(partial(self._create, effect, _build(effect)), repeatable=False)
            if reply is None:
                return False
        else:
            try:
                if isinstance(effect, Patch):
                    reply = await self._requests.send(partial(self._cluster.patch, *target, _guarded(effect)))
                else:
                    reply = await self._requests.send(partial(self._delete, effect))
            except ApiError as error:
                if error.status != 404:
                    raise
                self._answered(effect, None, holder)
                return False
        self._answered(effect, reply, holder)
        return True

    async def _create(self, effect: Create, obj: JSON) -> JSON | None:
        """None if, since the sync, the watch has shown what may be the very object."""
        if effect.once and self._children.holder(effect.resource, effect.name) not in (None, effect.follows):
            return None
        return await self._cluster.create(effect.resource, obj)

    async def _delete(self, effect: Delete) -> JSON | None:
        return await self._cluster.delete(
            effect.resource,
            self._namespace,
            effect.name,
            uid=effect.uid,
            resource_version=effect.resource_version,
            propagation=effect.propagation,
            grace_seconds=effect.grace_seconds,
        )

    async def _look_up(self, effect: Effect) -> None:
        namespace, _, name = effect.name.rpartition("/")
        namespace = (namespace or self._namespace) if effect.resource.namespaced else ""
        target = effect.resource, namespace, name
        holder = self._children.holder(effect.resource, effect.name)
        shared, answers = isinstance(effect, Lookup) and effect.shared, self._requests.answers
        if not (shared and (answer := answers.since(target, self._changed_at))):
            asked_at = self._loop.time()
            answer = Answer(asked_at, await self._requests.send(partial(find, self._cluster, *target)))
            if shared:
                answers.keep(target, answer)
        if answer.obj or answer.asked_at >= self._holds.doubted_until(effect.resource, effect.name):
            self._answered(effect, answer.obj, holder)

    def _answered(self, effect: Effect, obj: JSON | None, holder: str | None) -> None:
        """`holder` had the name when the request began. An absence says nothing of one that came later."""
        if obj is None and self._children.holder(effect.resource, effect.name) not in (None, holder):
            return
        child = next((child for child in self._watched if child.resource == effect.resource), None)
        awaited = False
        if child and obj:
            labels = obj["metadata"].get("labels", {})
            awaited = labels.get(child.job_label) == self._job and matches(
                parse_selector(child.selector), labels
            )
            obj = child.trim(obj)
        self._children.answered(effect.resource, effect.name, obj, awaited)

    async def _failed(self, effect: Effect, error: ApiError) -> None:
        expected = error.status == 409 or (isinstance(effect, Patch) and error.status == 422)
        what = f"{type(effect).__name__.lower()} {effect.resource.kind} {self._namespace}/{effect.name}"
        log.log(logging.DEBUG if expected else logging.WARNING, "can't %s: %s", what, error)
        self._holds.failed(effect, self._loop.time())
        subject = effect.subject if isinstance(effect, Change) else None
        self._children.refused(effect.resource, effect.name, subject, error, self._now)
        if isinstance(effect, Create) and error.in_doubt:
            self._holds.doubt(effect, self._loop.time())
        elif expected:
            # The object is not as the sync believed.
            try:
                await self._look_up(effect)
            except ApiError as second:
                log.debug("can't look up after %s: %s", what, second)


def _build(effect: Create) -> JSON:
    """A template too malformed to fill in is refused as the server would refuse it."""
    try:
        return effect.build()
    except InvalidObject as error:
        raise ApiError(400, "BadRequest", str(error)) from error
    except (TypeError, AttributeError, KeyError) as error:
        raise ApiError(400, "BadRequest", f"malformed {effect.resource.kind} template: {error!r}") from error


def _guarded(effect: Patch) -> JSON | list[JSON]:
    """The patch, made to fail on any object but its target."""
    if isinstance(effect.body, dict):
        return effect.body | {"metadata": effect.body.get("metadata", {}) | {"uid": effect.uid}}
    return [{"op": "test", "path": "/metadata/uid", "value": effect.uid}, *effect.body]
