"""Rules about one field at a time, wherever in the spec it is. A value that holds a tag is checked later."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from framework_ctl.api import artifacts
from framework_ctl.api import workflow_kinds as kinds
from framework_ctl.api import workflow_spec as spec
from framework_ctl.api.base import Spec
from framework_ctl.api.errors import Path
from framework_ctl.api.parsing import describe, suggest
from framework_ctl.expressions.durations import parse_duration
from framework_ctl.expressions.errors import ExpressionError
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.loops import listed
from framework_ctl.workflows.names import cache_key_rule
from framework_ctl.workflows.validation.report import Report
from framework_ctl.workflows.validation.walk import Table

# Gives what is wrong with a value, if anything is.
Rule = Callable[[Any], str | None]

_WHOLE = re.compile(r"[-+]?[0-9]{1,18}")
_TAG = re.compile(r"\{\{[^{}]*\}\}")
_NAME = re.compile(r"[a-zA-Z0-9][-a-zA-Z0-9]{0,127}")
_PARAMETER_NAME = re.compile(r"[-\w]+", re.ASCII)


def tagged(value: object) -> bool:
    return isinstance(value, str) and "{{" in value


def name_rule(name: str) -> str | None:
    """For templates, steps and tasks."""
    if _NAME.fullmatch(_TAG.sub("x", name)):
        return None
    return f"{name!r} must be at most 128 letters, digits and '-', starting with a letter or digit"


def parameter_name_rule(name: str) -> str | None:
    """For parameters and artifacts."""
    return None if _PARAMETER_NAME.fullmatch(name) else f"{name!r} must be letters, digits, '_' and '-'"


def check_names(report: Report, named: Iterable[tuple[str, Path]], rule: Rule = name_rule) -> None:
    """Each is there, well formed and unique."""
    seen = set()
    for name, path in named:
        if not name:
            report.error(path, "needs a name")
        elif name in seen:
            report.error((*path, "name"), f"the name {name!r} is used twice")
        elif message := rule(name):
            report.error((*path, "name"), message)
        seen.add(name)


def _one_of(*choices: str) -> Rule:
    def rule(value: str) -> str | None:
        return (
            None
            if value in choices
            else f"{value!r} is not one of {', '.join(choices)}{suggest(value, choices)}"
        )

    return rule


def _whole(least: int | None = None) -> Rule:
    def rule(value: int | str) -> str | None:
        if not _WHOLE.fullmatch(str(value)):
            return f"expected a whole number, got {describe(value)}"
        return f"must be at least {least}" if least is not None and int(value) < least else None

    return rule


def _duration(value: str) -> str | None:
    try:
        return "must not be negative" if parse_duration(value) < 0 else None
    except ExpressionError as error:
        return str(error)


def _timeout(value: str) -> str | None:
    return f"needs a unit, as in {value}s" if _WHOLE.fullmatch(value) else _duration(value)


def _metric_name(name: str) -> str | None:
    return None if re.fullmatch(r"[a-zA-Z_]\w*", name, re.ASCII) else "must be letters, digits and '_'"


def _pod_resources(resources: dict[str, Any]) -> str | None:
    if resources.get("claims"):
        return "a pod's resources can't have claims"
    for amounts in (resources.get("limits"), resources.get("requests")):
        for name in amounts if isinstance(amounts, dict) else ():
            if name not in ("cpu", "memory") and not name.startswith("hugepages-"):
                return f"a pod's resources are cpu, memory and hugepages-*, not {name!r}"
    return None


def _selector(selector: dict[str, Any]) -> str | None:
    terms = selector.get("matchExpressions") or []
    if not isinstance(terms, list) or not isinstance(selector.get("matchLabels") or {}, dict):
        return "matchLabels must be a mapping, and matchExpressions a list"
    for term in terms:
        if not isinstance(term, dict) or not term.get("key"):
            return "each of matchExpressions needs a key"
        operator = str(term.get("operator"))
        if message := _one_of("In", "NotIn", "Exists", "DoesNotExist")(operator):
            return f"the operator {message}"
        if bool(term.get("values")) != operator.endswith("In"):
            return f"the operator {operator} {'takes no' if term.get('values') else 'needs'} values"
    return None


def _json_list(text: str) -> str | None:
    try:
        listed(text)
    except StepError as error:
        return str(error)
    return None


_RULES: Table[Rule] = Table(
    {
        (spec.WorkflowSpec, "shutdown"): _one_of("Stop", "Terminate"),
        (spec.WorkflowSpec, "dns_policy"): _one_of(
            "ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"
        ),
        (spec.WorkflowSpec, "parallelism"): _whole(0),
        (spec.WorkflowSpec, "active_deadline_seconds"): _whole(0),
        (spec.WorkflowSpec, "pod_resources"): _pod_resources,
        (spec.PodGC, "strategy"): _one_of(
            "OnPodCompletion", "OnPodSuccess", "OnWorkflowCompletion", "OnWorkflowSuccess"
        ),
        (spec.PodGC, "label_selector"): _selector,
        (spec.PodGC, "delete_delay_duration"): _duration,
        (spec.VolumeClaimGC, "strategy"): _one_of("OnWorkflowCompletion", "OnWorkflowSuccess"),
        (spec.Template, "parallelism"): _whole(0),
        (spec.Template, "active_deadline_seconds"): _whole(0),
        (spec.Template, "timeout"): _timeout,
        (spec.Template, "pending_timeout"): _duration,
        (spec.Template, "pod_resources"): _pod_resources,
        (spec.Parameter, "global_name"): parameter_name_rule,
        (spec.Parameter, "enum"): lambda values: None if values else "needs at least one value",
        (spec.RetryStrategy, "limit"): _whole(),
        (spec.RetryStrategy, "retry_policy"): _one_of("Always", "OnFailure", "OnError", "OnTransientError"),
        (spec.Backoff, "duration"): _duration,
        (spec.Backoff, "max_duration"): _duration,
        (spec.Backoff, "cap"): _duration,
        (spec.Backoff, "factor"): _whole(0),
        (spec.Sequence, "count"): _whole(0),
        (spec.Sequence, "start"): _whole(),
        (spec.Sequence, "end"): _whole(),
        (spec.WorkflowStep, "with_param"): _json_list,
        (spec.Memoize, "key"): cache_key_rule,
        (spec.Memoize, "max_age"): _duration,
        (spec.SuspendTemplate, "duration"): _duration,
        (spec.ContainerSetRetryStrategy, "duration"): _duration,
        (spec.ContainerSetRetryStrategy, "retries"): _whole(0),
        (spec.ResourceTemplate, "action"): _one_of("get", "create", "apply", "delete", "replace", "patch"),
        (spec.Prometheus, "name"): _metric_name,
        (spec.MetricLabel, "key"): _metric_name,
        (artifacts.Artifact, "global_name"): parameter_name_rule,
        (artifacts.ArtifactLocation, "git"): lambda git: None if git.repo else "needs a repo",
        (artifacts.ArtifactGC, "strategy"): _one_of("OnWorkflowCompletion", "OnWorkflowDeletion", "Never"),
        (kinds.CronWorkflowSpec, "concurrency_policy"): _one_of("Allow", "Forbid", "Replace"),
        (kinds.CronWorkflowSpec, "starting_deadline_seconds"): _whole(0),
    }
)


def check_values(report: Report, model: Spec, path: Path) -> None:
    for rule, value, at in _RULES.matches(model, path):
        if value != "" and not tagged(value) and (message := rule(value)):
            report.error(at, message)
