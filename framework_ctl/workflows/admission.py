"""Whether a node may start: limits on parallelism, and locks."""

from framework_ctl.api.workflow import NodeStatus
from framework_ctl.workflows.errors import NotYet
from framework_ctl.workflows.graph import is_counted, runs_pod
from framework_ctl.workflows.locks import Lock, locks_of
from framework_ctl.workflows.run import Call, Frame, Run


def has_room(run: Run, call: Call) -> bool:
    boundary, graph = call.boundary, run.graph
    if boundary and boundary.closed and not call.flag:
        return False
    # A halted node is made at once and fails at once, which gives a later retry its place to start from.
    if run.halted(call):
        return True
    if run.paused:
        return False
    limit = run.job.spec.parallelism
    full = bool(limit and graph.active_pods >= limit) and not _only_daemons(run, None)
    if boundary and (limit := boundary.template.parallelism) and graph.active[boundary.node_id] >= limit:
        full = full or not _only_daemons(run, boundary.node_id)
    run.held_back |= full
    return not full


def _only_daemons(run: Run, boundary: str | None) -> bool:
    """Daemons wait for the steps after them, so they alone must never fill a limit."""

    def counts(node: NodeStatus) -> bool:
        return runs_pod(node) if boundary is None else is_counted(node) and node.boundary_id == boundary

    return all(node.daemoned for node in map(run.graph.__getitem__, run.graph.unfinished) if counts(node))


def wanted_locks(frame: Frame) -> list[Lock]:
    """Attempts run under the locks of the node that retries them."""
    if frame.call.is_attempt or not frame.template.synchronization or frame.run.halted(frame.call):
        return []
    return locks_of(frame.template.synchronization, frame.run.job.meta.namespace, frame.scope)


def blocking_lock(frame: Frame, locks: list[Lock], waiting_for: str = "") -> str | None:
    run = frame.run
    try:
        blocker = run.locks.blocker(frame.node_id, locks)
    except NotYet:
        # It keeps its place while a limit is read.
        if waiting_for:
            run.locks.waiting[waiting_for] = None
        raise
    run.held_back |= blocker is not None
    return blocker
