"""A pod's status, as a kubelet writes it."""

import time
from collections.abc import Sequence

from framework_ctl.api.resources import JSON
from framework_ctl.api.times import stamp
from framework_ctl.local.pods.container import Container
from framework_ctl.local.pods.references import ADDRESS

_UNKNOWN = {
    "exitCode": 137,
    "reason": "ContainerStatusUnknown",
    "message": "The container could not be located when the pod was terminated",
}
_ADDRESSES = {"hostIP": ADDRESS, "hostIPs": [{"ip": ADDRESS}], "podIP": ADDRESS, "podIPs": [{"ip": ADDRESS}]}


def _conditions(previous: JSON, facts: dict[str, tuple[bool, str]]) -> list[JSON]:
    """`facts` has, for each type, whether it holds and the reason to give if it does not."""
    known = {condition["type"]: condition for condition in previous.get("conditions", ())}
    for kind, (holds, reason) in facts.items():
        old = known.get(kind, {})
        since = old["lastTransitionTime"] if old.get("status") == str(holds) else stamp(time.time())
        known[kind] = {"type": kind, "status": str(holds), "lastProbeTime": None, "lastTransitionTime": since}
        if not holds:
            known[kind]["reason"] = reason
    return [*known.values()]


def live_status(previous: JSON, containers: Sequence[Container]) -> JSON:
    inits, mains = [c for c in containers if c.init], [c for c in containers if not c.init]
    ready = all(c.ready for c in containers), "ContainersNotReady"
    initialized = all(c.up.done() if c.sidecar else c.succeeded for c in inits), "ContainersNotInitialized"
    facts = {"Initialized": initialized, "Ready": ready, "ContainersReady": ready, "PodScheduled": (True, "")}
    status = _ADDRESSES | {
        "phase": "Running" if all(c.began for c in mains) else "Pending",
        "startTime": previous.get("startTime") or stamp(time.time()),
        "conditions": _conditions(previous, facts),
        "containerStatuses": [c.status() for c in mains],
    }
    return status | {"initContainerStatuses": [c.status() for c in inits]} if inits else status


def final_status(status: JSON, succeeded: bool, reason: str = "", message: str = "") -> JSON:
    over = False, "PodCompleted" if succeeded else "PodFailed"
    status = status | {
        "phase": "Succeeded" if succeeded else "Failed",
        "conditions": _conditions(status, {"Ready": over, "ContainersReady": over}),
    }
    for group in status.keys() & {"initContainerStatuses", "containerStatuses"}:
        status[group] = [_ended(container) for container in status[group]]
    return status | {"reason": reason, "message": message} if reason else status


def _ended(container: JSON) -> JSON:
    if "running" not in container["state"]:
        return container
    ending = _UNKNOWN | container["state"]["running"] | {"finishedAt": stamp(time.time())}
    return container | {"state": {"terminated": ending}, "ready": False, "started": False}
