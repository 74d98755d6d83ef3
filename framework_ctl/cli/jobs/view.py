"""A job as people see it: a tree of rows, in the same words for both kinds."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

from framework_ctl.api.resources import FRAMEWORK, JSON, WORKFLOW, Resource
from states.lifecycle import Lifecycle
from states.retry import Rule
lazy from framework_ctl.cli.jobs.framework_view import FrameworkView
lazy from framework_ctl.cli.jobs.workflow_view import WorkflowView

KINDS = {FRAMEWORK.kind: FRAMEWORK, WORKFLOW.kind: WORKFLOW}
FAILURES = ("Failed", "Error")
ENDED = ("Succeeded", *FAILURES, "Stopped", "Skipped", "Omitted")


@dataclass(slots=True)
class Row:
    """A job, a role, a task or a step."""

    id: str
    name: str
    # One of `ENDED`, or Pending, Running, Retrying or Suspended. A job may be Stopping or Interrupted too.
    phase: str
    message: str = ""
    started: str | None = None
    finished: str | None = None
    # Its machine, its state there and since when. A row that only gathers others has none.
    machine: Lifecycle | None = None
    state: str = ""
    since: str | None = None
    pod: str = ""
    host: str = ""
    retries: int = 0
    retry_at: float | None = None
    children: list[Row] = field(default_factory=list)
    # Its name with those of what holds it, if `name` is clear only inside the tree.
    path: str = ""

    @property
    def title(self) -> str:
        return self.path or self.name

    def walk(self) -> Iterator[Row]:
        stack = [self]
        while stack:
            yield (row := stack.pop())
            stack += reversed(row.children)


class Cause(NamedTuple):
    """The failure from which a job's own followed."""

    row: Row
    # For it and for what contains it: a name, and the rule that ended its retries.
    rules: list[tuple[str, Rule]]
    # The end of its output as the status has it, for when the pod is gone.
    last_words: str = ""


def gathered(row_id: str, name: str, rows: list[Row]) -> Row:
    """A row that stands for a role or a loop."""
    phases = {row.phase for row in rows}
    if phases.issubset(ENDED):
        phase = next((each for each in (*FAILURES, "Stopped", *ENDED) if each in phases), "Skipped")
        finished = max((row.finished for row in rows if row.finished), default=None)
    else:
        phase, finished = "Pending" if phases == {"Pending"} else "Running", None
    started = min((row.started for row in rows if row.started), default=None)
    return Row(row_id, name, phase, started=started, finished=finished, children=rows)


class JobView(ABC):
    """Each part is worked out when it is first asked for."""

    resource: ClassVar[Resource]
    # The label by which a pod names its job.
    pod_label: ClassVar[str]

    def __init__(self, raw: JSON, *, attended: bool = True, deleted: bool = False) -> None:
        self.raw = raw
        # False for a local job that no process runs.
        self.attended = attended
        self.deleted = deleted
        self.name: str = raw["metadata"]["name"]
        self.namespace: str = raw["metadata"]["namespace"]
        self.uid: str = raw["metadata"]["uid"]
        self.spec: JSON = raw.get("spec") or {}
        self.title = f"{self.resource.kind.lower()}/{self.name}"

    @property
    def phase(self) -> str:
        if self.finished:
            return self.own_phase
        if self.deleted:
            return "Deleted"
        if not self.attended:
            return "Interrupted"
        return "Stopping" if self.stopping else "Suspended" if self.hold else self.own_phase

    @property
    def finished(self) -> bool:
        return self.own_phase in ENDED

    @property
    def collection_error(self) -> str:
        """Why artifacts that were to be deleted are still there; empty if none are."""
        conditions = (self.raw.get("status") or {}).get("conditions") or ()
        return next(
            (each.get("message", "") for each in conditions if each.get("type") == "ArtifactGCError"), ""
        )

    @property
    @abstractmethod
    def own_phase(self) -> str:
        """What the status alone says."""

    @property
    @abstractmethod
    def stopping(self) -> bool:
        """Whether it has been asked to stop."""

    @property
    @abstractmethod
    def hold(self) -> str:
        """Why it waits to be resumed; empty if it does not."""

    @property
    @abstractmethod
    def progress(self) -> tuple[int, int]:
        """How much is done, and of how much."""

    @property
    @abstractmethod
    def head(self) -> Row:
        """The job's own row, without children."""

    @abstractmethod
    def members(self) -> list[Row]: ...

    @abstractmethod
    def cause(self) -> Cause | None:
        """None if no task or step is to blame."""

    @abstractmethod
    def pod_title(self, pod: JSON) -> str:
        """A short name for one of the job's pods."""

    @cached_property
    def tree(self) -> Row:
        head = self.head
        head.children = self.members()
        for row in head.walk() if head.phase == "Interrupted" else ():
            if row.phase == "Running":
                row.phase = "Interrupted"
        return head


def view_of(raw: JSON, *, attended: bool = True, deleted: bool = False) -> JobView:
    """Only the models of the job's own kind get imported."""
    if raw["kind"] == FRAMEWORK.kind:
        return FrameworkView(raw, attended=attended, deleted=deleted)
    return WorkflowView(raw, attended=attended, deleted=deleted)
