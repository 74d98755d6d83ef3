"""Checks the Kubernetes types inside an object: pod specs, containers, volumes and the like.

Only the command line does this. The controller passes them on as they are, because real clients send keys
that Kubernetes doesn't know.
"""

import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path as File
from typing import Any

from framework_ctl.api.errors import Path, Problem
from framework_ctl.api.fields import Kubernetes, member_type
from framework_ctl.api.parsing import unknown_field, wrong_type

# Maps each type to its fields' types: a name here, a name in _SCALARS, `[]item` or `{}value`.
TYPES_FILE = File(__file__).with_name("kubernetes_types.json")

_SCALARS: dict[str, tuple[tuple[type, ...], str]] = {
    "str": ((str,), "a string"),
    "int": ((int,), "a whole number"),
    "bool": ((bool,), "true or false"),
    "IntOrString": ((int, str), "a whole number or a string"),
    "Quantity": ((int, float, str), "a quantity such as 2, 500m or 1Gi"),
}
_QUANTITY = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?")


class Miscased(Problem):
    """A key that differs from a known one only in case."""


@cache
def _types() -> dict[str, dict[str, str]]:
    types: dict[str, dict[str, str]] = json.loads(TYPES_FILE.read_bytes())
    return types


class Tagged(Problem):
    """A quantity that has a tag in it."""


def check_embedded(annotation: Any, value: Any, path: Path = ()) -> Iterator[Problem]:
    """Walks raw JSON beside its model's types, and checks whatever is marked `Kubernetes`."""
    if isinstance(annotation, Kubernetes):
        if isinstance(value, dict):
            yield from _check_fields(_types()[annotation.name] | dict(annotation.extra), value, path)
    elif annotation not in (None, Any) and isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(member, dict | list):
                yield from check_embedded(member_type(annotation, key), member, (*path, key))


def _check_fields(fields: dict[str, str], value: dict[str, Any], path: Path) -> Iterator[Problem]:
    for key, member in value.items():
        if key in fields:
            yield from _check(fields[key], member, (*path, key))
        else:
            kind = Miscased if key.lower() in map(str.lower, fields) else Problem
            yield kind((*path, key), unknown_field(key, fields))


def _check(kind: str, value: Any, path: Path) -> Iterator[Problem]:
    if value is None or kind == "any":
        return
    if kind in _SCALARS:
        allowed, expected = _SCALARS[kind]
        if type(value) not in allowed or (kind == "Quantity" and not _QUANTITY.fullmatch(str(value).strip())):
            tagged = kind == "Quantity" and isinstance(value, str) and "{{" in value
            yield (Tagged if tagged else Problem)(path, wrong_type(expected, value))
    elif kind.startswith("[]"):
        if not isinstance(value, list):
            yield Problem(path, wrong_type("a list", value))
            return
        for index, item in enumerate(value):
            if item is None:
                yield Problem(
                    (*path, index), 'this item is empty; remove it, or write "" for an empty string'
                )
            yield from _check(kind[2:], item, (*path, index))
    elif not isinstance(value, dict):
        yield Problem(path, wrong_type("a mapping", value))
    elif kind.startswith("{}"):
        for key, member in value.items():
            yield from _check(kind[2:], member, (*path, key))
    else:
        yield from _check_fields(_types()[kind], value, path)
