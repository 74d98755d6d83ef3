"""Checks a `framework` template, as far as that can be done before its tags have values."""

from collections.abc import Iterator
from typing import Any

from framework_ctl.api.base import Spec
from framework_ctl.api.errors import InvalidObject, Path, Problem
from framework_ctl.api.parsing import parse
from framework_ctl.api.workflow_spec import Template
from framework_ctl.workflows.validation.report import Report
from framework_ctl.workflows.validation.walk import Table
lazy from framework_ctl.api.framework_template import FrameworkTemplate, with_tags_filled

_STAND_INS: dict[Any, Any] = {int: 1, float: 1, bool: False}
_BODIES = Table({(Template, "framework"): False, (Template, "plugin"): True})


def bodies(spec: Spec, path: Path) -> Iterator[tuple[Any, Path]]:
    """Of every `framework` template, at any depth."""
    for nested, value, at in _BODIES.matches(spec, path):
        yield (value.get("framework"), (*at, "framework")) if nested else (value, at)


def body_path(template: Template, path: Path) -> Path:
    return (*path, "plugin", "framework") if template.framework is None else (*path, "framework")


def check_framework(report: Report, template: Template, path: Path) -> None:
    path = body_path(template, path)
    unknown: set[Path] = set()

    def stand_in(text: str, wanted: Any, at: Path) -> Any:
        unknown.add(at)
        return _STAND_INS.get(wanted, text)

    def may_pass(problem: Problem) -> bool:
        """Whether it may be the stand-ins' fault."""
        at = problem.path
        if at[-2:] == ("outputsFrom", "index"):
            return at in unknown or any(each[-1] == "taskNumber" for each in unknown)
        compared = at[-1] == "backoff" and any(each[:-1] == at for each in unknown)
        return at in unknown or compared or (at == path and "{{" in problem.message)

    try:
        body = parse(FrameworkTemplate, with_tags_filled(template.framework_body, stand_in, path), path)
        body.output_role(path)
    except InvalidObject as error:
        for problem in error.problems:
            if not may_pass(problem):
                report.error(problem.path, problem.message)
