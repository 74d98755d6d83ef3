"""What a Framework and a task share: the shape of their status, and their retry policy."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from framework_ctl.api.framework import RetryPolicySpec
from framework_ctl.api.framework_options import BackoffSpec
from framework_ctl.api.framework_status import (
    CompletionStatus,
    LifecycleStatus,
    RetryPolicyStatus,
    TaskStatus,
)
from framework_ctl.api.resources import JSON
from framework_ctl.api.times import seconds
from framework_ctl.frameworks.codes import STOPPED, Code
from framework_ctl.nodes.attempt import Attempt, Mishap
from framework_ctl.nodes.plan import Notice, Plan, Snapshot, draw
from framework_ctl.nodes.sighting import Sighting
from states import retry
from states.attempt import AttemptState as S
from states.attempt import AttemptTrigger as T
from states.lifecycle import Lifecycle

_FAILURES = frozenset([retry.Result.FAILED])
_DEFAULT_MAX_DELAY = 3600
# Whether a failure rule's code has the task retried, and whether it has the Framework retried.
_TASK_RULINGS: dict[int, bool] = {
    Code.FailureRuleRetryTask: True,
    Code.FailureRuleRetryFramework: False,
    Code.FailureRuleFailTask: False,
    Code.FailureRuleFailFramework: False,
}
_FRAMEWORK_RULINGS: dict[int, bool] = {
    Code.FailureRuleRetryFramework: True,
    Code.FailureRuleFailFramework: False,
}
# The interruptions that have an edge of their own.
_INTERRUPTIONS: dict[int, T] = {
    Code.SuspendFrameworkRequested: T.SUSPEND,
    Code.FrameworkDeadlineExceeded: T.DEADLINE,
    Code.PodPendingTimeout: T.PENDING_TIMEOUT,
}


def _backoff(spec: BackoffSpec | None) -> retry.Backoff:
    if spec is None:
        return retry.Backoff()
    cap = spec.max_delay_sec or max(spec.delay_sec, _DEFAULT_MAX_DELAY)
    return retry.Backoff(spec.delay_sec, spec.factor, cap, spec.jitter)


def decide(
    spec: RetryPolicySpec, status: LifecycleStatus, conflict_delay: tuple[int, int] = (0, 0)
) -> retry.Decision:
    """The retry decision on an attempt that has its outcome."""
    attempt, counts = status.attempt_status, status.retry_policy_status
    completion = attempt.completion_status
    assert completion is not None
    attributes = completion.type.attributes or ()
    policy = retry.Policy(
        on=frozenset(retry.Result) if spec.max_retry_count == -2 else _FAILURES,
        limit=spec.max_retry_count if spec.max_retry_count >= 0 else None,
        fancy=spec.fancy_retry_policy,
        backoff=_backoff(spec.backoff),
        conflict_delay=conflict_delay,
    )
    rulings = _TASK_RULINGS if isinstance(status, TaskStatus) else _FRAMEWORK_RULINGS
    ending = retry.Ending(
        retry.Result(completion.type.name),
        counts.accountable_retried_count,
        draw=draw(attempt.instance_uid, attempt.id),
        stopped=completion.code in STOPPED,
        transient="Transient" in attributes,
        conflict="Conflict" in attributes,
        permanent="Permanent" in attributes,
        suspended=completion.code == Code.SuspendFrameworkRequested,
        ruling=rulings.get(completion.code),
        free_retries=counts.total_retried_count - counts.accountable_retried_count - counts.resumed_count,
    )
    return retry.decide(policy, ending)


class RetriedAttempt[Status: LifecycleStatus](Attempt[CompletionStatus]):
    """`status` is copied on its first change, so the stored one is never touched."""

    machine: ClassVar[Lifecycle]
    deleted_code: ClassVar[Code]
    timeout_code: ClassVar[Code]

    def __init__(self, plan: Plan[Any], status: Status, name: str, seen: Sighting, timeout: float) -> None:
        super().__init__(plan, name, seen, timeout)
        self.status = status
        self.changed = False

    @abstractmethod
    def renew(self, attempt_id: int) -> None:
        """Replaces the attempt's status with a new one."""

    @abstractmethod
    def snapshot(self, status: Status) -> Callable[[JSON], Iterable[Snapshot]]:
        """Describes the attempt that a retry is about to replace."""

    def edit(self) -> Status:
        if not self.changed:
            self.changed = True
            self.status = self.status.model_copy()
            self.status.attempt_status = self.status.attempt_status.model_copy()
        return self.status

    @property
    def state(self) -> S:
        return self.status.state

    @property
    def requested_at(self) -> str:
        return self.status.transition_time

    def fire(self, trigger: T) -> None:
        status, now = self.edit(), self.plan.stamp
        self.plan.moves.append(self.machine.fire(status, trigger, self.name, status.transition_time))
        status.transition_time = now
        if status.state == S.RUNNING:
            status.attempt_status.run_time = now
            status.run_time = status.run_time or now
        elif status.state == S.ATTEMPT_COMPLETED:
            status.attempt_status.completion_time = now
        elif status.state == S.COMPLETED:
            status.completion_time = now

    def end(self, trigger: T, outcome: CompletionStatus) -> None:
        super().end(_INTERRUPTIONS.get(outcome.code, trigger) if trigger == T.STOP else trigger, outcome)

    def conclude(self, outcome: CompletionStatus) -> None:
        attempt = self.edit().attempt_status
        attempt.completion_status = attempt.completion_status or outcome
        attempt.message = ""

    def mishap(self, mishap: Mishap) -> CompletionStatus:
        kind = self.resource.kind
        if mishap is Mishap.NEVER_CACHED:
            return self.timeout_code.completion(
                f"{kind} did not reach the controller's cache within {self.creation_timeout:g}s"
            )
        tense = "was" if mishap is Mishap.DELETED else "is being"
        return self.deleted_code.completion(f"{kind} {tense} deleted by others")

    def explain(self, message: str, *, trouble: bool = True) -> None:
        """Shows why the attempt is not getting on. Trouble is also told in an Event."""
        if message != self.status.attempt_status.message:
            self.edit().attempt_status.message = message
            if message and trouble:
                self.plan.notices.append(Notice(message.partition(":")[0], f"{self.name}: {message}"))

    def retry_or_complete(self, decision: retry.Decision | None, *, at_once: bool = False) -> None:
        """Leaves AttemptCompleted, unless a retry's delay is still running. None means no retry."""
        counts = self.status.retry_policy_status
        if decision is None or not decision.retry:
            if counts.retry_delay_sec is not None:
                self.edit().retry_policy_status = counts.model_copy(update={"retry_delay_sec": None})
            self.fire(T.COMPLETE)
            return
        delay = round(decision.delay) if counts.retry_delay_sec is None else counts.retry_delay_sec
        ended = seconds(self.status.attempt_status.completion_time or self.status.transition_time)
        if delay and not at_once and not self.plan.due(ended + delay):
            if counts.retry_delay_sec is None:
                self.edit().retry_policy_status = counts.model_copy(update={"retry_delay_sec": delay})
            return
        waited = counts.model_copy(update={"retry_delay_sec": delay})
        self.plan.snapshots.append(
            self.snapshot(self.status.model_copy(update={"retry_policy_status": waited}))
        )
        suspended = decision.rule.name == "suspended"
        self.edit().retry_policy_status = RetryPolicyStatus(
            total_retried_count=counts.total_retried_count + 1,
            accountable_retried_count=counts.accountable_retried_count + decision.rule.accountable,
            resumed_count=counts.resumed_count + suspended,
        )
        self.renew(counts.total_retried_count + 1)
        self.fire(T.REQUEUE if suspended else T.RETRY)
        self.unstored = True
