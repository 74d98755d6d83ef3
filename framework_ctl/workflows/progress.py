"""Progress, written as `done/total`, and the resources that pods have used."""

import re
from collections import Counter, defaultdict
from functools import lru_cache

from framework_ctl.api.resources import JSON
from framework_ctl.api.times import seconds
from framework_ctl.api.workflow import NodeType
from framework_ctl.nodes import pods
from framework_ctl.workflows.graph import Graph
from states.workflow import Phase

_WORK = (NodeType.POD, NodeType.CONTAINER, NodeType.SUSPEND, NodeType.HTTP, NodeType.PLUGIN)
_UNITS = {"memory": 100 * 2**20, "storage": 10 * 2**30, "ephemeral-storage": 10 * 2**30}
_SUFFIXES = {"m": 1e-3} | {each: 1000.0**power for power, each in enumerate("kMGTP", 1)}
_SUFFIXES |= {f"{each}i": 1024.0**power for power, each in enumerate("KMGTP", 1)}


@lru_cache(maxsize=1024)
def parse_progress(text: str) -> tuple[int, int] | None:
    found = re.fullmatch(r"([0-9]{1,15})/([0-9]{1,15})", text)
    if not found or not 0 <= int(found[1]) <= int(found[2]) > 0:
        return None
    return int(found[1]), int(found[2])


def add_up_progress(graph: Graph) -> str:
    """Gives each steps or DAG node the sum of the work in it. Returns the Workflow's."""
    sums: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
    for node in graph.nodes.values():
        if node.type in _WORK:
            done, total = parse_progress(node.progress) or (0, 1)
            done = total if node.phase == Phase.SUCCEEDED else done
            if node.id in graph.edited:
                node.progress = f"{done}/{total}"
            own = sums[node.boundary_id]
            own[0] += done
            own[1] += total
    totals: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
    for boundary, (done, total) in sums.items():
        chain = {""}
        while boundary in graph.nodes and boundary not in chain:
            chain.add(boundary)
            boundary = graph[boundary].boundary_id
        for each in chain:
            totals[each][0] += done
            totals[each][1] += total
    for node_id, (done, total) in totals.items():
        if node_id:
            graph.update(node_id, progress=f"{done}/{total}")
    return "{}/{}".format(*totals[""])


def resource_shares(pod: JSON) -> dict[str, dict[str, float]]:
    """What each container asks for, in the units that Argo counts: 1 CPU, 100 MiB of memory."""
    shares = {}
    for container in [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]:
        resources = container.get("resources", {})
        asked = (
            {"cpu": "100m", "memory": "100Mi"} | resources.get("limits", {}) | resources.get("requests", {})
        )
        shares[container["name"]] = {
            name: _quantity(str(amount)) / _UNITS.get(name, 1) for name, amount in asked.items()
        }
    return shares


@lru_cache(maxsize=256)
def _quantity(text: str) -> float:
    found = re.fullmatch(r"([0-9.]+(?:e[0-9]+)?)([a-zA-Z]*)", text)
    return float(found[1]) * _SUFFIXES.get(found[2], 1) if found else 0


def resources_duration(pod: JSON) -> dict[str, int] | None:
    """Each resource's share, times the seconds for which it was held."""
    used: Counter[str] = Counter()
    for container in pods.containers(pod):
        ended = pods.termination(container)
        if ended.get("startedAt") and ended.get("finishedAt"):
            held = seconds(ended["finishedAt"]) - seconds(ended["startedAt"])
            used.update(
                {name: int(share * held) for name, share in pod["shares"].get(container["name"], {}).items()}
            )
    return dict(+used) or None


def add_up_resources(graph: Graph) -> dict[str, int] | None:
    used: Counter[str] = Counter()
    for node in graph.nodes.values():
        if node.resources_duration and node.type == NodeType.POD:
            used.update(node.resources_duration)
    return dict(used) or None
