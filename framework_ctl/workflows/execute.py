"""Invokes a template: makes its node when it may start, and advances it until it is finished."""

from collections.abc import Callable

from framework_ctl.api.limits import MAX_NODES, MAX_TEMPLATE_DEPTH
from framework_ctl.api.workflow import MemoizationStatus, NodeStatus, NodeType
from framework_ctl.expressions.durations import parse_duration
from framework_ctl.expressions.tags import render
from framework_ctl.workflows import names
from framework_ctl.workflows.calls import add_node, fail
from framework_ctl.workflows.dag import run_dag
from framework_ctl.workflows.errors import FAULTS, NotYet, StepError
from framework_ctl.workflows.graph import is_finished
from framework_ctl.workflows.inputs import bind_inputs
from framework_ctl.workflows.pod_node import declared_outputs, run_pod
from framework_ctl.workflows.retries import first_attempt_variables, run_retries
from framework_ctl.workflows.run import Call, Frame, Run
from framework_ctl.workflows.steps import run_steps
from framework_ctl.workflows.templates import node_type, resolve, retry_strategy
from states.workflow import Phase

_RUNNERS: dict[NodeType, Callable[[Frame], None]] = {
    NodeType.POD: run_pod,
    NodeType.STEPS: run_steps,
    NodeType.DAG: run_dag,
    NodeType.RETRY: run_retries,
}


def execute(run: Run, call: Call) -> NodeStatus | None:
    graph = run.graph
    node = graph.find(call.name)
    if node is None and not _admits(run, call):
        return None
    if node is not None and is_finished(node):
        return node
    node_id = graph.id_for(call.name)
    run.visited.add(node_id)
    try:
        frame = Frame(run, call, resolve(run.job, call.step, call.scope), node_id)
        node = node or _begin(frame)
        if not is_finished(node):
            _RUNNERS[node.type](frame)
    except NotYet:
        pass
    except FAULTS as error:
        fail(run, call, str(error))
    return graph.nodes.get(node_id)


def _admits(run: Run, call: Call) -> bool:
    boundary, graph = call.boundary, run.graph
    if boundary and boundary.closed and not call.flag:
        return False
    # A halted node is made at once and fails at once, which gives a later retry its place to start from.
    if run.halted(call):
        return True
    if run.paused:
        return False
    everywhere, here = run.job.spec.parallelism, boundary and boundary.template.parallelism
    full = (everywhere and graph.active_pods >= everywhere) or (
        boundary and here and graph.active[boundary.node_id] >= here
    )
    # Daemons wait for the steps after them, so they alone must never fill a limit.
    if full and not _only_daemons(
        run, boundary if not everywhere or graph.active_pods < everywhere else None
    ):
        run.held_back = True
        return False
    return True


def _only_daemons(run: Run, boundary: Frame | None) -> bool:
    nodes = map(run.graph.__getitem__, run.graph.unfinished)
    if boundary is None:
        return all(node.daemoned for node in nodes if node.type == NodeType.POD)
    counted = (NodeType.POD, NodeType.STEPS, NodeType.DAG)
    return all(
        node.daemoned for node in nodes if node.boundary_id == boundary.node_id and node.type in counted
    )


def _begin(frame: Frame) -> NodeStatus:
    run, call, template = frame.run, frame.call, frame.template
    if frame.depth > MAX_TEMPLATE_DEPTH:
        raise StepError(f"templates are nested more than {MAX_TEMPLATE_DEPTH} deep")
    if len(run.graph.nodes) >= MAX_NODES:
        raise StepError(f"the workflow has reached the limit of {MAX_NODES} nodes")
    kind = node_type(template)
    if retry_strategy(run.job, template) and not call.is_attempt:
        kind = NodeType.RETRY
        frame.identity.update(first_attempt_variables() | call.variables)
    inputs = bind_inputs(frame)
    frame.scope = scope = frame.scope_with(inputs)

    memoization, cached = None, None
    if (memoize := template.memoize) and memoize.cache and not call.is_attempt and not run.halted(call):
        cache = render((memoize.cache.config_map or {}).get("name", ""), scope)
        key, max_age = render(memoize.key, scope), render(memoize.max_age, scope)
        cached = run.memo.load(cache, key, parse_duration(max_age) if max_age else None)
        memoization = MemoizationStatus(hit=cached is not None, key=key, cache_name=cache)

    outputs = cached if cached is not None or kind != NodeType.POD else declared_outputs(frame)
    shown = render(template.annotations.get(names.DISPLAY_NAME, ""), scope)
    node = add_node(run, call, kind, inputs=inputs, outputs=outputs or None, memoization_status=memoization)
    node.display_name = shown or node.display_name
    if cached is not None:
        run.graph.end(node.id, Phase.SUCCEEDED)
        run.globals.publish(cached)
    return node
