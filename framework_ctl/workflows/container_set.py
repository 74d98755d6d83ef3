"""The nodes that show the containers of a container set."""

from graphlib import TopologicalSorter

from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow import NodeStatus, NodeType, Verdict
from framework_ctl.nodes import pods
from framework_ctl.workflows.graph import Graph, is_finished
from framework_ctl.workflows.pod_verdict import container_verdict
from states.workflow import Phase


def add_containers(graph: Graph, pod: NodeStatus, containers: list[JSON]) -> None:
    needs = {container["name"]: container.get("dependencies") or [] for container in containers}
    ids: dict[str, str] = {}
    shared = {field: getattr(pod, field) for field in ("template_name", "template_ref", "template_scope")}
    for name in TopologicalSorter(needs).static_order():
        parents = [ids[each] for each in needs[name]] or [pod.id]
        node = graph.find(f"{pod.name}.{name}") or graph.add(
            f"{pod.name}.{name}", NodeType.CONTAINER, pod.id, parents, **shared
        )
        ids[name] = node.id
    needed = {name for each in needs.values() for name in each}
    graph.update(pod.id, outbound_nodes=[ids[name] for name in needs if name not in needed])


def follow_containers(graph: Graph, node: NodeStatus, pod: JSON) -> None:
    for container in pod["status"].get("containerStatuses", ()):
        member = graph.find(f"{node.name}.{container['name']}")
        if member is None or member.type != NodeType.CONTAINER or is_finished(member):
            continue
        if pods.termination(container):
            verdict = container_verdict(container, reports=True)
            graph.end(member.id, verdict.phase, verdict.message)
        elif "running" in container.get("state", {}):
            graph.start(member.id)


def end_containers(graph: Graph, node: NodeStatus, verdict: Verdict) -> None:
    """Those that are left share the fate of their pod."""
    for member in [graph[each] for each in graph.unfinished if graph[each].boundary_id == node.id]:
        graph.end(member.id, verdict.phase, verdict.message if verdict.phase != Phase.SUCCEEDED else "")
