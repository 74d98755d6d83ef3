"""The controller's configuration."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator
lazy import re2

from framework_ctl.api.artifacts import ArtifactRepository
from framework_ctl.api.base import Spec
from framework_ctl.api.executor import ExecutorSettings
from framework_ctl.api.resources import JSON, Propagation
from framework_ctl.api.workflow_spec import Metadata, WorkflowSpec


def _check_regex(pattern: str) -> str:
    quiet = re2.Options()
    quiet.log_errors = False
    try:
        re2.compile(pattern, quiet)
    except re2.error as error:
        raise ValueError(f"not an RE2 regular expression: {error.args[0].decode()}") from error
    return pattern


Regex = Annotated[str, AfterValidator(_check_regex)]


class IntRange(Spec):
    min: int | None = None
    max: int | None = None


class ContainerPattern(Spec):
    name_regex: Regex | None = None
    reason_regex: Regex | None = None
    message_regex: Regex | None = None
    signal_range: IntRange | None = None
    code_range: IntRange | None = None


class PodPattern(Spec):
    name_regex: Regex | None = None
    reason_regex: Regex | None = None
    message_regex: Regex | None = None
    containers: list[ContainerPattern] = Field(default_factory=list)


class FailureType(Spec):
    name: Literal["Failed"] = "Failed"
    attributes: list[Literal["Transient", "Permanent", "Conflict"]] = Field(default_factory=list)


class PodFailure(Spec):
    """A completion code for the failed pods that match any of the patterns."""

    code: int
    phrase: str = ""
    type: FailureType = Field(default_factory=FailureType)
    pod_patterns: list[PodPattern] = Field(min_length=1)


class FrameworkSnapshots(Spec):
    on_framework_retry: bool | None = None
    on_framework_deletion: bool | None = None


class TaskSnapshots(Spec):
    on_task_retry: bool | None = None
    on_task_deletion: bool | None = None


class PodSnapshots(Spec):
    on_pod_deletion: bool | None = None


class LogObjectSnapshot(Spec):
    framework: FrameworkSnapshots = Field(default_factory=FrameworkSnapshots)
    task: TaskSnapshots = Field(default_factory=TaskSnapshots)
    pod: PodSnapshots = Field(default_factory=PodSnapshots)

    def spelt_out(self, default: bool) -> dict[str, dict[str, bool]]:
        return {
            name: {key: default if on is None else on for key, on in group.items()}
            for name, group in self.model_dump().items()
        }

    def triggers(self, default: bool) -> set[str]:
        """Those that are on, as the log spells them."""
        groups = self.spelt_out(default).values()
        return {f"O{key[1:]}" for group in groups for key, on in group.items() if on}


def _refused(why: str) -> AfterValidator:
    def check(value: object) -> object:
        if value:
            raise ValueError(f"not supported: {why}")
        return value

    return AfterValidator(check)


_NO_ADDRESS = _refused("put the address in a kubeconfig, and name that in kubeConfigFilePath")
_NO_CRD_CHECK = _refused("`framework-ctl install` defines the resources and waits for them; remove this key")


class WorkflowDefaults(Spec):
    metadata: Metadata = Field(default_factory=Metadata)
    spec: WorkflowSpec | None = None


class WorkflowRestrictions(Spec):
    # A running Workflow keeps to the template that it stored, so the two are the same.
    template_referencing: Literal["", "Strict", "Secure"] = ""


JobKind = Literal["Framework", "Workflow", "CronWorkflow"]


class Config(Spec):
    kinds: list[JobKind] | None = Field(
        None, min_length=1, description="What to run. If unset: all, but with `instanceID` no Frameworks."
    )
    ignore_controllers: list[str] = Field(
        default_factory=list,
        description="Patterns for the `namespace/name` of other controllers that are known not to compete.",
    )
    worker_number: int = Field(16, ge=1, description="How many jobs are synced at once.")
    max_requests_in_flight: int = Field(32, ge=1, description="How many API requests are sent at once.")
    resync_period_sec: int = Field(
        1200, ge=0, description="How often all unfinished jobs are synced without cause; 0 is never."
    )
    watch_stall_sec: int = Field(
        180, ge=90, description="How long a watch may fail or hang before the health checks fail."
    )
    max_custom_series: int = Field(
        10_000, ge=0, description="How many series of the metrics that Workflows define are kept."
    )
    lease_duration_sec: int = Field(15, ge=1, description="How long a standby waits for a silent leader.")
    object_local_cache_creation_timeout_sec: int = Field(
        300, ge=1, description="How long a created pod or ConfigMap may take to reach the cache."
    )
    framework_completed_retain_sec: int = Field(
        30 * 24 * 3600, ge=0, description="How long a completed Framework is kept."
    )
    framework_min_retry_delay_sec_for_transient_conflict_failed: int = Field(
        60, ge=0, description="The shortest random delay before a Framework's retry after a conflict."
    )
    framework_max_retry_delay_sec_for_transient_conflict_failed: int = Field(
        900, ge=0, description="The longest such delay."
    )
    pod_failure_spec: list[PodFailure] = Field(
        default_factory=list, description="Completion codes for failed pods; the first match wins."
    )
    large_framework_compression: bool = Field(
        True, description="Compress task statuses from 700 KiB; if false, only when they would not fit."
    )
    log_object_snapshot: LogObjectSnapshot = Field(
        default_factory=LogObjectSnapshot, description="When to log whole objects, secrets in pod specs too."
    )
    kube_config_file_path: str = Field("", description="The kubeconfig, if `--kubeconfig` names none.")
    kube_client_qps: float | None = Field(None, gt=0, le=10_000, description="The most requests a second.")
    kube_client_burst: int | None = Field(
        None, ge=0, le=10_000, description="How many requests may go at once above that rate."
    )
    kube_api_server_address: Annotated[str, _NO_ADDRESS] = Field("", description="Refused.")
    crd_established_check_interval_sec: Annotated[int, _NO_CRD_CHECK] = Field(0, description="Refused.")
    crd_established_check_timeout_sec: Annotated[int, _NO_CRD_CHECK] = Field(0, description="Refused.")
    instance_id: str = Field(
        "",
        alias="instanceID",
        pattern=r"^([a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?)?$",
        description="Run only the Workflows labelled with this ID; if empty, only those with none.",
    )
    namespace: str = Field("", description="The one namespace to manage, if `--namespace` names none.")
    main_container: JSON = Field(
        default_factory=dict, description="Values for what a step's own container leaves out."
    )
    workflow_defaults: WorkflowDefaults = Field(
        default_factory=WorkflowDefaults, description="Values for what a Workflow leaves out."
    )
    workflow_restrictions: WorkflowRestrictions = Field(
        default_factory=WorkflowRestrictions,
        description="Whether Workflows must come from workflow templates.",
    )
    parallelism: int = Field(0, ge=0, description="How many Workflows run at once; 0 is any number.")
    namespace_parallelism: int = Field(0, ge=0, description="The same, in each namespace.")
    artifact_repository: ArtifactRepository = Field(
        default_factory=ArtifactRepository,
        description="Where artifacts go, unless a namespace has its own place.",
    )
    task_result_timeout_sec: int = Field(
        300, ge=1, description="How long a step's outputs may take to arrive after its pod has succeeded."
    )
    ttl_propagation_policy: Propagation = Field(
        "Background", description="How a Workflow is deleted when its TTL has passed."
    )
    executor: ExecutorSettings = Field(default_factory=ExecutorSettings, description="What steps' pods get.")

    @property
    def chosen_kinds(self) -> list[JobKind]:
        """Frameworks have no instance ID, so every instance would run the same ones."""
        usual: list[JobKind] = ["Workflow", "CronWorkflow"]
        return list(dict.fromkeys(self.kinds or (usual if self.instance_id else ["Framework", *usual])))

    @property
    def rate_limit(self) -> tuple[float, int] | None:
        """Requests a second, and the burst. With only one of them set, the other is FrameworkController's."""
        qps, burst = self.kube_client_qps, self.kube_client_burst
        return None if qps is None and burst is None else (qps or 80, 120 if burst is None else burst)

    @property
    def conflict_delay(self) -> tuple[int, int]:
        return (
            self.framework_min_retry_delay_sec_for_transient_conflict_failed,
            self.framework_max_retry_delay_sec_for_transient_conflict_failed,
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.conflict_delay[0] > self.conflict_delay[1]:
            raise ValueError("frameworkMinRetryDelaySecForTransientConflictFailed is above its maximum")
        if not re.fullmatch(r"([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)?", self.namespace):
            raise ValueError(f"namespace: no namespace can be named {self.namespace!r}")
        codes: set[int] = set()
        for failure in self.pod_failure_spec:
            if -999 <= failure.code <= 0 or 200 <= failure.code <= 219:
                raise ValueError(f"podFailureSpec code {failure.code} is reserved (-999 to 0, 200 to 219)")
            if failure.code in codes:
                raise ValueError(f"podFailureSpec has code {failure.code} twice")
            codes.add(failure.code)
        return self
