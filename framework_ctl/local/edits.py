"""What an object becomes after each kind of write. Nothing here changes its arguments."""

from collections.abc import Sequence
from typing import Any

lazy import jsonpatch

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, LEASE, POD, Propagation, Resource
from framework_ctl.api.times import seconds, stamp
from framework_ctl.local.admission import admit
from framework_ctl.local.errors import bad_request, conflict, invalid

FOREGROUND = "foregroundDeletion"
ORPHAN = "orphan"
_PROPAGATION_FINALIZER = {"Foreground": FOREGROUND, "Orphan": ORPHAN}
_SERVER_FIELDS = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)
_DROPPED = (*_SERVER_FIELDS, "managedFields")


def is_terminal(pod: JSON) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def is_due(obj: JSON) -> bool:
    """Whether the object is being deleted, and nothing holds it any longer."""
    meta = obj["metadata"]
    return meta.get("deletionGracePeriodSeconds") == 0 and not meta.get("finalizers")


def _client_metadata(resource: Resource, obj: JSON) -> JSON:
    dropped = _DROPPED if resource.namespaced else (*_DROPPED, "namespace")
    return {key: value for key, value in obj.get("metadata", {}).items() if value and key not in dropped}


def _assemble(resource: Resource, obj: JSON, meta: JSON) -> JSON:
    return obj | {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": meta}


def _content(resource: Resource, obj: JSON) -> JSON:
    skipped = ("metadata", "status") if resource.status_subresource else ("metadata",)
    return {key: value for key, value in obj.items() if key not in skipped}


def created(resource: Resource, obj: JSON, name: str, uid: str, now: float) -> JSON:
    meta = _client_metadata(resource, obj) | {"name": name, "uid": uid, "creationTimestamp": stamp(now)}
    if resource == POD or ("/" in resource.api_version and resource != LEASE):
        meta["generation"] = 1
    new = _assemble(resource, obj, meta)
    if resource == POD:
        new["status"] = {"phase": "Pending"}
    elif resource.status_subresource:
        new.pop("status", None)
    admit(resource, new, None)
    return new


def check_preconditions(resource: Resource, old: JSON, uid: str | None, version: str | None) -> None:
    meta = old["metadata"]
    if uid and uid != meta["uid"]:
        why = f"Precondition failed: UID in precondition: {uid}, UID in object meta: {meta['uid']}"
        raise conflict(resource, meta["name"], why)
    if version and version != meta["resourceVersion"]:
        why = "the object has been modified; please apply your changes to the latest version and try again"
        raise conflict(resource, meta["name"], why)


def updated(resource: Resource, old: JSON, obj: JSON, subresource: str) -> JSON:
    was, given = old["metadata"], obj.get("metadata", {})
    if subresource and not (subresource == "status" and resource.status_subresource):
        raise ApiError(404, "NotFound", "the server could not find the requested resource")
    if given.get("name") != was["name"] or (
        resource.namespaced and given.get("namespace") != was["namespace"]
    ):
        raise bad_request("the name and namespace of the object do not match those of the request")
    check_preconditions(resource, old, None, given.get("resourceVersion"))
    if given.get("uid", was["uid"]) != was["uid"]:
        raise invalid(resource, was["name"], "metadata.uid: Invalid value: field is immutable")
    meta = _client_metadata(resource, old if subresource else obj)
    meta |= {key: was[key] for key in _SERVER_FIELDS if key in was}
    new = _assemble(resource, old if subresource else obj, meta)
    if resource.status_subresource:
        new.pop("status", None)
        if (status := (obj if subresource else old).get("status")) is not None:
            new["status"] = status
    if not subresource:
        admit(resource, new, old)
        if "generation" in meta and _content(resource, new) != _content(resource, old):
            meta["generation"] += 1
    return new


def _merged(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = _merged(result.get(key), value)
    return result


def patched(old: JSON, patch: JSON | Sequence[JSON]) -> JSON:
    if isinstance(patch, dict):
        return dict(_merged(old, patch))
    try:
        result: JSON = jsonpatch.apply_patch(old, list(patch))
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError) as error:
        raise ApiError(422, "Invalid", f"the patch cannot be applied: {error}") from None
    return result


def deleting(resource: Resource, old: JSON, propagation: Propagation, grace: int | None, now: float) -> JSON:
    """The object once marked for deletion."""
    meta = dict(old["metadata"])
    if grace is not None and grace < 0:
        grace = 1
    if running_grace := meta.get("deletionGracePeriodSeconds"):
        # A grace period that has begun can only be cut short.
        if grace is None or grace >= running_grace:
            return old
        now = seconds(meta.pop("deletionTimestamp")) - running_grace
    elif "deletionTimestamp" in meta:
        grace = 0
    else:
        if resource != POD or not old["spec"].get("nodeName") or is_terminal(old):
            grace = 0
        elif grace is None:
            grace = old["spec"]["terminationGracePeriodSeconds"]
        if "generation" in meta:
            meta["generation"] += 1
    meta.setdefault("deletionTimestamp", stamp(now + grace))
    meta["deletionGracePeriodSeconds"] = grace
    wanted = _PROPAGATION_FINALIZER.get(propagation)
    finalizers = [f for f in meta.pop("finalizers", ()) if f == wanted or f not in (FOREGROUND, ORPHAN)]
    if wanted and wanted not in finalizers:
        finalizers.append(wanted)
    if finalizers:
        meta["finalizers"] = finalizers
    return old | {"metadata": meta}
