"""Binds a call's arguments to its template's inputs."""

from framework_ctl.api.parsing import dump
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow_spec import Parameter
from framework_ctl.expressions.errors import shorten
from framework_ctl.expressions.scope import ABSENT, Scope
from framework_ctl.expressions.tags import render, render_tree, sole_name
from framework_ctl.workflows.artifacts import location_of, resolve_artifact
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.lookups import Lookups
from framework_ctl.workflows.run import Frame
from framework_ctl.workflows.scopes import Layer


def bind_inputs(frame: Frame) -> JSON | None:
    """They are stored on the node, so each is worked out once, and is data from then on."""
    # An argument may also name what only the callee knows, such as `retries`.
    caller = Layer(frame.call.scope, frame.identity)
    inputs: JSON = {}
    if frame.template.inputs.parameters:
        inputs["parameters"] = _bind_parameters(frame, caller)
    if frame.template.inputs.artifacts:
        inputs["artifacts"] = _bind_artifacts(frame, caller, frame.scope_with(inputs))
    return inputs or None


def written_value(parameter: Parameter, scope: Scope, lookups: Lookups) -> str | None:
    """A parameter's own value: as written, from a ConfigMap, or by default."""
    source = parameter.value_from
    if parameter.value is None and source and source.config_map_key_ref:
        default = None if source.default is None else render(source.default, scope)
        return lookups.parameter(render_tree(source.config_map_key_ref, scope), default)
    written = parameter.default if parameter.value is None else parameter.value
    return None if written is None else render(written, scope)


def _bind_parameters(frame: Frame, caller: Scope) -> list[JSON]:
    declared, lookups = frame.template.inputs.parameters, frame.run.lookups
    arguments = {argument.name: argument for argument in frame.call.step.arguments.parameters}
    given: dict[str, str | None] = {}
    for parameter in declared:
        argument = arguments.get(parameter.name)
        # The output of a skipped step counts as not given, where the input has a default.
        name = argument and parameter.default is not None and sole_name(argument.value or "")
        absent = argument is None or (isinstance(name, str) and caller.get(name) is ABSENT)
        given[parameter.name] = (
            None if argument is None or absent else written_value(argument, caller, lookups)
        )
    bound = [
        dump(each) | ({} if given[each.name] is None else {"value": given[each.name]}) for each in declared
    ]
    for parameter, entry in zip(declared, bound, strict=True):
        value = given[parameter.name]
        if value is None:
            value = written_value(parameter, frame.scope_with({"parameters": bound}), lookups)
        if value is None:
            raise StepError(f"inputs.parameters.{parameter.name} was not supplied")
        if parameter.enum and value not in parameter.enum:
            allowed = ", ".join(parameter.enum)
            raise StepError(f"inputs.parameters.{parameter.name} is {shorten(value)!r}, not one of {allowed}")
        entry["value"] = value
    return bound


def _bind_artifacts(frame: Frame, caller: Scope, own: Scope) -> list[JSON]:
    arguments = {argument.name: argument for argument in frame.call.step.arguments.artifacts}
    bound = []
    for declared in frame.template.inputs.artifacts:
        artifact = render_tree(dump(declared), own)
        if argument := arguments.get(declared.name):
            optional = argument.model_copy(update={"optional": True}) if declared.optional else argument
            if given := resolve_artifact(optional, caller):
                artifact = given | {
                    key: value for key, value in artifact.items() if key not in location_of(artifact)
                }
        if not location_of(artifact) and not declared.optional:
            raise StepError(f"inputs.artifacts.{declared.name} was not supplied")
        bound.append(artifact)
    return bound
