"""The outputs of a steps or DAG template, which it takes from its members."""

from framework_ctl.api.parsing import dump
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow_spec import Parameter, Template
from framework_ctl.expressions.errors import ExpressionError
from framework_ctl.expressions.formats import to_text
from framework_ctl.expressions.scope import Scope
from framework_ctl.expressions.tags import render, render_tree
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.evaluation import evaluate


def collect_outputs(template: Template, scope: Scope) -> JSON | None:
    parameters = [
        render_tree(
            {key: value for key, value in dump(each).items() if key not in ("value", "valueFrom")}, scope
        )
        | {"value": _value(each, scope)}
        for each in template.outputs.parameters
    ]
    return {"parameters": parameters} if parameters else None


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
