"""CronWorkflows, as the loop sees them."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.config import Config
from framework_ctl.api.errors import InvalidObject, Problem
from framework_ctl.api.parsing import dump, parse
from framework_ctl.api.resources import JSON, WORKFLOW
from framework_ctl.api.times import seconds
from framework_ctl.api.workflow_kinds import CRON_WORKFLOW, CronWorkflowSpec
from framework_ctl.api.workflow_spec import WorkflowSpec
from framework_ctl.cron.job import (
    COMPLETED_LABEL,
    CRON_LABEL,
    MAX_NAME_LENGTH,
    STATE,
    CronJob,
    CronStatus,
    Setup,
)
from framework_ctl.cron.runs import live_runs, mapping, release, trim_run
from framework_ctl.cron.sync import sync
from framework_ctl.expressions.schedules import Timetable, parse_schedule
from framework_ctl.nodes.effects import Effect
from framework_ctl.nodes.plan import Child, Plan
from framework_ctl.nodes.pods import trim_metadata
from framework_ctl.nodes.sighting import Seen
from framework_ctl.workflows import names
from framework_ctl.workflows.merge import strategic_merge
from framework_ctl.workflows.validation import review
from states.cron import CRON, CronState
from states.lifecycle import Action

_STORED = re.compile(f"({'|'.join(CronState)})/([0-9]{{1,10}})")


class CronWorkflows:
    resource = CRON_WORKFLOW

    def __init__(self, config: Config) -> None:
        instance = config.instance_id
        self.selector = f"{names.INSTANCE_LABEL}={instance}" if instance else f"!{names.INSTANCE_LABEL}"
        self.children: Sequence[Child] = (
            Child(WORKFLOW, f"{CRON_LABEL},{self.selector}", CRON_LABEL, trim_run),
        )
        self._defaults = config.workflow_defaults.spec

    def digest(self, raw: JSON) -> JSON | None:
        return None

    def parse(self, raw: JSON) -> CronJob:
        meta = parse(ObjectMeta, trim_metadata(raw, "generation", "labels", "annotations"), ("metadata",))
        # Argo writes null for what is empty.
        written = {key: value for key, value in mapping(raw.get("status")).items() if value is not None}
        status = parse(CronStatus, written, ("status",))
        created = int(seconds(raw["metadata"]["creationTimestamp"]))
        stored = _STORED.fullmatch(meta.annotations.get(STATE, ""))
        # An earlier time was copied from another object.
        known = stored if stored and int(stored[2]) >= created else None
        state, tick = (CronState(known[1]), int(known[2])) if known else (CronState.NEW, created)
        try:
            return CronJob(meta, status, state, tick, self._setup(raw, created))
        except (InvalidObject, ValueError) as error:
            return CronJob(meta, status, state, tick, None, str(error))

    def _setup(self, raw: JSON, created: int) -> Setup:
        if (length := len(raw["metadata"]["name"])) > MAX_NAME_LENGTH:
            message = f"has {length} characters; the limit is {MAX_NAME_LENGTH}"
            raise InvalidObject([Problem(("metadata", "name"), message)])
        spec = parse(CronWorkflowSpec, raw.get("spec"), ("spec",))
        if self._defaults:
            merged = strategic_merge(dump(self._defaults), dump(spec.workflow_spec))
            spec.workflow_spec = parse(WorkflowSpec, merged, ("spec", "workflowSpec"))
        report = review(spec)
        if problems := report.errors + report.unsupported:
            raise InvalidObject(problems)
        schedules = [each for text in spec.schedules if (each := parse_schedule(text, spec.timezone))]
        prefix = f"CRON_TZ={spec.timezone} " if spec.timezone else ""
        title = ",".join(prefix + text for text in spec.schedules)
        return Setup(spec, Timetable(schedules, created), title, raw["spec"]["workflowSpec"])

    def reject(self, raw: JSON, error: InvalidObject, now: float) -> JSON | None:
        """Drops the fields of the status that can't be read."""
        broken = {problem.path[1] for problem in error.problems if problem.path[0] == "status"}
        status = {key: value for key, value in mapping(raw.get("status")).items() if key not in broken}
        return raw | {"status": status} if broken else None

    def sync(self, job: CronJob, seen: Seen, now: float) -> Plan[CronJob]:
        return sync(job, seen, now)

    def encode(self, job: CronJob, raw: JSON) -> JSON:
        labels = {key: value for key, value in job.meta.labels.items() if key != COMPLETED_LABEL}
        metadata = {key: value for key, value in raw["metadata"].items() if key != "managedFields"}
        metadata["labels"] = labels | ({COMPLETED_LABEL: "true"} if job.state == CronState.STOPPED else {})
        metadata["annotations"] = job.meta.annotations | {STATE: f"{job.state}/{job.tick}"}
        return raw | {"metadata": metadata, "status": job.status.model_dump(exclude_none=True)}

    def stored(self, job: CronJob, raw: JSON) -> CronJob:
        written = {key: raw["metadata"].get(key, {}) for key in ("labels", "annotations")}
        return replace(job, meta=job.meta.model_copy(update=written))

    def permits(self, job: CronJob, subject: Hashable, action: Action) -> bool:
        """The subject is a run's name: for a halt, that of the run that replaces it."""
        if not CRON.permits(job.state, action):
            return False
        if action in (Action.CREATE, Action.HALT):
            return subject == job.run_name
        return subject not in job.tracked()

    def abandoned(self, seen: Seen) -> Sequence[Effect]:
        return [patch for run in live_runs(seen) if (patch := release(run))]
