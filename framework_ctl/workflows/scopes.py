"""The variables that tags and expressions can read."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from framework_ctl.api.parsing import dump
from framework_ctl.api.resources import JSON
from framework_ctl.api.times import seconds
from framework_ctl.api.workflow_spec import Template
from framework_ctl.expressions.errors import ExpressionError
from framework_ctl.expressions.formats import timestamp_field, to_json
from framework_ctl.expressions.scope import NOW, SEED, Scope
from framework_ctl.expressions.tags import render
from framework_ctl.workflows import names
from framework_ctl.workflows.job import WorkflowJob

_CREATED = "workflow.creationTimestamp."


class Layer:
    """Some variables, in front of others."""

    __slots__ = ("_inner", "_outer")

    def __init__(self, inner: Scope, outer: Scope) -> None:
        self._inner = inner
        self._outer = outer

    def get(self, name: str, /) -> object | None:
        value = self._inner.get(name)
        return self._outer.get(name) if value is None else value

    def __iter__(self) -> Iterator[str]:
        yield from self._inner
        yield from self._outer


class Members:
    """`steps.NAME.*` or `tasks.NAME.*`. A member's variables are worked out when one is first read."""

    def __init__(
        self, root: str, members: Iterable[str], variables: Callable[[str], Mapping[str, object]]
    ) -> None:
        self._prefix = root + "."
        self._members = members
        self._variables = variables
        self._known: dict[str, Mapping[str, object]] = {}

    def _of(self, member: str) -> Mapping[str, object]:
        if not self._known.get(member):
            self._known[member] = self._variables(member)
        return self._known[member]

    def forget(self, member: str) -> None:
        self._known.pop(member, None)

    def get(self, name: str, /) -> object | None:
        if not name.startswith(self._prefix):
            return None
        member, _, rest = name.removeprefix(self._prefix).partition(".")
        return self._of(member).get(rest)

    def __iter__(self) -> Iterator[str]:
        return (f"{self._prefix}{member}.{rest}" for member in self._members for rest in self._of(member))


class Globals:
    """`workflow.*`."""

    def __init__(self, job: WorkflowJob, now: float) -> None:
        self._job = job
        self._created = seconds(job.meta.creation_timestamp) if job.meta.creation_timestamp else now
        started = seconds(job.status.started_at) if job.status.started_at else now
        self.outputs = job.status.outputs
        self.changing: dict[str, object] = {
            NOW: now,
            SEED: job.meta.uid,
            "workflow.duration": f"{now - started:f}",
            "workflow.status": "Running",
        }
        self._fixed: dict[str, object] = {}
        self._fixed = job.once("globals", self._fixed_variables)

    def _fixed_variables(self) -> dict[str, object]:
        meta, spec = self._job.meta, self._job.spec
        fixed = self._fixed
        fixed |= {
            "workflow.name": meta.name,
            "workflow.namespace": meta.namespace,
            "workflow.uid": meta.uid,
            "workflow.mainEntrypoint": spec.entrypoint,
            "workflow.serviceAccountName": spec.service_account_name,
            "workflow.creationTimestamp": meta.creation_timestamp or "",
            "workflow.priority": str(spec.priority or 0),
        }
        if names.SCHEDULED_TIME in meta.annotations:
            fixed["workflow.scheduledTime"] = meta.annotations[names.SCHEDULED_TIME]
        for section, entries in (("labels", meta.labels), ("annotations", meta.annotations)):
            fixed[f"workflow.{section}"] = fixed[f"workflow.{section}.json"] = to_json(entries)
            fixed |= {f"workflow.{section}.{key}": value for key, value in entries.items()}
        parameters = spec.arguments.parameters
        listed = to_json([dump(parameter) for parameter in parameters])
        fixed["workflow.parameters"] = fixed["workflow.parameters.json"] = listed
        values = {
            f"workflow.parameters.{each.name}": each.value for each in parameters if each.value is not None
        }
        fixed |= values
        fixed |= {f"workflow.parameters.{name}": value for name, value in self._job.status.parameters.items()}
        # The author wrote these values, so their tags expand. One that is no valid tag stays as it is.
        for name, value in values.items():
            with suppress(ExpressionError):
                fixed[name] = render(value, self, keep_unresolved=True)
        return fixed

    def get(self, name: str, /) -> object | None:
        value = self.changing.get(name, self._fixed.get(name))
        if value is not None:
            return value
        if name.startswith(_CREATED):
            return timestamp_field(self._created, name.removeprefix(_CREATED))
        if name.startswith("workflow.outputs."):
            return output_variables(self.outputs).get(name.removeprefix("workflow."))
        return None

    def __iter__(self) -> Iterator[str]:
        yield from self._fixed
        yield from (name for name in self.changing if name not in (NOW, SEED))
        yield from (f"workflow.{name}" for name in output_variables(self.outputs))

    def publish(self, outputs: JSON | None) -> None:
        self.outputs = with_published(self.outputs, outputs)


def with_published(known: JSON | None, outputs: JSON | None) -> JSON | None:
    """A Workflow's outputs, with those of a node's that have a `globalName`."""
    for section in ("parameters", "artifacts"):
        for output in (outputs or {}).get(section, ()):
            if name := output.get("globalName"):
                shown = {key: output[key] for key in output if key not in ("globalName", "valueFrom", "path")}
                published = {each["name"]: each for each in (known or {}).get(section, ())}
                published[name] = shown | {"name": name}
                known = (known or {}) | {section: list(published.values())}
    return known


def output_variables(outputs: JSON | None) -> dict[str, object]:
    outputs = outputs or {}
    variables: dict[str, object] = {
        f"outputs.parameters.{each['name']}": each["value"]
        for each in outputs.get("parameters") or ()
        if "value" in each
    }
    variables |= {f"outputs.artifacts.{each['name']}": each for each in outputs.get("artifacts") or ()}
    if "result" in outputs:
        variables["outputs.result"] = outputs["result"]
    if "exitCode" in outputs:
        variables["exitCode"] = outputs["exitCode"]
    return variables


def own_variables(template: Template, inputs: JSON | None) -> dict[str, object]:
    """What a template knows of its own inputs and outputs."""
    parameters = (inputs or {}).get("parameters") or []
    variables: dict[str, object] = {
        f"inputs.parameters.{each['name']}": each.get("value", "") for each in parameters
    }
    variables["inputs.parameters"] = to_json(parameters)
    for artifact in (inputs or {}).get("artifacts") or ():
        variables[f"inputs.artifacts.{artifact['name']}"] = artifact
        variables[f"inputs.artifacts.{artifact['name']}.path"] = artifact.get("path", "")
    for artifact in template.outputs.artifacts:
        variables[f"outputs.artifacts.{artifact.name}.path"] = artifact.path
    for output in template.outputs.parameters:
        if output.value_from and output.value_from.path:
            variables[f"outputs.parameters.{output.name}.path"] = output.value_from.path
    return variables
