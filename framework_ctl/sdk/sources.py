"""Turns files, models, plain objects and Hera's workflows into what the commands work with."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

import orjson
from pydantic import BaseModel

from framework_ctl.api.base import Model
from framework_ctl.api.fields import wire_names
from framework_ctl.api.parsing import parse
from framework_ctl.api.resources import JSON
from framework_ctl.cli import manifests
from framework_ctl.cli.checks import check
from framework_ctl.cli.errors import BadFiles, BadInput
from framework_ctl.cli.jobs.bundle import Bundle, prepare
from framework_ctl.cli.manifests import Manifest


@runtime_checkable
class HasDict(Protocol):
    """Such as Hera's `Workflow` and `WorkflowTemplate`."""

    def to_dict(self) -> Any: ...


Source = str | os.PathLike[str] | Model | JSON | HasDict
Parameters = Mapping[str, object]


def load[M: Model](path: str | os.PathLike[str], kind: type[M]) -> M:
    """The one object of a kind, such as `Workflow`, in a file or folder. Raises `BadInput`."""
    found = manifests.load([path])
    if errors := [finding for finding in check(found) if not finding.warning]:
        raise BadFiles(errors)
    wanted = [manifest for manifest in found if manifest.kind == kind.__name__]
    if len(wanted) != 1:
        raise BadInput(f"{path} has {len(wanted)} objects of the kind {kind.__name__}, and one is needed")
    return parse(kind, wanted[0].raw)


def bundle_of(
    sources: Iterable[Source],
    parameters: Parameters | None,
    entrypoint: str,
    namespace: str,
    default_namespace: str = "default",
) -> Bundle:
    """One job and what it uses, checked as `framework-ctl run` checks them."""
    texts = {
        name: value
        if isinstance(value, str)
        else os.fspath(value)
        if isinstance(value, os.PathLike)
        else orjson.dumps(value).decode()
        for name, value in (parameters or {}).items()
    }
    bundle = prepare(
        [manifest for source in sources for manifest in _manifests(source)],
        parameters=texts,
        entrypoint=entrypoint,
        namespace=namespace,
        default_namespace=default_namespace,
    )
    if len(bundle.jobs) > 1:
        raise BadInput(f"there are {len(bundle.jobs)} jobs here; pass one at a time")
    for finding in bundle.warnings:
        warnings.warn(str(finding), stacklevel=3)
    return bundle


def _manifests(source: Source) -> list[Manifest]:
    if isinstance(source, str | os.PathLike):
        return manifests.load([source])
    if isinstance(source, Model):
        header = source.model_dump(include={"api_version", "kind"})
        raw = header | _on_the_wire(source)
    elif isinstance(source, dict):
        raw = _on_the_wire(source)
    elif isinstance(source, HasDict):
        raw = source.to_dict()
    else:
        raise BadInput(f"a {type(source).__name__} is not a path, a model, a dict or a Hera workflow")
    try:
        plain = orjson.loads(orjson.dumps(raw))
    except orjson.JSONEncodeError as error:
        raise BadInput(f"the {type(source).__name__} can't be written as JSON: {error}") from None
    return [Manifest(plain, f"<{type(source).__name__}>", (0, None))]


def _on_the_wire(value: Any) -> Any:
    """The fields that were set, and those whose empty default was filled in place, as by `append`."""
    if isinstance(value, BaseModel):
        return {
            wire: member
            for name, wire in wire_names(type(value)).items()
            for member in [_on_the_wire(getattr(value, name))]
            if name in value.model_fields_set or (member and isinstance(member, dict | list))
        }
    if isinstance(value, dict):
        return {key: _on_the_wire(member) for key, member in value.items()}
    return [_on_the_wire(member) for member in value] if isinstance(value, list) else value
