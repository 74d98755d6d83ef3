"""Workflows, as the loop sees them."""

import sys
from collections.abc import Hashable, Sequence

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.config import Config
from framework_ctl.api.errors import InvalidObject
from framework_ctl.api.limits import MAX_TEMPLATE_DEPTH
from framework_ctl.api.parsing import dump, parse
from framework_ctl.api.resources import JSON, POD, TASK_RESULT, WORKFLOW
from framework_ctl.api.workflow import NodeType, Verdict, WorkflowStatus
from framework_ctl.api.workflow_spec import WorkflowSpec
from framework_ctl.nodes.effects import Effect
from framework_ctl.nodes.plan import Child, Plan
from framework_ctl.nodes.pods import pick, trim_metadata, trim_pod
from framework_ctl.nodes.sighting import Seen
from framework_ctl.workflows import names
from framework_ctl.workflows.cleanup import WHOLE, release_abandoned
from framework_ctl.workflows.encoding import StatusTooLarge, encode
from framework_ctl.workflows.graph import is_finished
from framework_ctl.workflows.job import WorkflowJob
from framework_ctl.workflows.merge import strategic_merge
from framework_ctl.workflows.pod_step import state_of
from framework_ctl.workflows.record import TOO_LARGE, Record
from framework_ctl.workflows.sync import sync
from states import workflow
from states.attempt import AttemptState
from states.lifecycle import Action
from states.node import NODE
from states.workflow import COMPLETED, GROUP, Phase

_ANNOTATIONS = (names.NODE_ID, names.RUN, names.TRAITS, names.VERDICT, names.PROGRESS)


def _child_metadata(obj: JSON) -> JSON:
    metadata = obj["metadata"]
    return trim_metadata(obj) | {
        "labels": metadata.get("labels", {}),
        "annotations": pick(metadata.get("annotations", {}), _ANNOTATIONS),
        "ownerReferences": [{"uid": owner["uid"]} for owner in metadata.get("ownerReferences", ())],
    }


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
            Child(
                POD,
                f"{ours},!{names.SETTLED_LABEL}",
                names.WORKFLOW_LABEL,
                lambda pod: trim_pod(pod, _child_metadata(pod)),
            ),
            Child(TASK_RESULT, ours, names.WORKFLOW_LABEL, _trim_result),
        )
        defaults = config.workflow_defaults.spec
        self._defaults = dump(defaults) if defaults else {}
        # Each level of templates is a dozen calls deep.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 1000 + 20 * MAX_TEMPLATE_DEPTH))

    def digest(self, raw: JSON) -> JSON | None:
        status = _mapping(raw.get("status"))
        if status.get("phase") not in COMPLETED:
            return None
        labels = pick(raw["metadata"].get("labels", {}), (names.ARCHIVING_LABEL,))
        return {
            "metadata": trim_metadata(raw) | ({"labels": labels} if labels else {}),
            "spec": pick(_mapping(raw.get("spec")), ("ttlStrategy", "podGC")),
            "status": pick(status, ("phase", "finishedAt")),
        }

    def parse(self, raw: JSON) -> WorkflowJob:
        meta = parse(ObjectMeta, trim_metadata(raw, "labels", "annotations"), ("metadata",))
        status = parse(WorkflowStatus, raw.get("status") or {}, ("status",))
        for node in status.nodes.values():
            node.children = node.children and [child for child in node.children if child in status.nodes]
        written = raw.get("spec")
        try:
            spec = parse(WorkflowSpec, written, ("spec",))
            if self._defaults:
                spec = parse(WorkflowSpec, strategic_merge(self._defaults, dump(spec)), ("spec",))
        except (InvalidObject, ValueError) as error:
            shutdown = _mapping(written).get("shutdown")
            spec = WorkflowSpec(shutdown=shutdown if shutdown in ("Stop", "Terminate") else "")
            return WorkflowJob(meta, spec, status, {}, str(error)[:2000])
        return WorkflowJob(meta, spec, status, {})

    def reject(self, raw: JSON, error: InvalidObject, now: float) -> JSON | None:
        """A status that outgrew the server ends in order. One that can't be read ends at once."""
        if "apiVersion" not in raw:
            return None
        if isinstance(error, StatusTooLarge):
            record = Record(Plan(self.parse(raw), now))
            if record.job.state == Phase.NEW:
                record.start(self.config)
            record.set_condition(TOO_LARGE, True, str(error))
            return encode(record.job, raw)
        record = Record(Plan(self.parse(raw | {"status": {}}), now))
        record.start(self.config)
        record.finish(Verdict(phase=Phase.ERROR, message=str(error)[:2000]))
        body = encode(record.job, raw)
        # What can't be read may still be of use to a person.
        return body | {"status": _mapping(raw.get("status")) | body["status"]}

    def sync(self, job: WorkflowJob, seen: Seen, now: float) -> Plan[WorkflowJob]:
        return sync(job, seen, now, self.config)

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
        if node is None or job.state == Phase.NEW:
            return False
        if is_finished(node):
            return NODE.permits(AttemptState.COMPLETED, action)
        return (
            NODE.permits(state_of(node), action)
            if node.type == NodeType.POD
            else GROUP.permits(node.phase, action)
        )

    def abandoned(self, seen: Seen) -> Sequence[Effect]:
        return release_abandoned(seen)
