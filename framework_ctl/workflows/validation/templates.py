"""Checks one template."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from framework_ctl.api.errors import Path
from framework_ctl.api.executor_resource import check_flag_names, parse_condition, parse_flags
from framework_ctl.api.fields import wire_names
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow_spec import ContainerSetTemplate, Parameter, ResourceTemplate, Template
from framework_ctl.workflows.validation.calls import Library, check_unique
from framework_ctl.workflows.validation.flow import Flow
from framework_ctl.workflows.validation.frameworks import check_framework
from framework_ctl.workflows.validation.graph import check_graph
from framework_ctl.workflows.validation.report import Report
from framework_ctl.workflows.validation.sizes import check_script_size
from framework_ctl.workflows.validation.values import check_names
from framework_ctl.workflows.validation.variables import (
    ACTION_NAMES,
    RETRY_NAMES,
    Names,
    Visible,
    check_variables,
)

_POD_TYPES = ("container", "script", "container_set", "resource", "data")
_LEAF_TYPES = (*_POD_TYPES, "http", "framework", "plugin")
_FLOW_TYPES = ("steps", "dag")
_TYPES = (*_LEAF_TYPES, *_FLOW_TYPES, "suspend")
# Fields that only some types of template can have.
_ONLY_FOR = {
    "parallelism": _FLOW_TYPES,
    "active_deadline_seconds": (*_LEAF_TYPES, "suspend"),
    "timeout": _LEAF_TYPES,
    "pending_timeout": _LEAF_TYPES,
    "resource_claims": (*_POD_TYPES, "framework"),
    "pod_resources": (*_POD_TYPES, *_FLOW_TYPES, "framework", "suspend"),
    **dict.fromkeys(
        ("daemon", "init_containers", "sidecars"), tuple(each for each in _TYPES if each != "framework")
    ),
}
_SOURCES = ("path", "jq_filter", "json_path", "parameter", "expression", "supplied")
# Where an output parameter can come from, by type of template.
_SOURCES_FOR = {
    **dict.fromkeys(("container", "script", "container_set", "framework"), ("path",)),
    **dict.fromkeys(_FLOW_TYPES, ("parameter", "expression")),
    **dict.fromkeys(("http", "data"), ("expression",)),
    "resource": ("jq_filter", "json_path"),
}
_RESERVED_CONTAINERS = ("wait", "supervisor")


def check_template(library: Library, template: Template, path: Path, outer: Visible) -> None:
    report, spelling = library.report, wire_names(Template)
    types = [
        name for name in _TYPES if name in template.model_fields_set and getattr(template, name) is not None
    ]
    if len(types) != 1:
        found = f"has {' and '.join(spelling[name] for name in types)}, but " if types else ""
        report.error(path, f"{found}needs exactly one of {', '.join(spelling[name] for name in _TYPES)}")
        return
    kind = "framework" if template.framework_body is not None else types[0]
    for name, allowed in _ONLY_FOR.items():
        if (
            kind not in allowed
            and (value := getattr(template, name)) not in (None, "", [])
            and value is not False
        ):
            report.error((*path, spelling[name]), f"can't be used in a {spelling[kind]} template")
    _check_inputs_and_outputs(report, template, kind, path)
    _check_memoize_and_metrics(report, template, path)

    visible = outer.plus(Names(_local_names(template, library.defaults, kind)))
    if kind in _FLOW_TYPES:
        flow = Flow(library, visible, partial(check_template, library))
        if template.dag:
            flow.check_dag(template.dag, (*path, "dag"))
        else:
            flow.check_steps(template.steps, (*path, "steps"))
        visible = flow.seeing()
    else:
        _check_pod(library, template, kind, path)
    check_variables(report, template, path, visible, skip=(*_FLOW_TYPES, "outputs"))
    of_outputs = visible.plus(ACTION_NAMES[kind]) if kind in ACTION_NAMES else visible
    check_variables(report, template.outputs, (*path, "outputs"), of_outputs)


def _local_names(template: Template, defaults: Template | None, kind: str) -> Iterator[str]:
    yield from ("inputs.parameters", "node.name", "steps.name", "tasks.name")
    if kind in _POD_TYPES:
        yield "pod.name"
    for each in filter(None, (template, defaults)):
        yield from RETRY_NAMES if each.retry_strategy else ()
        yield from (f"inputs.parameters.{parameter.name}" for parameter in each.inputs.parameters)
        for artifact in each.inputs.artifacts:
            yield f"inputs.artifacts.{artifact.name}"
            yield from (f"inputs.artifacts.{artifact.name}.path",) if artifact.path else ()
        yield from (f"outputs.artifacts.{artifact.name}.path" for artifact in each.outputs.artifacts)
        yield from (f"outputs.parameters.{parameter.name}.path" for parameter in each.outputs.parameters)


def _check_inputs_and_outputs(report: Report, template: Template, kind: str, path: Path) -> None:
    for side, declared in (("inputs", template.inputs), ("outputs", template.outputs)):
        check_unique(report, declared.parameters, (*path, side, "parameters"))
        check_unique(report, declared.artifacts, (*path, side, "artifacts"))
        for index, artifact in enumerate(declared.artifacts):
            at = (*path, side, "artifacts", index)
            if kind in _LEAF_TYPES and not artifact.path:
                report.error(at, "needs a path")
            elif kind not in _LEAF_TYPES and artifact.path:
                report.error((*at, "path"), f"can't be used in a {kind} template")
            if side == "inputs" and artifact.from_:
                report.error((*at, "from"), "belongs in the caller's arguments, not in inputs")
    for index, parameter in enumerate(template.outputs.parameters):
        if message := _output_problem(parameter, kind):
            report.error((*path, "outputs", "parameters", index), message)


def _output_problem(parameter: Parameter, kind: str) -> str | None:
    if (parameter.value is None) == (parameter.value_from is None):
        return "needs exactly one of value and valueFrom"
    if parameter.value_from is None:
        return None
    allowed = _SOURCES_FOR.get(kind, _SOURCES)
    given = [name for name in _SOURCES if getattr(parameter.value_from, name)]
    if len(given) == 1 and given[0] in allowed:
        return None
    choices = " or ".join(wire_names(type(parameter.value_from))[name] for name in allowed)
    return f"in a {wire_names(Template)[kind]} template, valueFrom needs {choices}, and no other source"


def _check_memoize_and_metrics(report: Report, template: Template, path: Path) -> None:
    if memoize := template.memoize:
        if not memoize.key:
            report.error((*path, "memoize"), "needs a key")
        if not (memoize.cache and memoize.cache.config_map and memoize.cache.config_map.get("name")):
            report.error((*path, "memoize"), "needs cache.configMap.name")
    for index, metric in enumerate(template.metrics.prometheus if template.metrics else ()):
        measure = metric.gauge or metric.counter or metric.histogram
        if not (metric.name and metric.help and measure and measure.value):
            message = "needs a name, a help text, and a gauge, counter or histogram with a value"
            report.error((*path, "metrics", "prometheus", index), message)


def _mappings(value: Any, path: Path) -> Iterator[tuple[JSON, Path]]:
    """Embedded Kubernetes types are unchecked JSON, so anything may stand where a list of mappings should."""
    for index, item in enumerate(value if isinstance(value, list) else ()):
        if isinstance(item, dict):
            yield item, (*path, index)


def _check_pod(library: Library, template: Template, kind: str, path: Path) -> None:
    report = library.report
    if kind in ("container", "script"):
        main = getattr(template, kind)
        if not main.get("image") and not (getattr(library.defaults, kind, None) or {}).get("image"):
            report.error((*path, kind), "needs an image")
        if kind == "script":
            check_script_size(report, str(main.get("source") or ""), (*path, kind, "source"))
        mounts = _mappings(main.get("volumeMounts"), (*path, kind, "volumeMounts"))
        places = [(str(mount.get("mountPath")), at) for mount, at in mounts]
        artifacts = enumerate(template.inputs.artifacts)
        places += [
            (each.path, (*path, "inputs", "artifacts", index)) for index, each in artifacts if each.path
        ]
        taken = set()
        for place, at in places:
            if place in taken:
                report.error(at, f"something else is already mounted at {place!r}")
            taken.add(place)
    elif template.container_set:
        _check_container_set(report, template, template.container_set, (*path, "containerSet"))
    elif template.resource:
        _check_resource(report, template, template.resource, (*path, "resource"))
    elif template.http and not template.http.url:
        report.error((*path, "http"), "needs a url")
    elif template.data and not template.data.source.artifact_paths:
        report.error((*path, "data"), "needs source.artifactPaths")
    elif kind == "framework":
        check_framework(report, template, path)
    if template.plugin is not None and len(template.plugin) != 1:
        report.error((*path, "plugin"), "needs exactly one key, the plugin's name")
    elif kind == "plugin" and "framework" in (template.plugin or ()):
        report.error((*path, "plugin", "framework"), "needs taskRoles")
    helpers = [
        *_mappings(template.init_containers, (*path, "initContainers")),
        *_mappings(template.sidecars, (*path, "sidecars")),
    ]
    _check_container_names(report, helpers)


def _check_container_names(report: Report, containers: list[tuple[JSON, Path]]) -> None:
    check_names(
        report,
        ((str(container.get("name") or ""), at) for container, at in containers),
        lambda name: f"the container name {name!r} is reserved" if name in _RESERVED_CONTAINERS else None,
    )


def _check_container_set(report: Report, template: Template, group: ContainerSetTemplate, path: Path) -> None:
    members = list(_mappings(group.containers, (*path, "containers")))
    if not members:
        report.error(path, "needs at least one container")
    _check_container_names(report, members)
    needs, paths = {}, {}
    for container, at in members:
        name, listed = str(container.get("name")), container.get("dependencies")
        needs[name] = list(map(str, listed)) if isinstance(listed, list) else []
        paths[name] = (*at, "dependencies")
    check_graph(report, needs, paths)
    if "main" not in needs and (
        template.inputs.artifacts or template.outputs.parameters or template.outputs.artifacts
    ):
        report.error(path, "needs a container named 'main', for its inputs and outputs")


def _check_resource(report: Report, template: Template, resource: ResourceTemplate, path: Path) -> None:
    if not resource.action:
        report.error(path, "needs an action")
    elif resource.action not in ("get", "delete") and bool(resource.manifest) == bool(resource.manifest_from):
        report.error(path, "needs exactly one of manifest and manifestFrom")
    conditions = {
        "successCondition": resource.success_condition,
        "failureCondition": resource.failure_condition,
    }
    if resource.action == "delete" and (any(conditions.values()) or template.outputs.parameters):
        report.error(path, "the action delete can't have conditions or output parameters")
    # What a tag stands for is checked when the step runs.
    readers: dict[str, Callable[[], object]] = {
        field: partial(parse_condition, text) for field, text in conditions.items() if "{{" not in text
    }
    if resource.action.isalpha():
        tagged = any("{{" in word for word in resource.flags)
        readers["flags"] = partial(
            check_flag_names if tagged else parse_flags, resource.action, resource.flags
        )
    for field, read in readers.items():
        try:
            read()
        except ValueError as error:
            report.error((*path, field), str(error))
    artifact = resource.manifest_from.artifact if resource.manifest_from else None
    if artifact and all(each.name != artifact.name for each in template.inputs.artifacts):
        report.error((*path, "manifestFrom"), f"there is no input artifact named {artifact.name!r}")
