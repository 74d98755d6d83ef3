"""The parts of Argo's language that are refused by name, so that none is silently ignored."""

from framework_ctl.api.artifacts import ArtifactLocation
from framework_ctl.api.base import Spec
from framework_ctl.api.errors import Path, Problem
from framework_ctl.api.parsing import MAX_PROBLEMS
from framework_ctl.api.workflow_kinds import CronWorkflowSpec
from framework_ctl.api.workflow_spec import (
    Arguments,
    Inputs,
    Mutex,
    Outputs,
    SemaphoreRef,
    Template,
    ValueFrom,
    WorkflowSpec,
    WorkflowStep,
)
from framework_ctl.workflows.validation.walk import Table

UNSUPPORTED: dict[tuple[type[Spec], str], str] = {
    (Template, "plugin"): "plugin templates",
    (WorkflowSpec, "executor_plugins"): "executor plugins",
    (ArtifactLocation, "plugin"): "artifact plugins",
    (ArtifactLocation, "hdfs"): "HDFS artifacts",
    (ArtifactLocation, "oss"): "OSS artifacts",
    (ArtifactLocation, "artifactory"): "Artifactory artifacts",
    (SemaphoreRef, "database"): "database locks",
    (Mutex, "database"): "database locks",
    # Planned. Delete a line when its feature works.
    (Inputs, "artifacts"): "artifacts",
    (Outputs, "artifacts"): "artifacts",
    (Arguments, "artifacts"): "artifacts",
    (WorkflowSpec, "artifact_repository_ref"): "artifact repositories",
    (WorkflowSpec, "artifact_gc"): "artifact GC strategies",
    (WorkflowSpec, "archive_logs"): "archived logs",
    (Template, "archive_location"): "archive locations",
    (WorkflowStep, "template_ref"): "references to workflow templates",
    (WorkflowSpec, "workflow_template_ref"): "references to workflow templates",
    (Template, "suspend"): "suspend templates",
    (Template, "resource"): "resource templates",
    (Template, "data"): "data templates",
    (Template, "http"): "HTTP templates",
    (Template, "container_set"): "container sets",
    (WorkflowSpec, "workflow_metadata"): "workflow metadata settings",
    (WorkflowSpec, "executor"): "service accounts for the executor",
    (Template, "executor"): "service accounts for the executor",
    (WorkflowSpec, "synchronization"): "semaphores and mutexes",
    (Template, "synchronization"): "semaphores and mutexes",
    (WorkflowSpec, "metrics"): "custom metrics",
    (Template, "metrics"): "custom metrics",
    (WorkflowSpec, "volume_claim_templates"): "volume claim templates",
    (WorkflowSpec, "pod_disruption_budget"): "disruption budgets",
    (ValueFrom, "config_map_key_ref"): "parameters from ConfigMaps",
    (CronWorkflowSpec, "schedules"): "CronWorkflows",
    # End of the planned ones.
}
_TABLE = Table(UNSUPPORTED)


def unsupported(model: Spec, path: Path) -> list[Problem]:
    """A field that is false or empty asks for nothing, and passes."""
    found = [(feature, at) for feature, value, at in _TABLE.matches(model, path) if value]
    return [Problem(at, f"{feature} are not supported") for feature, at in found[:MAX_PROBLEMS]]
