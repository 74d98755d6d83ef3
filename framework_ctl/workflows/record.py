"""A Workflow's own status and labels during one sync, on the workflow machine."""

from typing import Any

from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow import NodeStatus, SynchronizationStatus, Verdict, WorkflowStatus
from framework_ctl.nodes.plan import Plan
from framework_ctl.workflows import names
from framework_ctl.workflows.graph import Cursor
from framework_ctl.workflows.job import WorkflowJob
from states.workflow import COMPLETED, ENDS, WORKFLOW, Phase, PhaseTrigger

# The condition of a Workflow whose status no longer fits, and that is being ended for that reason.
TOO_LARGE = "StatusTooLarge"


def condition(status: WorkflowStatus, kind: str) -> JSON | None:
    return next((each for each in status.conditions if each.get("type") == kind), None)


class Record:
    """`job` stays the very object that was synced until something changes."""

    def __init__(self, plan: Plan[WorkflowJob]) -> None:
        self._plan = plan
        self.job = plan.job

    def update(self, **fields: Any) -> None:
        if any(getattr(self.job.status, field) != value for field, value in fields.items()):
            self.job = self.job._replace(status=self.job.status.model_copy(update=fields))

    def set_nodes(self, nodes: dict[str, NodeStatus]) -> None:
        self.job = self.job._replace(status=self.job.status.model_copy(update={"nodes": nodes}))

    def set_condition(self, kind: str, holds: bool, message: str = "") -> None:
        wanted = {"type": kind, "status": str(holds)} | ({"message": message} if message else {})
        if condition(self.job.status, kind) != wanted:
            others = [each for each in self.job.status.conditions if each.get("type") != kind]
            self.update(conditions=[*others, wanted])

    def annotate(self, labels: dict[str, str], annotations: dict[str, str]) -> None:
        meta = self.job.meta
        changes = {"labels": meta.labels | labels, "annotations": meta.annotations | annotations}
        self.job = self.job._replace(meta=meta.model_copy(update=changes))

    def set_finalizer(self, finalizer: str, held: bool) -> None:
        meta = self.job.meta
        if held != (finalizer in meta.finalizers):
            finalizers = [each for each in meta.finalizers if each != finalizer] + [finalizer] * held
            self.job = self.job._replace(meta=meta.model_copy(update={"finalizers": finalizers}))

    def set_locks(self, locks: SynchronizationStatus | None) -> None:
        # Other Workflows wait to see a lock given up.
        self._plan.urgent |= locks != self.job.status.synchronization
        self.update(synchronization=locks)

    def _fire(self, trigger: PhaseTrigger) -> None:
        cursor = Cursor(self.job.state)
        since = self.job.status.started_at if cursor.state == Phase.RUNNING else self._waiting_since()
        self._plan.moves.append(WORKFLOW.fire(cursor, trigger, self.job.meta.name, since))
        self._plan.urgent = True
        self.update(phase=str(cursor.state))
        completed = str(cursor.state in COMPLETED).lower()
        self.annotate({names.PHASE_LABEL: str(cursor.state), names.COMPLETED_LABEL: completed}, {})

    def _waiting_since(self) -> str | None:
        """The time of a retry is not stored."""
        return None if self.job.status.nodes else self.job.meta.creation_timestamp

    def queue(self, message: str) -> None:
        if self.job.state == Phase.NEW:
            self._fire(PhaseTrigger.QUEUE)
        self.update(message=message)

    def start(self) -> None:
        status = self.job.status
        started = status.started_at if status.phase == "" and status.nodes else None
        self._fire(PhaseTrigger.START)
        conditions = [each for each in status.conditions if each.get("type") not in (TOO_LARGE, "Completed")]
        self.update(started_at=started or self._plan.stamp, finished_at=None, message="")
        self.update(progress=status.progress or "0/0", conditions=conditions)

    def finish(self, verdict: Verdict) -> None:
        self._fire(ENDS[verdict.phase])
        now = self._plan.stamp
        self.update(started_at=self.job.status.started_at or now, finished_at=now, message=verdict.message)
        self.set_locks(None)
        self.set_condition("Completed", True)
        self.annotate({}, {names.RUN: f"{self.job.meta.uid}/{int(self.job.run_number) + 1}"})
