"""Data templates: the keys in a store, passed through expressions."""

from framework_ctl.executor.actions.task import Task, Unmet
from framework_ctl.executor.artifacts import blamed_on, locate
from framework_ctl.expressions.errors import ExpressionError
from framework_ctl.expressions.expr import evaluate


def act(task: Task) -> None:
    template = task.action["data"]
    source = template["source"]["artifactPaths"]
    with blamed_on("source.artifactPaths"):
        data: object = locate(source, task.orders).keys()
    try:
        for step in template.get("transformation", ()):
            if step.get("expression"):
                data = evaluate(step["expression"], task.variables | {"data": data})
        task.outputs["result"] = "null" if data is None else evaluate("toJson(data)", {"data": data})
    except ExpressionError as error:
        raise Unmet(f"transformation: {error}") from None
    task.fill_by_expression({"data": data})
