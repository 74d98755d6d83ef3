"""What becomes of pods and results once their outcome is stored, and of a Workflow once it is finished.

A step's Framework counts as a pod here.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import suppress

from framework_ctl.api.labels import matches, object_selector
from framework_ctl.api.resources import (
    FRAMEWORK,
    JSON,
    POD,
    TASK_RESULT,
    WORKFLOW,
    Propagation,
    Resource,
    owned_by,
)
from framework_ctl.api.times import seconds
from framework_ctl.api.workflow import NodeStatus
from framework_ctl.expressions.durations import parse_duration
from framework_ctl.expressions.errors import ExpressionError
from framework_ctl.nodes import pods
from framework_ctl.nodes.effects import Delete, Effect, Patch
from framework_ctl.nodes.plan import Plan
from framework_ctl.nodes.sighting import Seen
from framework_ctl.workflows import names
from framework_ctl.workflows.graph import Cursor, is_finished
from framework_ctl.workflows.job import WHOLE, WorkflowJob
from states import workflow
from states.lifecycle import Action
from states.workflow import COMPLETED, Phase, PhaseTrigger

_UNDECIDED = float("inf")


def _live(seen: Seen, resource: Resource) -> Iterator[JSON]:
    return (each.obj for each in seen.get(resource, {}).values() if each.obj and not each.gone)


def _pods(seen: Seen) -> Iterator[tuple[Resource, JSON]]:
    return ((resource, pod) for resource in (POD, FRAMEWORK) for pod in _live(seen, resource))


def _label_path(label: str) -> str:
    return "/metadata/labels/" + label.replace("/", "~1")


def _release(
    resource: Resource, pod: JSON, action: Action, subject: Hashable, *, settled: bool
) -> Patch | None:
    """One patch labels the pod and drops our finalizer. None if that is done already."""
    metadata = pod["metadata"]
    finalizers = metadata.get("finalizers", [])
    labels = [names.COMPLETED_LABEL, *[names.SETTLED_LABEL] * settled]
    operations: list[JSON] = [
        {"op": "add", "path": _label_path(label), "value": "true"}
        for label in labels
        if metadata["labels"].get(label) != "true"
    ]
    if names.FINALIZER in finalizers:
        operations += pods.finalizer_removal(pod, names.FINALIZER)
    elif "deletionTimestamp" in metadata or not operations:
        return None
    if resource == POD:
        # Nobody applies to a spent pod, and the record of who wrote each field is half of its size.
        operations.append({"op": "add", "path": "/metadata/managedFields", "value": [{}]})
    return Patch(resource, metadata["name"], action, subject, True, uid=metadata["uid"], body=operations)


def release_abandoned(seen: Seen) -> list[Effect]:
    """Lets the garbage collector have the pods of a Workflow that is gone."""
    held = (each for each in _pods(seen) if names.FINALIZER in each[1]["metadata"].get("finalizers", ()))
    return [patch for each in held if (patch := _release(*each, Action.RELEASE, WHOLE, settled=True))]


def clean_up(plan: Plan[WorkflowJob], seen: Seen, claimed: Collection[str]) -> None:
    """`plan.job` is the Workflow as planned. `claimed` names the pods that unfinished steps follow."""
    job = plan.job
    nodes = job.status.nodes
    for resource, pod in _pods(seen):
        if pod["metadata"]["name"] not in claimed and (effect := _tidy_pod(plan, nodes, resource, pod)):
            plan.effects.append(_guarded(job, pod, effect))
    for result in _live(seen, TASK_RESULT):
        metadata = result["metadata"]
        node = nodes.get(metadata["name"])
        foreign = any(owner["uid"] != job.meta.uid for owner in metadata.get("ownerReferences", ()))
        if not foreign and "deletionTimestamp" not in metadata and (node is None or is_finished(node)):
            action, subject = _permit(job, node)
            # By its version too: a retried step's pod writes to the same object.
            uid, version = metadata["uid"], metadata["resourceVersion"]
            deletion = Delete(
                TASK_RESULT, metadata["name"], action, subject, True, uid=uid, resource_version=version
            )
            plan.effects.append(_guarded(job, result, deletion))


def _guarded(job: WorkflowJob, child: JSON, effect: Delete | Patch) -> Effect:
    """A retry's child may be newer than this copy of the Workflow. A sweep asks the server for that first."""
    known = ("0",) if job.state in COMPLETED else ("0", job.run_number)
    if child["metadata"]["annotations"].get(names.RUN, "0") not in known:
        effect.action, effect.subject = Action.SWEEP, WHOLE
    return effect


def _permit(job: WorkflowJob, node: NodeStatus | None) -> tuple[Action, Hashable]:
    if job.state in COMPLETED:
        return Action.RELEASE, WHOLE
    return (Action.RELEASE, node.id) if node and is_finished(node) else (Action.SWEEP, WHOLE)


def _tidy_pod(
    plan: Plan[WorkflowJob], nodes: Mapping[str, NodeStatus], resource: Resource, pod: JSON
) -> Delete | Patch | None:
    job, metadata = plan.job, pod["metadata"]
    marked = "deletionTimestamp" in metadata
    if not owned_by(pod, job.meta.uid):
        # It is from an earlier Workflow of the same name.
        orphaned = not metadata.get("ownerReferences") and names.FINALIZER in metadata.get("finalizers", ())
        return _release(resource, pod, Action.SWEEP, WHOLE, settled=True) if marked or orphaned else None
    action, subject = _permit(job, nodes.get(metadata["annotations"].get(names.NODE_ID)))
    if marked:
        return _release(resource, pod, action, subject, settled=True)
    due = plan.now if action == Action.SWEEP or not pods.has_ended(pod) else _collection_time(job, pod)
    if due is not None and due != _UNDECIDED and plan.due(due):
        patient = action != Action.SWEEP
        # A cache that lags behind the stored outcome may still show a pod as running.
        version = metadata["resourceVersion"] if patient and not pods.has_ended(pod) else None
        return Delete(
            resource,
            metadata["name"],
            action,
            subject,
            patient,
            uid=metadata["uid"],
            resource_version=version,
        )
    return _release(resource, pod, action, subject, settled=due is None)


def _collection_time(job: WorkflowJob, pod: JSON) -> float | None:
    """When podGC takes a pod that has ended; None if it never does."""
    if job.problem:
        return _UNDECIDED
    collector = job.spec.pod_gc
    if collector is None or not matches(
        object_selector(collector.label_selector or {}), pod["metadata"]["labels"]
    ):
        return None
    delay = 0.0
    with suppress(ExpressionError):
        delay = parse_duration(collector.delete_delay_duration or "0")
    if collector.strategy in ("OnWorkflowCompletion", "OnWorkflowSuccess"):
        if job.status.finished_at is None or job.state not in COMPLETED:
            return _UNDECIDED
        wanted = collector.strategy == "OnWorkflowCompletion" or job.state == Phase.SUCCEEDED
        return seconds(job.status.finished_at) + delay if wanted else None
    if collector.strategy == "OnPodCompletion" or (
        collector.strategy == "OnPodSuccess" and pods.phase(pod) == "Succeeded"
    ):
        ends = [pods.termination(each).get("finishedAt") or "" for each in pods.containers(pod)]
        return seconds(max([pod["metadata"]["creationTimestamp"], *ends])) + delay if delay else 0
    return None


def expire(plan: Plan[WorkflowJob], propagation: Propagation) -> None:
    """Deletes a Workflow whose stored end is older than its TTL."""
    job = plan.job
    meta, ttl = job.meta, job.spec.ttl_strategy
    if ttl is None or not job.status.finished_at:
        return
    if meta.deletion_timestamp or meta.labels.get(names.ARCHIVING_LABEL) == "Pending":
        return
    specific = ttl.seconds_after_success if job.state == Phase.SUCCEEDED else ttl.seconds_after_failure
    lifetime = ttl.seconds_after_completion if specific is None else specific
    if lifetime is not None and plan.due(seconds(job.status.finished_at) + lifetime):
        plan.moves.append(workflow.WORKFLOW.fire(Cursor(job.state), PhaseTrigger.TTL, meta.name))
        # The version that was judged expired: a retry in between makes the request fail.
        version = meta.resource_version
        plan.effects.append(
            Delete(
                WORKFLOW,
                meta.name,
                Action.EXPIRE,
                WHOLE,
                uid=meta.uid,
                resource_version=version,
                propagation=propagation,
            )
        )
