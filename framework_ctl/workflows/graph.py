"""A Workflow's nodes during one sync. A node is copied on its first change."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from framework_ctl.api.limits import MAX_NODES
from framework_ctl.api.workflow import NodeStatus, NodeType
from framework_ctl.nodes.plan import Plan
from framework_ctl.workflows import names
from framework_ctl.workflows.errors import StatusTooLarge
from states.workflow import COMPLETED, ENDS, GROUP, Phase, PhaseTrigger

UNFINISHED = (Phase.PENDING, Phase.RUNNING)
UNSUCCESSFUL = (Phase.FAILED, Phase.ERROR)
_WITH_POD = (NodeType.POD, NodeType.HTTP, NodeType.PLUGIN)
_COUNTED = (*_WITH_POD, NodeType.STEPS, NodeType.DAG)


@dataclass(slots=True)
class Cursor:
    """Lets a machine move a state that is stored in another form."""

    state: Any


def is_finished(node: NodeStatus) -> bool:
    return node.phase not in UNFINISHED


def is_fulfilled(node: NodeStatus | None) -> bool:
    """Whether what comes after the node may start."""
    return node is not None and (node.phase not in UNFINISHED or bool(node.daemoned))


def is_dormant(node: NodeStatus) -> bool:
    """A memoized resubmission brings Pending nodes that have not begun. Their times give them away."""
    return node.phase == Phase.PENDING and (node.started_at is None or node.finished_at is not None)


def outcome_of(node: NodeStatus) -> Phase:
    """Its phase, except that a memoized resubmission shows a pod that succeeded as Skipped."""
    reused = node.phase == Phase.SKIPPED and node.message.startswith("original pod: ")
    return Phase.SUCCEEDED if reused else node.phase


def runs_pod(node: NodeStatus) -> bool:
    """Whether it is on the node machine. It is not while it waits for a lock."""
    return node.type in _WITH_POD and not node.synchronization_status


def is_counted(node: NodeStatus) -> bool:
    """Whether it takes a place under a template's `parallelism`."""
    return node.type in _COUNTED and not node.synchronization_status


def template_of(node: NodeStatus) -> str:
    return str((node.template_ref or {}).get("template", node.template_name))


def check_node_count(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise StatusTooLarge(f"it would have more than {MAX_NODES} nodes; use fewer nodes")


class Graph:
    def __init__(self, workflow: str, nodes: dict[str, NodeStatus], plan: Plan[Any]) -> None:
        self._workflow = workflow
        self._plan = plan
        self.nodes = dict(nodes)
        self._ids = {node.name: node_id for node_id, node in nodes.items()}
        self.edited: set[str] = set()
        self.unfinished = {node_id: None for node_id, node in nodes.items() if node.phase in UNFINISHED}
        # The walk does not find these, so each is added again in its turn, under every limit.
        self.dormant = {node_id: None for node_id in self.unfinished if is_dormant(nodes[node_id])}
        for node_id in self.dormant:
            del self.unfinished[node_id]
        self.active_pods = 0
        # By the ID of the steps or DAG node that contains them.
        self.active: Counter[str] = Counter()
        self.unsuccessful: Counter[str] = Counter()
        # Counts the nodes that finish, each of which may let another start.
        self.endings = 0
        # Those that finished in this sync, until the walk has come by for their metrics.
        self.unmeasured: set[str] = set()
        for node in nodes.values():
            if node.phase != Phase.SUCCEEDED and node.id not in self.dormant:
                self._count(node, 1)

    def _count(self, node: NodeStatus, sign: int) -> None:
        if node.phase in UNFINISHED:
            self.active_pods += sign * runs_pod(node)
            self.active[node.boundary_id] += sign * is_counted(node)
        elif node.phase in UNSUCCESSFUL and node.type != NodeType.STEP_GROUP:
            flag = node.node_flag
            self.unsuccessful[node.boundary_id] += sign * (not (flag and (flag.retried or flag.hooked)))

    def __getitem__(self, node_id: str) -> NodeStatus:
        return self.nodes[node_id]

    def find(self, name: str) -> NodeStatus | None:
        node_id = self._ids.get(name)
        return None if node_id is None or node_id in self.dormant else self.nodes[node_id]

    def id_for(self, name: str) -> str:
        """Argo's ID for the name, unless another name with the same hash already has it."""
        if name in self._ids:
            return self._ids[name]
        candidates = (names.node_id(self._workflow, name, collisions) for collisions in count())
        return next(each for each in candidates if each not in self.nodes)

    def edit(self, node_id: str) -> NodeStatus:
        if node_id not in self.edited:
            self.edited.add(node_id)
            node = self.nodes[node_id] = self.nodes[node_id].model_copy()
            node.children = node.children and list(node.children)
        return self.nodes[node_id]

    def update(self, node_id: str, **fields: Any) -> NodeStatus:
        """Sets fields other than the phase, and leaves the node alone if they already hold."""
        for field, value in fields.items():
            if getattr(self.nodes[node_id], field) != value:
                setattr(self.edit(node_id), field, value)
        return self.nodes[node_id]

    def add(
        self, name: str, kind: NodeType, boundary: str, parents: Iterable[str], **fields: Any
    ) -> NodeStatus:
        """A new Pending node."""
        check_node_count(len(self.nodes) + 1)
        node_id = self.id_for(name)
        inner = name.removeprefix(self.nodes[boundary].name) if boundary else name
        if boundary and kind != NodeType.STEP_GROUP:
            inner = inner.partition(".")[2] or inner
        node = NodeStatus(
            id=node_id,
            name=name,
            display_name=inner,
            type=kind,
            phase=Phase.PENDING,
            boundary_id=boundary,
            started_at=self._plan.stamp,
            finished_at=None,
            **fields,
        )
        awoken = node_id in self.dormant
        if awoken:
            del self.dormant[node_id]
            node.children = list(self.nodes[node_id].children or ()) or None
        self.nodes[node_id], self._ids[name], self.unfinished[node_id] = node, node_id, None
        self.edited.add(node_id)
        self._count(node, 1)
        for parent_id in dict.fromkeys(parents):
            parent = self.edit(parent_id)
            parent.children = parent.children or []
            if not (awoken and node_id in parent.children):
                parent.children.append(node_id)
        return node

    def close(self, message: str) -> None:
        """The Workflow is over, and has no pod left: so are the nodes that were waiting for something."""
        for node_id in list(self.unfinished):
            self.end(node_id, Phase.FAILED, message)
        for node_id in self.dormant:
            self.unfinished[node_id] = None
            self.edit(node_id).type = NodeType.SKIPPED
            self.end(node_id, Phase.OMITTED, "omitted: not reached after the resubmission")
        self.dormant = {}

    def _children(self, node: NodeStatus) -> list[NodeStatus]:
        return [self.nodes[each] for each in node.children or () if each not in self.dormant]

    def project(self, node_id: str, phase: Phase) -> NodeStatus:
        """Shows, as a phase, the state to which a machine has just moved the node."""
        node = self.edit(node_id)
        self._count(node, -1)
        node.phase = phase
        self._count(node, 1)
        if phase in UNFINISHED:
            node.started_at, node.finished_at = node.started_at or self._plan.stamp, None
        else:
            node.finished_at, node.daemoned, node.synchronization_status = self._plan.stamp, None, None
            self.unmeasured.add(node_id)
            del self.unfinished[node_id]
            self.endings += 1
        return node

    def stop_waiting(self, node_id: str) -> None:
        """The node has its locks."""
        node = self.edit(node_id)
        node.synchronization_status, node.message, node.started_at = None, "", self._plan.stamp
        self._count(node, 1)

    def _fire(self, node_id: str, trigger: PhaseTrigger) -> NodeStatus:
        cursor = Cursor(self.nodes[node_id].phase)
        self._plan.moves.append(GROUP.fire(cursor, trigger, node_id))
        return self.project(node_id, cursor.state)

    def start(self, node_id: str) -> NodeStatus:
        """Makes sure that a node with no pod is Running."""
        node = self.nodes[node_id]
        return self._fire(node_id, PhaseTrigger.START) if node.phase == Phase.PENDING else node

    def end(self, node_id: str, phase: Phase, message: str = "") -> NodeStatus:
        """Finishes a node that has no pod."""
        if phase in COMPLETED and phase != Phase.ERROR:
            self.start(node_id)
        node = self._fire(node_id, ENDS[phase])
        node.message = message
        return node

    def members(self, node: NodeStatus, prefix: str) -> Iterator[NodeStatus]:
        """The children whose names go on from `prefix` with a parenthesis: a loop's items, or attempts."""
        start = prefix + "("
        for child in self._children(node):
            # Hooks hang under the same node, and their names begin the same way.
            if child.name.startswith(start) and child.name.endswith(")"):
                yield child

    def last_attempt(self, node: NodeStatus) -> NodeStatus:
        """The node itself, unless it retries."""
        if node.type == NodeType.RETRY:
            for child in reversed(self._children(node)):
                if child.name.startswith(node.name + "("):
                    return child
        return node

    def outbound(self, nodes: Iterable[NodeStatus]) -> list[str]:
        """The nodes under which whatever follows `nodes` hangs."""
        found: list[str] = []
        for node in nodes:
            if node.type == NodeType.RETRY and (children := self._children(node)):
                found.append(children[-1].id)
            elif node.type == NodeType.TASK_GROUP and node.children:
                found += self.outbound(map(self.nodes.__getitem__, node.children))
            elif node.outbound_nodes:
                found += self.outbound(self.nodes[each] for each in node.outbound_nodes if each in self.nodes)
            else:
                found.append(node.id)
        return found
