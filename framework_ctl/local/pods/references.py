"""What a pod refers to: its own fields, ConfigMaps, Secrets and variables."""

import math
import os
import re
from collections.abc import Mapping
from fractions import Fraction

import orjson

from framework_ctl.api.resources import CONFIG_MAP, JSON, SECRET, Resource
from framework_ctl.local.admission import data_of
from framework_ctl.local.errors import Unsupported
from framework_ctl.local.store import Store

NODE = "local"
ADDRESS = "127.0.0.1"

_VARIABLE = re.compile(r"\$(?:\$|\(([^)]*)\))")
_SUBSCRIPT = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")
_QUANTITY = re.compile(r"([\d.]+(?:[eE][-+]?\d+)?)(|[mkMGTPE]|[KMGTPE]i)")
_UNITS: dict[str, Fraction | int] = {"": 1, "m": Fraction(1, 1000)}
_UNITS |= {letter: 1000**power for power, letter in enumerate("kMGTPE", 1)}
_UNITS |= {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}


class Missing(Unsupported):
    """An object or a key that is not there, or not yet."""


def expand(text: str, variables: Mapping[str, str]) -> str:
    """`$(NAME)` becomes the variable's value if there is one, and `$$` becomes `$`."""
    return _VARIABLE.sub(lambda m: "$" if m[1] is None else variables.get(m[1], m[0]), text)


def _quantity(value: object, field: str) -> Fraction:
    if not (match := _QUANTITY.fullmatch(str(value))):
        raise Unsupported(f"{field}: {value!r} is not a quantity")
    return Fraction(match[1]) * _UNITS[match[2]]


class References:
    def __init__(self, store: Store, pod: JSON) -> None:
        self._store = store
        self.pod = pod

    def find(self, resource: Resource, name: str, field: str, optional: bool = False) -> JSON | None:
        obj = self._store.peek(resource, self.pod["metadata"]["namespace"], name)
        if obj is None and not optional:
            raise Missing(f'{field}: {resource.kind} "{name}" not found')
        return obj

    def data(self, resource: Resource, source: JSON, field: str) -> dict[str, bytes]:
        name = source.get("name") or source.get("secretName", "")
        obj = self.find(resource, name, field, source.get("optional", False))
        return data_of(resource, obj) if obj else {}

    def key(self, data: dict[str, bytes], source: JSON, key: str, field: str) -> bytes | None:
        if key not in data and not source.get("optional"):
            raise Missing(f'{field}: no key "{key}" in "{source.get("name") or source.get("secretName")}"')
        return data.get(key)

    def downward(self, source: JSON, field: str, container: JSON | None = None) -> str:
        """The value of a `fieldRef` or a `resourceFieldRef`."""
        if reference := source.get("fieldRef"):
            return self._field(reference["fieldPath"], f"{field}.fieldRef")
        if reference := source.get("resourceFieldRef"):
            return self._resource(reference, f"{field}.resourceFieldRef", container or {})
        raise Unsupported(f"{field}.{next(iter(source))}: not available in a local run")

    def _field(self, path: str, field: str) -> str:
        meta, spec = self.pod["metadata"], self.pod["spec"]
        if match := _SUBSCRIPT.fullmatch(path):
            return str(meta.get(match[1], {}).get(match[2], ""))
        group, _, name = path.partition(".")
        match group, name:
            case "metadata", "name" | "namespace" | "uid":
                return str(meta[name])
            case "metadata", "labels" | "annotations":
                return "\n".join(
                    f"{k}={orjson.dumps(v).decode()}" for k, v in sorted(meta.get(name, {}).items())
                )
            case "spec", "nodeName":
                return str(spec.get(name) or NODE)
            case "spec", "serviceAccountName":
                return str(spec.get(name) or "default")
            case "status", "podIP" | "podIPs" | "hostIP" | "hostIPs":
                return ADDRESS
        raise Unsupported(f"{field}: the field path {path!r} is not supported")

    def _resource(self, reference: JSON, field: str, container: JSON) -> str:
        spec = self.pod["spec"]
        for other in (*(spec.get("initContainers") or ()), *spec["containers"]):
            if other["name"] == reference.get("containerName"):
                container = other
        group, _, name = reference["resource"].partition(".")
        resources = container.get("resources") or {}
        amounts = (resources.get("limits") or {}) | (resources.get(group) or {})
        machine = {"cpu": os.cpu_count(), "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")}
        amount = amounts.get(name, machine.get(name, 0) if group == "limits" else 0)
        return str(math.ceil(_quantity(amount, field) / (_quantity(reference.get("divisor", 1), field) or 1)))

    def environment(self, container: JSON, field: str) -> dict[str, str]:
        env: dict[str, str] = {}
        for index, entry in enumerate(container.get("envFrom") or ()):
            for kind, resource in (("configMapRef", CONFIG_MAP), ("secretRef", SECRET)):
                if source := entry.get(kind):
                    data = self.data(resource, source, f"{field}.envFrom[{index}].{kind}")
                    env |= {entry.get("prefix", "") + key: os.fsdecode(value) for key, value in data.items()}
        for index, entry in enumerate(container.get("env") or ()):
            if not (source := entry.get("valueFrom")):
                env[entry["name"]] = expand(entry.get("value") or "", env)
            elif (value := self._value(source, f"{field}.env[{index}].valueFrom", container)) is not None:
                env[entry["name"]] = value
        return env

    def _value(self, source: JSON, field: str, container: JSON) -> str | None:
        for kind, resource in (("configMapKeyRef", CONFIG_MAP), ("secretKeyRef", SECRET)):
            if reference := source.get(kind):
                at = f"{field}.{kind}"
                value = self.key(self.data(resource, reference, at), reference, reference["key"], at)
                return None if value is None else os.fsdecode(value)
        return self.downward(source, field, container)
