"""The history that a retry or a scale-down would erase. These run only if snapshots are logged."""

from collections.abc import Iterator, Sequence

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.framework_status import (
    FrameworkAttemptStatus,
    FrameworkStatus,
    TaskRoleStatus,
    TaskStatus,
)
from framework_ctl.api.resources import FRAMEWORK, JSON
from framework_ctl.frameworks.children import LABELS, task_variables
from framework_ctl.nodes.plan import Snapshot
from framework_ctl.nodes.pods import pick


def framework_retry(status: FrameworkStatus, raw: JSON) -> Iterator[Snapshot]:
    yield Snapshot("OnFrameworkRetry", raw | {"status": status.model_dump(mode="json")})


def task_retry(
    meta: ObjectMeta, attempt: FrameworkAttemptStatus, role: TaskRoleStatus, task: TaskStatus, raw: JSON
) -> Iterator[Snapshot]:
    yield Snapshot("OnTaskRetry", _task(meta, attempt, role, task, raw))


def task_deletions(
    meta: ObjectMeta, before: FrameworkAttemptStatus, after: Sequence[TaskRoleStatus], now: str, raw: JSON
) -> Iterator[Snapshot]:
    kept = {task.instance_uid for role in after for task in role.task_statuses}
    for role in before.task_role_statuses:
        for task in role.task_statuses:
            if task.instance_uid not in kept:
                obj = _task(meta, before, role, task, raw)
                obj["metadata"] |= {"deletionTimestamp": now, "deletionGracePeriodSeconds": 0}
                yield Snapshot("OnTaskDeletion", obj)


def _task(
    meta: ObjectMeta, attempt: FrameworkAttemptStatus, role: TaskRoleStatus, task: TaskStatus, raw: JSON
) -> JSON:
    """No such object is ever stored: the kind exists only in the log."""
    variables = task_variables(meta, attempt, role, task)
    specs = (each["task"] for each in raw["spec"].get("taskRoles") or () if each["name"] == role.name)
    return {
        "apiVersion": FRAMEWORK.api_version,
        "kind": "Task",
        "metadata": pick(raw["metadata"], ("namespace", "resourceVersion", "generation"))
        | {
            "name": task.attempt_status.pod_name,
            "uid": task.instance_uid,
            "creationTimestamp": task.start_time,
            "labels": pick(variables, LABELS),
            "annotations": variables,
        },
        "spec": next(specs, None),
        "status": task.model_dump(mode="json"),
    }
