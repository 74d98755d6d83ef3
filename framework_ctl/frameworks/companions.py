"""An attempt's Service and PodGroups. They are made before its pods, and its ConfigMap owns them."""

from collections import Counter
from hashlib import blake2b
from typing import NamedTuple

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.framework import FrameworkSpec, TaskRoleSpec
from framework_ctl.api.framework_options import PodGroupSpec
from framework_ctl.api.framework_status import CompanionStatus, FrameworkAttemptStatus
from framework_ctl.api.resources import CONFIG_MAP, JSON, SERVICE, Resource, owned_by, owner_reference
from framework_ctl.frameworks.children import FRAMEWORK_UID, NAME_LABEL
from framework_ctl.frameworks.network import service_name
from framework_ctl.nodes.effects import Create, Delete, Effect, Patch
from framework_ctl.nodes.pods import creation_obstacle
from framework_ctl.nodes.sighting import Seen, Sighting, sighting
from states.lifecycle import Action

POD_GROUPS = {
    "SchedulerPlugins": Resource("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups"),
    "Volcano": Resource("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups"),
}


class _Wanted(NamedTuple):
    resource: Resource
    name: str
    spec: JSON


def _group_name(meta: ObjectMeta, role: TaskRoleSpec) -> str:
    """Roles that start together share a group. One group for all would wait for pods that come later."""
    if not role.depends_on:
        return meta.name
    stage = meta.name, sorted((needed.name, needed.status) for needed in role.depends_on)
    return f"{meta.name[:54]}-{blake2b(repr(stage).encode(), digest_size=4).hexdigest()}"


def join_group(pod: JSON, meta: ObjectMeta, role: TaskRoleSpec, group: PodGroupSpec) -> None:
    if group.provider == "Volcano":
        pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] = _group_name(meta, role)
        pod["spec"]["schedulerName"] = pod["spec"].get("schedulerName") or "volcano"
    else:
        pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = _group_name(meta, role)


def _wanted(meta: ObjectMeta, spec: FrameworkSpec) -> list[_Wanted]:
    wanted = []
    if spec.has_service:
        # Peers must resolve each other before they can be ready.
        headless = {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": {NAME_LABEL: meta.name},
        }
        wanted.append(_Wanted(SERVICE, service_name(meta), headless))
    if group := spec.pod_group:
        sizes: Counter[str] = Counter()
        for role in spec.task_roles:
            sizes[_group_name(meta, role)] += role.task_number
        options = {
            "scheduleTimeoutSeconds": group.schedule_timeout_sec,
            "queue": group.queue,
            "priorityClassName": group.priority_class_name,
        }
        for name, size in (+sizes).items():
            members = {"minMember": min(size, group.min_member or size)}
            given = {key: value for key, value in options.items() if value is not None}
            wanted.append(_Wanted(POD_GROUPS[group.provider], name, members | given))
    return wanted


class Companions:
    """They are not watched, so each is recorded in the status once the server has shown it."""

    def __init__(
        self, meta: ObjectMeta, spec: FrameworkSpec, attempt: FrameworkAttemptStatus, seen: Seen
    ) -> None:
        self._meta = meta
        self._attempt = attempt
        self.records: list[CompanionStatus] = []
        self.effects: list[Effect] = []
        # All are there, and as the spec says.
        self.ready = True
        self.obstacle = ""
        recorded = {(each.api_version, each.name): each for each in attempt.companions}
        for wanted in _wanted(meta, spec):
            record = recorded.get((wanted.resource.api_version, wanted.name))
            self._follow(wanted, record, sighting(seen, wanted.resource, wanted.name))

    def _follow(self, wanted: _Wanted, record: CompanionStatus | None, seen: Sighting) -> None:
        resource, name, _ = wanted
        obj, attempt = seen.live, self._attempt
        if obj and owned_by(obj, attempt.config_map_uid):
            members = obj["spec"].get("minMember", 0)
            uid = obj["metadata"]["uid"]
            record = CompanionStatus(api_version=resource.api_version, name=name, uid=uid, min_member=members)
        elif seen.gone or obj:
            record = None
        if record:
            self.records.append(record)
            if record.min_member == wanted.spec.get("minMember", 0):
                return
            body = {"spec": {"minMember": wanted.spec["minMember"]}}
            self.effects.append(Patch(resource, name, Action.PROVIDE, attempt.id, uid=record.uid, body=body))
        elif obj and self._is_leftover(obj["metadata"]):
            self.ready = False
            self.effects.append(Delete(resource, name, Action.SWEEP, attempt.id, uid=obj["metadata"]["uid"]))
            return
        else:
            self.effects.append(
                Create(resource, name, Action.PROVIDE, attempt.id, build=lambda: self._build(wanted))
            )
        self.ready = False
        if seen.refusal and seen.refusal.error.status == 404:
            self.obstacle = f"FailedCreate: the cluster has no {resource.kind} of {resource.api_version}"
        self.obstacle = self.obstacle or creation_obstacle(seen, name)

    def _is_leftover(self, metadata: JSON) -> bool:
        """Whether it is an earlier attempt's, which the garbage collector has not reached."""
        ours = metadata.get("annotations", {}).get(FRAMEWORK_UID) == self._meta.uid
        return bool(ours) and "deletionTimestamp" not in metadata

    def _build(self, wanted: _Wanted) -> JSON:
        attempt = self._attempt
        owner = owner_reference(CONFIG_MAP, attempt.config_map_name, attempt.config_map_uid or "")
        return {
            "apiVersion": wanted.resource.api_version,
            "kind": wanted.resource.kind,
            "metadata": {
                "name": wanted.name,
                "namespace": self._meta.namespace,
                "labels": {NAME_LABEL: self._meta.name},
                "annotations": {FRAMEWORK_UID: self._meta.uid},
                "ownerReferences": [owner],
            },
            "spec": wanted.spec,
        }
