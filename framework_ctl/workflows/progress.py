"""Progress, written as `done/total`."""

import re
from collections import defaultdict
from functools import lru_cache

from framework_ctl.api.workflow import NodeType
from framework_ctl.workflows.graph import Graph
from states.workflow import Phase

_WORK = (NodeType.POD, NodeType.CONTAINER, NodeType.SUSPEND, NodeType.HTTP)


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
