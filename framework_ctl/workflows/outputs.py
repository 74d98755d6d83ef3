"""The outputs that a template declares, and those that steps or a DAG take from their members."""

from framework_ctl.api.parsing import dump
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow import NodeType
from framework_ctl.api.workflow_spec import Parameter, Template
from framework_ctl.expressions.errors import ExpressionError
from framework_ctl.expressions.formats import to_text
from framework_ctl.expressions.scope import Scope
from framework_ctl.expressions.tags import render, render_tree
from framework_ctl.workflows.artifacts import resolve_artifact
from framework_ctl.workflows.errors import StepError
lazy from framework_ctl.expressions.expr import evaluate


def collect_outputs(template: Template, scope: Scope) -> JSON | None:
    parameters = [
        render_tree(
            {key: value for key, value in dump(each).items() if key not in ("value", "valueFrom")}, scope
        )
        | {"value": _value(each, scope)}
        for each in template.outputs.parameters
    ]
    artifacts = [found for each in template.outputs.artifacts if (found := resolve_artifact(each, scope))]
    return {
        key: value for key, value in (("parameters", parameters), ("artifacts", artifacts)) if value
    } or None


def declared_outputs(template: Template, kind: NodeType, scope: Scope) -> JSON | None:
    """The output parameters that a node holds from its start. A result or a client gives their values."""
    leaves = (NodeType.POD, NodeType.HTTP, NodeType.PLUGIN, NodeType.SUSPEND)
    if kind not in leaves or not template.outputs.parameters:
        return None
    declared = [dump(each) for each in template.outputs.parameters]
    defaults = {each.name: each.default for each in template.inputs.parameters if each.default is not None}
    for output in declared if kind == NodeType.SUSPEND else ():
        if output["name"] in defaults and "supplied" in output.get("valueFrom", ()):
            output["valueFrom"].setdefault("default", defaults[output["name"]])
    return {"parameters": render_tree(declared, scope)}


def _value(output: Parameter, scope: Scope) -> str:
    source = output.value_from
    if source is None:
        return render(output.value or "", scope)
    try:
        if not source.expression:
            return render(source.parameter, scope)
        if (value := evaluate(source.expression, scope)) is None:
            raise ExpressionError("its expression has no value")
        return to_text(value)
    except ExpressionError as error:
        if source.default is None:
            raise StepError(f"output parameter {output.name}: {error}") from error
        return render(source.default, scope)
