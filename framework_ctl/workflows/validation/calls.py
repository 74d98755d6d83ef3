"""Checks a use of a template: that it exists, and gets the arguments that it needs."""

from collections.abc import Callable, Iterable, Sequence

from framework_ctl.api.artifacts import Artifact, ArtifactLocation
from framework_ctl.api.errors import Path
from framework_ctl.api.parsing import suggest
from framework_ctl.api.workflow_spec import (
    Arguments,
    LifecycleHook,
    Parameter,
    Template,
    TemplateRef,
    WorkflowSpec,
    WorkflowStep,
    WorkflowTemplateRef,
)
from framework_ctl.workflows.validation.report import Report
from framework_ctl.workflows.validation.values import check_names, parameter_name_rule, tagged

# Given a name and whether it is cluster-scoped, gives that workflow template's spec if it can be seen.
Resolver = Callable[[str, bool], WorkflowSpec | None]

_LOCATIONS = [name for name in ArtifactLocation.model_fields if name != "archive_logs"]


class Library:
    """The templates that a spec can use. A look-up gives None, with an error or without, if it finds none."""

    def __init__(self, report: Report, spec: WorkflowSpec, resolve: Resolver | None) -> None:
        self.report = report
        self.defaults = spec.template_defaults
        self._resolve = resolve
        self._templates = {template.name: template for template in spec.templates}

    def named(self, name: str, path: Path) -> Template | None:
        if name not in self._templates and not tagged(name):
            self.report.error(path, f"there is no template named {name!r}{suggest(name, self._templates)}")
        return self._templates.get(name)

    def spec(self, reference: TemplateRef | WorkflowTemplateRef, path: Path) -> WorkflowSpec | None:
        if not reference.name:
            self.report.error(path, "needs the name of a workflow template")
        if not reference.name or tagged(reference.name):
            return None
        found = self._resolve(reference.name, reference.cluster_scope) if self._resolve else None
        if found is None:
            kind = "ClusterWorkflowTemplate" if reference.cluster_scope else "WorkflowTemplate"
            self.report.warn(path, f"the {kind} {reference.name!r} is not at hand, so its use is not checked")
        return found

    def called(self, caller: WorkflowStep | LifecycleHook, path: Path) -> Template | None:
        """The template that a step, task or hook runs. Its arguments are checked too."""
        inline = caller.inline if isinstance(caller, WorkflowStep) else None
        check_arguments(self.report, caller.arguments, (*path, "arguments"), values_required=True)
        if bool(caller.template) + bool(caller.template_ref) + bool(inline) != 1:
            self.report.error(path, "needs exactly one of template, templateRef and inline")
            return None
        template = inline
        if caller.template:
            template = self.named(caller.template, (*path, "template"))
        elif reference := caller.template_ref:
            at = (*path, "templateRef")
            if not reference.template:
                self.report.error(at, "needs the name of a template")
            elif other := self.spec(reference, at):
                template = Library(self.report, other, None).named(reference.template, (*at, "template"))
        if template:
            check_supplied(self.report, template, [caller.arguments], (*path, "arguments"))
        return template

    def check_hooks(self, hooks: dict[str, LifecycleHook], path: Path) -> None:
        for name, hook in hooks.items():
            if name != "exit" and not hook.expression:
                self.report.error((*path, name), "a hook other than 'exit' needs an expression")
            self.called(hook, (*path, name))


def located(artifact: Artifact) -> bool:
    return any(getattr(artifact, name) is not None for name in _LOCATIONS)


def check_unique(report: Report, items: Sequence[Parameter | Artifact], path: Path) -> None:
    check_names(
        report, ((item.name, (*path, index)) for index, item in enumerate(items)), parameter_name_rule
    )


def check_arguments(report: Report, arguments: Arguments, path: Path, *, values_required: bool) -> None:
    if not arguments.parameters and not arguments.artifacts:
        return
    check_unique(report, arguments.parameters, (*path, "parameters"))
    check_unique(report, arguments.artifacts, (*path, "artifacts"))
    for index, parameter in enumerate(arguments.parameters):
        at, value, source = (*path, "parameters", index), parameter.value, parameter.value_from
        if source is not None:
            allowed = source.config_map_key_ref or source.event or source.supplied
            if not allowed or source.path or source.json_path or source.parameter or source.expression:
                report.error((*at, "valueFrom"), "an argument can only come from configMapKeyRef or supplied")
        elif value is None and values_required:
            report.error(at, f"the parameter {parameter.name!r} needs a value")
        if parameter.enum and value is not None and value not in parameter.enum and not tagged(value):
            report.error((*at, "value"), f"{value!r} is not one of {', '.join(map(repr, parameter.enum))}")
    for index, artifact in enumerate(arguments.artifacts):
        if artifact.from_ and artifact.from_expression:
            report.error((*path, "artifacts", index), "can't have both from and fromExpression")
        elif not (artifact.from_ or artifact.from_expression or located(artifact)):
            report.error((*path, "artifacts", index), "needs from, fromExpression or a location")


def check_supplied(report: Report, template: Template, given: Sequence[Arguments], path: Path) -> None:
    def require(noun: str, needed: Iterable[str], supplied: set[str]) -> None:
        for name in needed:
            if name not in supplied:
                owner = f"the template {template.name!r}" if template.name else "the inline template"
                hint = f" (given: {', '.join(sorted(supplied)[:10])})" if supplied else ""
                report.error(path, f"{owner} needs the {noun} {name!r}{hint}")

    if parameters := template.inputs.parameters:
        needed = (each.name for each in parameters if not _has_value(each))
        require("parameter", needed, {each.name for arguments in given for each in arguments.parameters})
    if artifacts := template.inputs.artifacts:
        needed = (each.name for each in artifacts if not each.optional and not located(each))
        require("artifact", needed, {each.name for arguments in given for each in arguments.artifacts})


def _has_value(parameter: Parameter) -> bool:
    from_config_map = parameter.value_from is not None and parameter.value_from.config_map_key_ref is not None
    return parameter.value is not None or parameter.default is not None or from_config_map
