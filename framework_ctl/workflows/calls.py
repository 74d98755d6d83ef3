"""Begins and ends the node of a call."""

from typing import Any

from framework_ctl.api.parsing import dump
from framework_ctl.api.resources import JSON
from framework_ctl.api.times import seconds
from framework_ctl.api.workflow import NodeStatus, NodeType, Verdict
from framework_ctl.expressions.durations import parse_duration
from framework_ctl.expressions.tags import render, render_tree
from framework_ctl.workflows.run import Call, Frame, Limit, Run, earliest
from states.workflow import Phase

MAX_MESSAGE = 2000


def add_node(run: Run, call: Call, kind: NodeType, **fields: Any) -> NodeStatus:
    template, reference = call.step.template, call.step.template_ref
    return run.graph.add(
        call.name,
        kind,
        call.boundary.node_id if call.boundary else "",
        call.parents(),
        template_name=render(template, call.scope, keep_unresolved=True),
        template_ref=render_tree(dump(reference), call.scope, keep_unresolved=True) if reference else None,
        template_scope=run.home_of(call),
        node_flag=call.flag,
        **fields,
    )


def pass_over(run: Run, call: Call, phase: Phase, message: str) -> NodeStatus:
    """Adds the finished node of a call that never runs."""
    return run.graph.end(add_node(run, call, NodeType.SKIPPED).id, phase, message[:MAX_MESSAGE])


def fail(run: Run, call: Call, message: str) -> NodeStatus:
    """Ends a call in Error. A pod that it has is stopped first."""
    node = run.graph.find(call.name)
    if node is None:
        return pass_over(run, call, Phase.ERROR, message)
    if node.id in run.steps:
        run.steps[node.id].stop(Verdict(phase=Phase.ERROR, message=message))
    elif node.id in run.graph.unfinished:
        run.graph.end(node.id, Phase.ERROR, message[:MAX_MESSAGE])
    return run.graph[node.id]


def succeed(frame: Frame, outputs: JSON | None) -> None:
    """Ends a node that has no pod, once its outputs are in the cache, if they belong there."""
    run = frame.run
    if run.halted(frame.call) or run.memo.save(frame.node, outputs):
        run.graph.end(frame.node_id, Phase.SUCCEEDED).outputs = outputs
        run.globals.publish(outputs)


def apply_timeout(frame: Frame) -> None:
    """Bounds the call, and all that it contains, by its template's `timeout`."""
    if frame.template.timeout and frame.node.started_at:
        timeout = parse_duration(render(frame.template.timeout, frame.scope))
        frame.call.limit = earliest(
            frame.call.limit, Limit(seconds(frame.node.started_at) + timeout, "timeout")
        )
