"""Reads a path such as `tasks['a'].outputs.result` from a scope of flat names."""

import re
from typing import Any

from .errors import Unresolved
from .operators import member
from .scanner import Context
from .scope import ABSENT

# To a plain tag these are JSON text; to an expression they are maps, and their keys may hold dots.
_MAPS = (".parameters", ".labels", ".annotations")
_LEAF = re.compile(
    r"\.(parameters|labels|annotations)\.|^(tasks|steps)\.[^.]+\.(?!outputs)|\.outputs\.result$"
)


def lookup(context: Context, path: list[str], optional: bool) -> Any:
    scope, name = context.scope, ".".join(path)
    if name.endswith(_MAPS) and not _LEAF.search(name) and (tree := _subtree(context, name)):
        return tree
    value = scope.get(name)
    if value is not None:
        return None if value is ABSENT else value
    for length in range(len(path) - 1, 0, -1):
        value = scope.get(".".join(path[:length]))
        if isinstance(value, dict):
            for key in path[length:]:
                value = None if value is None and optional else member(value, key)
            return value
    if not _LEAF.search(name) and (tree := _subtree(context, name)):
        return tree
    # A fallback must not hide a variable that a later rendering would supply.
    if optional and not (context.keep_unresolved and not any(n.partition(".")[0] == path[0] for n in scope)):
        return None
    raise Unresolved(name)


def _subtree(context: Context, name: str) -> dict[str, Any]:
    names, prefix = list(context.scope), name + "."
    context.spend(len(names) // 8)
    tree: dict[str, Any] = {}
    # Longer names come first: one that is both a value and a map becomes the map.
    for full in sorted((full for full in names if full.startswith(prefix)), reverse=True):
        context.spend(4)
        branch, here, rest = tree, name, full[len(prefix) :]
        while "." in rest and not here.endswith(_MAPS):
            key, _, rest = rest.partition(".")
            branch, here = branch.setdefault(key, {}), f"{here}.{key}"
        if rest not in branch:
            value = context.scope.get(full)
            branch[rest] = None if value is ABSENT else value
    return tree
