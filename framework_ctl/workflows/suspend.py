"""Suspend templates: a node that waits for its time, or for a client to end it."""

from framework_ctl.api.times import seconds
from framework_ctl.expressions.durations import parse_duration
from framework_ctl.expressions.tags import render
from framework_ctl.workflows.calls import apply_timeout, succeed
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.run import Frame
from states.workflow import Phase


def run_suspend(frame: Frame) -> None:
    run = frame.run
    # A client waits to see the node before it can resume it.
    run.plan.urgent |= frame.node.phase == Phase.PENDING
    node = run.graph.start(frame.node_id)
    apply_timeout(frame)
    duration = render(frame.template.suspend.duration, frame.scope) if frame.template.suspend else ""
    if reason := run.halted(frame.call):
        run.graph.end(node.id, Phase.FAILED, reason)
    elif duration and run.plan.due(seconds(node.started_at or run.plan.stamp) + parse_duration(duration)):
        parameters = []
        for parameter in (node.outputs or {}).get("parameters", ()):
            value = parameter.get("value", parameter.get("valueFrom", {}).get("default"))
            if value is None:
                raise StepError(f"output parameter {parameter['name']} was not supplied, and has no default")
            parameters.append(
                {key: each for key, each in parameter.items() if key != "valueFrom"} | {"value": value}
            )
        succeed(frame, {"parameters": parameters} if parameters else None)
