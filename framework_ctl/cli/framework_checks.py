"""Mistakes in a well-formed Framework that would otherwise show only once it runs."""

import re
from collections.abc import Iterator
from typing import Any

from framework_ctl.api.errors import Path, Problem
from framework_ctl.api.framework import FrameworkSpec, TaskRoleSpec
from framework_ctl.api.parsing import suggest
from framework_ctl.frameworks.children import PLACEHOLDERS
from framework_ctl.local.admission import pod_refusals

_TAG = re.compile(r"\{\{\s*(FC_\w{1,60})\s*\}\}")


def _pod_path(index: int) -> Path:
    return ("spec", "taskRoles", index, "task", "pod")


def errors(spec: FrameworkSpec) -> Iterator[Problem]:
    """What the server would refuse a pod for. A value with a placeholder is judged once that is filled."""
    for index, role in enumerate(spec.task_roles):
        for refusal in pod_refusals(role.pod_spec):
            if not _TAG.search(refusal):
                field, _, why = refusal.partition(": ")
                parts = (int(part) if part.isdigit() else part for part in re.findall(r"\w+", field))
                yield Problem((*_pod_path(index), *parts), why)


def warnings(spec: FrameworkSpec) -> Iterator[Problem]:
    if not any(role.task_number for role in spec.task_roles):
        yield Problem(
            ("spec", "taskRoles"), "no role has a taskNumber above 0, so the job waits for a rescale"
        )
    elif all(_never_ends(role) for role in spec.task_roles if role.task_number):
        for index, role in enumerate(spec.task_roles):
            if role.task_number and not role.pod_spec.get("restartPolicy"):
                why = "restartPolicy defaults to Always, so the job never ends; set it to Never"
                yield Problem((*_pod_path(index), "spec"), why)
    for index, role in enumerate(spec.task_roles):
        yield from _unfilled(role.task.pod, _pod_path(index))


def _never_ends(role: TaskRoleSpec) -> bool:
    return (role.pod_spec.get("restartPolicy") or "Always") == "Always"


def _unfilled(value: Any, path: Path) -> Iterator[Problem]:
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _unfilled(member, (*path, key))
    elif isinstance(value, str):
        for tag in _TAG.finditer(value):
            if tag[0][2:-2] not in PLACEHOLDERS:
                why = f"{tag[0]} is not a placeholder, and stays as it is{suggest(tag[1], PLACEHOLDERS)}"
                yield Problem(path, why)
