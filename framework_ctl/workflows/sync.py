"""The sync function for Workflows: assess the pods, walk the templates, and clean up."""

from framework_ctl.api.config import Config
from framework_ctl.api.resources import JSON, POD
from framework_ctl.api.times import seconds
from framework_ctl.api.workflow import NodeStatus, NodeType, Verdict
from framework_ctl.api.workflow_spec import WorkflowStep
from framework_ctl.expressions.formats import to_json
from framework_ctl.nodes import pods
from framework_ctl.nodes.plan import Notice, Plan
from framework_ctl.nodes.sighting import Seen
from framework_ctl.workflows.cleanup import clean_up, expire
from framework_ctl.workflows.execute import execute
from framework_ctl.workflows.graph import UNSUCCESSFUL, is_finished, is_fulfilled
from framework_ctl.workflows.hooks import exit_node_name, run_hooks
from framework_ctl.workflows.job import WorkflowJob
from framework_ctl.workflows.pod_step import PodStep
from framework_ctl.workflows.progress import add_up_progress
from framework_ctl.workflows.record import TOO_LARGE, Record, condition
from framework_ctl.workflows.run import Call, Limit, Run
from framework_ctl.workflows.validation import validate
from states.workflow import COMPLETED, Phase


def sync(job: WorkflowJob, seen: Seen, now: float, config: Config) -> Plan[WorkflowJob]:
    plan = Plan(job, now)
    if job.state in COMPLETED:
        clean_up(plan, seen, ())
        # Its pods' finalizers go first, so that deleting it leaves nothing held.
        if not plan.effects:
            expire(plan, config.ttl_propagation_policy)
        return plan
    record = Record(plan)
    if job.state == Phase.NEW:
        problem = job.problem or "; ".join(map(str, validate(job.spec, metadata=job.meta)))
        if problem and not job.status.nodes:
            plan.notices.append(Notice("WorkflowFailed", f"invalid spec: {problem}"))
            record.finish(Verdict(phase=Phase.FAILED, message=f"invalid spec: {problem[:2000]}"))
            plan.job = record.job
            return plan
        record.start(config)
        plan.job = record.job
    run = Run(plan, seen, config, execute)
    verdict = _advance(run)
    _summarize(run, record)
    if verdict:
        record.finish(verdict)
        if verdict.phase != Phase.SUCCEEDED:
            plan.notices.append(Notice("WorkflowFailed", verdict.message or str(verdict.phase)))
    plan.job = record.job
    for step in run.steps.values():
        plan.effects += step.effects
    run.memo.flush(job.meta.namespace)
    clean_up(plan, seen, {step.name for step in run.steps.values() if step.claims_name})
    plan.weight = len(run.graph.unfinished) + len(run.graph.nodes) // 10
    return plan


def _advance(run: Run) -> Verdict | None:
    """Returns the Workflow's outcome, once nothing of it is left running."""
    graph, job = run.graph, run.job
    for node_id in list(graph.unfinished):
        if graph[node_id].type == NodeType.POD:
            run.steps[node_id] = PodStep(run, graph[node_id])
            run.steps[node_id].assess()
    if too_large := condition(job.status, TOO_LARGE):
        verdict: Verdict | None = Verdict(phase=Phase.ERROR, message=too_large["message"])
    elif job.problem and job.spec.shutdown:
        verdict = _stopped(run)
    elif job.problem:
        # An invalid edit starts nothing and stops nothing.
        return None
    else:
        verdict = _walk_until_still(run)
    _end_unwanted(run, verdict)
    if verdict is None or graph.active_pods:
        return None
    for node_id in list(graph.unfinished):
        graph.end(node_id, Phase.FAILED, verdict.message)
    return verdict


def _walk_until_still(run: Run) -> Verdict | None:
    """A node that finishes may make room for one that was passed over, or leave a daemon without a use."""
    graph = run.graph
    while True:
        endings, run.held_back, run.visited = graph.endings, False, set()
        verdict = _walk(run)
        daemons = any(graph[node_id].daemoned for node_id in graph.unfinished)
        if graph.endings == endings or not (run.held_back or daemons or verdict):
            return verdict


def _walk(run: Run) -> Verdict | None:
    spec, name = run.job.spec, run.job.meta.name
    deadline = None
    if spec.active_deadline_seconds is not None and run.job.status.started_at:
        deadline = Limit(
            seconds(run.job.status.started_at) + spec.active_deadline_seconds, "Step exceeded its deadline"
        )
    entry = WorkflowStep(
        template=spec.entrypoint, arguments=run.job.arguments, hooks=spec.hooks, on_exit=spec.on_exit
    )
    call = Call(name, entry, run.globals, limit=deadline)
    root = run.execute(call)
    if root is None:
        return None
    # An entrypoint that is a daemon has nothing to serve.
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
        return Verdict(phase=phase, message=_stopped(run).message if spec.shutdown else root.message)
    handler = run.graph.find(exit_node_name(name))
    if handler and handler.phase in UNSUCCESSFUL:
        return Verdict(phase=handler.phase, message=handler.message)
    return Verdict(phase=phase)


def _stopped(run: Run) -> Verdict:
    return Verdict(phase=Phase.FAILED, message=f"Stopped with strategy '{run.job.spec.shutdown}'")


def _failures(run: Run) -> str:
    def described(node: NodeStatus) -> JSON:
        return {
            "displayName": node.display_name,
            "message": node.message,
            "templateName": node.template_name,
            "phase": str(node.phase),
            "podName": run.pod_name(node.id, node.template_name),
            "finishedAt": node.finished_at,
        }

    failed = [described(node) for node in run.graph.nodes.values() if node.phase in UNSUCCESSFUL]
    # Clients decode this twice.
    return to_json(to_json(failed or None), escape_html=False)


def _end_unwanted(run: Run, verdict: Verdict | None) -> None:
    """Stops the pods that the walk no longer reaches: daemons, mostly, whose steps or DAG is over."""
    graph = run.graph
    for step in run.steps.values():
        node = step.node
        if not is_finished(node) and (verdict or node.id not in run.visited):
            served = step.daemon and not (verdict and run.job.problem)
            message = verdict.message if verdict else "the step is no longer part of the workflow"
            step.stop(
                Verdict(phase=Phase.SUCCEEDED) if served else Verdict(phase=Phase.FAILED, message=message)
            )
    for node in [graph[each] for each in graph.unfinished if verdict or each not in run.visited]:
        last = graph.last_attempt(node)
        if last is not node and is_finished(last):
            graph.end(node.id, last.phase if last.phase in UNSUCCESSFUL else Phase.SUCCEEDED, last.message)


def _summarize(run: Run, record: Record) -> None:
    graph = run.graph
    if graph.edited:
        progress = add_up_progress(graph)
        record.update(progress=progress, outputs=run.globals.outputs)
        record.set_nodes(graph.nodes)
    record.update(message=f"invalid spec: {run.job.problem}" if run.job.problem else "")
    seen = (run.seen.get(POD, {}).get(step.name) for step in run.steps.values() if step.claims_name)
    running = any(each and each.live and pods.phase(each.live) == "Running" for each in seen)
    record.set_condition("PodRunning", running)
