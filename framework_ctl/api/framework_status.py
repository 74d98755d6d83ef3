"""`frameworkcontroller.microsoft.com/v1`: what the controller writes.

Clients index these fields without checking, so unset ones are written as null.
"""

import base64
import gzip
from typing import Annotated, Any, Literal

import orjson
from pydantic import Field, model_validator

from framework_ctl.api.base import Model
from states.attempt import AttemptState

_OMIT_EMPTY = Field(exclude_if=lambda value: not value)
OptionalText = Annotated[str, _OMIT_EMPTY]


class CompletionType(Model):
    name: Literal["Succeeded", "Failed"]
    attributes: list[str] | None = None


class ContainerCompletionStatus(Model):
    name: str
    reason: OptionalText = ""
    message: OptionalText = ""
    signal: Annotated[int, _OMIT_EMPTY] = 0
    code: int = 0


class PodCompletionStatus(Model):
    reason: OptionalText = ""
    message: OptionalText = ""
    containers: Annotated[list[ContainerCompletionStatus] | None, _OMIT_EMPTY] = None


class CompletionTrigger(Model):
    message: str
    task_role_name: str
    task_index: int


class CompletionStatus(Model):
    code: int
    phrase: str
    type: CompletionType
    diagnostics: str
    # Only a task's has `pod`, and only a Framework's has `trigger`.
    pod: Annotated[PodCompletionStatus | None, _OMIT_EMPTY] = None
    trigger: Annotated[CompletionTrigger | None, _OMIT_EMPTY] = None


class RetryPolicyStatus(Model):
    total_retried_count: int = 0
    accountable_retried_count: int = 0
    retry_delay_sec: int | None = None
    # How many of the total followed a suspension.
    resumed_count: Annotated[int, _OMIT_EMPTY] = 0


class AttemptStatus(Model):
    id: int = 0
    start_time: str
    run_time: str | None = None
    completion_time: str | None = None
    instance_uid: str | None = Field(None, alias="instanceUID")
    completion_status: CompletionStatus | None = None
    # Why the attempt is not getting on, such as an image that can't be pulled.
    message: OptionalText = ""


class LifecycleStatus(Model):
    """What a Framework and a task have in common."""

    state: AttemptState = Field(AttemptState.CREATION_PENDING, strict=False)
    start_time: str
    run_time: str | None = None
    completion_time: str | None = None
    transition_time: str
    retry_policy_status: RetryPolicyStatus = Field(default_factory=RetryPolicyStatus)
    attempt_status: AttemptStatus


class TaskAttemptStatus(AttemptStatus):
    pod_name: str
    pod_uid: str | None = Field(None, alias="podUID")
    pod_node_name: str | None = None
    pod_ip: str | None = Field(None, alias="podIP")
    pod_host_ip: str | None = Field(None, alias="podHostIP")


class TaskStatus(LifecycleStatus):
    index: int
    instance_uid: str = Field(alias="instanceUID")
    deletion_pending: bool = False
    attempt_status: TaskAttemptStatus


class TaskRoleStatus(Model):
    name: str
    instance_uid: str = Field(alias="instanceUID")
    pod_graceful_deletion_timeout_sec: int | None = None
    # When its `dependsOn` first held.
    release_time: OptionalText = ""
    task_statuses: list[TaskStatus]


class CompanionStatus(Model):
    """A Service or PodGroup that was made for the attempt."""

    api_version: str
    name: str
    uid: str
    min_member: Annotated[int, _OMIT_EMPTY] = 0


class FrameworkAttemptStatus(AttemptStatus):
    config_map_name: str
    config_map_uid: str | None = Field(None, alias="configMapUID")
    companions: Annotated[list[CompanionStatus], _OMIT_EMPTY] = Field(default_factory=list)
    task_role_statuses: list[TaskRoleStatus]

    @model_validator(mode="before")
    @classmethod
    def _decompress(cls, data: Any) -> Any:
        packed = isinstance(data, dict) and data.get("taskRoleStatusesCompressed")
        if packed and data.get("taskRoleStatuses") is None:
            try:
                return data | {"taskRoleStatuses": orjson.loads(gzip.decompress(base64.b64decode(packed)))}
            except (OSError, EOFError) as error:
                raise ValueError(f"taskRoleStatusesCompressed is not gzip: {error}") from error
        return data


class Condition(Model):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str = ""
    message: str = ""
    last_transition_time: str


class FrameworkStatus(LifecycleStatus):
    attempt_status: FrameworkAttemptStatus
    # When the job was last started or resumed. Its deadline counts from here.
    active_time: OptionalText = ""
    observed_generation: Annotated[int, _OMIT_EMPTY] = 0
    conditions: Annotated[list[Condition], _OMIT_EMPTY] = Field(default_factory=list)
