"""One round for one job: sync, store the status, and only then run the effects."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from framework_ctl.api.errors import ApiError, InvalidObject
from framework_ctl.api.labels import matches, parse_selector
from framework_ctl.api.resources import JSON
from framework_ctl.cluster.protocol import Cluster, find
from framework_ctl.controller.cache import JobCache, Record
from framework_ctl.controller.children import Consumed
from framework_ctl.controller.effects import EffectRunner
from framework_ctl.controller.informer import Key, version_of
from framework_ctl.controller.queue import LULL_SECONDS
from framework_ctl.controller.reporter import Reporter
from framework_ctl.controller.requests import Requests
from framework_ctl.nodes.effects import Change, Create, Effect, Lookup
from framework_ctl.nodes.plan import Notice, Plan, Shedding
from states.lifecycle import Action

log = logging.getLogger(__name__)


class Next(NamedTuple):
    """When to come back, and how long to leave the job alone even if it changes."""

    wake_in: float | None = None
    rest: float = 0


AGAIN = Next(0)
# The patient effects of an unfinished job wait for a pause this long in its others, but only for so long.
_PAUSE_SECONDS, _LONGEST_PATIENCE = 1.0, 10.0


class Pace(NamedTuple):
    """A large job's rounds are fewer and longer, so that syncs and writes stay a small part of its cost."""

    # How long a status that nothing waits for may wait for company.
    patience: float
    # How long effects may run before the job is synced again.
    round: float
    rest: float

    @classmethod
    def of(cls, weight: int) -> Pace:
        return cls(0.5 + weight / 1000, 0.5 + weight / 2500, weight / 12_000 if weight > 250 else 0)


class UnpermittedEffect(Exception):
    """A sync asked for an effect that no stored state permits."""


class Reconciler[Job]:
    def __init__(
        self,
        cluster: Cluster,
        requests: Requests,
        cache: JobCache[Job],
        reporter: Reporter,
        clock: Callable[[], float],
    ) -> None:
        self._cluster = cluster
        self._requests = requests
        self._cache = cache
        self._kind = cache.kind
        self._reporter = reporter
        self._clock = clock
        self._loop = asyncio.get_running_loop()

    async def reconcile(self, key: Key) -> Next:
        record = self._cache.record(key)
        self._requests.company.begin_round(key, first=record.activity is None)
        if record.raw is None:
            return await self._clean_up(key, record)
        activity = record.active()
        consumed = activity.children.consumed()
        try:
            job = activity.parsed = activity.parsed or self._kind.parse(record.raw)
            latest = activity.draft.job if activity.draft else job
            plan = self._kind.sync(latest, activity.children.seen, self._clock())
        except InvalidObject as error:
            return await self._reject(key, record, record.raw, error)
        activity.expectant = plan.expectant
        try:
            return await self._carry_out(key, record, record.raw, job, plan, consumed)
        finally:
            # Effects refer to their plan, and a cycle would keep the whole sync in memory.
            plan.effects.clear()

    async def _carry_out(
        self, key: Key, record: Record[Job], raw: JSON, job: Job, plan: Plan[Job], consumed: Consumed
    ) -> Next:
        """`job` is the parsed form of `raw`, the stored one."""
        activity = record.active()
        plan.follow(activity.draft)
        pace = Pace.of(plan.weight)
        # The difference comes first, or rounding would turn "now" into a timer.
        wakes = [] if plan.wake_at is None else [self._loop.time() + (plan.wake_at - plan.now)]
        effects, waiting = self._split(job, plan.effects)

        wrote = False
        if plan.job is not job:
            activity.unsaved_since = activity.unsaved_since if activity.draft else self._loop.time()
            due = activity.unsaved_since + pace.patience
            needed = plan.urgent or activity.write_in_doubt or not all(effect.patient for effect in waiting)
            # Only the plan may say that something is a leftover, so that is stored before it goes.
            needed |= any(isinstance(each, Change) and each.action == Action.SWEEP for each in effects)
            activity.draft = None
            if needed or self._loop.time() >= due:
                if instead := await self._store(key, record, raw, plan):
                    return instead
                wrote, job = True, plan.job
                effects, waiting = self._split(job, plan.effects)
            else:
                activity.draft = plan
                wakes.append(due)
        if plan.job is job:
            if waiting:
                raise UnpermittedEffect(
                    f"no stored state of {waiting[0].subject} permits {waiting[0].action}"
                )
            if not plan.blind and not any(isinstance(effect, Lookup) for effect in effects):
                activity.children.settle(consumed)
        if record.finished and wrote:
            # What follows a job's end is planned from the stored end, and goes behind other jobs' work.
            return AGAIN

        if effects := self._ready(record, effects, wakes):
            if not wrote:
                if _needs_proof(effects, activity.verified) and await self._refresh(key, record):
                    return AGAIN
                if plan.job is job:
                    self._reporter.planned(self._kind.resource, raw, plan)
            return await self._act(key, record, effects, pace)
        if record.finished and not plan.effects:
            if not await self._retire(key, record):
                return AGAIN
        elif plan.job is job and not plan.effects:
            activity.children.forget_refusals()
            activity.holds.forget_failures(self._loop.time())
        return Next(min(wakes) - self._loop.time() if wakes else None, pace.rest)

    def _split(self, stored: Job, effects: Sequence[Effect]) -> tuple[list[Effect], list[Change]]:
        """Those that the stored job permits, and the rest."""
        permitted: list[Effect] = []
        waiting: list[Change] = []
        for effect in effects:
            if isinstance(effect, Lookup) or self._kind.permits(stored, effect.subject, effect.action):
                permitted.append(effect)
            else:
                waiting.append(effect)
        return permitted, waiting

    def _ready(self, record: Record[Job], effects: Sequence[Effect], wakes: list[float]) -> list[Effect]:
        """The effects to run now, the patient ones last. Adds when the others may run."""
        now, activity = self._loop.time(), record.active()
        pressing: list[Effect] = []
        patient: list[Effect] = []
        for effect in effects:
            if (until := activity.holds.until(effect)) > now:
                wakes.append(until)
            else:
                (patient if isinstance(effect, Change) and effect.patient else pressing).append(effect)
        if not patient:
            activity.tidy_at = activity.tidy_by = 0
        elif pressing or not activity.tidy_at:
            activity.tidy_by = activity.tidy_by or now + _LONGEST_PATIENCE
            activity.tidy_at = min(now + _PAUSE_SECONDS, activity.tidy_by)
        if activity.tidy_at > now and record.raw and not record.finished:
            wakes.append(activity.tidy_at)
            return pressing
        return pressing + patient

    async def _act(self, key: Key, record: Record[Job], effects: Sequence[Effect], pace: Pace) -> Next:
        raw, end = record.raw, self._loop.time() + pace.round
        runner = EffectRunner(self._cluster, self._requests, self._kind.children, key, record, self._clock())
        await runner.run(effects, lambda: record.raw is raw and self._loop.time() < end)
        if any(isinstance(effect, Change) and effect.action == Action.EXPIRE for effect in effects):
            await self._refresh(key, record)
        if self._loop.time() >= end:
            return AGAIN
        # A sync would learn nothing from the replies that it will not learn from the watch.
        shown = all(
            isinstance(each, Create) and record.active().children.is_awaited(each.resource, each.name)
            for each in effects
        )
        return Next(LULL_SECONDS if shown else 0, pace.rest)

    async def _store(self, key: Key, record: Record[Job], raw: JSON, plan: Plan[Job]) -> Next | None:
        """Returns None if the plan is now the newest version of the job, and otherwise when to come back."""
        try:
            body = self._kind.encode(plan.job, raw)
        except InvalidObject as error:
            await self._reject(key, record, raw, error)
            return AGAIN
        try:
            reply = await self._update(key, record, body)
        except ApiError as error:
            if error.status != 413 or not isinstance(self._kind, Shedding):
                raise
            return await self._shed(key, record, raw, self._kind, error)
        if reply is None:
            return AGAIN
        self._reporter.planned(self._kind.resource, reply, plan)
        if record.raw is None or record.version != version_of(reply):
            return AGAIN
        if not record.finished:
            record.active().parsed = self._kind.stored(plan.job, reply)
        return None

    async def _shed(
        self, key: Key, record: Record[Job], raw: JSON, kind: Shedding, refusal: ApiError
    ) -> Next:
        """The same write would be refused again. If a small one is too, the job waits for an edit."""
        why = f"The object is too large to store with its status; shorten its spec ({refusal.message[:200]})"
        self._reporter.notify(self._kind.resource, raw, Notice("TooLarge", why))
        if (body := kind.shed(raw, why, self._clock())) is not None:
            try:
                await self._update(key, record, body)
            except ApiError as error:
                if error.status != 413:
                    raise
            else:
                return AGAIN
        return Next()

    async def _update(self, key: Key, record: Record[Job], body: JSON) -> JSON | None:
        resource, activity, planned_from = self._kind.resource, record.active(), record.raw
        subresource = "status" if resource.status_subresource else ""
        update = partial(self._cluster.update, resource, body, subresource, brief=True)
        activity.write_in_doubt = True
        if self._cache.sharing:
            self._cache.sharing.intend(key, body)
        try:
            reply = await self._requests.send(update)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            # Even a copy that the watch has brought since may be stale.
            activity.verified = False
            if record.raw is planned_from and not await self._refresh(key, record):
                raise
            return None
        activity.write_in_doubt, record.asked = False, True
        # A write to the status subresource carries no spec.
        reply = (planned_from or {}) | reply
        if record.raw is not None and version_of(reply) >= record.version:
            self._cache.replace(key, record, reply)
            activity.verified = True
        return reply

    async def _refresh(self, key: Key, record: Record[Job]) -> bool:
        """Reads the job from the server itself. Returns whether that is not the copy that was synced."""
        before, version = record.raw, record.version
        raw = await self._read(key)
        record.asked = True
        if raw is None:
            if record.raw is before:
                self._cache.replace(key, record, None)
        else:
            still_absent = record.raw is None and before is None and record.version == version
            if version_of(raw) > record.version or still_absent:
                self._cache.replace(key, record, raw)
            record.active().verified = record.raw is not None
        return record.raw is not before

    async def _read(self, key: Key) -> JSON | None:
        """None if there is no such job, or it is another controller's."""
        raw = await self._requests.send(partial(find, self._cluster, self._kind.resource, *key))
        ours = raw and matches(parse_selector(self._kind.selector), raw["metadata"].get("labels", {}))
        return raw if ours else None

    async def _retire(self, key: Key, record: Record[Job]) -> bool:
        """False if it asked the server instead: a vanished child may be of a job that the cache lacks."""
        if not record.asked and record.activity and record.activity.children.consumed():
            await self._refresh(key, record)
            return False
        self._cache.retire(key)
        return True

    async def _clean_up(self, key: Key, record: Record[Job]) -> Next:
        planned = self._kind.abandoned(record.activity.children.seen) if record.activity else ()
        if not planned:
            return Next() if await self._retire(key, record) else AGAIN
        wakes: list[float] = []
        if not (effects := self._ready(record, planned, wakes)):
            return Next(min(wakes) - self._loop.time())
        if not await self._refresh(key, record):
            await self._act(key, record, effects, Pace.of(len(effects)))
        return AGAIN

    async def _reject(self, key: Key, record: Record[Job], raw: JSON, error: InvalidObject) -> Next:
        self._reporter.notify(self._kind.resource, raw, Notice("InvalidObject", str(error)))
        if (body := self._kind.reject(raw, error, self._clock())) is not None:
            await self._update(key, record, body)
            return AGAIN
        return Next()


def _needs_proof(effects: Sequence[Effect], verified: bool) -> bool:
    """Effects that follow no write of ours might come from a stale copy of the job."""
    actions = {effect.action for effect in effects if isinstance(effect, Change)} - {Action.EXPIRE}
    # What is provided for a deleted job is collected at once, and would be provided again and again.
    return bool(actions & {Action.SWEEP, Action.PROVIDE}) or (bool(actions) and not verified)
