"""What a Framework and a task share: the shape of their status, and their retry policy."""

from abc import abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

from framework_ctl.api.framework import RetryPolicySpec
from framework_ctl.api.framework_status import CompletionStatus, LifecycleStatus, RetryPolicyStatus
from framework_ctl.api.times import seconds
from framework_ctl.frameworks.codes import STOPPED, Code
from framework_ctl.nodes.attempt import Attempt, Mishap
from framework_ctl.nodes.plan import Notice, Plan, draw
from framework_ctl.nodes.sighting import Sighting
from states import retry
from states.attempt import AttemptState as S
from states.attempt import AttemptTrigger as T
from states.lifecycle import Lifecycle

Status = TypeVar("Status", bound=LifecycleStatus)
_FAILURES = frozenset([retry.Result.FAILED])


def decide(
    spec: RetryPolicySpec, status: LifecycleStatus, conflict_delay: tuple[int, int] = (0, 0)
) -> retry.Decision:
    """The retry decision on an attempt that has its outcome."""
    attempt = status.attempt_status
    completion = attempt.completion_status
    assert completion is not None
    attributes = completion.type.attributes or ()
    policy = retry.Policy(
        on=frozenset(retry.Result) if spec.max_retry_count == -2 else _FAILURES,
        limit=spec.max_retry_count if spec.max_retry_count >= 0 else None,
        fancy=spec.fancy_retry_policy,
        conflict_delay=conflict_delay,
    )
    ending = retry.Ending(
        retry.Result(completion.type.name),
        status.retry_policy_status.accountable_retried_count,
        draw=draw(attempt.instance_uid, attempt.id),
        stopped=completion.code in STOPPED,
        transient="Transient" in attributes,
        conflict="Conflict" in attributes,
        permanent="Permanent" in attributes,
    )
    return retry.decide(policy, ending)


class RetriedAttempt(Attempt[CompletionStatus], Generic[Status]):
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
        self.plan.moves.append(self.machine.fire(status, trigger, self.name))
        status.transition_time = now
        if status.state == S.RUNNING:
            status.attempt_status.run_time = now
            status.run_time = status.run_time or now
        elif status.state == S.ATTEMPT_COMPLETED:
            status.attempt_status.completion_time = now
        elif status.state == S.COMPLETED:
            status.completion_time = now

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

    def explain(self, message: str) -> None:
        """Shows why the attempt is not getting on."""
        if message != self.status.attempt_status.message:
            self.edit().attempt_status.message = message
            if message:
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
        self.edit().retry_policy_status = RetryPolicyStatus(
            total_retried_count=counts.total_retried_count + 1,
            accountable_retried_count=counts.accountable_retried_count + decision.rule.accountable,
        )
        self.renew(counts.total_retried_count + 1)
        self.fire(T.RETRY)
        self.unstored = True
