"""A Framework's roles and tasks, as rows."""

from functools import cached_property

from framework_ctl.api.framework import FrameworkSpec
from framework_ctl.api.framework_status import CompletionStatus, FrameworkStatus, LifecycleStatus, TaskStatus
from framework_ctl.api.parsing import parse
from framework_ctl.api.resources import FRAMEWORK, JSON
from framework_ctl.api.times import seconds
from framework_ctl.cli.jobs.view import ENDED, Cause, JobView, Row, gathered
from framework_ctl.frameworks.children import NAME_LABEL
from framework_ctl.frameworks.codes import DISMISSED
from framework_ctl.frameworks.retried import decide
from states import framework
from states.attempt import AttemptState as S
from states.lifecycle import Lifecycle
from states.node import NODE


def _outcome(completion: CompletionStatus) -> str:
    return "Stopped" if completion.code in DISMISSED else completion.type.name


def _words(completion: CompletionStatus) -> str:
    if not completion.code:
        return ""
    if trigger := completion.trigger:
        return f"{trigger.task_role_name}-{trigger.task_index}: {completion.phrase} ({completion.code})"
    if not (pod := completion.pod):
        return completion.diagnostics
    if pod.reason or pod.message:
        return ": ".join(filter(None, (pod.reason, pod.message)))
    containers = pod.containers or []
    parts = [
        f"{each.name + ': ' if len(containers) > 1 else ''}exit code {each.code}"
        # An ordinary failure's message is the end of its log.
        + ("" if each.reason in ("", "Error") else f", {each.reason} {each.message}".rstrip())
        for each in containers
        if each.code
    ]
    known = "" if completion.phrase == "ContainerUnrecognizedFailed" else f" ({completion.phrase})"
    return "; ".join(parts) + known if parts else completion.phrase


def _row(name: str, status: LifecycleStatus, machine: Lifecycle) -> Row:
    attempt, counts = status.attempt_status, status.retry_policy_status
    row = Row(name, name, "Running" if status.state == S.RUNNING else "Pending", attempt.message)
    row.started, row.finished = status.start_time, status.completion_time
    row.machine, row.state, row.since = machine, status.state, status.transition_time
    row.retries = counts.total_retried_count
    if completion := attempt.completion_status:
        row.phase, row.message = _outcome(completion), _words(completion)
    if status.state == S.ATTEMPT_COMPLETED and counts.retry_delay_sec is not None:
        row.phase = "Retrying"
        row.retry_at = seconds(attempt.completion_time or status.transition_time) + counts.retry_delay_sec
    return row


def _task_row(role: str, task: TaskStatus) -> Row:
    row = _row(f"{role}-{task.index}", task, NODE)
    row.pod, row.host = task.attempt_status.pod_name, task.attempt_status.pod_node_name or ""
    return row


class FrameworkView(JobView):
    resource = FRAMEWORK
    pod_label = NAME_LABEL

    @cached_property
    def status(self) -> FrameworkStatus | None:
        status = self.raw.get("status")
        return parse(FrameworkStatus, status, ("status",)) if status else None

    @property
    def finished(self) -> bool:
        return bool((self.raw.get("status") or {}).get("state") == S.COMPLETED)

    @property
    def own_phase(self) -> str:
        phase = self._own.phase
        # An attempt that has its outcome may still be retried.
        return "Running" if phase in ENDED and not self.finished else phase

    @property
    def stopping(self) -> bool:
        return self.spec.get("executionType") == "Stop"

    @property
    def hold(self) -> str:
        if self.spec.get("executionType") == "Create":
            return "its executionType is Create"
        return "its spec.suspend is true" if self.spec.get("suspend") else ""

    @property
    def progress(self) -> tuple[int, int]:
        tasks = [task for role in self.tree.children for task in role.children]
        return sum(task.phase == "Succeeded" for task in tasks), len(tasks)

    @property
    def _own(self) -> Row:
        if self.status is None:
            return Row(self.name, self.name, "Pending")
        return _row(self.name, self.status, framework.FRAMEWORK)

    @property
    def head(self) -> Row:
        row = self._own
        row.id, row.name, row.phase = "", self.title, self.phase
        if row.phase == "Succeeded":
            failed = sum(task.phase == "Failed" for role in self.members() for task in role.children)
            row.message = f"{failed} failed task(s) reached no minFailedTaskCount" if failed else row.message
        return row

    def members(self) -> list[Row]:
        return [
            gathered(role.name, role.name, [_task_row(role.name, task) for task in role.task_statuses])
            for role in (self.status.attempt_status.task_role_statuses if self.status else ())
        ]

    def cause(self) -> Cause | None:
        completion = self.status and self.status.attempt_status.completion_status
        if not (self.status and completion and completion.code and (trigger := completion.trigger)):
            return None
        spec = parse(FrameworkSpec, self.spec, ("spec",))
        policies = {role.name: role.task.retry_policy for role in spec.task_roles}
        for role in self.status.attempt_status.task_role_statuses:
            if role.name == trigger.task_role_name and trigger.task_index < len(role.task_statuses):
                row = _task_row(role.name, task := role.task_statuses[trigger.task_index])
                rules = [(self.title, decide(spec.retry_policy, self.status).rule)]
                ending = task.attempt_status.completion_status
                if ending and role.name in policies:
                    rules.insert(0, (row.name, decide(policies[role.name], task).rule))
                containers = (ending and ending.pod and ending.pod.containers) or ()
                return Cause(row, rules, "".join(each.message for each in containers if each.code))
        return None

    def pod_title(self, pod: JSON) -> str:
        return str(pod["metadata"]["name"]).removeprefix(f"{self.name}-")
