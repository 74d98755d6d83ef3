"""Keeps the roles and tasks in a status in step with the spec."""

from collections.abc import Sequence
from hashlib import blake2b
from uuid import UUID

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.framework import TaskRoleSpec
from framework_ctl.api.framework_status import TaskAttemptStatus, TaskRoleStatus, TaskStatus
from states.attempt import AttemptState


def _instance_uid(meta: ObjectMeta, role: str, index: int) -> str:
    """Unique, since each version of a Framework is replaced once. Consecutive, so that they compress."""
    seed = blake2b(f"{meta.uid}/{meta.resource_version}/{role}".encode(), digest_size=14).digest()
    return str(UUID(bytes=seed + (index + 1).to_bytes(2), version=4))


def _new_task(meta: ObjectMeta, role: str, index: int, now: str) -> TaskStatus:
    return TaskStatus(
        index=index,
        instance_uid=_instance_uid(meta, role, index),
        start_time=now,
        transition_time=now,
        attempt_status=TaskAttemptStatus(start_time=now, pod_name=f"{meta.name}-{role}-{index}"),
    )


def _removed(task: TaskStatus) -> bool:
    return task.deletion_pending and task.state == AttemptState.COMPLETED


def _rescale_role(
    meta: ObjectMeta, role: TaskRoleStatus, spec: TaskRoleSpec | None, now: str
) -> TaskRoleStatus:
    wanted = spec.task_number if spec else 0
    timeout = spec.task.pod_graceful_deletion_timeout_sec if spec else role.pod_graceful_deletion_timeout_sec
    tasks = role.task_statuses
    if (
        len(tasks) == wanted
        and timeout == role.pod_graceful_deletion_timeout_sec
        and not any(task.deletion_pending for task in tasks)
    ):
        return role
    # A task that was scaled away is never reused: its index gets a new task once the old one is over.
    kept = [
        _new_task(meta, role.name, task.index, now) if _removed(task) else task for task in tasks[:wanted]
    ]
    added = [_new_task(meta, role.name, index, now) for index in range(len(tasks), wanted)]
    extra = tasks[wanted:]
    while extra and _removed(extra[-1]):
        extra.pop()
    extra = [
        task if task.deletion_pending else task.model_copy(update={"deletion_pending": True})
        for task in extra
    ]
    rescaled = role.model_copy(
        update={"task_statuses": kept + added + extra, "pod_graceful_deletion_timeout_sec": timeout}
    )
    return role if rescaled == role else rescaled


def rescale(
    meta: ObjectMeta, specs: Sequence[TaskRoleSpec], roles: list[TaskRoleStatus], now: str
) -> list[TaskRoleStatus]:
    """Returns `roles` itself if they already match."""
    by_name = {spec.name: spec for spec in specs}
    known = {role.name for role in roles}
    new = [
        TaskRoleStatus(name=name, instance_uid=_instance_uid(meta, name, -1), task_statuses=[])
        for name in by_name
        if name not in known
    ]
    rescaled = [_rescale_role(meta, role, by_name.get(role.name), now) for role in roles + new]
    rescaled = [role for role in rescaled if role.name in by_name or role.task_statuses]
    return roles if rescaled == roles else rescaled
