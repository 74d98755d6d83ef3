"""Reading pods."""

from collections.abc import Iterator

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON
from framework_ctl.nodes.sighting import Sighting

_METADATA = (
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "finalizers",
)
_STATUS = ("phase", "reason", "message", "podIP", "hostIP", "startTime")
_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")


def pick(source: JSON, keys: tuple[str, ...]) -> JSON:
    return {key: source[key] for key in keys if key in source}


def trim_metadata(obj: JSON, *more: str) -> JSON:
    return pick(obj["metadata"], _METADATA + more)


def trim_pod(pod: JSON, metadata: JSON) -> JSON:
    """A pod without the bulk that no sync reads."""
    status = pod.get("status", {})
    kept = pick(status, _STATUS)
    for group in ("initContainerStatuses", "containerStatuses"):
        if group in status:
            kept[group] = [pick(container, ("name", "state", "ready")) for container in status[group]]
    if "conditions" in status:
        kept["conditions"] = [
            pick(each, ("type", "status", "reason", "message")) for each in status["conditions"]
        ]
    return {
        "metadata": metadata,
        "spec": pick(pod["spec"], ("nodeName", "activeDeadlineSeconds")),
        "status": kept,
    }


def phase(pod: JSON) -> str:
    return str(pod.get("status", {}).get("phase", "Pending"))


def has_ended(pod: JSON) -> bool:
    return phase(pod) in ("Succeeded", "Failed")


def is_starting(pod: JSON) -> bool:
    return phase(pod) == "Pending" and "deletionTimestamp" not in pod["metadata"]


def containers(pod: JSON) -> Iterator[JSON]:
    yield from pod["status"].get("initContainerStatuses", ())
    yield from pod["status"].get("containerStatuses", ())


def termination(container: JSON) -> JSON:
    """How a container ended; empty if it has not."""
    return container.get("state", {}).get("terminated") or {}


def has_run(pod: JSON) -> bool:
    if phase(pod) == "Failed":
        return any(termination(container) for container in pod["status"].get("containerStatuses", ()))
    return phase(pod) in ("Running", "Succeeded")


def condition(pod: JSON, kind: str) -> JSON:
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == kind), {})


def is_cut_short(obj: JSON) -> bool:
    """Whether this form of an object shows a deletion that began before it had ended by itself."""
    metadata = obj["metadata"]
    if "deletionTimestamp" not in metadata:
        return False
    # The server gives no grace period to a pod that has already ended.
    return not has_ended(obj) or bool(metadata.get("deletionGracePeriodSeconds"))


def waiting_reason(pod: JSON) -> str:
    """Why a pod is not getting on; empty if nothing is wrong."""
    if has_ended(pod):
        return ""
    scheduled = condition(pod, "PodScheduled")
    causes = [scheduled] if scheduled.get("status") == "False" else []
    causes += [container.get("state", {}).get("waiting") or {} for container in containers(pod)]
    for cause in causes:
        if cause.get("reason") and cause["reason"] not in _ORDINARY_WAITS:
            return f"{cause['reason']}: {cause.get('message', '')}".removesuffix(": ")[:500]
    return ""


def creation_obstacle(seen: Sighting, name: str) -> str:
    """Why an object has not been created; empty if nothing is wrong."""
    if seen.watched and seen.live and "deletionTimestamp" not in seen.live["metadata"]:
        return f"FailedCreate: the name {name} is taken"
    if seen.refusal and not seen.refusal.error.transient:
        return f"FailedCreate: {seen.refusal.error.message}"[:500]
    return ""


def is_final_refusal(error: ApiError) -> bool:
    """Whether the server would refuse the same pod again, however long we waited."""
    passing = ["exceeded quota", "status unknown for quota", "error looking up service account"]
    # The controller's own rights are no fault of the pod's, and a server that has just started knows of none.
    passing.append("cannot create resource")
    return error.status in (400, 403, 413, 422) and not any(words in error.message for words in passing)


def finalizer_removal(obj: JSON, finalizer: str) -> list[JSON]:
    """JSON patch operations that drop one finalizer, and can't drop another that has taken its place."""
    place = f"/metadata/finalizers/{obj['metadata']['finalizers'].index(finalizer)}"
    return [{"op": "test", "path": place, "value": finalizer}, {"op": "remove", "path": place}]
