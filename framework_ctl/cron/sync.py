"""The sync function for CronWorkflows: see the stored tick through, count the runs, take the next tick."""

import math
from dataclasses import replace
from functools import partial

from framework_ctl.api.resources import WORKFLOW
from framework_ctl.api.times import seconds, stamp
from framework_ctl.cron import runs
from framework_ctl.cron.job import LAST_USED_SCHEDULE, MAX_ACTIVE, CronJob, Setup
from framework_ctl.cron.variables import variables
from framework_ctl.expressions.errors import ExpressionError
from framework_ctl.nodes.effects import Create, Effect, Lookup, Patch
from framework_ctl.nodes.plan import Notice, Plan
from framework_ctl.nodes.sighting import Seen, sighting
from states.cron import CRON
from states.cron import CronState as S
from states.cron import CronTrigger as T
from states.lifecycle import Action
lazy from framework_ctl.expressions import when
lazy from framework_ctl.expressions.expr import evaluate_bool

SPEC_ERROR, SUBMISSION_ERROR = "SpecError", "SubmissionError"
# How late a tick may be with no `startingDeadlineSeconds`: long enough for a change of leader.
DEFAULT_LATENESS = 60
# A shorter deadline would lose ticks whenever many come at once.
LEAST_LATENESS = 10


def sync(job: CronJob, seen: Seen, now: float) -> Plan[CronJob]:
    plan = Plan(job, now)
    draft = _Sync(plan, seen).run()
    if draft != job:
        plan.job = draft
        plan.urgent = any(move.trigger != T.STARTED for move in plan.moves) or draft.meta is not job.meta
    plan.weight = len(draft.status.active)
    return plan


class _Sync:
    """Edits a copy of the job. Lists and the metadata are replaced, never changed in place."""

    def __init__(self, plan: Plan[CronJob], seen: Seen) -> None:
        self.plan, self.seen, self.now = plan, seen, int(plan.now)
        self.job = replace(plan.job, status=plan.job.status.model_copy())
        self.setup = setup = self.job.setup
        self.deadline = (setup and setup.spec.starting_deadline_seconds) or 0
        self.lateness = max(self.deadline or DEFAULT_LATENESS, LEAST_LATENESS)
        self.halted = not setup or setup.spec.suspend or bool(self.job.meta.deletion_timestamp)

    def run(self) -> CronJob:
        job = self.job
        if job.state == S.NEW:
            self._begin()
        if job.state == S.DUE:
            self._resolve_tick()
        self.plan.effects += runs.count_runs(job, self.seen)
        if job.state != S.DUE:
            self._follow_spec()
        if job.state == S.WAITING and self.setup:
            self._take_tick(self.setup)
        if job.state == S.DUE and self.setup and not self._given_up():
            self.plan.effects += self._start(self.setup)
        self.plan.effects += runs.tidy(job, self.seen)
        return job

    def _fire(self, trigger: T) -> None:
        self.plan.moves.append(CRON.fire(self.job, trigger, self.job.meta.name))

    def _pass_over(self, until: int) -> None:
        self.job.tick = max(self.job.tick, until)

    def _begin(self) -> None:
        """Ticks count from its creation, or from the last one under Argo. After an overwrite, from now."""
        job = self.job
        if job.status.last_scheduled_time:
            self._pass_over(int(seconds(job.status.last_scheduled_time)))
        elif job.meta.generation > 1:
            self._pass_over(self.now)
        self._fire(T.BEGIN)

    def _follow_spec(self) -> None:
        job, status, problem = self.job, self.job.status, self.job.problem
        if job.state == S.STOPPED and status.phase != S.STOPPED:
            self._pass_over(self.now)
            self._fire(T.REVIVE)
        if self.setup and (used := job.meta.annotations.get(LAST_USED_SCHEDULE)) != self.setup.title:
            # A new schedule has no past ticks.
            if used is not None or job.meta.generation > 1:
                self._pass_over(self.now)
            annotations = job.meta.annotations | {LAST_USED_SCHEDULE: self.setup.title}
            job.meta = job.meta.model_copy(update={"annotations": annotations})
        if job.state != S.STOPPED:
            try:
                if status.phase == S.STOPPED or self._should_stop():
                    self._fire(T.STOP)
            except ExpressionError as error:
                problem = f"spec.stopStrategy.expression: {error}"
        if job.state == S.WAITING and (self.halted or problem):
            self._fire(T.PAUSE)
        elif job.state == S.PAUSED and not (self.halted or problem):
            self._pass_over(self.now - self.deadline)
            self._fire(T.RESUME)
        status.phase = "Stopped" if job.state == S.STOPPED else "Active"
        self._set_condition(SPEC_ERROR, problem)

    def _should_stop(self) -> bool:
        stop = self.setup.spec.stop_strategy if self.setup else None
        return stop is not None and evaluate_bool(stop.expression, variables(self.job, self.plan.now))

    def _take_tick(self, setup: Setup) -> None:
        """Of the ticks that have come, only the last may run."""
        job = self.job
        tick = setup.timetable.latest(job.tick, self.now)
        if (coming := setup.timetable.after(max(job.tick, self.now))) < math.inf:
            self.plan.due(coming)
        if tick is None:
            return
        forbidden = setup.spec.concurrency_policy == "Forbid" and bool(job.status.active)
        if forbidden and not self.plan.due(tick + self.deadline):
            return
        job.tick = tick
        self._fire(T.TICK if not forbidden and self._may_run(setup) else T.SKIP)

    def _may_run(self, setup: Setup) -> bool:
        job = self.job
        if self.now > job.tick + self.lateness:
            self._missed()
        elif len(job.status.active) >= MAX_ACTIVE:
            self._failed(f"it has reached the limit of {MAX_ACTIVE:,} active runs")
        elif not setup.spec.when:
            return True
        else:
            try:
                return when.holds(setup.spec.when, variables(job, self.plan.now))[0]
            except ExpressionError as error:
                self._failed(str(error))
        return False

    def _resolve_tick(self) -> None:
        """Leaves Due once the tick's Workflow is known to exist, or never to."""
        job = self.job
        sight = sighting(self.seen, WORKFLOW, job.run_name)
        refused = sight.refusal and not sight.refusal.error.transient and sight.refusal.error.status != 409
        reason = str(sight.refusal.error) if sight.refusal and refused else ""
        if sight.obj and runs.belongs(job, sight.obj):
            if all(each.name != job.run_name for each in job.status.active):
                job.status.active = [*job.status.active, runs.reference(sight.obj)]
            job.status.last_scheduled_time = stamp(job.tick)
            self._set_condition(SUBMISSION_ERROR, "")
            self._fire(T.STARTED)
        elif sight.live and sight.asked:
            self._failed(f"another Workflow is named {job.run_name}")
            self._fire(T.CANCEL)
        elif not self._given_up():
            if reason:
                self._set_condition(SUBMISSION_ERROR, self._submission(reason))
        elif not sight.asked:
            self.plan.effects.append(Lookup(WORKFLOW, job.run_name))
        else:
            if reason:
                self._failed(reason)
            elif not self.halted:
                self._missed()
            self._fire(T.CANCEL)

    def _given_up(self) -> bool:
        """A stored tick outlasts any outage, unless it has a deadline or the server refuses its Workflow."""
        job = self.job
        refusal = sighting(self.seen, WORKFLOW, job.run_name).refusal
        bounded = self.deadline or (refusal and not refusal.error.transient)
        return self.halted or (bool(bounded) and self.plan.due(job.tick + self.lateness + 1))

    def _start(self, setup: Setup) -> list[Effect]:
        """What the tick replaces is told to end before its own Workflow is created."""
        job, name = self.job, self.job.run_name
        halts: list[Effect] = []
        for listed in job.status.active if setup.spec.concurrency_policy == "Replace" else ():
            run = sighting(self.seen, WORKFLOW, listed.name).live
            if listed.name != name and not (run and run["shutdown"] == "Terminate"):
                body = {"spec": {"shutdown": "Terminate"}}
                halts.append(Patch(WORKFLOW, listed.name, Action.HALT, name, uid=listed.uid, body=body))
        build = partial(runs.build_run, job, setup)
        return halts or [Create(WORKFLOW, name, Action.CREATE, name, build=build)]

    def _missed(self) -> None:
        message = (
            f"the run for {stamp(self.job.tick)} could not start within {self.lateness} s, and is skipped"
        )
        self.plan.notices.append(Notice("MissedSchedule", message))

    def _submission(self, reason: str) -> str:
        return f"can't start the run for {stamp(self.job.tick)}: {reason}"

    def _failed(self, reason: str) -> None:
        self.job.status.failed += 1
        self._set_condition(SUBMISSION_ERROR, self._submission(reason))

    def _set_condition(self, kind: str, message: str) -> None:
        """With no message, it is removed."""
        status = self.job.status
        wanted = [{"type": kind, "status": "True", "message": message[:2000]}] if message else []
        if [each for each in status.conditions if each.get("type") == kind] != wanted:
            status.conditions = [each for each in status.conditions if each.get("type") != kind] + wanted
            self.plan.notices += [Notice(kind, message)] if message else []
