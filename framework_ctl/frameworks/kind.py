"""Frameworks, as the loop sees them."""

import base64
import gzip
from collections.abc import Callable, Hashable, Sequence

import orjson

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.config import Config
from framework_ctl.api.errors import InvalidObject
from framework_ctl.api.framework import Framework, FrameworkSpec
from framework_ctl.api.parsing import parse
from framework_ctl.api.resources import CONFIG_MAP, FRAMEWORK, JSON, POD
from framework_ctl.api.times import stamp
from framework_ctl.frameworks import children
from framework_ctl.frameworks.conditions import too_large
from framework_ctl.frameworks.job import FrameworkJob
from framework_ctl.frameworks.network import LOCAL_PORT
from framework_ctl.frameworks.sync import shed, sync
from framework_ctl.frameworks.task import is_held, task_subject
from framework_ctl.nodes.effects import Effect
from framework_ctl.nodes.plan import Child, Plan
from framework_ctl.nodes.pods import is_starting, pick, trim_metadata, trim_pod
from framework_ctl.nodes.sighting import Seen
from states import framework
from states.attempt import AttemptState
from states.lifecycle import Action
from states.node import NODE

# Clients expect `taskRoleStatusesCompressed` from this size.
COMPRESS_FROM = 700 * 1024
# An object of this size is compressed whatever the setting: the server stores 1.5 MiB at most.
_LARGEST_PLAIN = 1400 * 1024
# Less would gain nothing.
_SMALLEST_COMPRESSED = 1024
_IDENTITY = (
    children.FRAMEWORK_UID,
    children.FRAMEWORK_ATTEMPT,
    children.TASK_UID,
    children.TASK_ATTEMPT,
    LOCAL_PORT,
)


def _child_metadata(obj: JSON) -> JSON:
    return trim_metadata(obj) | {"annotations": pick(obj["metadata"].get("annotations", {}), _IDENTITY)}


def _trim_pod(pod: JSON) -> JSON:
    return trim_pod(pod, _child_metadata(pod))


class Frameworks:
    resource = FRAMEWORK
    selector = ""
    children: Sequence[Child] = (
        Child(
            CONFIG_MAP, children.NAME_LABEL, children.NAME_LABEL, lambda cm: {"metadata": _child_metadata(cm)}
        ),
        Child(POD, children.NAME_LABEL, children.NAME_LABEL, _trim_pod, is_starting),
    )

    def __init__(self, config: Config, reserve_port: Callable[[], int] | None = None) -> None:
        self.config = config
        self._reserve_port = reserve_port

    def digest(self, raw: JSON) -> JSON | None:
        status = raw.get("status") or {}
        attempt = status.get("attemptStatus")
        if status.get("state") != AttemptState.COMPLETED or not isinstance(attempt, dict):
            return None
        # An edit must show in `observedGeneration`, or `kubectl wait` would not believe the conditions.
        metadata = raw["metadata"]
        if status.get("observedGeneration") not in (None, metadata.get("generation")) and (
            "deletionTimestamp" not in metadata
        ):
            return None
        spec = pick(raw.get("spec") or {}, ("completedRetainSec",))
        kept = pick(status, ("state", "startTime", "transitionTime", "completionTime"))
        kept["attemptStatus"] = pick(attempt, ("id", "startTime", "configMapName")) | {"taskRoleStatuses": []}
        return {"metadata": trim_metadata(raw), "spec": spec, "status": kept}

    def parse(self, raw: JSON) -> FrameworkJob:
        fields = {
            "metadata": trim_metadata(raw, "generation"),
            "spec": raw.get("spec"),
            "status": raw.get("status") or None,
        }
        try:
            whole = parse(Framework, fields)
        except InvalidObject as error:
            # A bad spec must leave the pods alone, and must not keep the user from stopping them.
            whole = parse(Framework, fields | {"spec": {}})
            stop = (raw.get("spec") or {}).get("executionType") == "Stop"
            spec = FrameworkSpec(execution_type="Stop" if stop else "Create")
            return FrameworkJob(whole.metadata, spec, whole.status, str(error)[:1000])
        return FrameworkJob(whole.metadata, whole.spec, whole.status)

    def reject(self, raw: JSON, error: InvalidObject, now: float) -> JSON | None:
        """Only a status can't be parsed, and it is the sole record of the pods, so it is left as it is."""
        return None

    def shed(self, raw: JSON, why: str, now: float) -> JSON | None:
        job = self.parse(raw)
        return None if too_large(job.status) else self.encode(shed(job, why, stamp(now)), raw)

    def sync(self, job: FrameworkJob, seen: Seen, now: float) -> Plan[FrameworkJob]:
        return sync(job, seen, now, self.config, self._reserve_port)

    def encode(self, job: FrameworkJob, raw: JSON) -> JSON:
        assert job.status is not None
        status = job.status.model_dump(mode="json")
        attempt = status["attemptStatus"]
        tasks = orjson.dumps(attempt["taskRoleStatuses"])
        if len(tasks) >= self._compress_from(raw):
            attempt["taskRoleStatuses"] = None
            attempt["taskRoleStatusesCompressed"] = base64.b64encode(
                gzip.compress(tasks, 4, mtime=0)
            ).decode()
        metadata = pick(raw["metadata"], ("name", "namespace", "uid", "resourceVersion"))
        return {
            "apiVersion": FRAMEWORK.api_version,
            "kind": FRAMEWORK.kind,
            "metadata": metadata,
            "status": status,
        }

    def _compress_from(self, raw: JSON) -> int:
        room = max(
            _LARGEST_PLAIN - len(orjson.dumps([raw["metadata"], raw.get("spec")])), _SMALLEST_COMPRESSED
        )
        return min(room, COMPRESS_FROM) if self.config.large_framework_compression else room

    def stored(self, job: FrameworkJob, raw: JSON) -> FrameworkJob:
        meta: ObjectMeta = job.meta.model_copy(
            update={"resource_version": raw["metadata"]["resourceVersion"]}
        )
        return job._replace(meta=meta)

    def permits(self, job: FrameworkJob, subject: Hashable, action: Action) -> bool:
        if job.status is None:
            return False
        attempt = job.status.attempt_status
        if not isinstance(subject, tuple):
            return subject == attempt.id and framework.FRAMEWORK.permits(job.status.state, action)
        name, index, *_ = subject
        for role in attempt.task_role_statuses:
            if role.name == name and index < len(role.task_statuses):
                task = role.task_statuses[index]
                held = action == Action.CREATE and any(
                    spec.name == name and is_held(spec, role) for spec in job.spec.task_roles
                )
                return task_subject(name, task) == subject and NODE.permits(task.state, action) and not held
        return False

    def abandoned(self, seen: Seen) -> Sequence[Effect]:
        """The garbage collector removes them."""
        return ()
