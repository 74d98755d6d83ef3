"""Completion policies: when a Framework's attempt is over, and with what outcome."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from framework_ctl.api.framework import TaskRoleSpec
from framework_ctl.api.framework_status import CompletionStatus, CompletionTrigger, TaskRoleStatus
from framework_ctl.frameworks.codes import Code
from framework_ctl.frameworks.task import is_settled

# One task with such a code ends the attempt, whatever its role's policy. The gravest comes first.
_DECISIVE = (Code.FailureRuleFailFramework, Code.FailureRuleRetryFramework, Code.PodPendingTimeout)


class _Settled(NamedTuple):
    # Times are in whole seconds, so of two in one second, the one that changed in this sync is later.
    time: tuple[str, bool]
    role: str
    task: int
    outcome: CompletionStatus

    def triggering(self, outcome: CompletionStatus, message: str) -> CompletionStatus:
        trigger = CompletionTrigger(message=message, task_role_name=self.role, task_index=self.task)
        return outcome.model_copy(update={"pod": None, "trigger": trigger})


def attempt_outcome(
    specs: Sequence[TaskRoleSpec], roles: Sequence[TaskRoleStatus], recent: Container[str]
) -> CompletionStatus | None:
    statuses = {role.name: role for role in roles}
    everyone: list[_Settled] = []
    met: list[tuple[_Settled, str]] = []
    for spec in specs:
        settled = [
            _Settled(
                (task.completion_time or task.transition_time, task.attempt_status.pod_name in recent),
                spec.name,
                task.index,
                outcome,
            )
            for task in statuses[spec.name].task_statuses
            if (outcome := task.attempt_status.completion_status)
            and not task.deletion_pending
            and is_settled(task, spec.task)
        ]
        settled.sort(key=lambda each: each.time)
        everyone += settled
        policy = spec.framework_attempt_completion_policy
        for result, needed in (
            ("Failed", policy.min_failed_task_count),
            ("Succeeded", policy.min_succeeded_task_count),
        ):
            counted = [each for each in settled if each.outcome.type.name == result]
            if 1 <= needed <= len(counted):
                message = f"{result}TaskCount {len(counted)} has reached Min{result}TaskCount {needed}"
                met.append((counted[needed - 1], f"{message} in the TaskRole"))
    first, message = min(met, key=lambda pair: pair[0].time) if met else (None, "")
    # Such a failure brings its peers down with it, so it counts before theirs. It seldom undoes a success.
    codes = _DECISIVE[:1] if first and not first.outcome.code else _DECISIVE
    if decisive := [each for each in everyone if each.outcome.code in codes]:
        first = min(decisive, key=lambda each: codes.index(Code(each.outcome.code)))
        message = f"A task has ended with {first.outcome.phrase}"
    if first:
        return first.triggering(first.outcome, message)
    if everyone and len(everyone) == sum(spec.task_number for spec in specs):
        message = f"All {len(everyone)} tasks are completed, and no completion policy was met"
        last = max(reversed(everyone), key=lambda each: each.time)
        return last.triggering(Code.Succeeded.completion(message), message)
    return None
