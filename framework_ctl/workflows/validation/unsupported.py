"""The parts of Argo's language that are refused by name, so that none is silently ignored."""

from framework_ctl.api.artifacts import ArtifactLocation
from framework_ctl.api.base import Spec
from framework_ctl.api.errors import Path, Problem
from framework_ctl.api.parsing import MAX_PROBLEMS
from framework_ctl.api.workflow_spec import (
    Mutex,
    SemaphoreRef,
    Template,
    WorkflowSpec,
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
    (WorkflowSpec, "executor"): "service accounts for the executor",
    (Template, "executor"): "service accounts for the executor",
}
_TABLE = Table(UNSUPPORTED)


def unsupported(model: Spec, path: Path) -> list[Problem]:
    """A field that is false or empty asks for nothing, and passes."""
    found = [(feature, at) for feature, value, at in _TABLE.matches(model, path) if value]
    return [Problem(at, f"{feature} are not supported") for feature, at in found[:MAX_PROBLEMS]]
