"""Workflows, as the loop sees them."""

import sys
from collections.abc import Hashable, Iterable, Sequence

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.config import Config
from framework_ctl.api.errors import InvalidObject
from framework_ctl.api.executor_layout import REPORTER
from framework_ctl.api.limits import MAX_TEMPLATE_DEPTH
from framework_ctl.api.parsing import dump, parse
from framework_ctl.api.resources import CLAIM, DISRUPTION_BUDGET, FRAMEWORK, JSON, POD, TASK_RESULT, WORKFLOW
from framework_ctl.api.workflow import SynchronizationStatus, Verdict, WorkflowStatus
from framework_ctl.api.workflow_spec import WorkflowSpec
from framework_ctl.nodes.effects import Effect
from framework_ctl.nodes.plan import Child, Plan
from framework_ctl.nodes.pods import has_ended, is_starting, pick, trim_metadata, trim_pod
from framework_ctl.nodes.sighting import Seen
from framework_ctl.workflows import names
from framework_ctl.workflows.cleanup import release_abandoned
from framework_ctl.workflows.encoding import encode, is_fragile
from framework_ctl.workflows.errors import StatusTooLarge
from framework_ctl.workflows.graph import is_dormant, is_finished, runs_pod
from framework_ctl.workflows.job import WHOLE, WorkflowJob
from framework_ctl.workflows.ledger import Claims, Key, Ledger, Ticket
from framework_ctl.workflows.locks import claims_of
from framework_ctl.workflows.merge import strategic_merge
from framework_ctl.workflows.pod_step import state_of
from framework_ctl.workflows.progress import resource_shares
from framework_ctl.workflows.record import TOO_LARGE, Record
from framework_ctl.workflows.sync import sync
from states import workflow
from states.attempt import AttemptState
from states.lifecycle import Action
from states.node import NODE
from states.workflow import COMPLETED, GROUP, Phase
lazy from framework_ctl.workflows.framework_child import trim_framework

_ANNOTATIONS = (
    names.NODE_ID,
    names.RUN,
    names.TRAITS,
    names.VERDICT,
    names.PROGRESS,
    names.OUTPUT_TASK,
    REPORTER,
)


def _child_metadata(obj: JSON) -> JSON:
    metadata = obj["metadata"]
    return trim_metadata(obj) | {
        "labels": metadata.get("labels", {}),
        "annotations": pick(metadata.get("annotations", {}), _ANNOTATIONS),
        "ownerReferences": [{"uid": owner["uid"]} for owner in metadata.get("ownerReferences", ())],
    }


def _trim_pod(pod: JSON) -> JSON:
    trimmed = trim_pod(pod, _child_metadata(pod))
    return trimmed | {"shares": resource_shares(pod) if has_ended(trimmed) else {}}


def _trim_framework(framework: JSON) -> JSON:
    return trim_framework(framework, _child_metadata(framework))


def _trim_belonging(obj: JSON) -> JSON:
    return {"metadata": _child_metadata(obj)}


def _trim_result(result: JSON) -> JSON:
    return {"metadata": _child_metadata(result)} | pick(result, ("outputs", "progress"))


def _mapping(value: object) -> JSON:
    return value if isinstance(value, dict) else {}


class Workflows:
    resource = WORKFLOW

    def __init__(self, config: Config) -> None:
        self.config = config
        instance = config.instance_id
        self.selector = f"{names.INSTANCE_LABEL}={instance}" if instance else f"!{names.INSTANCE_LABEL}"
        ours = f"{names.WORKFLOW_LABEL},{self.selector}"
        self.children: Sequence[Child] = (
            Child(POD, f"{ours},!{names.SETTLED_LABEL}", names.WORKFLOW_LABEL, _trim_pod, is_starting),
            Child(FRAMEWORK, f"{ours},!{names.SETTLED_LABEL}", names.WORKFLOW_LABEL, _trim_framework),
            # A pod reports before it ends.
            Child(TASK_RESULT, ours, names.WORKFLOW_LABEL, _trim_result, lambda result: True),
            *(
                Child(each, names.WORKFLOW_LABEL, names.WORKFLOW_LABEL, _trim_belonging)
                for each in (CLAIM, DISRUPTION_BUDGET)
            ),
        )
        self._ledger = Ledger()
        defaults = config.workflow_defaults.spec
        self._defaults = dump(defaults) if defaults else {}
        # Each level of templates is a dozen calls deep.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 1000 + 20 * MAX_TEMPLATE_DEPTH))

    def digest(self, raw: JSON) -> JSON | None:
        status = _mapping(raw.get("status"))
        if status.get("phase") not in COMPLETED or names.ARTIFACT_FINALIZER in raw["metadata"].get(
            "finalizers", ()
        ):
            return None
        if "nodes" in status and is_fragile(raw.get("spec")):
            return None
        spec = _mapping(status.get("storedWorkflowTemplateSpec")) | _mapping(raw.get("spec"))
        labels = pick(raw["metadata"].get("labels", {}), (names.ARCHIVING_LABEL,))
        return {
            "metadata": trim_metadata(raw) | ({"labels": labels} if labels else {}),
            "spec": pick(spec, ("ttlStrategy", "podGC", "volumeClaimGC")),
            "status": pick(status, ("phase", "finishedAt")),
        }

    def parse(self, raw: JSON) -> WorkflowJob:
        meta = parse(ObjectMeta, trim_metadata(raw, "labels", "annotations"), ("metadata",))
        status = parse(WorkflowStatus, raw.get("status") or {}, ("status",))
        for node in status.nodes.values():
            node.children = node.children and [child for child in node.children if child in status.nodes]
        try:
            spec = parse(WorkflowSpec, raw.get("spec"), ("spec",))
            written = dump(spec)
            if base := status.stored_workflow_template_spec or self._defaults:
                # Clients resume and retry by removing these two, so no stored copy may bring them back.
                base = {key: value for key, value in base.items() if key not in ("suspend", "shutdown")}
                spec = parse(WorkflowSpec, strategic_merge(base, written), ("spec",))
        except (InvalidObject, ValueError) as error:
            shutdown = _mapping(raw.get("spec")).get("shutdown")
            spec = WorkflowSpec(shutdown=shutdown if shutdown in ("Stop", "Terminate") else "")
            return WorkflowJob(meta, {}, spec, status, {}, str(error)[:2000])
        return WorkflowJob(meta, written, spec, status, {}, fragile=is_fragile(raw["spec"]))

    def reject(self, raw: JSON, error: InvalidObject, now: float) -> JSON | None:
        """A status that outgrew the server ends in order. One that can't be read ends at once."""
        if "apiVersion" not in raw:
            return None
        if isinstance(error, StatusTooLarge):
            record = Record(Plan(self.parse(raw), now))
            if record.job.state in (Phase.NEW, Phase.PENDING):
                record.start()
            record.set_condition(TOO_LARGE, True, str(error))
            return encode(record.job, raw)
        record = Record(Plan(self.parse(raw | {"status": {}}), now))
        record.start()
        record.finish(Verdict(phase=Phase.ERROR, message=str(error)[:2000]))
        body = encode(record.job, raw)
        # What can't be read may still be of use to a person.
        return body | {"status": _mapping(raw.get("status")) | body["status"]}

    def sync(self, job: WorkflowJob, seen: Seen, now: float) -> Plan[WorkflowJob]:
        plan = sync(job, seen, now, self.config, self._ledger)
        # A new Workflow is about to be written anyway.
        if job.fragile and plan.job.state != Phase.NEW:
            plan.job, plan.urgent = plan.job._replace(fragile=False), True
        return plan

    def encode(self, job: WorkflowJob, raw: JSON) -> JSON:
        return encode(job, raw)

    def stored(self, job: WorkflowJob, raw: JSON) -> WorkflowJob:
        version = raw["metadata"]["resourceVersion"]
        return job._replace(meta=job.meta.model_copy(update={"resource_version": version}))

    def permits(self, job: WorkflowJob, subject: Hashable, action: Action) -> bool:
        if isinstance(subject, frozenset):
            return all(self.permits(job, each, action) for each in subject)
        if subject is WHOLE:
            return workflow.WORKFLOW.permits(job.state, action)
        node = job.status.nodes.get(str(subject))
        if node is None or is_dormant(node) or job.state in (Phase.NEW, Phase.PENDING):
            return False
        if is_finished(node):
            return NODE.permits(AttemptState.COMPLETED, action)
        return NODE.permits(state_of(node), action) if runs_pod(node) else GROUP.permits(node.phase, action)

    def abandoned(self, seen: Seen) -> Sequence[Effect]:
        return release_abandoned(seen)

    def intend(self, key: Key, body: JSON) -> None:
        if claims := self._claims(key, body):
            self._ledger.intend(key, claims)

    def track(self, key: Key, raw: JSON | None) -> Iterable[Key]:
        return self._ledger.record(key, (raw and self._claims(key, raw)) or None)

    def _claims(self, key: Key, raw: JSON) -> Claims | None:
        status = _mapping(raw.get("status"))
        locks = status.get("synchronization")
        if not (locks or self.config.parallelism or self.config.namespace_parallelism):
            return None
        specs = [
            _mapping(raw.get("spec")),
            _mapping(status.get("storedWorkflowTemplateSpec")),
            self._defaults,
        ]
        priority = next((spec["priority"] for spec in specs if isinstance(spec.get("priority"), int)), 0)
        ticket = Ticket(-priority, raw["metadata"]["creationTimestamp"], key)
        try:
            return claims_of(
                status.get("phase"), parse(SynchronizationStatus, locks or {}), ticket, self.config
            )
        except InvalidObject:
            return None
