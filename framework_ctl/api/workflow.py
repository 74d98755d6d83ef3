"""`argoproj.io/v1alpha1` Workflow, and the status that the controller writes.

A status may hold fields that Argo or a client wrote and that we don't read. They are kept as they are.
"""

import base64
import gzip
from enum import StrEnum
from typing import Annotated, Any, Literal

import orjson
from pydantic import ConfigDict, Field, model_validator

from framework_ctl.api.base import Model, ObjectMeta, Spec
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow_spec import WorkflowSpec
from states.attempt import AttemptState
from states.workflow import Phase

LaxPhase = Annotated[Phase, Field(strict=False)]


class NodeType(StrEnum):
    POD = "Pod"
    CONTAINER = "Container"
    STEPS = "Steps"
    STEP_GROUP = "StepGroup"
    DAG = "DAG"
    TASK_GROUP = "TaskGroup"
    RETRY = "Retry"
    SKIPPED = "Skipped"
    SUSPEND = "Suspend"
    HTTP = "HTTP"
    PLUGIN = "Plugin"


class Verdict(Model):
    phase: LaxPhase
    message: str = ""


class PodAttempt(Model):
    """Where an unfinished pod step is on the node machine.

    Argo's clients erase this when they write, and it is then worked out again from the pod.
    """

    state: AttemptState = Field(strict=False)
    since: str
    pod_uid: str | None = Field(None, alias="podUID")
    verdict: Verdict | None = None


class NodeFlag(Model):
    hooked: bool = False
    retried: bool = False


class MemoizationStatus(Model):
    hit: bool
    key: str
    cache_name: str


class Waiting(Model):
    # The lock that a node waits for.
    waiting: str = ""


class Holding(Model):
    """A semaphore with its holders, or a mutex with its holder."""

    semaphore: str = ""
    holders: list[str] | None = None
    mutex: str = ""
    holder: str = ""

    @property
    def lock(self) -> str:
        return self.semaphore or self.mutex

    @property
    def everyone(self) -> list[str]:
        return [self.holder] if self.holder else self.holders or []


class LockStatus(Model):
    holding: list[Holding] = Field(default_factory=list)
    waiting: list[Holding] = Field(default_factory=list)


class SynchronizationStatus(Model):
    semaphore: LockStatus | None = None
    mutex: LockStatus | None = None


class NodeStatus(Model):
    model_config = ConfigDict(extra="allow")

    id: str
    name: str
    display_name: str = ""
    type: NodeType = Field(strict=False)
    template_name: str = ""
    template_ref: JSON | None = None
    template_scope: str = ""
    phase: LaxPhase
    boundary_id: str = Field("", alias="boundaryID")
    message: str = ""
    started_at: str | None
    finished_at: str | None
    progress: str = ""
    pod_ip: str = Field("", alias="podIP")
    host_node_name: str = ""
    daemoned: bool | None = None
    node_flag: NodeFlag | None = None
    inputs: JSON | None = None
    outputs: JSON | None = None
    # What runs after this node; `boundaryID` says what contains it.
    children: list[str] | None = None
    outbound_nodes: list[str] | None = None
    memoization_status: MemoizationStatus | None = None
    synchronization_status: Waiting | None = None
    resources_duration: dict[str, int] | None = None
    task_result_synced: bool | None = None
    attempt: PodAttempt | None = None


class WorkflowStatus(Model):
    model_config = ConfigDict(extra="allow")

    phase: Literal["", "Pending", "Running", "Succeeded", "Failed", "Error"] = ""
    # Clients index these two without checking, so they are written even when null.
    started_at: str | None
    finished_at: str | None
    progress: str = ""
    message: str = ""
    nodes: dict[str, NodeStatus] = Field(default_factory=dict)
    outputs: JSON | None = None
    conditions: list[JSON] = Field(default_factory=list)
    resources_duration: dict[str, int] | None = None
    stored_templates: dict[str, JSON] = Field(default_factory=dict)
    stored_workflow_template_spec: JSON | None = None
    artifact_repository_ref: JSON | None = None
    persistent_volume_claims: list[JSON] | None = None
    synchronization: SynchronizationStatus | None = None
    # Ours: the values of the global parameters that come from ConfigMaps.
    parameters: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _read_any_form(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        times = {"startedAt": None, "finishedAt": None}
        data = times | {key: value for key, value in data.items() if value is not None}
        if data.get("offloadNodeStatusVersion"):
            raise ValueError("nodes that were offloaded to a database are not supported")
        packed = data.pop("compressedNodes", None)
        if packed and not data.get("nodes"):
            try:
                data["nodes"] = orjson.loads(gzip.decompress(base64.b64decode(packed)))
            except (OSError, EOFError, TypeError) as error:
                raise ValueError(f"compressedNodes is not gzip: {error}") from error
        if isinstance(nodes := data.get("nodes"), dict):
            data["nodes"] = {
                key: times | node if isinstance(node, dict) else node for key, node in nodes.items()
            }
        return data


class Workflow(Spec):
    api_version: Literal["argoproj.io/v1alpha1"] = "argoproj.io/v1alpha1"
    kind: Literal["Workflow"] = "Workflow"
    metadata: ObjectMeta
    spec: WorkflowSpec
    status: WorkflowStatus | None = None
