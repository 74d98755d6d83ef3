"""What all parts of one Workflow's sync share, and what describes one template's invocation."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from framework_ctl.api.config import Config
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow import NodeFlag, NodeStatus
from framework_ctl.api.workflow_spec import Template, WorkflowStep
from framework_ctl.expressions.scope import Scope
from framework_ctl.nodes.plan import Plan
from framework_ctl.nodes.sighting import Seen
from framework_ctl.workflows import names
from framework_ctl.workflows.graph import Graph
from framework_ctl.workflows.job import WorkflowJob
from framework_ctl.workflows.memo import MemoCaches
from framework_ctl.workflows.scopes import Globals, Layer, own_variables

if TYPE_CHECKING:
    from framework_ctl.workflows.pod_step import PodStep


class Limit(NamedTuple):
    """When what is still running is stopped, and the message that it then gets."""

    at: float
    message: str


def earliest(*limits: Limit | None) -> Limit | None:
    return min(filter(None, limits), default=None)


class Run:
    def __init__(
        self,
        plan: Plan[WorkflowJob],
        seen: Seen,
        config: Config,
        execute: Callable[[Run, Call], NodeStatus | None],
    ) -> None:
        self.plan = plan
        self.job = job = plan.job
        self.seen = seen
        self.config = config
        self._execute = execute
        self.graph = Graph(job.meta.name, job.status.nodes, plan)
        self.globals = Globals(job, plan.now)
        self.memo = MemoCaches(plan, seen)
        self.run_number = job.run_number
        # The pod nodes that were unfinished when this sync began, or that it added.
        self.steps: dict[str, PodStep] = {}
        # The unfinished nodes that the current walk has reached.
        self.visited: set[str] = set()
        # Whether a limit on parallelism held a node back in the current walk.
        self.held_back = False
        self.paused = bool(job.spec.suspend or job.meta.deletion_timestamp)

    def execute(self, call: Call) -> NodeStatus | None:
        """Advances the call's node as far as it can go. None means that it can't be made yet."""
        return self._execute(self, call)

    def pod_name(self, node_id: str, template: str) -> str:
        meta = self.job.meta
        return names.pod_name(meta.name, template, node_id, meta.annotations.get(names.POD_NAME_FORMAT, "v2"))

    def halted(self, call: Call) -> str:
        """Why nothing under this call may go on; empty if it may."""
        shutdown = self.job.spec.shutdown
        if shutdown == "Terminate" or (shutdown and not call.exit_handler):
            return f"workflow shutdown with strategy:  {shutdown}"
        return call.limit.message if call.limit and self.plan.due(call.limit.at) else ""


@dataclass(slots=True)
class Call:
    """A step, task, hook or attempt that invokes a template."""

    name: str
    step: WorkflowStep
    # Where the arguments are read.
    scope: Scope
    # The steps or DAG that it is in.
    boundary: Frame | None = None
    # The nodes that it hangs under; called only if its own is added.
    parents: Callable[[], Iterable[str]] = tuple
    # Such as `retries` and `steps.name`.
    variables: dict[str, str] = field(default_factory=dict)
    flag: NodeFlag | None = None
    exit_handler: bool = False
    limit: Limit | None = None
    # Hosts on which earlier attempts failed.
    avoid_hosts: tuple[str, ...] = ()

    @property
    def is_attempt(self) -> bool:
        return bool(self.flag and self.flag.retried)


class Frame:
    """A template, running as one node."""

    def __init__(self, run: Run, call: Call, template: Template, node_id: str) -> None:
        self.run = run
        self.call = call
        self.template = template
        self.node_id = node_id
        self.depth: int = call.boundary.depth + 1 if call.boundary else 1

    @property
    def node(self) -> NodeStatus:
        return self.run.graph[self.node_id]

    @cached_property
    def identity(self) -> dict[str, str]:
        """The variables that don't depend on the inputs."""
        return {
            "node.name": self.call.name,
            "pod.name": self.run.pod_name(self.node_id, self.template.name),
            "seed()": f"{self.run.job.meta.uid}/{self.call.name}",
            **self.call.variables,
        }

    def scope_with(self, inputs: JSON | None) -> Scope:
        return Layer(self.identity | own_variables(self.template, inputs), self.run.globals)

    @cached_property
    def scope(self) -> Scope:
        return self.scope_with(self.node.inputs)

    @property
    def closed(self) -> bool:
        """Whether nothing new may start in these steps or this DAG."""
        failed = self.run.graph.unsuccessful[self.node_id]
        return bool(failed and (self.template.fail_fast or self.run.halted(self.call)))

    @property
    def why_closed(self) -> str:
        return self.run.halted(self.call) or "template has failed or errored children and failFast enabled"
