"""The optional parts of a Framework's spec, which FrameworkController does not have."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from framework_ctl.api.base import Spec
from framework_ctl.api.names import DNS_LABEL

# Ten years: any longer time is a mistake.
MAX_SECONDS = 315_360_000
Seconds = Annotated[int, Field(ge=0, le=MAX_SECONDS)]
Timeout = Annotated[int, Field(ge=1, le=MAX_SECONDS)]
ObjectName = Annotated[str, Field(pattern=rf"^{DNS_LABEL}(\.{DNS_LABEL})*$", max_length=253)]
Word = Annotated[str, Field(min_length=1, max_length=316)]


class BackoffSpec(Spec):
    delay_sec: Timeout = Field(description="The wait before the first retry.")
    factor: float = Field(2, ge=1, le=100, description="Each wait is this many times the last; default 2.")
    max_delay_sec: Timeout | None = Field(
        None, description="The longest wait; default 3600, or delaySec if that is more."
    )
    jitter: float = Field(0, ge=0, le=1, description="The share of a wait that may be taken off at random.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_delay_sec is not None and self.max_delay_sec < self.delay_sec:
            raise ValueError(f"maxDelaySec {self.max_delay_sec} is less than delaySec {self.delay_sec}")
        return self


class ExitCodes(Spec):
    container_name: str = Field("", description="Default: any container.")
    operator: Literal["In", "NotIn"] = "In"
    values: list[Annotated[int, Field(ge=1, le=255)]] = Field(min_length=1, max_length=255)


class FailureRule(Spec):
    action: Literal["RetryTask", "RetryFramework", "FailTask", "FailFramework", "Count"]
    roles: list[str] = Field(default_factory=list, description="Default: all roles.")
    on_exit_codes: ExitCodes | None = None
    on_reasons: list[Word] = Field(
        default_factory=list,
        max_length=100,
        description="A pod's or container's reason, or a completion code's phrase.",
    )
    on_pod_conditions: list[Word] = Field(
        default_factory=list, max_length=100, description="Types of pod condition, one of which is True."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.on_exit_codes or self.on_reasons or self.on_pod_conditions):
            raise ValueError("needs onExitCodes, onReasons or onPodConditions")
        return self


class Dependency(Spec):
    name: str = Field(description="A role that is listed earlier.")
    status: Literal["Ready", "Complete"]


class TorchSpec(Spec):
    roles: list[str] = Field(
        default_factory=list, description="The roles whose tasks are nodes, in order of rank; default: all."
    )
    port: int = Field(29500, ge=1, le=65535, description="The master's port on a cluster; default 29500.")
    procs_per_node: int | None = Field(None, ge=1, le=1024, description="torchrun's --nproc-per-node.")


class PodGroupSpec(Spec):
    provider: Literal["SchedulerPlugins", "Volcano"]
    min_member: int | None = Field(
        None, ge=1, description="How many pods must fit before any is placed; default: all."
    )
    schedule_timeout_sec: Timeout | None = Field(None, description="SchedulerPlugins only.")
    queue: ObjectName | None = Field(None, description="Volcano only.")
    priority_class_name: ObjectName | None = Field(None, description="Volcano only.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        for field, value, provider in (
            ("scheduleTimeoutSec", self.schedule_timeout_sec, "SchedulerPlugins"),
            ("queue", self.queue, "Volcano"),
            ("priorityClassName", self.priority_class_name, "Volcano"),
        ):
            if value is not None and provider != self.provider:
                raise ValueError(f"{field} is for the provider {provider} only")
        return self
