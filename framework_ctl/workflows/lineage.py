"""What contains what, and what ran after what, in a Workflow's stored nodes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from framework_ctl.api.workflow import NodeStatus, NodeType
from states.workflow import Phase

_ATTEMPT = re.compile(r"\(\d+\)")


class Lineage:
    def __init__(self, nodes: Mapping[str, NodeStatus]) -> None:
        self.nodes = nodes

    def after(self, node: NodeStatus) -> list[NodeStatus]:
        return [self.nodes[each] for each in node.children or () if each in self.nodes]

    @cached_property
    def depths(self) -> dict[str, int]:
        """The length of the longest path to each node. Each comes after all that it hangs under."""
        waits = Counter(
            child.id for node in self.nodes.values() if node.children for child in self.after(node)
        )
        depths: dict[str, int] = {}
        level = [node for node in self.nodes.values() if node.id not in waits]
        depth = 0
        while level:
            following = []
            for node in level:
                depths[node.id] = depth
                for child in self.after(node) if node.children else ():
                    waits[child.id] -= 1
                    if not waits[child.id]:
                        following.append(child)
            level, depth = following, depth + 1
        return depths

    @cached_property
    def _members(self) -> dict[str, list[NodeStatus]]:
        holders: dict[str, str] = {}
        for node in self.nodes.values():
            if node.type == NodeType.STEP_GROUP:
                holders |= {each.id: node.id for each in self.after(node) if each.name.startswith(node.name)}
            elif node.type == NodeType.TASK_GROUP:
                start = node.name + "("
                holders |= {each.id: node.id for each in self.after(node) if each.name.startswith(start)}
            elif node.type == NodeType.RETRY:
                attempts = (
                    each for each in self.after(node) if _ATTEMPT.fullmatch(each.name, len(node.name))
                )
                holders |= {each.id: node.id for each in attempts}
        members = defaultdict(list)
        for node_id in self.depths:
            node = self.nodes[node_id]
            members[holders.get(node_id, node.boundary_id)].append(node)
        return members

    def members(self, node_id: str = "") -> list[NodeStatus]:
        """What a node holds, in order: groups, steps, tasks, items or attempts. By default, the roots."""
        return self._members.get(node_id, [])

    @cached_property
    def survived(self) -> set[str]:
        """The nodes after which something other than a hook succeeded."""
        survived: set[str] = set()
        for node_id in reversed(self.depths):
            if any(
                (_is_success(child) or child.id in survived) and not is_hook(child)
                for child in self.after(self.nodes[node_id])
            ):
                survived.add(node_id)
        return survived

    def reach(self, nodes: Iterable[NodeStatus]) -> set[str]:
        """The nodes, and all that hang under them."""
        found: set[str] = set()
        stack = list(nodes)
        while stack:
            if (node := stack.pop()).id not in found:
                found.add(node.id)
                stack += self.after(node)
        return found


def _is_success(node: NodeStatus) -> bool:
    """A container hangs under its pod, but did not run after it."""
    return node.phase == Phase.SUCCEEDED and node.type != NodeType.CONTAINER


def is_hook(node: NodeStatus) -> bool:
    return bool(node.node_flag and node.node_flag.hooked)
