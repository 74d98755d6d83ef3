"""Deletes a finished Workflow's artifacts, in a pod. A finalizer holds the Workflow until that is done."""

from collections.abc import Iterator
from hashlib import blake2b

import orjson

from framework_ctl.api.config import Config
from framework_ctl.api.parsing import dump
from framework_ctl.api.resources import JSON, POD, WORKFLOW, owner_reference
from framework_ctl.api.workflow import NodeStatus
from framework_ctl.nodes import pods
from framework_ctl.nodes.effects import Create
from framework_ctl.nodes.plan import Notice, Plan
from framework_ctl.nodes.sighting import Seen, sighting
from framework_ctl.workflows import names
from framework_ctl.workflows.artifacts import completed, is_stored_object, location_of
from framework_ctl.workflows.graph import runs_pod
from framework_ctl.workflows.job import WHOLE, WorkflowJob
from framework_ctl.workflows.merge import patched
from framework_ctl.workflows.pod_verdict import pod_verdict
from framework_ctl.workflows.record import Record, condition
from states.lifecycle import Action
lazy from framework_ctl.workflows.action_pod import attach_action
lazy from framework_ctl.workflows.executor_pod import MAIN, Duties

_ON_COMPLETION, _ON_DELETION = "OnWorkflowCompletion", "OnWorkflowDeletion"
_PER_POD = 500
_FAILED = "ArtifactGCError"


def hold_for_collection(record: Record) -> None:
    """Adds the finalizer before any pod can write an artifact that is to be deleted."""
    job = record.job
    stored = job.status.stored_templates
    if not job.meta.deletion_timestamp and job.once(
        ("collects", len(stored)), lambda: _asks_for_collection(job)
    ):
        record.set_finalizer(names.ARTIFACT_FINALIZER, True)


def _asks_for_collection(job: WorkflowJob) -> bool:
    """A rule can stand in the spec, in any template, inline or stored, and in `templateDefaults`."""
    pending: list[object] = [job.once("written", lambda: dump(job.spec)), job.status.stored_templates]
    while pending:
        if isinstance(value := pending.pop(), dict):
            rule = value.get("artifactGC")
            if isinstance(rule, dict) and rule.get("strategy") in (_ON_COMPLETION, _ON_DELETION):
                return True
            pending += value.values()
        elif isinstance(value, list):
            pending += value
    return False


def await_collector(job: WorkflowJob, seen: Seen) -> str:
    """What a retry waits for: a pod that is still deleting would take the new artifacts with the old."""
    for name, known in seen.get(POD, {}).items() if names.ARTIFACT_FINALIZER in job.meta.finalizers else ():
        if (
            known.live
            and names.NODE_ID not in known.live["metadata"]["annotations"]
            and not pods.has_ended(known.live)
        ):
            return f"Waiting for the pod {name} to stop deleting artifacts"
    return ""


def _made(job: WorkflowJob) -> Iterator[tuple[NodeStatus, JSON]]:
    """Each artifact that this Workflow wrote and has not deleted, with its node."""
    for node in job.status.nodes.values():
        if runs_pod(node) and not (node.memoization_status and node.memoization_status.hit):
            for artifact in (node.outputs or {}).get("artifacts", ()):
                if is_stored_object(artifact) and not artifact.get("deleted"):
                    yield node, artifact


def _uncollected(job: WorkflowJob) -> Iterator[tuple[NodeStatus, JSON, JSON]]:
    """Those that it is to delete, each with its rule too."""
    general = dump(job.spec.artifact_gc) if job.spec.artifact_gc else {}
    for node, artifact in _made(job):
        rule = general | {key: value for key, value in artifact.get("artifactGC", {}).items() if value}
        if rule.get("strategy") in (_ON_COMPLETION, _ON_DELETION):
            yield node, artifact, rule


def collect_artifacts(plan: Plan[WorkflowJob], seen: Seen, config: Config) -> list[str]:
    """Returns the name of the pod that is at work, or that has failed and is kept to say why."""
    record, job = Record(plan), plan.job
    if job.problem and any(_made(job)):
        # Only the spec says which of them are to go, and how.
        record.set_condition(
            _FAILED, True, f"artifacts can't be collected until the spec is valid: {job.problem}"
        )
        plan.job = record.job
        return []
    left = list(_uncollected(job))
    due = [each for each in left if job.meta.deletion_timestamp or each[2]["strategy"] == _ON_COMPLETION]
    # One pod serves the artifacts that share a service account and pod metadata.
    batch = [each for each in due if _identity(each[2]) == _identity(due[0][2])][:_PER_POD]
    digest = blake2b(orjson.dumps([job.meta.uid, job.run_number, [each[1] for each in batch]]), digest_size=5)
    name = f"{job.meta.name}-artgc-{digest.hexdigest()}"
    known = sighting(seen, POD, name)
    failure = ""
    if known.obj and pods.phase(known.obj) == "Succeeded":
        record.set_nodes(_marked_deleted(job, batch))
        plan.wake_at = plan.now
    elif known.live and pods.has_ended(known.live):
        failure = f"{pod_verdict(known.live).message}; delete the pod {name} to try again"
    elif known.refusal and pods.is_final_refusal(known.refusal.error):
        failure = str(known.refusal.error)
    # During a deletion in the foreground, the garbage collector would take each new pod at once.
    if batch and not known.live and record.job is job and "foregroundDeletion" not in job.meta.finalizers:
        plan.effects.append(
            Create(POD, name, Action.PROVIDE, WHOLE, build=lambda: _pod(job, name, batch, config))
        )
    if not due and condition(job.status, _FAILED):
        record.update(conditions=[each for each in job.status.conditions if each.get("type") != _FAILED])
    if failure and not condition(job.status, _FAILED):
        record.set_condition(_FAILED, True, failure)
        plan.notices.append(Notice("ArtifactGCFailed", failure))
    if not left or (failure and job.spec.artifact_gc and job.spec.artifact_gc.force_finalizer_removal):
        record.set_finalizer(names.ARTIFACT_FINALIZER, False)
    plan.job, plan.urgent = record.job, True
    return [name] if batch else []


def _identity(rule: JSON) -> tuple[object, object]:
    return rule.get("serviceAccountName"), rule.get("podMetadata")


def _marked_deleted(job: WorkflowJob, batch: list[tuple[NodeStatus, JSON, JSON]]) -> dict[str, NodeStatus]:
    nodes = dict(job.status.nodes)
    for node, gone, _ in batch:
        outputs = nodes[node.id].outputs or {}
        artifacts = [each | {"deleted": True} if each is gone else each for each in outputs["artifacts"]]
        nodes[node.id] = node.model_copy(update={"outputs": outputs | {"artifacts": artifacts}})
    return nodes


def _pod(job: WorkflowJob, name: str, batch: list[tuple[NodeStatus, JSON, JSON]], config: Config) -> JSON:
    meta, rule = job.meta, batch[0][2]
    given = rule.get("podMetadata", {})
    instance = {names.INSTANCE_LABEL: config.instance_id} if config.instance_id else {}
    metadata = {
        "name": name,
        "namespace": meta.namespace,
        "labels": given.get("labels", {}) | {names.WORKFLOW_LABEL: meta.name} | instance,
        "annotations": given.get("annotations", {}) | {names.RUN: job.run_number},
        "ownerReferences": [owner_reference(WORKFLOW, meta.name, meta.uid) | {"blockOwnerDeletion": False}],
    }
    spec: JSON = {"restartPolicy": "Never", "containers": [{"name": MAIN}]}
    if account := rule.get("serviceAccountName") or job.spec.service_account_name:
        spec["serviceAccountName"] = account
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": patched(spec, rule.get("podSpecPatch", "")),
    }
    # Only an artifact that was stored with no archive can be many objects below its key.
    locations = [
        completed(location_of(artifact), job.repository(config)) | {"archive": artifact.get("archive", {})}
        for _, artifact, _ in batch
    ]
    duties = Duties(workflow=meta.name, workflow_uid=meta.uid, node_id=name)
    return attach_action(pod, {"deleteArtifacts": locations}, duties, config.executor)
