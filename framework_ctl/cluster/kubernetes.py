"""The `Cluster` that is a real Kubernetes API server."""

import random
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import lru_cache
from urllib.parse import quote, urlencode

from aiohttp import ClientTimeout

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, LEASE, POD, Propagation, Resource
from framework_ctl.cluster.credentials import Credentials, find_credentials
from framework_ctl.cluster.protocol import Event, Page
from framework_ctl.cluster.transport import CONNECT_SECONDS, Body, Fence, Transport, status_error

# A page is parsed whole, and Python keeps much of the memory that this takes.
PAGE_SIZE = 100
# The server gives up on a write after this long, so one that is in doubt can't land much later.
WRITE_SECONDS = 30
# A quiet watch carries nothing, not even bookmarks. So the server is told to end it within this time, and
# a connection that is silent for somewhat longer is dead.
WATCH_SECONDS = 60
WATCH_SLACK_SECONDS = 15

_JSON = "application/json"
_METADATA_ONLY = f"{_JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_WRITE_QUERY = f"?timeout={WRITE_SECONDS}s"
_WRITE_TIMEOUT = ClientTimeout(total=WRITE_SECONDS, connect=CONNECT_SECONDS)
_READ_TIMEOUT = ClientTimeout(connect=CONNECT_SECONDS, sock_read=65)


@asynccontextmanager
async def connect(
    kubeconfig: str | None = None, context: str | None = None, *, fence: Fence | None = None
) -> AsyncIterator[KubernetesCluster]:
    """Raises `ApiError`, with a message for the user, if no server answers or takes the credentials.

    `fence` is called just before each write goes out, except a Lease's, and stops it by raising.
    """
    credentials = await find_credentials(kubeconfig, context)
    async with aclosing(Transport(credentials)) as transport:
        await transport.call("GET", "/version", ClientTimeout(total=CONNECT_SECONDS))
        yield KubernetesCluster(transport, credentials, fence)


class KubernetesCluster:
    def __init__(self, transport: Transport, credentials: Credentials, fence: Fence | None) -> None:
        self.server = credentials.server
        self.namespace = credentials.namespace
        self.fence = fence
        # Is given the verb, the resource, the outcome and the seconds of each request that is not a stream.
        self.timed: Callable[[str, Resource, str, float], None] | None = None
        self._transport = transport

    async def get(self, resource: Resource, namespace: str, name: str) -> JSON:
        return await self._call("GET", resource, _path(resource, namespace, name), _READ_TIMEOUT)

    async def list(self, resource: Resource, namespace: str = "", selector: str = "") -> AsyncIterator[Page]:
        token = ""
        while True:
            query = _query({"limit": PAGE_SIZE, "labelSelector": selector, "continue": token})
            page = await self._call("GET", resource, _collection(resource, namespace) + query, _READ_TIMEOUT)
            items = page["items"] or []
            for item in items:
                item["apiVersion"], item["kind"] = resource.api_version, resource.kind
            yield Page(items, page["metadata"]["resourceVersion"])
            if not (token := page["metadata"].get("continue")):
                return

    async def watch(
        self, resource: Resource, namespace: str, selector: str, resource_version: str
    ) -> AsyncIterator[Event]:
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": resource_version,
            "labelSelector": selector,
            "timeoutSeconds": max(1, round(WATCH_SECONDS * random.uniform(0.75, 1))),
        }
        path = _collection(resource, namespace) + _query(query)
        parse = self._transport.parse
        partial = bytearray()
        async with aclosing(self._transport.stream(path, WATCH_SECONDS + WATCH_SLACK_SECONDS)) as chunks:
            async for chunk in chunks:
                *lines, rest = chunk.split(b"\n")
                if lines and partial:
                    lines[0] = bytes(partial) + lines[0]
                    partial.clear()
                partial += rest
                for line in lines:
                    event = parse(line)
                    if event["type"] == "ERROR":
                        raise status_error(event["object"])
                    yield Event(event["type"], event["object"])

    async def create(self, resource: Resource, obj: JSON) -> JSON:
        path = _collection(resource, obj["metadata"].get("namespace", ""))
        return await self._write("POST", resource, path, _typed(resource, obj))

    async def update(self, resource: Resource, obj: JSON, subresource: str = "", brief: bool = False) -> JSON:
        meta = obj["metadata"]
        path = _path(resource, meta.get("namespace", ""), meta["name"], subresource)
        typed = _typed(resource, obj)
        reply = await self._write("PUT", resource, path, typed, accept=_METADATA_ONLY if brief else _JSON)
        return typed | {"metadata": reply["metadata"]} if brief else reply

    async def patch(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        patch: JSON | Sequence[JSON],
        subresource: str = "",
    ) -> JSON:
        form = "application/merge-patch+json" if isinstance(patch, dict) else "application/json-patch+json"
        return await self._write(
            "PATCH", resource, _path(resource, namespace, name, subresource), patch, form
        )

    async def delete(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        *,
        uid: str,
        resource_version: str | None = None,
        propagation: Propagation = "Background",
        grace_seconds: int | None = None,
    ) -> JSON | None:
        options = {
            "preconditions": {"uid": uid, "resourceVersion": resource_version},
            "propagationPolicy": propagation,
            "gracePeriodSeconds": grace_seconds,
        }
        reply = await self._write("DELETE", resource, _path(resource, namespace, name), options)
        # Most kinds answer with a Status once they are gone. A pod always answers with itself, marked as
        # deleting; it is gone if it has neither a finalizer nor any grace period left.
        meta = reply["metadata"]
        held = meta.get("finalizers") or meta.get("deletionGracePeriodSeconds") != 0
        return reply if "deletionTimestamp" in meta and held else None

    async def logs(
        self, namespace: str, pod: str, container: str, *, follow: bool = False, tail: int | None = None
    ) -> AsyncIterator[bytes]:
        query = _query({"container": container, "follow": "true" if follow else None, "tailLines": tail})
        # A container may rightly say nothing for days.
        idle_seconds = None if follow else _READ_TIMEOUT.sock_read
        path = _path(POD, namespace, pod, "log") + query
        async with aclosing(self._transport.stream(path, idle_seconds)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def _write(
        self,
        method: str,
        resource: Resource,
        path: str,
        value: object,
        form: str = _JSON,
        accept: str = _JSON,
    ) -> JSON:
        body = Body(value, None if resource == LEASE else self.fence, form, accept)
        return await self._call(method, resource, path + _WRITE_QUERY, _WRITE_TIMEOUT, body)

    async def _call(
        self, method: str, resource: Resource, path: str, timeout: ClientTimeout, body: Body | None = None
    ) -> JSON:
        code, began = "0", time.perf_counter()
        try:
            reply = await self._transport.call(method, path, timeout, body)
            code = "ok"
            return reply
        except ApiError as error:
            code = str(error.status)
            raise
        finally:
            if self.timed:
                self.timed(method, resource, code, time.perf_counter() - began)


def _typed(resource: Resource, obj: JSON) -> JSON:
    return {"apiVersion": resource.api_version, "kind": resource.kind, **obj}


@lru_cache(maxsize=1024)
def _collection(resource: Resource, namespace: str) -> str:
    root = "/apis" if "/" in resource.api_version else "/api"
    scope = f"/namespaces/{_segment(namespace)}" if namespace and resource.namespaced else ""
    return f"{root}/{resource.api_version}{scope}/{resource.plural}"


def _path(resource: Resource, namespace: str, name: str, subresource: str = "") -> str:
    path = f"{_collection(resource, namespace)}/{_segment(name)}"
    return f"{path}/{subresource}" if subresource else path


def _segment(name: str) -> str:
    # The server decodes a path before it routes it, so quoting alone would let these reach another object.
    if name in ("", ".", "..") or "/" in name:
        raise ApiError(404, "NotFound", f"no object can be named {name!r}")
    return quote(name, safe="", errors="replace")


def _query(parameters: JSON) -> str:
    return "?" + urlencode({key: value for key, value in parameters.items() if value not in (None, "")})
