"""Visits the fields that a user set, and applies tables of rules to them."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from framework_ctl.api.base import Spec
from framework_ctl.api.errors import Path
from framework_ctl.api.fields import wire_names


def own_fields(model: Spec, path: Path) -> Iterator[tuple[str, Any, Path]]:
    """The name, value and path of each field that was set, in the order of declaration."""
    given = model.model_fields_set
    for name, wire_name in wire_names(type(model)).items():
        if name in given:
            yield name, getattr(model, name), (*path, wire_name)


class Table[T]:
    """Something to apply to a field, by model and field name. A model inherits its bases' entries."""

    def __init__(self, entries: Mapping[tuple[type[Spec], str], T]) -> None:
        @cache
        def of(model: type[Spec]) -> dict[str, T]:
            return {name: entry for (owner, name), entry in entries.items() if issubclass(model, owner)}

        self.of = of

    def matches(self, value: Any, path: Path) -> Iterator[tuple[T, Any, Path]]:
        """The entry, value and path of each field with an entry, at any depth."""
        if isinstance(value, Spec):
            entries = self.of(type(value))
            for name, member, at in own_fields(value, path):
                if name in entries and member is not None:
                    yield entries[name], member, at
                if type(member) is not str:
                    yield from self.matches(member, at)
        elif isinstance(value, list | dict):
            for key, member in value.items() if isinstance(value, dict) else enumerate(value):
                if type(member) is list or isinstance(member, Spec):
                    yield from self.matches(member, (*path, key))
