"""Checks what a CronWorkflow has besides its workflow."""

from collections.abc import Callable
from functools import partial

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.errors import Path
from framework_ctl.api.names import check_metadata
from framework_ctl.api.workflow_kinds import CronWorkflowSpec
from framework_ctl.api.workflow_spec import LifecycleHook, WorkflowStep
from framework_ctl.expressions.errors import ExpressionError
from framework_ctl.workflows.validation.report import Report
from framework_ctl.workflows.validation.variables import Names, Visible, check_variables
lazy from framework_ctl.expressions.schedules import MAX_SCHEDULES, parse_schedule
lazy from framework_ctl.expressions.times import zone

_NAMES = ("name", "namespace", "labels.*", "annotations.*", "lastScheduledTime", "failed", "succeeded")
_VISIBLE = Visible((Names(f"cronworkflow.{name}" for name in _NAMES),))
_COPIED = ("labels", "annotations", "finalizers")


def check_cron(report: Report, spec: CronWorkflowSpec, path: Path) -> None:
    _check_schedules(report, spec, path)
    # These two are in the languages of a step's `when` and of a hook's `expression`.
    check_variables(report, WorkflowStep.model_construct(when=spec.when), path, _VISIBLE)
    if stop := spec.stop_strategy:
        if not stop.expression.strip():
            report.error((*path, "stopStrategy"), "needs an expression")
        hook = LifecycleHook.model_construct(expression=stop.expression)
        check_variables(report, hook, (*path, "stopStrategy"), _VISIBLE)
    if metadata := spec.workflow_metadata:
        _check_metadata(report, metadata, (*path, "workflowMetadata"))


def _check_schedules(report: Report, spec: CronWorkflowSpec, path: Path) -> None:
    def passes(at: Path, read: Callable[[], object]) -> bool:
        try:
            if read() is None:
                report.warn(at, "this date never comes")
        except ExpressionError as error:
            report.error(at, str(error))
            return False
        return True

    if not spec.schedules:
        report.error(path, "needs at least one schedule")
    elif len(spec.schedules) > MAX_SCHEDULES:
        report.error((*path, "schedules"), f"has {len(spec.schedules)} items; the limit is {MAX_SCHEDULES}")
    timezone = spec.timezone if passes((*path, "timezone"), partial(zone, spec.timezone)) else ""
    for index, text in enumerate(spec.schedules[:MAX_SCHEDULES]):
        passes((*path, "schedules", index), partial(parse_schedule, text, timezone))


def _check_metadata(report: Report, metadata: ObjectMeta, path: Path) -> None:
    for key, value in metadata.model_dump(exclude_defaults=True).items():
        if value and key not in _COPIED:
            report.warn((*path, key), f"has no effect; a run gets only the {', '.join(_COPIED)}")
    copied = ObjectMeta(name="run", labels=metadata.labels, annotations=metadata.annotations)
    for problem in check_metadata(copied, dots=True):
        report.error((*path, *problem.path[1:]), problem.message)
