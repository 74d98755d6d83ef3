"""Role ordering: when a role that has `dependsOn` may get its pods."""

from collections.abc import Iterator, Mapping, Sequence

from framework_ctl.api.framework import TaskRoleSpec
from framework_ctl.api.framework_options import Dependency
from framework_ctl.api.framework_status import (
    CompletionStatus,
    CompletionTrigger,
    TaskRoleStatus,
    TaskStatus,
)
from framework_ctl.frameworks.codes import Code
from framework_ctl.frameworks.task import is_held, is_settled
from framework_ctl.nodes import pods
from framework_ctl.nodes.sighting import UNSEEN, Sighting
from states.attempt import AttemptState


class Order:
    """Judges the roles that are still held, on the tasks as they are now."""

    def __init__(
        self, specs: Sequence[TaskRoleSpec], roles: Sequence[TaskRoleStatus], seen: Mapping[str, Sighting]
    ) -> None:
        self._specs = {spec.name: spec for spec in specs}
        self._roles = {role.name: role for role in roles}
        self._seen = seen
        # The names of the roles whose wait is over.
        self.released: set[str] = set()
        self.waiting = ""
        # The attempt's outcome, if some role can never start.
        self.failure: CompletionStatus | None = None
        for spec in specs:
            if is_held(spec, self._roles[spec.name]):
                self._judge(spec)

    def _judge(self, spec: TaskRoleSpec) -> None:
        unmet = [(needed, task) for needed in spec.depends_on for task in self._lagging(needed)]
        if not unmet:
            self.released.add(spec.name)
        for needed, task in unmet:
            self.waiting = self.waiting or (
                f"Waiting: role {spec.name} starts when role {needed.name} is {needed.status}"
            )
            if spec.task_number and (outcome := self._last_outcome(needed, task)):
                message = f"Role {spec.name} can't start: {task.attempt_status.pod_name} has failed"
                self.failure = Code.DependencyFailed.completion(
                    f"{message} with {outcome.phrase} ({outcome.code}): {outcome.diagnostics}"
                )
                self.failure.trigger = CompletionTrigger(
                    message=message, task_role_name=needed.name, task_index=task.index
                )
                return

    def _last_outcome(self, needed: Dependency, task: TaskStatus) -> CompletionStatus | None:
        settled = not task.deletion_pending and is_settled(task, self._specs[needed.name].task)
        return task.attempt_status.completion_status if settled else None

    def _lagging(self, needed: Dependency) -> Iterator[TaskStatus]:
        for task in self._roles[needed.name].task_statuses[: self._specs[needed.name].task_number]:
            outcome = self._last_outcome(needed, task)
            if not (outcome and outcome.code == 0) and not (
                needed.status == "Ready" and self._is_ready(task)
            ):
                yield task

    def _is_ready(self, task: TaskStatus) -> bool:
        pod = self._seen.get(task.attempt_status.pod_name, UNSEEN).live
        return (
            task.state == AttemptState.RUNNING
            and pod is not None
            and pods.condition(pod, "Ready").get("status") == "True"
        )
