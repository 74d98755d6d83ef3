"""The sync function for Workflows: assess the pods, walk the templates, and clean up."""

from framework_ctl.api.config import Config
from framework_ctl.api.workflow import Verdict
from framework_ctl.nodes import pods
from framework_ctl.nodes.plan import Notice, Plan
from framework_ctl.nodes.sighting import Seen
from framework_ctl.workflows import names
from framework_ctl.workflows.artifact_gc import await_collector, collect_artifacts, hold_for_collection
from framework_ctl.workflows.belongings import claim_volumes, provide, withdraw
from framework_ctl.workflows.cleanup import clean_up, expire
from framework_ctl.workflows.errors import FAULTS, NotYet
from framework_ctl.workflows.execute import execute
from framework_ctl.workflows.framework_step import step_for
from framework_ctl.workflows.graph import UNSUCCESSFUL, is_finished, runs_pod
from framework_ctl.workflows.job import WorkflowJob
from framework_ctl.workflows.ledger import Ledger
from framework_ctl.workflows.locks import locks_of
from framework_ctl.workflows.lookups import Lookups
from framework_ctl.workflows.metrics import measure
from framework_ctl.workflows.progress import add_up_progress, add_up_resources
from framework_ctl.workflows.record import TOO_LARGE, Record, condition
from framework_ctl.workflows.run import Run
from framework_ctl.workflows.start import read_global_parameters, start
from framework_ctl.workflows.walk import stopped, walk
from states.workflow import COMPLETED, Phase


def sync(job: WorkflowJob, seen: Seen, now: float, config: Config, ledger: Ledger) -> Plan[WorkflowJob]:
    plan = Plan(job, now)
    lookups = Lookups(plan, seen)
    if job.state in COMPLETED:
        _after_the_end(plan, seen, config)
        return plan
    if job.state != Phase.RUNNING:
        start(plan, lookups, ledger, config)
        if plan.job.state != Phase.RUNNING:
            _wake_to_collect(plan)
            return plan
    record = Record(plan)
    fault = None
    try:
        read_global_parameters(record, lookups, now)
    except NotYet:
        return plan
    except FAULTS as error:
        fault = Verdict(phase=Phase.ERROR, message=str(error))
    plan.job = record.job
    run = Run(plan, seen, config, lookups, ledger, execute)
    _assess_pods(run)
    verdict = _advance(run, fault)
    _summarize(run, record)
    # A client may set a Workflow running with no start, and a template may be stored only now.
    hold_for_collection(record)
    if run.job.spec.metrics and (verdict or job.state != Phase.RUNNING):
        _measure(run, verdict)
    if verdict:
        record.finish(verdict)
        if verdict.phase != Phase.SUCCEEDED:
            plan.notices.append(Notice("WorkflowFailed", verdict.message or str(verdict.phase)))
    plan.job = record.job
    _wake_to_collect(plan)
    for step in run.steps.values():
        step.hand_over()
    run.memo.flush(job.meta.namespace, run.graph.unfinished)
    clean_up(plan, seen, {step.name for step in run.steps.values() if step.claims_name})
    plan.weight = len(run.graph.unfinished) + len(run.graph.nodes) // 5
    # Each refers to the run, and a cycle would keep all of it in memory.
    run.steps.clear()
    return plan


def _wake_to_collect(plan: Plan[WorkflowJob]) -> None:
    """The loop does not count it as finished, and artifacts are collected from the stored end."""
    if plan.job.state in COMPLETED and names.ARTIFACT_FINALIZER in plan.job.meta.finalizers:
        plan.wake_at = plan.now


def _after_the_end(plan: Plan[WorkflowJob], seen: Seen, config: Config) -> None:
    collecting = names.ARTIFACT_FINALIZER in plan.job.meta.finalizers
    job = plan.job
    clean_up(plan, seen, collect_artifacts(plan, seen, config) if collecting else ())
    withdraw(plan, seen)
    # Its pods' finalizers go first, so that deleting it leaves nothing held.
    if not plan.effects and plan.job is job:
        expire(plan, config.ttl_propagation_policy)


def _assess_pods(run: Run) -> None:
    graph = run.graph
    for node_id in list(graph.unfinished):
        if runs_pod(graph[node_id]):
            run.steps[node_id] = step_for(run, graph[node_id])
            run.steps[node_id].assess()
    _release_locks(run)


def _release_locks(run: Run) -> None:
    for holder in run.locks.holders - {""}:
        if holder not in run.graph.unfinished:
            run.locks.release(holder)


def _advance(run: Run, fault: Verdict | None) -> Verdict | None:
    """Returns the Workflow's outcome, once nothing of it is left running."""
    graph, job = run.graph, run.job
    verdict = fault
    if too_large := condition(job.status, TOO_LARGE):
        verdict = Verdict(phase=Phase.ERROR, message=too_large["message"])
    elif job.problem and not run.shutdown:
        # An invalid edit starts nothing and stops nothing.
        run.message = f"invalid spec: {job.problem}"
        return None
    elif job.problem:
        verdict = stopped(run)
    elif verdict is None:
        verdict = _ready(run) or walk(run)
    _end_unwanted(run, verdict)
    if verdict is None or graph.active_pods:
        return None
    graph.close(verdict.message)
    return verdict


def _ready(run: Run) -> Verdict | None:
    """Holds new nodes back until the Workflow has its claims and its locks. Returns why it never can."""
    job = run.job
    if run.shutdown == "Terminate":
        return None
    try:
        run.message = provide(run.plan, run.seen, run.globals) or await_collector(job, run.seen)
        # A client that sets a finished Workflow running again gives it no locks.
        locks = locks_of(job.spec.synchronization, job.meta.namespace, run.globals)
        # In a stopped Workflow, the wait holds back only exit handlers: all else fails at once.
        if blocker := run.locks.blocker("", locks):
            run.message = f"Waiting for {blocker} lock"
        else:
            run.locks.take("", locks)
    except NotYet:
        run.paused = True
        run.message = run.message or (job.status.message if run.locks.waiting else "")
    except FAULTS as error:
        return Verdict(phase=Phase.ERROR, message=str(error))
    run.paused |= bool(run.message)
    return None


def _end_unwanted(run: Run, verdict: Verdict | None) -> None:
    """Stops the pods that the walk no longer reaches: daemons, mostly, whose steps or DAG is over."""
    graph = run.graph
    if run.partial and not verdict:
        return
    for step in run.steps.values():
        node = step.node
        if not is_finished(node) and (verdict or node.id not in run.visited):
            message = verdict.message if verdict else "the step is no longer part of the workflow"
            step.stop(
                Verdict(phase=Phase.SUCCEEDED)
                if step.daemon
                else Verdict(phase=Phase.FAILED, message=message)
            )
    for node in [graph[each] for each in graph.unfinished if verdict or each not in run.visited]:
        last = graph.last_attempt(node)
        if last is not node and is_finished(last):
            graph.end(node.id, last.phase if last.phase in UNSUCCESSFUL else Phase.SUCCEEDED, last.message)


def _summarize(run: Run, record: Record) -> None:
    graph = run.graph
    if graph.edited:
        record.update(progress=add_up_progress(graph), outputs=run.globals.outputs)
        if graph.endings:
            record.update(resources_duration=add_up_resources(graph))
        record.set_nodes(graph.nodes)
    _release_locks(run)
    record.set_locks(run.locks.status())
    record.update(message=run.message, stored_templates=run.library.stored)
    if run.job.spec.volume_claim_templates and not run.message:
        record.update(persistent_volume_claims=claim_volumes(run.job, run.globals))
    followed = (step.seen.live for step in run.steps.values() if step.claims_name)
    record.set_condition("PodRunning", any(pod and pods.phase(pod) == "Running" for pod in followed))


def _measure(run: Run, verdict: Verdict | None) -> None:
    root, metrics = run.graph.find(run.job.meta.name), run.job.spec.metrics
    if root and metrics:
        whole = {
            "phase": verdict.phase if verdict else Phase.RUNNING,
            "started_at": run.job.status.started_at,
        }
        measure(run, metrics, root.model_copy(update=whole), run.globals)
