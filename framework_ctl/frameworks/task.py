"""One task of a Framework, on the node machine."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.config import Config
from framework_ctl.api.errors import ApiError
from framework_ctl.api.framework import FrameworkSpec, TaskRoleSpec, TaskSpec
from framework_ctl.api.framework_status import (
    CompletionStatus,
    FrameworkAttemptStatus,
    TaskAttemptStatus,
    TaskRoleStatus,
    TaskStatus,
)
from framework_ctl.api.resources import JSON, POD
from framework_ctl.api.times import seconds
from framework_ctl.frameworks.children import TASK_ATTEMPT, TASK_UID, build_pod, task_variables
from framework_ctl.frameworks.codes import Code, pod_completion
from framework_ctl.frameworks.companions import join_group
from framework_ctl.frameworks.network import Network
from framework_ctl.frameworks.retried import RetriedAttempt, decide
from framework_ctl.frameworks.rules import judge
from framework_ctl.frameworks.snapshots import task_retry
from framework_ctl.nodes import pods
from framework_ctl.nodes.effects import Delete
from framework_ctl.nodes.plan import Plan, Snapshot
from framework_ctl.nodes.sighting import Sighting
from states.attempt import AttemptState as S
from states.attempt import AttemptTrigger as T
from states.lifecycle import Action
from states.node import NODE

# Characters of failure text that one attempt's tasks may store, so that the status always fits.
DIAGNOSTICS_BUDGET = 150_000


@dataclass
class Gang:
    """What the tasks of one Framework attempt have in common during a sync."""

    plan: Plan[Any]
    config: Config
    meta: ObjectMeta
    spec: FrameworkSpec
    attempt: FrameworkAttemptStatus
    config_map: JSON | None
    # The attempt has its outcome, so every task must end.
    ending: bool
    # The Service and PodGroups are there, or none is needed.
    provided: bool = True
    # Why they are not.
    obstacle: str = ""

    @cached_property
    def network(self) -> Network | None:
        local = self.config.executor.local
        return Network(self.meta, self.spec, self.config_map, local) if self.spec.has_service else None

    @cached_property
    def size(self) -> int:
        return sum(len(role.task_statuses) for role in self.attempt.task_role_statuses)

    @cached_property
    def spent(self) -> int:
        return sum(
            len(completion.diagnostics)
            for role in self.attempt.task_role_statuses
            for task in role.task_statuses
            if (completion := task.attempt_status.completion_status) and completion.code
        )

    def fit(self, failure: CompletionStatus) -> CompletionStatus:
        """The first failures keep their text; once the budget is spent, later ones keep their code."""
        if self.spent < DIAGNOSTICS_BUDGET:
            self.spent += len(failure.diagnostics)
            return failure
        return failure.model_copy(update={"diagnostics": "Details omitted: too many failures", "pod": None})


def task_subject(role: str, task: TaskStatus) -> tuple[str, int, str, int]:
    return role, task.index, task.instance_uid, task.attempt_status.id


def is_held(spec: TaskRoleSpec, role: TaskRoleStatus) -> bool:
    """Whether the role still waits for others."""
    return bool(spec.depends_on) and not role.release_time


class Task(RetriedAttempt[TaskStatus]):
    resource = POD
    unprotected = True
    machine = NODE
    deleted_code = Code.PodExternalDeleted
    timeout_code = Code.PodLocalCacheCreationTimeout

    def __init__(
        self, gang: Gang, role: TaskRoleStatus, spec: TaskRoleSpec | None, status: TaskStatus, seen: Sighting
    ) -> None:
        timeout = gang.config.object_local_cache_creation_timeout_sec
        super().__init__(gang.plan, status, status.attempt_status.pod_name, seen, timeout)
        self.gang = gang
        self.role = role
        self.role_spec = spec
        self.spec = spec.task if spec else None
        # No pod is created before the ConfigMap that owns it.
        self.unstored = gang.attempt.config_map_uid is None

    def advance(self) -> None:
        self.follow()
        if self.state == S.ATTEMPT_COMPLETED:
            wanted = self.spec is not None and self.interruption() is None
            self.retry_or_complete(
                decide(self.spec.retry_policy, self.status) if self.spec and wanted else None
            )
            self.follow()
        if self.state == S.CREATION_PENDING:
            self.explain(pods.creation_obstacle(self.seen, self.name))

    @property
    def subject(self) -> Hashable:
        return task_subject(self.role.name, self.status)

    @property
    def child_uid(self) -> str | None:
        return self.status.attempt_status.pod_uid

    def may_create(self) -> bool:
        held = self.role_spec is None or is_held(self.role_spec, self.role)
        return self.gang.meta.deletion_timestamp is None and self.gang.provided and not held

    def build(self) -> JSON:
        gang, role, index = self.gang, self.role_spec, self.status.index
        assert role is not None
        variables = task_variables(gang.meta, gang.attempt, self.role, self.status)
        pod = build_pod(
            role.task.pod, variables, gang.network.variables(role.name, index) if gang.network else {}
        )
        if gang.network:
            gang.network.name_pod(pod, role.name, index)
        if gang.spec.pod_group and not gang.config.executor.local:
            join_group(pod, gang.meta, role, gang.spec.pod_group)
        return pod

    def identifies(self, child: JSON) -> bool:
        marks = child["metadata"]["annotations"]
        ours = self.status.instance_uid, str(self.status.attempt_status.id)
        return (marks.get(TASK_UID), marks.get(TASK_ATTEMPT)) == ours

    def adopt(self, uid: str) -> None:
        attempt = self.edit().attempt_status
        attempt.pod_uid = uid
        attempt.instance_uid = f"{attempt.id}_{uid}"

    def observe(self, child: JSON) -> None:
        attempt = self.status.attempt_status
        place = (
            child["spec"].get("nodeName", ""),
            child["status"].get("podIP", attempt.pod_ip or ""),
            child["status"].get("hostIP", attempt.pod_host_ip or ""),
        )
        if place != (attempt.pod_node_name, attempt.pod_ip, attempt.pod_host_ip):
            attempt = self.edit().attempt_status
            attempt.pod_node_name, attempt.pod_ip, attempt.pod_host_ip = place
        if self.state == S.PREPARING and pods.has_run(child):
            self.fire(T.STARTED)
        if not pods.has_ended(child):
            self.explain(pods.waiting_reason(child))
        elif not self.seen.cut_short:
            self.end(T.FINISHED, pod_completion(child, self.gang.config.pod_failure_spec))

    def conclude(self, outcome: CompletionStatus) -> None:
        outcome = judge(self.gang.spec.failure_rules, self.role.name, outcome, self.child())
        bulky = outcome.code and len(outcome.diagnostics) > 80
        super().conclude(self.gang.fit(outcome) if bulky else outcome)

    def interruption(self) -> CompletionStatus | None:
        if self.status.deletion_pending:
            return Code.DeleteTaskRequested.completion("The task was removed by a scale-down")
        if self.gang.ending:
            return Code.FrameworkAttemptCompletion.completion("The Framework's attempt is over")
        return self._pending_timeout()

    def _pending_timeout(self) -> CompletionStatus | None:
        timeout, config_map = self.gang.spec.pending_timeout_sec, self.gang.config_map
        if timeout is None:
            return None
        if self.state == S.PREPARING and (pod := self.child()):
            cause, since = pods.waiting_reason(pod), pod["metadata"]["creationTimestamp"]
        # A pod that was never made is overdue only if it was refused, and not if the controller was away.
        elif (
            self.state == S.CREATION_PENDING
            and (cause := self.gang.obstacle or pods.creation_obstacle(self.seen, self.name))
            and config_map
        ):
            began = config_map["metadata"]["creationTimestamp"]
            since = max(began, self.role.release_time, self.status.attempt_status.start_time)
        else:
            return None
        if not self.plan.due(seconds(since) + timeout):
            return None
        return Code.PodPendingTimeout.completion(
            f"Pod did not start within {timeout}s: {cause}".removesuffix(": ")
        )

    def refused(self, error: ApiError) -> CompletionStatus | None:
        if not pods.is_final_refusal(error):
            return None
        code = Code.PodCreationPermanentError if error.status in (413, 422) else Code.PodCreationUnknownError
        return code.completion(f"Failed to create Pod: {error.message}")

    def remove(self, child: JSON) -> None:
        marked = child["metadata"].get("deletionTimestamp")
        timeout = self.role.pod_graceful_deletion_timeout_sec
        if marked is None:
            deletion = self.deletion(child)
            deletion.patient = (
                pods.has_ended(child) and not self.gang.ending and is_settled(self.status, self.spec)
            )
            self.effects.append(deletion)
        elif (
            timeout is not None
            and child["metadata"].get("deletionGracePeriodSeconds")
            and self.plan.due(seconds(marked) + timeout)
        ):
            uid = child["metadata"]["uid"]
            self.effects.append(
                Delete(POD, self.name, Action.FORCE_DELETE, self.subject, uid=uid, grace_seconds=0)
            )

    def snapshot(self, status: TaskStatus) -> Callable[[JSON], Iterable[Snapshot]]:
        return partial(task_retry, self.gang.meta, self.gang.attempt.model_copy(), self.role, status)

    def renew(self, attempt_id: int) -> None:
        self.edit().attempt_status = TaskAttemptStatus(
            id=attempt_id, start_time=self.plan.stamp, pod_name=self.name
        )


def is_settled(task: TaskStatus, spec: TaskSpec | None) -> bool:
    """Whether the task has its last outcome, even if its pod has yet to go."""
    if task.state == S.COMPLETED:
        return True
    if task.attempt_status.completion_status is None:
        return False
    return spec is None or not decide(spec.retry_policy, task).retry
