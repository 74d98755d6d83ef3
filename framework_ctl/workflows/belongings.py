"""What a Workflow has besides pods: its volume claims and its disruption budget."""

from collections.abc import Iterator

from framework_ctl.api.resources import (
    CLAIM,
    DISRUPTION_BUDGET,
    JSON,
    WORKFLOW,
    Resource,
    owned_by,
    owner_reference,
)
from framework_ctl.expressions.scope import Scope
from framework_ctl.expressions.tags import render_tree
from framework_ctl.nodes import pods
from framework_ctl.nodes.effects import Create, Delete, Patch
from framework_ctl.nodes.plan import Plan
from framework_ctl.nodes.sighting import Seen, sighting
from framework_ctl.workflows import names
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.job import WHOLE, WorkflowJob
from states.lifecycle import Action
from states.workflow import Phase

_PROTECTION = "kubernetes.io/pvc-protection"


def claim_volumes(job: WorkflowJob, scope: Scope) -> list[JSON]:
    """The volumes through which pods mount the claims."""
    wanted = (
        render_tree(each.get("metadata", {}).get("name", ""), scope)
        for each in job.spec.volume_claim_templates
    )
    return [
        {"name": name, "persistentVolumeClaim": {"claimName": f"{job.meta.name}-{name}"}} for name in wanted
    ]


def _wanted(job: WorkflowJob, scope: Scope) -> Iterator[tuple[Resource, str, JSON]]:
    for claim in render_tree(job.spec.volume_claim_templates, scope):
        yield CLAIM, f"{job.meta.name}-{claim.get('metadata', {}).get('name', '')}", claim
    if (budget := job.spec.pod_disruption_budget) is not None:
        ours = {"selector": {"matchLabels": {names.WORKFLOW_LABEL: job.meta.name}}}
        yield DISRUPTION_BUDGET, job.meta.name, {"spec": ours | render_tree(budget, scope)}


def provide(plan: Plan[WorkflowJob], seen: Seen, scope: Scope) -> str:
    """Asks for what is missing. Returns what the Workflow waits for, if anything. Raises StepError."""
    meta, waiting = plan.job.meta, ""
    for resource, name, written in _wanted(plan.job, scope):
        known = sighting(seen, resource, name)
        if (
            known.live
            and owned_by(known.live, meta.uid)
            and "deletionTimestamp" not in known.live["metadata"]
        ):
            continue
        if known.refusal and pods.is_final_refusal(known.refusal.error):
            raise StepError(f"{resource.kind} {name} was refused: {known.refusal.error}")
        waiting = f"Waiting for {resource.kind} {name}. {pods.creation_obstacle(known, name)}".strip()
        metadata = written.get("metadata", {})
        metadata = metadata | {
            "name": name,
            "namespace": meta.namespace,
            "labels": metadata.get("labels", {}) | {names.WORKFLOW_LABEL: meta.name},
            "ownerReferences": [owner_reference(WORKFLOW, meta.name, meta.uid)],
        }
        obj = written | {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
        if not (known.watched and known.live):
            plan.effects.append(Create(resource, name, Action.PROVIDE, WHOLE, build=obj.copy))
    return waiting


def withdraw(plan: Plan[WorkflowJob], seen: Seen) -> None:
    """For a finished Workflow. Its claims outlive a failure by default, for the sake of a retry."""
    job = plan.job
    always = job.spec.volume_claim_gc and job.spec.volume_claim_gc.strategy == "OnWorkflowCompletion"
    for resource in [DISRUPTION_BUDGET, *[CLAIM] * bool(always or job.state == Phase.SUCCEEDED)]:
        for name, known in seen.get(resource, {}).items():
            if not known.live or not owned_by(known.live, job.meta.uid):
                continue
            metadata = known.live["metadata"]
            if "deletionTimestamp" not in metadata:
                plan.effects.append(Delete(resource, name, Action.SWEEP, WHOLE, uid=metadata["uid"]))
            elif _PROTECTION in metadata.get("finalizers", ()):
                # The pods that are kept for their logs would hold the claim, though none of them runs.
                removal = pods.finalizer_removal(known.live, _PROTECTION)
                plan.effects.append(
                    Patch(resource, name, Action.SWEEP, WHOLE, uid=metadata["uid"], body=removal)
                )
