"""The body of a Workflow's `framework` template, once its tags have their values."""

from collections.abc import Callable
from typing import Any, Self, get_origin

from pydantic import Field, model_validator

from framework_ctl.api.base import Spec
from framework_ctl.api.errors import InvalidObject, Path, Problem
from framework_ctl.api.fields import member_type, wire_fields, wire_names
from framework_ctl.api.framework import FrameworkSpec, TaskRoleSpec
from framework_ctl.api.parsing import suggest

# What a Framework may set, and a step may not.
_THE_WORKFLOWS = {
    "execution_type": "the step starts and stops with its Workflow",
    "suspend": "suspend the Workflow instead",
    "completed_retain_sec": "the Workflow's podGC or ttlStrategy deletes the Framework",
}


class OutputsFrom(Spec):
    role: str = Field("", description="Default: the first role that has tasks.")
    index: int = Field(0, ge=0)
    container: str = Field("", description="Default: `main`, or else the first.")


class FrameworkTemplate(FrameworkSpec):
    outputs_from: OutputsFrom = Field(default_factory=OutputsFrom)

    @model_validator(mode="after")
    def _check_step(self) -> Self:
        for field, advice in _THE_WORKFLOWS.items():
            if field in self.model_fields_set:
                raise ValueError(f"{wire_names(FrameworkSpec)[field]} can't be used in a step: {advice}")
        return self

    def output_role(self, path: Path) -> TaskRoleSpec:
        """The role of the task whose outputs are the step's. Raises InvalidObject."""
        wanted, at = self.outputs_from, (*path, "outputsFrom")
        roles = {role.name: role for role in self.task_roles}
        first = next((role for role in self.task_roles if role.task_number), None)
        if first is None:
            problem = Problem(path, "needs a role with a taskNumber of at least 1")
        elif (role := roles.get(wanted.role or first.name)) is None:
            problem = Problem((*at, "role"), f"there is no role {wanted.role!r}{suggest(wanted.role, roles)}")
        elif wanted.index >= role.task_number:
            size = f"role {role.name!r} has {role.task_number} task(s)"
            problem = Problem((*at, "index"), f"there is no task {wanted.index}: {size}, numbered from 0")
        elif wanted.container and wanted.container not in (known := _container_names(role)):
            missing = f"role {role.name!r} has no container {wanted.container!r}"
            problem = Problem((*at, "container"), missing + suggest(wanted.container, known))
        else:
            return role
        raise InvalidObject([problem])


def _container_names(role: TaskRoleSpec) -> list[str]:
    listed = role.pod_spec.get("containers")
    containers = listed if isinstance(listed, list) else []
    return [str(each.get("name")) for each in containers if isinstance(each, dict)]


def with_tags_filled(
    value: Any, fill: Callable[[str, Any, Path], Any], path: Path, annotation: Any = FrameworkTemplate
) -> Any:
    """Replaces each scalar field that holds a tag by `fill(text, type, path)`. Pods are left alone."""
    if annotation is None or get_origin(annotation) is dict:
        return value
    if isinstance(value, dict):
        return {
            key: with_tags_filled(member, fill, (*path, key), member_type(annotation, key))
            for key, member in value.items()
        }
    if isinstance(value, list):
        item = member_type(annotation, 0)
        return [with_tags_filled(member, fill, (*path, index), item) for index, member in enumerate(value)]
    scalar = get_origin(annotation) is not list and not wire_fields(annotation)
    return fill(value, annotation, path) if scalar and isinstance(value, str) and "{{" in value else value
