"""Takes a Workflow from submitted to Running: gathers what it names, checks it, and waits for its turn."""

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.config import Config
from framework_ctl.api.errors import InvalidObject
from framework_ctl.api.names import check_metadata
from framework_ctl.api.parsing import dump, parse
from framework_ctl.api.workflow import Verdict
from framework_ctl.api.workflow_spec import WorkflowSpec
from framework_ctl.expressions.formats import to_text
from framework_ctl.expressions.tags import render_tree
from framework_ctl.nodes.plan import Notice, Plan
from framework_ctl.workflows import names
from framework_ctl.workflows.artifact_gc import hold_for_collection
from framework_ctl.workflows.artifacts import find_repository
from framework_ctl.workflows.errors import FAULTS, NotYet, StepError
from framework_ctl.workflows.graph import Graph
from framework_ctl.workflows.inputs import written_value
from framework_ctl.workflows.job import WorkflowJob
from framework_ctl.workflows.ledger import Ledger
from framework_ctl.workflows.locks import Locks, admission_locks, locks_of
from framework_ctl.workflows.lookups import Lookups
from framework_ctl.workflows.merge import strategic_merge
from framework_ctl.workflows.record import Record
from framework_ctl.workflows.scopes import Globals
from framework_ctl.workflows.templates import Library
from framework_ctl.workflows.validation import validate
from states.workflow import Phase
lazy from framework_ctl.expressions.expr import evaluate

# All that a Workflow may set where it must come from a template: none of it shapes a pod.
_ALLOWED_BESIDE_A_TEMPLATE = {
    *("workflowTemplateRef", "arguments", "entrypoint", "shutdown", "suspend", "activeDeadlineSeconds"),
    *("priority", "ttlStrategy", "podGC", "volumeClaimGC", "archiveLogs", "workflowMetadata"),
}


def start(plan: Plan[WorkflowJob], lookups: Lookups, ledger: Ledger, config: Config) -> None:
    """Leaves `plan.job` Running, Pending or Failed, or as it was while an answer is awaited."""
    record = Record(plan)
    try:
        if record.job.state == Phase.NEW:
            _prepare(record, lookups.shared(), config, plan.now)
        _take_turn(record, plan, lookups, ledger, config)
    except NotYet:
        return
    except FAULTS as error:
        message = f"invalid spec: {error}"[:2000]
        plan.notices.append(Notice("WorkflowFailed", message))
        _fail(record, plan, message)
    plan.job = record.job


def _fail(record: Record, plan: Plan[WorkflowJob], message: str) -> None:
    """A retry or a resubmission brings nodes, which end with it."""
    graph = Graph(record.job.meta.name, record.job.status.nodes, plan)
    graph.close(message)
    record.set_nodes(graph.nodes)
    record.finish(Verdict(phase=Phase.FAILED, message=message))


def _prepare(record: Record, lookups: Lookups, config: Config, now: float) -> None:
    if record.job.problem:
        raise StepError(record.job.problem)
    _restrict(record.job, config)
    _store_spec(record, lookups, config)
    job = record.job
    if job.spec.artifact_repository_ref or not job.status.artifact_repository_ref:
        record.update(artifact_repository_ref=find_repository(job.spec.artifact_repository_ref, lookups))
    library = Library(job, lookups)
    library.store_all()
    # A retried Workflow keeps to the templates that it stored, whose sources may have changed since.
    resolver = None if job.status.nodes else library.fetch
    own = job.spec.model_copy(update={"workflow_template_ref": None})
    if problems := validate(own, resolver, job.meta):
        raise StepError("; ".join(map(str, problems)))
    record.update(stored_templates=library.stored)
    read_global_parameters(record, lookups, now)
    _apply_metadata(record, config, now)
    hold_for_collection(record)


def _restrict(job: WorkflowJob, config: Config) -> None:
    if not config.workflow_restrictions.template_referencing:
        return
    if "workflowTemplateRef" not in job.written_fields:
        raise StepError("this controller runs only Workflows that have a workflowTemplateRef")
    if refused := sorted(job.written_fields - _ALLOWED_BESIDE_A_TEMPLATE):
        raise StepError(f"this controller lets only a workflow template set {', '.join(refused)}")


def _store_spec(record: Record, lookups: Lookups, config: Config) -> None:
    job = record.job
    reference = job.spec.workflow_template_ref
    if reference is None or (job.status.stored_workflow_template_spec and job.status.nodes):
        return
    template = dump(Library(job, lookups).fetch(reference.name, reference.cluster_scope))
    defaults = dump(config.workflow_defaults.spec or WorkflowSpec())
    try:
        stored = strategic_merge(strategic_merge(defaults, template), job.written)
        spec = parse(WorkflowSpec, stored, ("spec",))
    except (ValueError, InvalidObject) as error:
        raise StepError(str(error)) from error
    record.update(stored_workflow_template_spec=stored)
    record.job = record.job._replace(spec=spec, computed={})


def read_global_parameters(record: Record, lookups: Lookups, now: float) -> None:
    """Stores those that come from ConfigMaps. If a client's write erases them, they are read again."""
    job = record.job
    wanted = [each for each in job.spec.arguments.parameters if each.value is None and each.value_from]
    if any(each.name not in job.status.parameters for each in wanted):
        scope = Globals(job, now)
        values = {each.name: written_value(each, scope, lookups) for each in wanted}
        if missing := [name for name, value in values.items() if value is None]:
            raise StepError(f"the parameter {missing[0]} has no value")
        record.update(parameters=values)
        record.job = record.job._replace(computed={})


def _apply_metadata(record: Record, config: Config, now: float) -> None:
    defaults, meta = config.workflow_defaults.metadata, record.job.meta
    annotations = {names.POD_NAME_FORMAT: "v2"} | defaults.annotations | meta.annotations
    record.annotate(defaults.labels | meta.labels, annotations)
    if wanted := record.job.spec.workflow_metadata:
        scope = Globals(record.job._replace(computed={}), now)
        labels = render_tree(wanted.labels, scope)
        labels = labels | {
            key: to_text(evaluate(each.expression, scope)) for key, each in wanted.labels_from.items()
        }
        annotations = render_tree(wanted.annotations, scope)
        for problem in check_metadata(
            ObjectMeta(name="x", labels=labels, annotations=annotations), dots=False
        ):
            raise StepError(f"workflowMetadata: {problem}")
        record.annotate(labels, annotations)
    record.job = record.job._replace(computed={})


def _take_turn(
    record: Record, plan: Plan[WorkflowJob], lookups: Lookups, ledger: Ledger, config: Config
) -> None:
    job = record.job
    spec, namespace = job.spec, job.meta.namespace
    if spec.shutdown or job.meta.deletion_timestamp:
        if job.state == Phase.PENDING:
            _fail(record, plan, f"Stopped with strategy '{spec.shutdown or 'Terminate'}'")
            return
    else:
        own = (
            locks_of(spec.synchronization, namespace, Globals(job, plan.now)) if spec.synchronization else []
        )
        locks = Locks(job, plan, ledger, lookups)
        blocker = locks.blocker("", [*own, *admission_locks(config, namespace)])
        locks.take("", [] if blocker else own)
        record.set_locks(locks.status())
        if blocker:
            record.queue(f"Waiting for {blocker} lock")
            return
    record.start()
