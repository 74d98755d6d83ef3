"""Argo's kinds other than Workflow."""

from pydantic import Field

from framework_ctl.api.base import ObjectMeta, Spec
from framework_ctl.api.fields import empty
from framework_ctl.api.resources import JSON, WORKFLOW, Resource
from framework_ctl.api.workflow_spec import Outputs, WorkflowSpec

WORKFLOW_TEMPLATE = Resource(WORKFLOW.api_version, "WorkflowTemplate", "workflowtemplates")
CLUSTER_WORKFLOW_TEMPLATE = Resource(
    WORKFLOW.api_version, "ClusterWorkflowTemplate", "clusterworkflowtemplates", namespaced=False
)
CRON_WORKFLOW = Resource(WORKFLOW.api_version, "CronWorkflow", "cronworkflows")


class _Object(Spec):
    api_version: str = WORKFLOW.api_version
    metadata: ObjectMeta = empty()


class WorkflowTemplate(_Object):
    kind: str = WORKFLOW_TEMPLATE.kind
    spec: WorkflowSpec


class ClusterWorkflowTemplate(_Object):
    kind: str = CLUSTER_WORKFLOW_TEMPLATE.kind
    spec: WorkflowSpec


class StopStrategy(Spec):
    expression: str = ""


class CronWorkflowSpec(Spec):
    workflow_spec: WorkflowSpec
    schedules: list[str] = Field(default_factory=list)
    timezone: str = ""
    when: str = ""
    suspend: bool = False
    concurrency_policy: str = ""
    starting_deadline_seconds: int | None = None
    successful_jobs_history_limit: int | None = None
    failed_jobs_history_limit: int | None = None
    workflow_metadata: ObjectMeta | None = None
    stop_strategy: StopStrategy | None = None


class CronWorkflow(_Object):
    kind: str = CRON_WORKFLOW.kind
    spec: CronWorkflowSpec
    status: JSON | None = None


class WorkflowTaskResult(_Object):
    """What the executor reports for the node of the same name."""

    kind: str = "WorkflowTaskResult"
    phase: str = ""
    message: str = ""
    outputs: Outputs | None = None
    progress: str = ""
