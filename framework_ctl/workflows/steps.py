"""Steps templates: groups that run one after another, each of steps that run side by side."""

from collections.abc import Sequence
from functools import partial

from framework_ctl.api.workflow import NodeStatus, NodeType, Verdict
from framework_ctl.api.workflow_spec import Template, WorkflowStep
from framework_ctl.workflows.calls import apply_timeout, succeed
from framework_ctl.workflows.graph import Graph, is_finished
from framework_ctl.workflows.loops import is_loop
from framework_ctl.workflows.members import Body, Tally, continues_on
from framework_ctl.workflows.outputs import collect_outputs
from framework_ctl.workflows.run import Frame
from states.workflow import Phase

_SUCCEEDED = Verdict(phase=Phase.SUCCEEDED)
_UNTROUBLED = (Phase.SUCCEEDED, Phase.SKIPPED)


def _places(template: Template) -> dict[str, tuple[WorkflowStep, str]]:
    return {step.name: (step, f"[{index}]") for index, group in enumerate(template.steps) for step in group}


def run_steps(frame: Frame) -> None:
    run, graph, template = frame.run, frame.run.graph, frame.template
    graph.start(frame.node_id)
    apply_timeout(frame)
    body = Body(frame, "steps", run.job.once(("steps", id(template)), partial(_places, template)))
    last: NodeStatus | None = None
    failure: Verdict | None = None
    waiting = False
    for index, steps in enumerate(template.steps):
        name = f"{frame.call.name}[{index}]"
        group = graph.find(name)
        if group is None:
            # A daemon can fail, or be retried, after later groups have begun. Those go on; no other begins.
            if failure or waiting:
                break
            if run.paused and not run.halted(frame.call):
                return
            parents = _outbound(graph, last) if last else [frame.node_id]
            group = graph.add(name, NodeType.STEP_GROUP, frame.node_id, parents, template_scope=frame.home)
        verdict = _run_group(body, group, steps)
        waiting |= verdict is None
        failure = failure or (verdict if verdict and verdict.phase != Phase.SUCCEEDED else None)
        last = graph[group.id]
    if waiting:
        return
    graph.update(frame.node_id, outbound_nodes=_outbound(graph, last) if last else None)
    if failure:
        graph.end(frame.node_id, Phase.FAILED, failure.message)
    else:
        succeed(frame, collect_outputs(template, body.scope))


def _outbound(graph: Graph, group: NodeStatus) -> list[str]:
    return graph.outbound(map(graph.__getitem__, group.children or ())) or [group.id]


def _run_group(body: Body, group: NodeStatus, steps: Sequence[WorkflowStep]) -> Verdict | None:
    """None until the group is over."""
    graph = body.graph
    if group.phase == Phase.SUCCEEDED and all(
        graph[each].phase in _UNTROUBLED for each in group.children or ()
    ):
        return _SUCCEEDED
    if group.phase != Phase.SUCCEEDED and is_finished(group):
        return Verdict(phase=group.phase, message=group.message)
    body.run.visited.add(group.id)
    graph.start(group.id)
    verdict, busy, unstarted = _SUCCEEDED, False, False
    for step in steps:
        tally = Tally()
        items = body.items(step, lambda: [group.id]) if is_loop(step) else None
        for item in items or (None,):
            body.advance(step, lambda: [group.id], tally, item)
        busy, unstarted = busy or tally.busy, unstarted or tally.unstarted
        failed = next((node for node in tally.nodes if not continues_on(step, node.phase)), None)
        if failed and verdict is _SUCCEEDED:
            cause = f": {failed.message}" if failed.type == NodeType.SKIPPED else ""
            verdict = Verdict(phase=Phase.FAILED, message=f"child '{failed.id}' failed{cause}")
    if busy or (unstarted and not body.frame.closed):
        return None
    if unstarted:
        verdict = Verdict(phase=Phase.FAILED, message=body.frame.why_closed)
    if not is_finished(graph[group.id]):
        graph.end(group.id, verdict.phase, verdict.message)
    return verdict
