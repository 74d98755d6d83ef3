"""Every attempt of a job, what ran after what, and the chain that decided how long it took."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from itertools import pairwise

from framework_ctl.api.framework_status import TaskStatus
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow import NodeType
from framework_ctl.cli.jobs.framework_view import FrameworkView
from framework_ctl.cli.jobs.view import JobView, Row
from framework_ctl.cli.jobs.workflow_view import WorkflowView
from framework_ctl.frameworks.children import TASK_ATTEMPT, TASK_UID

RETRIED = "Retried"
_NOT_ENDED = "~"  # Sorts after every time.


@dataclass
class Vertex:
    """An attempt; or, with no row, a point where several edges meet."""

    row: Row | None
    after: list[str]
    depth: int = 0


# Each vertex comes after those that it follows.
Graph = dict[str, Vertex]


def graph_of(job: JobView, pods: Sequence[JSON]) -> Graph:
    """Adds a Framework's earlier attempts to `job.tree`, as far as `pods` tell of them."""
    if isinstance(job, WorkflowView):
        return _simplified(_workflow_graph(job))
    assert isinstance(job, FrameworkView)
    return _simplified(_framework_graph(job, pods))


def _workflow_graph(job: WorkflowView) -> Graph:
    lineage = job.lineage
    rows = {row.id: row for row in job.tree.walk() if row.pod or not row.children}
    graph = {node_id: Vertex(rows.get(node_id), []) for node_id in lineage.depths}
    for node in (lineage.nodes[node_id] for node_id in graph):
        attempts = [each.id for each in lineage.members(node.id)] if node.type == NodeType.RETRY else []
        following = {later: earlier for earlier, later in pairwise(attempts)}
        for child in (each for each in lineage.after(node) if each.id in graph):
            if earlier := following.get(child.id):
                graph[child.id].after += _ends(job, earlier)
            else:
                graph[child.id].after.append(node.id)
    if (handler := next((n for n in lineage.members() if n.name == f"{job.name}.onExit"), None)) and (
        job.name in graph
    ):
        graph[handler.id].after += _ends(job, job.name)
    return graph


def _ends(job: WorkflowView, node_id: str) -> list[str]:
    """The last nodes inside a node, or the node itself."""
    inside, stack = set(), [job.lineage.nodes[node_id]]
    while stack:
        inside.add((node := stack.pop()).id)
        members = job.lineage.members(node.id)
        stack += members[-1:] if node.type == NodeType.RETRY else members
    return sorted(each for each in inside if inside.isdisjoint(job.lineage.nodes[each].children or ()))


def _framework_graph(job: FrameworkView, pods: Sequence[JSON]) -> Graph:
    if not job.status:
        return {}
    begun: dict[str, dict[int, str]] = defaultdict(dict)
    for metadata in (pod["metadata"] for pod in pods):
        marks = metadata.get("annotations", {})
        if marks.get(TASK_ATTEMPT, "").isdecimal():
            begun[marks.get(TASK_UID, "")][int(marks[TASK_ATTEMPT])] = metadata["creationTimestamp"]
    graph: Graph = {}
    attempt, roles = job.status.attempt_status, list(job.tree.children)
    if attempt.id:
        whole = Row("/earlier", _earlier_name(attempt.id), RETRIED, _UNRECORDED, job.status.start_time)
        whole.finished = attempt.start_time
        job.tree.children.insert(0, whole)
        graph[whole.id] = Vertex(whole, [])
    first = list(graph)
    needs = {role["name"]: role.get("dependsOn") or () for role in job.spec.get("taskRoles") or ()}
    names = {role.id for role in roles}
    for role, status in zip(roles, attempt.task_role_statuses, strict=True):
        ends = {"Complete": "end"}
        needed = (each for each in needs.get(role.id, ()) if each["name"] in names)
        awaited = [f"{each['name']}/{ends.get(each.get('status'), 'start')}" for each in needed]
        graph[f"{role.id}/start"] = Vertex(None, awaited or first)
        graph[f"{role.id}/end"] = end = Vertex(None, [])
        for row, task in zip(role.children, status.task_statuses, strict=True):
            row.children = _attempts(row, task, begun[task.instance_uid])
            if not row.children and row.started and status.release_time:
                row.started = max(row.started, status.release_time)
            before = f"{role.id}/start"
            for each in row.children or [row]:
                graph[each.id], before = Vertex(each, [before]), each.id
            end.after.append(before)
    return graph


_UNRECORDED = (
    "A Framework keeps only its last attempt's outcome. This bar lasts until the next attempt began."
)


def _earlier_name(count: int) -> str:
    return f"{count} earlier attempt{'s' * (count > 1)}"


def _attempts(row: Row, task: TaskStatus, begun: dict[int, str]) -> list[Row]:
    if not (last := task.attempt_status).id:
        return []
    starts = [(f"{row.name}({number})", start) for number, start in sorted(begun.items()) if number < last.id]
    if len(starts) < last.id:
        starts = [(f"{row.name}, {_earlier_name(last.id)}", task.start_time)]
    starts.append((f"{row.name}({last.id})", last.start_time))
    earlier = [
        Row(name, name, RETRIED, _UNRECORDED, start, end) for (name, start), (_, end) in pairwise(starts)
    ]
    return [
        *earlier,
        replace(row, id=starts[-1][0], name=starts[-1][0], started=last.start_time, children=[]),
    ]


def _simplified(graph: Graph) -> Graph:
    """In order and with depths, and with only those meeting points that spare edges."""
    followers: dict[str, int] = defaultdict(int)
    for vertex in graph.values():
        for each in vertex.after:
            followers[each] += 1
    kept: Graph = {}
    standing_for: dict[str, list[str]] = {}
    for key in TopologicalSorter({key: vertex.after for key, vertex in graph.items()}).static_order():
        after = list(dict.fromkeys(each for own in graph[key].after for each in standing_for[own]))
        if graph[key].row or (len(after) > 1 and followers[key] > 1):
            kept[key] = Vertex(
                graph[key].row, after, max((kept[each].depth + 1 for each in after), default=0)
            )
            after = [key]
        standing_for[key] = after
    return kept


def critical_path(graph: Graph) -> list[str]:
    """Back from the attempt that ended last, each time to the one before it that ended last.

    Times are whole seconds, so a tie goes to the longer chain.
    """
    rank: dict[str, tuple[str, int]] = {}
    before: dict[str, str | None] = {}

    def latest(keys: Iterable[str]) -> str | None:
        return max(keys, key=rank.__getitem__, default=None)

    for key, vertex in graph.items():
        before[key] = earlier = latest(vertex.after)
        end, length = rank[earlier] if earlier else ("", 0)
        rank[key] = (
            (vertex.row.finished or _NOT_ENDED, length + 1)
            if vertex.row and _ran(vertex.row)
            else (end, length)
        )
    path: list[str] = []
    last = latest(graph)
    while last:
        path.append(last)
        last = before[last]
    return [key for key in reversed(path) if not (row := graph[key].row) or _ran(row)]


def _ran(row: Row) -> bool:
    return bool(row.started) and row.phase not in ("Skipped", "Omitted")
