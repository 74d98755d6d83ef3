"""The limits that a spec passes whatever its tags stand for. The rest are checked when a step runs."""

from contextlib import suppress

from framework_ctl.api.errors import Path
from framework_ctl.api.limits import MAX_LOOP_ITEMS, MAX_SCRIPT_BYTES
from framework_ctl.api.workflow_spec import WorkflowStep
from framework_ctl.workflows.validation.report import Report


def check_loop_size(report: Report, step: WorkflowStep, path: Path) -> None:
    field, items = "withItems", len(step.with_items)
    if sequence := step.with_sequence:
        with suppress(ValueError):
            numbers = sequence.numbers(lambda value, _: int(value))
            # `len` overflows on a range that is long enough.
            field, items = "withSequence", (numbers.stop - numbers.start) * numbers.step
    if items > MAX_LOOP_ITEMS:
        report.error((*path, field), f"the loop has {items} items; the limit is {MAX_LOOP_ITEMS}")


def check_script_size(report: Report, source: str, path: Path) -> None:
    before, tag, rest = source.partition("{{")
    size = len((before + rest.rpartition("}}")[2]).encode(errors="replace"))
    if size > MAX_SCRIPT_BYTES:
        least = "at least " if tag else ""
        report.error(path, f"the script is {least}{size} bytes; the limit is {MAX_SCRIPT_BYTES}")
