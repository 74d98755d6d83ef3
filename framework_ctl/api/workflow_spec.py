"""What a user writes in an Argo workflow, under Argo's type names.

Defaults are Go's zero values, and None where Go has a pointer. Which values make sense together is left
to `framework_ctl.workflows.validation`, because almost any string may hold a {{tag}}.
"""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from framework_ctl.api.artifacts import (
    Artifact,
    ArtifactLocation,
    ArtifactRepositoryRef,
    WorkflowLevelArtifactGC,
)
from framework_ctl.api.artifacts import Metadata as Metadata
from framework_ctl.api.base import ObjectMeta, Spec
from framework_ctl.api.fields import (
    Affinity,
    AnyString,
    ConfigMapKeySelector,
    Container,
    HostAlias,
    IntOrString,
    Kubernetes,
    LabelSelector,
    LocalObjectReference,
    PersistentVolumeClaim,
    PodDisruptionBudgetSpec,
    PodDNSConfig,
    PodResourceClaim,
    PodSecurityContext,
    ResourceRequirements,
    SecretKeySelector,
    Toleration,
    Volume,
    VolumeMount,
    empty,
)
from framework_ctl.api.resources import JSON

ScriptTemplate = Annotated[JSON, Kubernetes("Container", (("source", "str"),))]
UserContainer = Annotated[JSON, Kubernetes("Container", (("mirrorVolumeMounts", "bool"),))]
ContainerNode = Annotated[JSON, Kubernetes("Container", (("dependencies", "[]str"),))]


class SuppliedValueFrom(Spec):
    pass


class ValueFrom(Spec):
    path: str = ""
    json_path: str = ""
    jq_filter: str = ""
    event: str = ""
    parameter: str = ""
    supplied: SuppliedValueFrom | None = None
    config_map_key_ref: ConfigMapKeySelector | None = None
    default: AnyString | None = None
    expression: str = ""


class Parameter(Spec):
    name: str = ""
    default: AnyString | None = None
    value: AnyString | None = None
    value_from: ValueFrom | None = None
    global_name: str = ""
    enum: list[AnyString] = Field(default_factory=list)
    description: AnyString | None = None


class Inputs(Spec):
    parameters: list[Parameter] = Field(default_factory=list)
    artifacts: list[Artifact] = Field(default_factory=list)


class Outputs(Spec):
    parameters: list[Parameter] = Field(default_factory=list)
    artifacts: list[Artifact] = Field(default_factory=list)
    result: str | None = None
    exit_code: str | None = None


class Arguments(Spec):
    parameters: list[Parameter] = Field(default_factory=list)
    artifacts: list[Artifact] = Field(default_factory=list)


class Backoff(Spec):
    duration: str = ""
    factor: IntOrString | None = None
    max_duration: str = ""
    cap: str = ""


class RetryNodeAntiAffinity(Spec):
    pass


class RetryAffinity(Spec):
    node_anti_affinity: RetryNodeAntiAffinity | None = None


class RetryStrategy(Spec):
    limit: IntOrString | None = None
    retry_policy: str = ""
    backoff: Backoff | None = None
    affinity: RetryAffinity | None = None
    expression: str = ""


class Cache(Spec):
    config_map: LocalObjectReference | None = None


class Memoize(Spec):
    key: str = ""
    cache: Cache | None = None
    max_age: str = ""


class SyncDatabaseRef(Spec):
    key: str = ""


class SemaphoreRef(Spec):
    config_map_key_ref: ConfigMapKeySelector | None = None
    namespace: str = ""
    database: SyncDatabaseRef | None = None


class Mutex(Spec):
    name: str = ""
    namespace: str = ""
    database: bool = False


class Synchronization(Spec):
    semaphores: list[SemaphoreRef] = Field(default_factory=list)
    mutexes: list[Mutex] = Field(default_factory=list)


class MetricLabel(Spec):
    key: str = ""
    value: str = ""


class Gauge(Spec):
    value: str = ""
    realtime: bool | None = None
    operation: str = ""


class Histogram(Spec):
    value: str = ""
    buckets: list[float] = Field(default_factory=list)


class Counter(Spec):
    value: str = ""


class Prometheus(Spec):
    name: str = ""
    labels: list[MetricLabel] = Field(default_factory=list)
    help: str = ""
    when: str = ""
    gauge: Gauge | None = None
    histogram: Histogram | None = None
    counter: Counter | None = None


class Metrics(Spec):
    prometheus: list[Prometheus] = Field(default_factory=list)


class TemplateRef(Spec):
    name: str = ""
    template: str = ""
    cluster_scope: bool = False


class LifecycleHook(Spec):
    template: str = ""
    arguments: Arguments = empty()
    template_ref: TemplateRef | None = None
    expression: str = ""


class Sequence(Spec):
    count: IntOrString | None = None
    start: IntOrString | None = None
    end: IntOrString | None = None
    format: str = ""

    def numbers(self, read: Callable[[int | str, str], int]) -> range:
        """`read` is given each field's value and name, and returns its number."""
        start = read(self.start or 0, "start")
        if self.end is None:
            return range(start, start + read(self.count or 0, "count"))
        end = read(self.end, "end")
        return range(start, end + 1) if start <= end else range(start, end - 1, -1)


class ContinueOn(Spec):
    error: bool = False
    failed: bool = False


class _HoldsTemplates(Spec):
    @classmethod
    def model_rebuild(cls, **options: Any) -> bool | None:
        """pydantic reuses a model that is built. Otherwise each holder would build all of `Template` anew."""
        Template.model_rebuild()
        return super().model_rebuild(**options)


class WorkflowStep(_HoldsTemplates):
    name: str = ""
    template: str = ""
    inline: Template | None = None
    arguments: Arguments = empty()
    template_ref: TemplateRef | None = None
    with_items: list[Any] = Field(default_factory=list)
    with_param: str = ""
    with_sequence: Sequence | None = None
    when: str = ""
    continue_on: ContinueOn | None = None
    on_exit: str = ""
    hooks: dict[str, LifecycleHook] = Field(default_factory=dict)


class DAGTask(WorkflowStep):
    dependencies: list[str] = Field(default_factory=list)
    depends: str = ""


class DAGTemplate(Spec):
    target: str = ""
    tasks: list[DAGTask] = Field(default_factory=list)
    fail_fast: bool | None = None


class ContainerSetRetryStrategy(Spec):
    duration: str = ""
    retries: IntOrString | None = None


class ContainerSetTemplate(Spec):
    containers: list[ContainerNode] = Field(default_factory=list)
    volume_mounts: list[VolumeMount] = Field(default_factory=list)
    retry_strategy: ContainerSetRetryStrategy | None = None


class ManifestFrom(Spec):
    artifact: Artifact | None = None


class ResourceTemplate(Spec):
    action: str = ""
    merge_strategy: str = ""
    manifest: str = ""
    manifest_from: ManifestFrom | None = None
    set_owner_reference: bool = False
    success_condition: str = ""
    failure_condition: str = ""
    flags: list[str] = Field(default_factory=list)


class SuspendTemplate(Spec):
    duration: str = ""


class ArtifactPaths(Artifact):
    pass


class DataSource(Spec):
    artifact_paths: ArtifactPaths | None = None


class TransformationStep(Spec):
    expression: str = ""


class Data(Spec):
    source: DataSource = empty()
    transformation: list[TransformationStep] = Field(default_factory=list)


class HTTPHeaderSource(Spec):
    secret_key_ref: SecretKeySelector | None = None


class HTTPHeader(Spec):
    name: str = ""
    value: str = ""
    value_from: HTTPHeaderSource | None = None


class HTTPBodySource(Spec):
    bytes: str = ""


class HTTP(Spec):
    method: str = ""
    url: str = ""
    headers: list[HTTPHeader] = Field(default_factory=list)
    timeout_seconds: int | None = None
    success_condition: str = ""
    body: str = ""
    body_from: HTTPBodySource | None = None
    insecure_skip_verify: bool = False


class ExecutorConfig(Spec):
    service_account_name: str = ""


class Template(Spec):
    name: str = ""
    inputs: Inputs = empty()
    outputs: Outputs = empty()
    node_selector: dict[str, str] = Field(default_factory=dict)
    affinity: Affinity | None = None
    metadata: Metadata = empty()
    daemon: bool | None = None
    steps: list[list[WorkflowStep]] = Field(default_factory=list)
    container: Container | None = None
    container_set: ContainerSetTemplate | None = None
    script: ScriptTemplate | None = None
    resource: ResourceTemplate | None = None
    dag: DAGTemplate | None = None
    suspend: SuspendTemplate | None = None
    data: Data | None = None
    http: HTTP | None = None
    # Checked against `FrameworkTemplate` once its tags have values.
    framework: JSON | None = None
    plugin: JSON | None = None
    volumes: list[Volume] = Field(default_factory=list)
    init_containers: list[UserContainer] = Field(default_factory=list)
    sidecars: list[UserContainer] = Field(default_factory=list)
    archive_location: ArtifactLocation | None = None
    active_deadline_seconds: IntOrString | None = None
    retry_strategy: RetryStrategy | None = None
    parallelism: int | None = None
    fail_fast: bool | None = None
    tolerations: list[Toleration] = Field(default_factory=list)
    scheduler_name: str = ""
    priority_class_name: str = ""
    service_account_name: str = ""
    automount_service_account_token: bool | None = None
    executor: ExecutorConfig | None = None
    host_aliases: list[HostAlias] = Field(default_factory=list)
    security_context: PodSecurityContext | None = None
    pod_spec_patch: str = ""
    metrics: Metrics | None = None
    synchronization: Synchronization | None = None
    memoize: Memoize | None = None
    timeout: str = ""
    annotations: dict[str, str] = Field(default_factory=dict)
    pending_timeout: str = ""
    pod_resources: ResourceRequirements | None = None
    resource_claims: list[PodResourceClaim] = Field(default_factory=list)

    @property
    def framework_body(self) -> Any:
        """Argo's clients drop `framework` when they rewrite a Workflow, but keep `plugin.framework`."""
        return (self.plugin or {}).get("framework") if self.framework is None else self.framework


class TTLStrategy(Spec):
    seconds_after_completion: int | None = None
    seconds_after_success: int | None = None
    seconds_after_failure: int | None = None


class PodGC(Spec):
    strategy: str = ""
    label_selector: LabelSelector | None = None
    delete_delay_duration: str = ""


class VolumeClaimGC(Spec):
    strategy: str = ""


class WorkflowTemplateRef(Spec):
    name: str = ""
    cluster_scope: bool = False


class LabelValueFrom(Spec):
    expression: str = ""


class WorkflowMetadata(Spec):
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    labels_from: dict[str, LabelValueFrom] = Field(default_factory=dict)


class ExecutorPluginSidecar(Spec):
    automount_service_account_token: bool = False
    container: Container = Field(default_factory=dict)


class ExecutorPluginSpec(Spec):
    sidecar: ExecutorPluginSidecar = empty()


class ExecutorPlugin(Spec):
    metadata: ObjectMeta = empty()
    spec: ExecutorPluginSpec = empty()


class WorkflowSpec(_HoldsTemplates):
    templates: list[Template] = Field(default_factory=list)
    entrypoint: str = ""
    arguments: Arguments = empty()
    service_account_name: str = ""
    automount_service_account_token: bool | None = None
    executor: ExecutorConfig | None = None
    volumes: list[Volume] = Field(default_factory=list)
    volume_claim_templates: list[PersistentVolumeClaim] = Field(default_factory=list)
    parallelism: int | None = None
    artifact_repository_ref: ArtifactRepositoryRef | None = None
    suspend: bool | None = None
    node_selector: dict[str, str] = Field(default_factory=dict)
    affinity: Affinity | None = None
    tolerations: list[Toleration] = Field(default_factory=list)
    image_pull_secrets: list[LocalObjectReference] = Field(default_factory=list)
    host_network: bool | None = None
    dns_policy: str | None = None
    dns_config: PodDNSConfig | None = None
    on_exit: str = ""
    ttl_strategy: TTLStrategy | None = None
    active_deadline_seconds: int | None = None
    priority: int | None = None
    scheduler_name: str = ""
    pod_gc: PodGC | None = Field(default=None, alias="podGC")
    pod_priority_class_name: str = ""
    host_aliases: list[HostAlias] = Field(default_factory=list)
    security_context: PodSecurityContext | None = None
    pod_spec_patch: str = ""
    pod_disruption_budget: PodDisruptionBudgetSpec | None = None
    metrics: Metrics | None = None
    shutdown: str = ""
    workflow_template_ref: WorkflowTemplateRef | None = None
    synchronization: Synchronization | None = None
    volume_claim_gc: VolumeClaimGC | None = Field(default=None, alias="volumeClaimGC")
    retry_strategy: RetryStrategy | None = None
    pod_metadata: Metadata | None = None
    template_defaults: Template | None = None
    archive_logs: bool | None = None
    hooks: dict[str, LifecycleHook] = Field(default_factory=dict)
    workflow_metadata: WorkflowMetadata | None = None
    artifact_gc: WorkflowLevelArtifactGC | None = Field(default=None, alias="artifactGC")
    executor_plugins: list[ExecutorPlugin] = Field(default_factory=list)
    pod_resources: ResourceRequirements | None = None
    resource_claims: list[PodResourceClaim] = Field(default_factory=list)
