"""The little of the Kubernetes API that a pod may use, over HTTP on a Unix socket for each namespace."""

import asyncio
import socket
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import orjson

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import FRAMEWORK, JSON, TASK_RESULT
from framework_ctl.local.api_socket_objects import PATH, Objects, Request
from framework_ctl.local.errors import bad_request
from framework_ctl.local.store import Store

_ALLOWED = {
    (method, resource.api_version, resource.plural): resource
    for method, resource in (("POST", TASK_RESULT), ("PATCH", TASK_RESULT), ("GET", FRAMEWORK))
}
_MAX_BODY_BYTES = 3 * 1024 * 1024
_REQUEST_SECONDS = 30


class ApiSockets:
    def __init__(self, store: Store, folder: Path) -> None:
        self._store = store
        self._folder = folder
        self._objects = Objects(store)
        self._servers: dict[str, asyncio.Task[asyncio.Server]] = {}

    async def path(self, namespace: str) -> Path:
        """The socket for the pods of a namespace, opened on first use."""
        path = self._folder / namespace
        if namespace not in self._servers:
            self._servers[namespace] = asyncio.create_task(
                asyncio.start_unix_server(
                    lambda *streams: self._serve(namespace, *streams), str(path), backlog=socket.SOMAXCONN
                )
            )
        await asyncio.shield(self._servers[namespace])
        return path

    async def close(self) -> None:
        for server in await asyncio.gather(*self._servers.values(), return_exceptions=True):
            if not isinstance(server, BaseException):
                server.close()

    async def _serve(
        self, namespace: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """One request for each connection."""
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                try:
                    code, reply = await self._answer(namespace, await _read_request(reader))
                except ApiError as error:
                    code, reply = error.status, _status(error)
                body = orjson.dumps(reply)
                head = f"HTTP/1.1 {code} {HTTPStatus(code).phrase}\r\nContent-Type: application/json\r\n"
                writer.write(
                    f"{head}Content-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body
                )
                await writer.drain()
        except OSError, asyncio.IncompleteReadError:
            pass  # The pod went away, or never finished its request.
        finally:
            writer.close()

    async def _answer(self, own: str, request: Request) -> tuple[int, JSON]:
        if self._objects.admits(own, request.token):
            return 200, await self._objects.answer(own, request)
        method, path, _, media, _, body = request
        parts = PATH.fullmatch(path)
        resource = parts and _ALLOWED.get((method, parts[1] or parts[2], parts[4]))
        if not parts or not resource or parts[3] != own or (method == "POST") != (parts[5] is None):
            raise ApiError(403, "Forbidden", f"a local pod may not {method} {path}")
        name = unquote(parts[5] or "")
        if method == "GET":
            return 200, await self._store.get(resource, own, name)
        if media != (wanted := "application/json" if method == "POST" else "application/merge-patch+json"):
            raise ApiError(415, "UnsupportedMediaType", f"the body must be {wanted}")
        try:
            obj = dict(orjson.loads(body))
            if method == "PATCH":
                return 200, await self._store.patch(resource, own, name, obj)
            meta = {"namespace": own} | obj.get("metadata", {})
            if meta["namespace"] != own:
                raise bad_request("the namespace of the object does not match that of the request")
            return 201, await self._store.create(resource, obj | {"metadata": meta})
        except (ValueError, TypeError, AttributeError) as error:
            raise bad_request(f"the body is not a {resource.kind}: {error}") from None


async def _read_request(reader: asyncio.StreamReader) -> Request:
    try:
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
        method, path, _ = first.split(" ")
        headers = {name.lower(): value.strip() for name, value in (line.split(":", 1) for line in lines)}
        if "transfer-encoding" in headers:
            raise ApiError(411, "BadRequest", "a body needs a Content-Length")
        length = int(headers.get("content-length", 0))
        if length > _MAX_BODY_BYTES:
            while length > 0 and (skipped := await reader.read(min(length, 65536))):
                length -= len(skipped)  # A client reads the answer only once it has sent all.
            raise ApiError(413, "RequestEntityTooLarge", f"the limit is {_MAX_BODY_BYTES} bytes")
        path, _, query = path.partition("?")
        media = headers.get("content-type", "").split(";")[0]
        token = headers.get("authorization", "").removeprefix("Bearer ")
        return Request(method, path, dict(parse_qsl(query)), media, token, await reader.readexactly(length))
    except ValueError, asyncio.LimitOverrunError:
        raise bad_request("malformed HTTP request") from None


def _status(error: ApiError) -> JSON:
    failure = {"status": "Failure", "message": error.message, "reason": error.reason, "code": error.status}
    return {"apiVersion": "v1", "kind": "Status", "metadata": {}} | failure
