"""Which variables exist where, and the check of every tag and expression against them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from framework_ctl.api import workflow_spec as spec
from framework_ctl.api.artifacts import Artifact
from framework_ctl.api.base import Spec
from framework_ctl.api.errors import Path
from framework_ctl.api.parsing import suggest
from framework_ctl.expressions import tags
from framework_ctl.expressions.errors import ExpressionError
from framework_ctl.expressions.scope import Reference
from framework_ctl.workflows.validation.report import Report
from framework_ctl.workflows.validation.walk import Table, own_fields
lazy from framework_ctl.expressions import expr, when

# Argo accepts an unknown plain tag under these roots, so it gets only a warning.
_TOLERATED = ("retries", "lastRetry", "node", "outputs", "cronworkflow", "resourcesDuration")


class Names:
    """Dotted names. One that ends in `.*` stands for all that start that way."""

    def __init__(self, names: Iterable[str]) -> None:
        listed = list(names)
        self.exact = dict.fromkeys(name for name in listed if not name.endswith(".*"))
        self._open = tuple(name[:-1] for name in listed if name.endswith(".*"))
        self._branches = {name[:end] for name in listed for end, letter in enumerate(name) if letter == "."}

    def has(self, name: str, reference: Reference) -> bool:
        if name in self.exact or name.startswith(self._open):
            return True
        # An expression may take a whole sub-tree as its value.
        return (reference.in_expression or reference.prefix) and name in self._branches


# Given a reference to a step or task and its place, gives what is wrong with it, if anything is.
Siblings = Callable[[Reference, Path], str | None]


@dataclass(frozen=True, slots=True)
class Visible:
    """The variables at one place in a spec."""

    names: tuple[Names, ...]
    steps: Siblings | None = None
    tasks: Siblings | None = None

    def plus(self, names: Names) -> Visible:
        return replace(self, names=(*self.names, names))


def _when(source: str) -> Iterable[Reference]:
    return when.check(source)


def _expression(source: str) -> Iterable[Reference]:
    # Tags are substituted before the expression is read, so only they can be checked now.
    return tags.references(source) if "{{" in source else expr.references(source)


RETRY_NAMES = ("retries", *(f"lastRetry.{key}" for key in ("exitCode", "status", "duration", "message")))
_METRIC_NAMES = Names(("status", "duration", "exitCode", "retries", "outputs.*", "resourcesDuration.*"))

# What the executor gives to the expressions of a template, and to those of its output parameters.
ACTION_NAMES = {"http": Names(("request.*", "response.*")), "data": Names(("data", "data.*"))}

_LANGUAGES = Table(
    {
        (spec.WorkflowStep, "when"): _when,
        (spec.Prometheus, "when"): _when,
        (spec.ValueFrom, "expression"): _expression,
        (spec.RetryStrategy, "expression"): _expression,
        (spec.LifecycleHook, "expression"): _expression,
        (spec.LabelValueFrom, "expression"): _expression,
        (spec.TransformationStep, "expression"): _expression,
        (spec.HTTP, "success_condition"): _expression,
        (Artifact, "from_expression"): _expression,
    }
)
# What a field, and all that it holds, can see besides.
_EXTRA_NAMES = Table(
    {
        (spec.RetryStrategy, "expression"): Names(RETRY_NAMES),
        (spec.Metrics, "prometheus"): _METRIC_NAMES,
        (spec.TransformationStep, "expression"): ACTION_NAMES["data"],
        (spec.HTTP, "success_condition"): ACTION_NAMES["http"],
    }
)


def check_variables(
    report: Report, value: Any, path: Path, visible: Visible, skip: tuple[str, ...] = ()
) -> None:
    """Checks every text in a value, except in the value's own fields that are named in `skip`."""
    if isinstance(value, str):
        if "{{" in value:
            _check_text(report, tags.references, value, path, visible)
    elif isinstance(value, Spec):
        languages, extras = _LANGUAGES.of(type(value)), _EXTRA_NAMES.of(type(value))
        for name, member, at in own_fields(value, path):
            if member and name not in skip:
                here = visible.plus(extras[name]) if name in extras else visible
                if name in languages:
                    _check_text(report, languages[name], member, at, here)
                else:
                    check_variables(report, member, at, here)
    elif isinstance(value, dict):
        for key, member in value.items():
            check_variables(report, key, (*path, key), visible)
            check_variables(report, member, (*path, key), visible)
    elif isinstance(value, list):
        for index, member in enumerate(value):
            check_variables(report, member, (*path, index), visible)


def _check_text(
    report: Report, read: Callable[[str], Iterable[Reference]], text: str, path: Path, visible: Visible
) -> None:
    try:
        references = list(read(text))
    except ExpressionError as error:
        report.error(path, str(error))
        return
    for reference in references:
        name = reference.name
        if reference.optional or any(names.has(name, reference) for names in visible.names):
            continue
        root = name.partition(".")[0]
        if siblings := {"steps": visible.steps, "tasks": visible.tasks}.get(root):
            if message := siblings(reference, path):
                report.error(path, f"{shown(reference)}: {message}")
        elif not reference.in_expression and (root in _TOLERATED or name == "item"):
            report.warn(path, f"{shown(reference)} has no value here{_hint(root)}")
        else:
            parent, _, last = name.rpartition(".")
            known = [each for names in visible.names for each in names.exact]
            beside = [each.removeprefix(parent + ".") for each in known if each.startswith(parent + ".")]
            hint = suggest(last, beside) or _hint(root) or ("" if beside else suggest(name, known))
            report.error(path, f"unknown variable {shown(reference)}{hint}")


def shown(reference: Reference) -> str:
    return reference.name if reference.in_expression else f"{{{{{reference.name}}}}}"


def _hint(root: str) -> str:
    return {
        "item": "; it comes from the withItems, withParam or withSequence of the same step or task",
        "steps": "; only a steps template sees its steps, so pass the value in as an argument",
        "tasks": "; only a dag template sees its tasks, so pass the value in as an argument",
        "retries": "; the template has no retryStrategy",
    }.get(root, "")
