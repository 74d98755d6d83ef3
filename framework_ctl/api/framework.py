"""`frameworkcontroller.microsoft.com/v1`: what users write."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from framework_ctl.api.base import ObjectMeta, Spec
from framework_ctl.api.framework_status import FrameworkStatus
from framework_ctl.api.resources import JSON

MAX_TASKS_IN_ROLE = 10_000
MAX_TASKS = 15_000
# Ten years: any longer time is a mistake.
Seconds = Annotated[int, Field(ge=0, le=315_360_000)]


class RetryPolicySpec(Spec):
    fancy_retry_policy: bool = Field(
        False, description="Always retry transient failures, at no cost, and never retry permanent ones."
    )
    max_retry_count: int = Field(
        0, ge=-2, description="Retries after a failure; -1 is unlimited, and -2 retries successes too."
    )


class CompletionPolicySpec(Spec):
    min_failed_task_count: int = Field(
        0, ge=-1, description="This many failed tasks of the role fail the attempt; below 1, none do."
    )
    min_succeeded_task_count: int = Field(
        0, ge=-1, description="This many succeeded tasks of the role end the attempt; below 1, none do."
    )


class TaskSpec(Spec):
    retry_policy: RetryPolicySpec = Field(default_factory=RetryPolicySpec)
    pod_graceful_deletion_timeout_sec: Seconds | None = Field(
        None, description="Force-delete a pod that is still there this long after its grace period."
    )
    pod: JSON = Field(description="A pod template.")


class TaskRoleSpec(Spec):
    name: str = Field(pattern="^[a-z0-9]{1,63}$")
    task_number: int = Field(0, ge=0, le=MAX_TASKS_IN_ROLE)
    framework_attempt_completion_policy: CompletionPolicySpec = Field(default_factory=CompletionPolicySpec)
    task: TaskSpec


class FrameworkSpec(Spec):
    description: str = ""
    execution_type: Literal["Create", "Start", "Stop"] = "Start"
    retry_policy: RetryPolicySpec = Field(default_factory=RetryPolicySpec)
    task_roles: list[TaskRoleSpec] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        names: set[str] = set()
        for role in self.task_roles:
            if role.name in names:
                raise ValueError(f"two task roles are named {role.name!r}")
            names.add(role.name)
        if (total := sum(role.task_number for role in self.task_roles)) > MAX_TASKS:
            raise ValueError(f"{total} tasks in all is over the limit of {MAX_TASKS}")
        return self


class Framework(Spec):
    api_version: Literal["frameworkcontroller.microsoft.com/v1"] = "frameworkcontroller.microsoft.com/v1"
    kind: Literal["Framework"] = "Framework"
    metadata: ObjectMeta
    spec: FrameworkSpec
    status: FrameworkStatus | None = None
