"""Kubernetes' strategic merge patch, for pod specs and workflow specs."""

from typing import Any

from framework_ctl.api.documents import Unreadable, read_documents
from framework_ctl.api.errors import InvalidObject, Problem
from framework_ctl.api.resources import JSON

# The lists that are merged item by item, and the field that tells their items apart. Others are replaced.
_MERGE_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "ephemeralContainers", "env", "volumes"), "name"),
    **dict.fromkeys(("imagePullSecrets", "resourceClaims", "schedulingGates"), "name"),
    **dict.fromkeys(("templates", "parameters", "artifacts", "sidecars"), "name"),
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "ports": "containerPort",
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
}


def strategic_merge(base: JSON, patch: JSON) -> JSON:
    """A null removes a field, and `$patch` may be `delete` or `replace`. Raises ValueError."""
    merged = {} if patch.get("$patch") in ("replace", "delete") else dict(base)
    for key, value in patch.items():
        old = merged.get(key)
        if key.startswith("$"):
            if key != "$patch":
                raise ValueError(f"the patch directive {key} is not supported")
        elif value is None:
            merged.pop(key, None)
        elif isinstance(value, dict):
            merged[key] = strategic_merge(old if isinstance(old, dict) else {}, value)
        elif isinstance(value, list) and key in _MERGE_KEYS:
            merged[key] = _merge_list(old if isinstance(old, list) else [], value, key)
        else:
            merged[key] = value
    return merged


def _merge_list(base: list[JSON], patch: list[Any], field: str) -> list[JSON]:
    key = _MERGE_KEYS[field]
    if {"$patch": "replace"} in patch:
        return [item for item in patch if item != {"$patch": "replace"}]
    merged: list[JSON | None] = list(base)
    positions = {item.get(key): position for position, item in enumerate(base)}
    added: list[JSON] = []
    for item in patch:
        if not isinstance(item, dict) or not isinstance(item.get(key), str | int):
            raise ValueError(f"each item of {field} needs a {key}")
        position = positions.get(item[key])
        if item.get("$patch") == "delete":
            if position is not None:
                merged[position] = None
        elif position is None:
            added.append(strategic_merge({}, item))
        else:
            merged[position] = strategic_merge(merged[position] or {}, item)
    # As in Kubernetes, what the patch adds comes first.
    return added + [item for item in merged if item is not None]


def patched(spec: JSON, patch: str) -> JSON:
    """Applies a `podSpecPatch`, which is JSON or YAML."""
    try:
        for document in read_documents(patch.encode()) if patch else ():
            if not isinstance(document.value, dict):
                raise ValueError("it is not a mapping")
            spec = strategic_merge(spec, document.value)
    except (Unreadable, ValueError) as error:
        raise InvalidObject([Problem(("podSpecPatch",), str(error))]) from error
    return spec
