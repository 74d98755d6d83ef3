"""A CronWorkflow as its sync sees it, and the names that it uses."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from framework_ctl.api.base import Model, ObjectMeta
from framework_ctl.api.resources import JSON
from framework_ctl.api.times import seconds, stamp
from framework_ctl.api.workflow_kinds import CronWorkflowSpec
from framework_ctl.expressions.schedules import Timetable
from states.cron import CronState

# On a run: its CronWorkflow's name.
CRON_LABEL = "workflows.argoproj.io/cron-workflow"
COMPLETED_LABEL = "cronworkflows.argoproj.io/completed"
LAST_USED_SCHEDULE = "cronworkflows.argoproj.io/last-used-schedule"
# `<state>/<tick>`. It is no field of the status, because Argo's clients erase those that they don't know.
STATE = "framework-ctl/cron-state"
# Keeps a run until it is recorded and counted, so that its absence proves that it never ran.
FINALIZER = "framework-ctl/cron"

# A run's name is its CronWorkflow's and a time.
MAX_NAME_LENGTH = 52
# Each is listed in the status.
MAX_ACTIVE = 2000


class Reference(Model):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str
    uid: str = ""


class CronStatus(Model):
    active: list[Reference] = Field(default_factory=list)
    last_scheduled_time: Annotated[str, AfterValidator(lambda text: stamp(seconds(text)))] | None = None
    conditions: list[JSON] = Field(default_factory=list)
    succeeded: int = 0
    failed: int = 0
    phase: str = ""


class Setup(NamedTuple):
    """A valid spec."""

    spec: CronWorkflowSpec
    timetable: Timetable
    # The schedules in the form of Argo's annotation.
    title: str
    # As it was written.
    workflow_spec: JSON


@dataclass(slots=True)
class CronJob:
    meta: ObjectMeta
    status: CronStatus
    state: CronState
    # No tick up to this time is considered again.
    tick: int
    # None if the spec is invalid, and then `problem` says why.
    setup: Setup | None
    problem: str = ""

    @property
    def run_name(self) -> str:
        return f"{self.meta.name}-{self.tick}"

    def tracked(self) -> set[str]:
        """The runs whose outcomes are still to be counted."""
        due = {self.run_name} if self.state == CronState.DUE else set()
        return due | {each.name for each in self.status.active}
