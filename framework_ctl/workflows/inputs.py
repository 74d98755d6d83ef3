"""Binds a call's arguments to its template's inputs."""

from framework_ctl.api.parsing import dump
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow_spec import Parameter
from framework_ctl.expressions.scope import ABSENT, Scope
from framework_ctl.expressions.tags import render, sole_name
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.run import Frame
from framework_ctl.workflows.scopes import Layer


def bind_inputs(frame: Frame) -> JSON | None:
    """They are stored on the node, so each is worked out once, and is data from then on."""
    declared = frame.template.inputs.parameters
    if not declared:
        return None
    # An argument may also name what only the callee knows, such as `pod.name`.
    caller = Layer(frame.call.scope, frame.identity)
    arguments = {argument.name: argument for argument in frame.call.step.arguments.parameters}
    given = {each.name: _given(arguments.get(each.name), each, caller) for each in declared}
    bound = [
        dump(each) | ({} if given[each.name] is None else {"value": given[each.name]}) for each in declared
    ]
    for parameter, entry in zip(declared, bound, strict=True):
        if given[parameter.name] is None:
            written = parameter.default if parameter.value is None else parameter.value
            if written is None:
                raise StepError(f"inputs.parameters.{parameter.name} was not supplied")
            entry["value"] = render(written, frame.scope_with({"parameters": bound}))
        if parameter.enum and entry["value"] not in parameter.enum:
            allowed = ", ".join(parameter.enum)
            raise StepError(
                f"inputs.parameters.{parameter.name} is {str(entry['value'])[:100]!r}, not one of {allowed}"
            )
    return {"parameters": bound}


def _given(argument: Parameter | None, declared: Parameter, caller: Scope) -> str | None:
    if argument is None:
        return None
    written = argument.default if argument.value is None else argument.value
    if written is None:
        return None
    # The output of a skipped step counts as not given, where the input has a default.
    if declared.default is not None and (name := sole_name(written)) and caller.get(name) is ABSENT:
        return None
    return render(written, caller)
