"""Checks a whole spec."""

from collections.abc import Iterator
from typing import Literal

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.errors import Path, Problem
from framework_ctl.api.workflow_kinds import CronWorkflowSpec
from framework_ctl.api.workflow_spec import Template, WorkflowSpec
from framework_ctl.workflows.validation.calls import Library, check_arguments, check_supplied
from framework_ctl.workflows.validation.calls import Resolver as Resolver
from framework_ctl.workflows.validation.cron import check_cron
from framework_ctl.workflows.validation.frameworks import body_path
from framework_ctl.workflows.validation.report import Enough, Report
from framework_ctl.workflows.validation.templates import check_template
from framework_ctl.workflows.validation.unsupported import unsupported
from framework_ctl.workflows.validation.values import check_names, check_values, tagged
from framework_ctl.workflows.validation.variables import RETRY_NAMES, Names, Visible, check_variables

# "run": about to start. "draft": its parameters may still get values. "library": a workflow template, which
# needs no entrypoint and may read the parameters of whichever workflow uses it.
Purpose = Literal["run", "draft", "library"]

_WORKFLOW_NAMES = (
    *("name", "namespace", "uid", "mainEntrypoint", "serviceAccountName", "priority", "duration"),
    *("status", "creationTimestamp", "creationTimestamp.*", "scheduledTime", "scheduledTime.*"),
    *("parameters", "parameters.json", "labels", "labels.json", "annotations", "annotations.json"),
)
# A spec's own fields end up in pods and templates, where they see whatever is there.
_IN_ANY_TEMPLATE = Names(
    ("inputs.*", "outputs.*", "steps.*", "tasks.*", "pod.name", "node.name", *RETRY_NAMES)
)


def validate(
    spec: WorkflowSpec, resolve: Resolver | None = None, metadata: ObjectMeta | None = None
) -> list[Problem]:
    """Why a workflow can't start, with paths that begin at `spec`."""
    report = review(spec, resolve, metadata)
    return report.errors + report.unsupported


def review(
    spec: WorkflowSpec | CronWorkflowSpec,
    resolve: Resolver | None = None,
    metadata: ObjectMeta | None = None,
    purpose: Purpose = "run",
) -> Report:
    """Without `metadata`, a tag may name any label or annotation."""
    path: Path = ("spec",)
    report = Report()
    try:
        report.unsupported = unsupported(spec, path)
        check_values(report, spec, path)
        if isinstance(spec, CronWorkflowSpec):
            check_cron(report, spec, path)
            spec, path, metadata, purpose = spec.workflow_spec, (*path, "workflowSpec"), None, "run"
        _check_spec(Library(report, spec, resolve), spec, path, metadata, purpose)
    except Enough:
        pass
    except RecursionError:
        report.errors.append(Problem(path, "is nested too deeply"))
    return report


def _check_spec(
    library: Library, spec: WorkflowSpec, path: Path, metadata: ObjectMeta | None, purpose: Purpose
) -> None:
    report = library.report
    check_names(
        report, ((each.name, (*path, "templates", index)) for index, each in enumerate(spec.templates))
    )
    check_arguments(report, spec.arguments, (*path, "arguments"), values_required=purpose == "run")
    for index, parameter in enumerate(spec.arguments.parameters if purpose == "draft" else ()):
        if parameter.value is None and parameter.value_from is None:
            message = f"the parameter {parameter.name!r} has no value; give one with -p"
            report.warn((*path, "arguments", "parameters", index), message)

    if (defaults := spec.template_defaults) and defaults.framework_body is not None:
        report.error(body_path(defaults, (*path, "templateDefaults")), "can't be given defaults")

    specs, entries, complete = [spec], library, purpose != "library"
    if spec.workflow_template_ref:
        if spec.templates:
            report.error((*path, "templates"), "can't be used together with workflowTemplateRef")
        base = library.spec(spec.workflow_template_ref, (*path, "workflowTemplateRef"))
        if base is None:
            return
        specs, entries = [spec, base], Library(report, base, None)
    entrypoint, on_exit = spec.entrypoint or specs[-1].entrypoint, spec.on_exit or specs[-1].on_exit
    if not entrypoint and complete:
        report.error(path, "needs an entrypoint: the name of the template to run")
    for key, name in (("entrypoint", entrypoint), ("onExit", on_exit)):
        if name and (template := entries.named(name, (*path, key))) and complete:
            check_supplied(report, template, [each.arguments for each in specs], (*path, key))
    entries.check_hooks(spec.hooks, (*path, "hooks"))

    names = (f"workflow.{name}" for name in _workflow_names(specs, metadata if complete else None, complete))
    visible = Visible((Names(names),))
    check_variables(report, spec, path, visible.plus(_IN_ANY_TEMPLATE), skip=("templates",))
    if spec.retry_strategy:
        visible = visible.plus(Names(RETRY_NAMES))
    for index, template in enumerate(spec.templates):
        check_template(library, template, (*path, "templates", index), visible)


def _workflow_names(specs: list[WorkflowSpec], metadata: ObjectMeta | None, complete: bool) -> Iterator[str]:
    yield from _WORKFLOW_NAMES
    if not complete:
        yield from ("parameters.*", "outputs.*")
    if not complete or any(spec.on_exit or spec.hooks for spec in specs):
        yield "failures"
    if metadata is None:
        yield from ("labels.*", "annotations.*")
    for source in filter(None, (metadata, *(spec.workflow_metadata for spec in specs))):
        yield from (f"labels.{key}" for key in (*source.labels, *getattr(source, "labels_from", ())))
        yield from (f"annotations.{key}" for key in source.annotations)
    for spec in specs:
        yield from (f"parameters.{parameter.name}" for parameter in spec.arguments.parameters)
        for template in filter(None, (*spec.templates, spec.template_defaults)):
            yield from _global_outputs(template)


def _global_outputs(template: Template) -> Iterator[str]:
    for section, outputs in (
        ("parameters", template.outputs.parameters),
        ("artifacts", template.outputs.artifacts),
    ):
        for name in filter(None, (output.global_name for output in outputs)):
            yield f"outputs.{section}.{'*' if tagged(name) else name}"
    for group in [template.dag.tasks] if template.dag else template.steps:
        for member in group:
            if member.inline:
                yield from _global_outputs(member.inline)
            elif member.template_ref:
                yield "outputs.*"
