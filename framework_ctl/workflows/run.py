"""What all parts of one Workflow's sync share, and what describes one template's invocation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from framework_ctl.api.config import Config
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow import NodeFlag, NodeStatus
from framework_ctl.api.workflow_spec import WorkflowStep
from framework_ctl.expressions.scope import Scope
from framework_ctl.nodes.plan import Plan
from framework_ctl.nodes.sighting import Seen
from framework_ctl.workflows import names
from framework_ctl.workflows.graph import Graph
from framework_ctl.workflows.job import WorkflowJob
from framework_ctl.workflows.ledger import Ledger
from framework_ctl.workflows.locks import Locks
from framework_ctl.workflows.lookups import Lookups
from framework_ctl.workflows.memo import MemoCaches
from framework_ctl.workflows.scopes import Globals, Layer, own_variables
from framework_ctl.workflows.templates import Library, Resolved
lazy from framework_ctl.workflows.pod_step import PodStep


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
        lookups: Lookups,
        ledger: Ledger,
        execute: Callable[[Run, Call], NodeStatus | None],
    ) -> None:
        self.plan = plan
        self.job = job = plan.job
        self.seen = seen
        self.config = config
        self.lookups = lookups
        self._execute = execute
        self.graph = Graph(job.meta.name, job.status.nodes, plan)
        self.globals = Globals(job, plan.now)
        self.library = Library(job, lookups)
        self.locks = Locks(job, plan, ledger, lookups)
        self.memo = MemoCaches(plan, seen, lookups)
        self.run_number = job.run_number
        self.shutdown = "Terminate" if job.meta.deletion_timestamp else job.spec.shutdown
        # No new node is made, and no pod.
        self.paused = bool(job.spec.suspend)
        # What the Workflow as a whole waits for.
        self.message = ""
        # The pod nodes that were unfinished when this sync began, or that it added.
        self.steps: dict[str, PodStep] = {}
        # The unfinished nodes that the current walk has reached, and whether it had to leave some out.
        self.visited: set[str] = set()
        self.partial = False
        # Whether a limit or a lock held a node back in the current walk.
        self.held_back = False
        # How many items of loops the current walk has come across.
        self.loop_items = 0

    def home_of(self, call: Call) -> str:
        return call.boundary.home if call.boundary else self.library.local

    def execute(self, call: Call) -> NodeStatus | None:
        """Advances the call's node as far as it can go. None means that it can't be made yet."""
        return self._execute(self, call)

    def pod_name(self, node_id: str, template: str) -> str:
        meta = self.job.meta
        return names.pod_name(meta.name, template, node_id, meta.annotations.get(names.POD_NAME_FORMAT, "v2"))

    def halted(self, call: Call) -> str:
        """Why nothing under this call may go on; empty if it may."""
        shutdown = self.shutdown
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

    def __init__(self, run: Run, call: Call, resolved: Resolved, node_id: str) -> None:
        self.run = run
        self.call = call
        self.template, self.home = resolved
        self.node_id = node_id
        self.depth: int = call.boundary.depth + 1 if call.boundary else 1

    @property
    def node(self) -> NodeStatus:
        return self.run.graph[self.node_id]

    @cached_property
    def identity(self) -> dict[str, object]:
        """The variables that don't depend on the inputs."""
        return {
            "node.name": self.call.name,
            "pod.name": self.run.pod_name(self.node_id, "" if self.call.step.inline else self.template.name),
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
