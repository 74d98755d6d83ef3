"""What the API socket offers the pod of a resource template: the kinds that really work in a local run."""

import re
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote

import orjson

from framework_ctl.api import resources
from framework_ctl.api.errors import ApiError
from framework_ctl.api.executor_layout import RESOURCE_ACCESS
from framework_ctl.api.resources import JSON, POD, Resource
from framework_ctl.local.errors import bad_request
from framework_ctl.local.store import Store
lazy from framework_ctl.api.workflow_kinds import WORKFLOW_TEMPLATE
lazy from framework_ctl.workflows.merge import strategic_merge

PATH = re.compile(r"/(?:api/(v1)|apis/([^/]+/[^/]+))/namespaces/([^/]+)/([^/]+)(?:/([^/]+))?")
_DISCOVERY = re.compile(r"/api/(v1)|/apis/([^/]+/[^/]+)")


@cache
def _served() -> dict[Resource, list[str]]:
    """With kubectl's short names. Nothing here would act on a Job, a Deployment or a Service."""
    return {
        resources.CONFIG_MAP: ["cm"],
        resources.SECRET: [],
        POD: ["po"],
        resources.CLAIM: ["pvc"],
        resources.WORKFLOW: ["wf"],
        WORKFLOW_TEMPLATE: ["wftmpl"],
        resources.FRAMEWORK: [],
    }


class Request(NamedTuple):
    method: str
    path: str
    query: dict[str, str]
    media: str
    token: str
    body: bytes


class Objects:
    def __init__(self, store: Store) -> None:
        self._store = store
        # What was last applied to each object, by UID.
        self._applied: dict[str, JSON] = {}

    def admits(self, namespace: str, token: str) -> bool:
        name, _, uid = token.partition("/")
        meta = (self._store.peek(POD, namespace, name) or {}).get("metadata", {}) if token else {}
        return meta.get("uid") == uid and RESOURCE_ACCESS in meta.get("annotations", ())

    async def answer(self, own: str, request: Request) -> JSON:
        if request.method == "GET" and (found := _discover(request.path)):
            return found
        parts = PATH.fullmatch(request.path)
        wanted = parts and (parts[1] or parts[2], parts[4])
        resource = next((each for each in _served() if (each.api_version, each.plural) == wanted), None)
        if not parts or not resource:
            raise ApiError(404, "NotFound", f"a local run does not serve {request.path}")
        if parts[3] != own:
            raise ApiError(403, "Forbidden", f"a local pod may act only in its own namespace, {own}")
        try:
            return await self._act(resource, own, unquote(parts[5] or ""), request)
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            raise bad_request(f"the request does not suit a {resource.kind}: {error}") from None

    async def _act(self, resource: Resource, namespace: str, name: str, request: Request) -> JSON:
        store, method = self._store, request.method
        body = orjson.loads(request.body or b"{}")
        if (method, name) == ("GET", ""):
            pages = store.list(resource, namespace, request.query.get("labelSelector", ""))
            return {"items": [each async for page in pages for each in page.items]}
        applies = request.media == "application/apply-patch+yaml"
        if applies or method in ("POST", "PUT"):
            body["metadata"]["namespace"] = namespace
        if method == "POST":
            return await store.create(resource, body)
        if method == "PUT":
            return await store.update(resource, body)
        if applies:
            return await self._apply(resource, namespace, name, body)
        old = await store.get(resource, namespace, name)
        if method == "GET":
            return old
        if method == "DELETE":
            uid, propagation = old["metadata"]["uid"], body.get("propagationPolicy", "Background")
            return await store.delete(resource, namespace, name, uid=uid, propagation=propagation) or old
        if request.media == "application/strategic-merge-patch+json":
            return await store.update(resource, _strategic(resource, old, body))
        if isinstance(body, list) != (request.media == "application/json-patch+json"):
            raise bad_request("a JSON patch is a list, and a merge patch is a mapping")
        return await store.patch(resource, namespace, name, body)

    async def _apply(self, resource: Resource, namespace: str, name: str, body: JSON) -> JSON:
        if old := self._store.peek(resource, namespace, name):
            patch = _with_removals(body, self._applied.get(old["metadata"]["uid"]))
            new = await self._store.patch(resource, namespace, name, patch)
        else:
            new = await self._store.create(resource, body)
        self._applied[new["metadata"]["uid"]] = body
        return new


def _discover(path: str) -> JSON | None:
    if path == "/apis":
        names = dict.fromkeys(each.api_version for each in _served() if "/" in each.api_version)
        versions = {name: {"groupVersion": name, "version": name.partition("/")[2]} for name in names}
        groups = [
            {"name": name.partition("/")[0], "preferredVersion": version, "versions": [version]}
            for name, version in versions.items()
        ]
        return {"groups": groups}
    if found := _DISCOVERY.fullmatch(path):
        served = [
            {"name": each.plural, "kind": each.kind, "namespaced": True, "shortNames": short}
            for each, short in _served().items()
            if each.api_version == (found[1] or found[2])
        ]
        return {"resources": served}
    return None


def _strategic(resource: Resource, old: JSON, patch: JSON) -> JSON:
    if resource.api_version != "v1":
        raise ApiError(415, "UnsupportedMediaType", f"a {resource.kind} takes no strategic merge patch")
    if lists := patch.get("metadata", {}).keys() & {"finalizers", "ownerReferences"}:
        raise bad_request(f"a local run can't merge metadata.{min(lists)}: use mergeStrategy merge or json")
    return strategic_merge(old, patch)


def _with_removals(new: Any, earlier: Any) -> Any:
    """The merge patch that also removes what was applied earlier and is no longer."""
    if not isinstance(earlier, dict) or not isinstance(new, dict):
        return new
    gone = {
        key: _with_removals({}, each) if isinstance(each, dict) else None for key, each in earlier.items()
    }
    return gone | {key: _with_removals(value, earlier.get(key)) for key, value in new.items()}
