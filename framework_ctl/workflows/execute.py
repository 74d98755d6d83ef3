"""Invokes a template: makes its node when it may start, and advances it until it is finished."""

from collections.abc import Callable

from framework_ctl.api.limits import MAX_TEMPLATE_DEPTH
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow import MemoizationStatus, NodeStatus, NodeType, Waiting
from framework_ctl.expressions.durations import parse_duration
from framework_ctl.expressions.tags import render
from framework_ctl.workflows import names
from framework_ctl.workflows.admission import blocking_lock, has_room, wanted_locks
from framework_ctl.workflows.calls import add_node, fail
from framework_ctl.workflows.dag import run_dag
from framework_ctl.workflows.errors import FAULTS, NotYet, StepError
from framework_ctl.workflows.graph import is_finished
from framework_ctl.workflows.inputs import bind_inputs
from framework_ctl.workflows.metrics import measure_node
from framework_ctl.workflows.outputs import declared_outputs
from framework_ctl.workflows.pod_node import run_pod
from framework_ctl.workflows.retries import first_attempt_variables, run_retries
from framework_ctl.workflows.run import Call, Frame, Run
from framework_ctl.workflows.steps import run_steps
from framework_ctl.workflows.suspend import run_suspend
from framework_ctl.workflows.templates import node_type, retry_strategy
from states.workflow import Phase

_RUNNERS: dict[NodeType, Callable[[Frame], None]] = {
    NodeType.POD: run_pod,
    NodeType.HTTP: run_pod,
    NodeType.PLUGIN: run_pod,
    NodeType.STEPS: run_steps,
    NodeType.DAG: run_dag,
    NodeType.RETRY: run_retries,
    NodeType.SUSPEND: run_suspend,
}


def execute(run: Run, call: Call) -> NodeStatus | None:
    graph = run.graph
    node = graph.find(call.name)
    if node is None and not has_room(run, call):
        return None
    if node is not None and is_finished(node) and node.id not in graph.unmeasured:
        return node
    node_id = graph.id_for(call.name)
    run.visited.add(node_id)
    frame = None
    try:
        frame = Frame(run, call, run.library.resolve(call.step, run.home_of(call), call.scope), node_id)
        _advance(frame, node)
    except NotYet:
        # What a running node contains was not reached, and must not be taken for unwanted.
        run.partial |= node is not None and node.phase == Phase.RUNNING
    except FAULTS as error:
        fail(run, call, str(error))
    if node_id in graph.unmeasured:
        graph.unmeasured.remove(node_id)
        run.locks.release(node_id)
        if frame:
            measure_node(frame)
    return graph.nodes.get(node_id)


def _advance(frame: Frame, node: NodeStatus | None) -> None:
    if node is None:
        _begin(frame)
    elif is_finished(node):
        return
    elif node.synchronization_status:
        _stop_waiting(frame, node.synchronization_status.waiting)
    elif locks := wanted_locks(frame):
        # A node that a client has set running again takes its locks again.
        if blocking_lock(frame, locks):
            raise NotYet
        frame.run.locks.take(frame.node_id, locks)
    node = frame.node
    if not is_finished(node) and not node.synchronization_status:
        if node.type not in _RUNNERS:
            raise StepError(f"nodes of type {node.type} are not supported")
        _RUNNERS[node.type](frame)


def _begin(frame: Frame) -> None:
    run, call, template = frame.run, frame.call, frame.template
    if frame.depth > MAX_TEMPLATE_DEPTH:
        raise StepError(f"templates are nested more than {MAX_TEMPLATE_DEPTH} deep")
    kind = node_type(template)
    if retry_strategy(run.job, template) and not call.is_attempt:
        kind = NodeType.RETRY
        frame.identity.update(first_attempt_variables() | call.variables)
    inputs = bind_inputs(frame)
    frame.scope = frame.scope_with(inputs)
    shown = render(template.annotations.get(names.DISPLAY_NAME, ""), frame.scope)
    locks = wanted_locks(frame)
    if blocker := blocking_lock(frame, locks):
        node = add_node(run, call, kind, inputs=inputs, synchronization_status=Waiting(waiting=blocker))
        node.message = f"Waiting for {blocker} lock"
    else:
        memoization, outputs = _first_outputs(frame, kind)
        node = add_node(run, call, kind, inputs=inputs)
        run.locks.take(node.id, locks)
        _admit(frame, memoization, outputs)
    node.display_name = shown or node.display_name


def _stop_waiting(frame: Frame, waiting_for: str) -> None:
    run, graph = frame.run, frame.run.graph
    boundary = frame.call.boundary
    if reason := run.halted(frame.call) or (boundary.why_closed if boundary and boundary.closed else ""):
        graph.end(frame.node_id, Phase.FAILED, reason)
        return
    if not has_room(run, frame.call):
        return
    locks = wanted_locks(frame)
    if blocker := blocking_lock(frame, locks, waiting_for):
        message = f"Waiting for {blocker} lock"
        graph.update(frame.node_id, synchronization_status=Waiting(waiting=blocker), message=message)
        return
    try:
        memoization, outputs = _first_outputs(frame, frame.node.type)
    except NotYet:
        run.locks.waiting[waiting_for] = None
        raise
    run.locks.take(frame.node_id, locks)
    graph.stop_waiting(frame.node_id)
    _admit(frame, memoization, outputs)


def _first_outputs(frame: Frame, kind: NodeType) -> tuple[MemoizationStatus | None, JSON | None]:
    """The cached outputs, or else those that the node holds from its start."""
    run, scope, memoize = frame.run, frame.scope, frame.template.memoize
    if not (memoize and memoize.cache) or frame.call.is_attempt or run.halted(frame.call):
        return None, declared_outputs(frame.template, kind, scope)
    cache = render((memoize.cache.config_map or {}).get("name", ""), scope)
    key, max_age = render(memoize.key, scope), render(memoize.max_age, scope)
    cached = run.memo.load(cache, key, parse_duration(max_age) if max_age else None)
    status = MemoizationStatus(hit=cached is not None, key=key, cache_name=cache)
    return status, declared_outputs(frame.template, kind, scope) if cached is None else cached or None


def _admit(frame: Frame, memoization: MemoizationStatus | None, outputs: JSON | None) -> None:
    run = frame.run
    run.graph.update(frame.node_id, memoization_status=memoization, outputs=outputs)
    if memoization and memoization.hit:
        run.graph.end(frame.node_id, Phase.SUCCEEDED)
        run.globals.publish(outputs)
    else:
        measure_node(frame)
