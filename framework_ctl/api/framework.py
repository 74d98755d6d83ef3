"""`frameworkcontroller.microsoft.com/v1`: what users write."""

from typing import Literal, Self

from pydantic import Field, model_validator

from framework_ctl.api.base import ObjectMeta, Spec
from framework_ctl.api.framework_options import (
    BackoffSpec,
    Dependency,
    FailureRule,
    PodGroupSpec,
    Seconds,
    Timeout,
    TorchSpec,
)
from framework_ctl.api.framework_status import FrameworkStatus
from framework_ctl.api.parsing import suggest
from framework_ctl.api.resources import JSON

MAX_TASKS_IN_ROLE = 10_000
MAX_TASKS = 15_000
# A host name, `<role>-<index>`, has 63 characters at most.
_MAX_HOST_ROLE = 58


class RetryPolicySpec(Spec):
    fancy_retry_policy: bool = Field(
        False, description="Always retry transient failures, at no cost, and never retry permanent ones."
    )
    max_retry_count: int = Field(
        0, ge=-2, description="Retries after a failure; -1 is unlimited, and -2 retries successes too."
    )
    backoff: BackoffSpec | None = Field(None, description="Waits between retries.")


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
    depends_on: list[Dependency] = Field(
        default_factory=list, description="The role gets no pods until these hold."
    )
    task: TaskSpec

    @property
    def pod_spec(self) -> JSON:
        """Empty if the template is malformed, which is the API server's to say."""
        spec = self.task.pod.get("spec")
        return spec if isinstance(spec, dict) else {}


class FrameworkSpec(Spec):
    description: str = ""
    execution_type: Literal["Create", "Start", "Stop"] = "Start"
    retry_policy: RetryPolicySpec = Field(default_factory=RetryPolicySpec)
    task_roles: list[TaskRoleSpec] = Field(default_factory=list)
    suspend: bool = Field(False, description="Release the pods, and start afresh when this is false again.")
    failure_rules: list[FailureRule] = Field(
        default_factory=list,
        max_length=100,
        description="What a task's failure leads to; the first match wins.",
    )
    active_deadline_sec: Timeout | None = Field(
        None, description="Fail for good this long after the start, or the last resumption."
    )
    pending_timeout_sec: Timeout | None = Field(
        None, description="Fail a task whose pod has not started in this time."
    )
    completed_retain_sec: Seconds | None = Field(
        None, description="Delete the Framework this long after it completes."
    )
    service: bool = Field(False, description="Give each task the DNS name <role>-<index>.<framework>.")
    torch: TorchSpec | None = Field(None, description="Set torchrun's variables. It implies `service`.")
    pod_group: PodGroupSpec | None = Field(
        None, description="Have the pods scheduled all together or not at all."
    )

    @property
    def has_service(self) -> bool:
        return self.service or self.torch is not None

    @property
    def torch_roles(self) -> list[TaskRoleSpec]:
        """In order of rank."""
        if self.torch is None:
            return []
        by_name = {role.name: role for role in self.task_roles}
        return [by_name[name] for name in self.torch.roles or by_name]

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        names: set[str] = set()
        for role in self.task_roles:
            if role.name in names:
                raise ValueError(f"two task roles are named {role.name!r}")
            for needed in role.depends_on:
                if needed.name not in names:
                    raise ValueError(
                        f"role {role.name!r} depends on {needed.name!r}, which is not a role listed before it"
                        + suggest(needed.name, names)
                    )
            names.add(role.name)
        if (total := sum(role.task_number for role in self.task_roles)) > MAX_TASKS:
            raise ValueError(f"{total} tasks in all is over the limit of {MAX_TASKS}")
        for index, rule in enumerate(self.failure_rules):
            self._check_rule(f"failureRules[{index}]", rule)
        if self.has_service:
            self._check_hosts()
        if self.torch:
            self._check_torch(self.torch)
        return self

    def _named_roles(self, field: str, names: list[str]) -> list[TaskRoleSpec]:
        """All roles, if none is named."""
        known = {role.name: role for role in self.task_roles}
        for name in names:
            if name not in known:
                raise ValueError(f"{field}: there is no role {name!r}{suggest(name, known)}")
        if len(set(names)) < len(names):
            raise ValueError(f"{field}: a role is named twice")
        return [known[name] for name in names or known]

    def _check_rule(self, field: str, rule: FailureRule) -> None:
        roles = self._named_roles(f"{field}.roles", rule.roles)
        if wanted := rule.on_exit_codes and rule.on_exit_codes.container_name:
            groups = [role.pod_spec.get(key) for role in roles for key in ("initContainers", "containers")]
            containers = [each for group in groups if isinstance(group, list) for each in group]
            known = [str(each.get("name")) for each in containers if isinstance(each, dict)]
            if wanted not in known:
                raise ValueError(f"{field}: its roles have no container {wanted!r}{suggest(wanted, known)}")

    def _check_hosts(self) -> None:
        for role in self.task_roles:
            if len(role.name) > _MAX_HOST_ROLE:
                raise ValueError(
                    f"role {role.name!r} is too long for a DNS name: the limit is {_MAX_HOST_ROLE} characters"
                )
            for key in ("hostname", "subdomain"):
                if role.pod_spec.get(key):
                    raise ValueError(
                        f"role {role.name!r} sets its pods' {key}, which `service` and `torch` do"
                    )

    def _check_torch(self, torch: TorchSpec) -> None:
        nodes = {role.name for role in self._named_roles("torch.roles", torch.roles)}
        # For each role, a training role that must have ended before it starts.
        after: dict[str, str] = {}
        for role in self.task_roles:
            for needed in role.depends_on:
                if needed.status == "Complete" and needed.name in nodes:
                    after[role.name] = needed.name
                elif needed.name in after:
                    after[role.name] = after[needed.name]
            if role.name in nodes and role.name in after:
                raise ValueError(
                    f"torch: role {role.name!r} starts after {after[role.name]!r} is complete, so they"
                    " can't train together; list the training roles in torch.roles"
                )


class Framework(Spec):
    api_version: Literal["frameworkcontroller.microsoft.com/v1"] = "frameworkcontroller.microsoft.com/v1"
    kind: Literal["Framework"] = "Framework"
    metadata: ObjectMeta
    spec: FrameworkSpec
    status: FrameworkStatus | None = None
