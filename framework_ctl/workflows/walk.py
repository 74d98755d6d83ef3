"""Walks a Workflow's templates from its entrypoint, and then its hooks."""

from framework_ctl.api.resources import JSON
from framework_ctl.api.times import seconds
from framework_ctl.api.workflow import NodeStatus, Verdict
from framework_ctl.api.workflow_spec import WorkflowStep
from framework_ctl.expressions.formats import to_json
from framework_ctl.workflows.graph import UNSUCCESSFUL, is_fulfilled, template_of
from framework_ctl.workflows.hooks import exit_node_name, run_hooks
from framework_ctl.workflows.run import Call, Limit, Run
from states.workflow import Phase


def walk(run: Run) -> Verdict | None:
    """Returns the Workflow's outcome, once its entrypoint and its hooks are over."""
    graph, waiting = run.graph, run.locks.waiting
    while True:
        endings, run.held_back, run.partial, run.visited = graph.endings, False, False, set()
        run.locks.waiting, run.loop_items = dict(waiting), 0
        verdict = _walk_once(run)
        # A node that finishes may make room for one that was passed over, or leave a daemon without a use.
        daemons = any(graph[node_id].daemoned for node_id in graph.unfinished)
        if verdict or graph.endings == endings or not (run.held_back or daemons):
            return verdict


def _walk_once(run: Run) -> Verdict | None:
    spec, name, started = run.job.spec, run.job.meta.name, run.job.status.started_at
    deadline = None
    if spec.active_deadline_seconds is not None and started:
        deadline = Limit(seconds(started) + spec.active_deadline_seconds, "Step exceeded its deadline")
    entry = WorkflowStep(
        template=spec.entrypoint, arguments=run.job.arguments, hooks=spec.hooks, on_exit=spec.on_exit
    )
    call = Call(name, entry, run.globals, limit=deadline)
    root = run.execute(call)
    if root is None:
        return None
    # An entrypoint that is a daemon has nothing to serve, and has succeeded once it is ready.
    phase = root.phase if root.phase in UNSUCCESSFUL else Phase.SUCCEEDED
    if is_fulfilled(root):
        run.globals.changing["workflow.status"] = str(phase)
    if spec.hooks or spec.on_exit:
        run.globals.changing["workflow.failures"] = _failures(run)
        if not run_hooks(run, call, root, run.globals):
            return None
    if not is_fulfilled(root):
        return None
    if phase != Phase.SUCCEEDED:
        return Verdict(phase=phase, message=stopped(run).message if run.shutdown else root.message)
    handler = run.graph.find(exit_node_name(name))
    if handler and handler.phase in UNSUCCESSFUL:
        return Verdict(phase=handler.phase, message=handler.message)
    return Verdict(phase=phase)


def stopped(run: Run) -> Verdict:
    return Verdict(phase=Phase.FAILED, message=f"Stopped with strategy '{run.shutdown}'")


def _failures(run: Run) -> str:
    def described(node: NodeStatus) -> JSON:
        return {
            "displayName": node.display_name,
            "message": node.message,
            "templateName": template_of(node),
            "phase": str(node.phase),
            "podName": run.pod_name(node.id, template_of(node)),
            "finishedAt": node.finished_at,
        }

    failed = [described(node) for node in run.graph.nodes.values() if node.phase in UNSUCCESSFUL]
    # Clients decode this twice.
    return to_json(to_json(failed or None), escape_html=False)
