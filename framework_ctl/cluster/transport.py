"""Single HTTP requests to the API server. Every failure is an `ApiError`."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import Any

import aiohttp
import orjson
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from framework_ctl.api.errors import ApiError, NotSent
from framework_ctl.api.resources import JSON
from framework_ctl.cluster.credentials import Credentials

Fence = Callable[[], None]
CONNECT_SECONDS = 10
# uvloop raises RuntimeError for a TLS connection that is reset at the wrong moment, and aiohttp passes it on.
_BROKEN = (aiohttp.ClientError, OSError, RuntimeError)
_TOO_LARGE = ("etcdserver: request is too large", "trying to send message larger than max")


class Body(aiohttp.Payload):
    """A JSON body that asks the fence just before it is written, and that is written only once.

    aiohttp holds the headers back until the body comes, so nothing of a fenced request is sent. It would
    send a PUT or DELETE again on a broken connection, hiding that the first may have landed, but it never
    sends a consumed body again.
    """

    _autoclose = True

    def __init__(self, value: object, fence: Fence | None, content_type: str, accept: str) -> None:
        try:
            data = orjson.dumps(value)
        except TypeError as error:
            raise ApiError(400, "BadRequest", f"the object can't be written as JSON: {error}") from error
        super().__init__(data, content_type=content_type)
        self._size = len(data)
        self._fence = fence
        # The form of the reply.
        self.accept = accept
        self.refusal: Exception | None = None

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self._value, encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        self._consumed = True
        if self._fence:
            try:
                self._fence()
            except Exception as error:
                self.refusal = error
                raise
        await writer.write(self._value)


class Transport:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._server = str(URL(credentials.server)).rstrip("/")
        self._session = aiohttp.ClientSession(
            # Callers bound their own requests. A limit here would queue lease renewals behind them.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            # Compressing costs the API server more than the bytes do.
            headers={"Accept-Encoding": "identity", "User-Agent": "framework-ctl"},
            read_bufsize=1 << 20,
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def call(
        self, method: str, path: str, timeout: aiohttp.ClientTimeout, body: Body | None = None
    ) -> JSON:
        try:
            data = await (await self._open(method, path, timeout, body)).read()
        except _BROKEN as error:
            if body is not None and body.refusal:
                raise body.refusal from None
            raise self._no_reply(error) from error
        return self.parse(data)

    async def stream(self, path: str, idle_seconds: float | None) -> AsyncGenerator[bytes]:
        timeout = aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=idle_seconds)
        try:
            response = await self._open("GET", path, timeout, None)
            try:
                while chunk := await response.content.readany():
                    yield chunk
            finally:
                response.close()
        except _BROKEN as error:
            raise self._no_reply(error) from error

    def parse(self, data: bytes) -> JSON:
        try:
            value = orjson.loads(data)
        except ValueError:
            value = None
        if not isinstance(value, dict):
            raise ApiError(0, "BadReply", f"{self._server} did not answer as Kubernetes does: {data[:80]!r}")
        return value

    async def _open(
        self, method: str, path: str, timeout: aiohttp.ClientTimeout, body: Body | None
    ) -> aiohttp.ClientResponse:
        credentials = self._credentials
        identity = credentials.identity
        if time.monotonic() >= identity.renew_at:
            identity = await credentials.renew(identity)
        may_renew = True
        while True:
            headers = {"Authorization": identity.authorization} if identity.authorization else {}
            response = await self._session.request(
                method,
                URL(self._server + path, encoded=True),
                headers=headers | {"Accept": body.accept} if body else headers,
                data=body,
                timeout=timeout,
                allow_redirects=False,
                ssl=identity.tls,
                server_hostname=credentials.tls_server_name,
                proxy=credentials.proxy,
            )
            if response.status < 300:
                return response
            error = _refusal(response, await response.read())
            if response.status != 401:
                raise error
            if may_renew:
                # The server did nothing with the request, so it is safe to send again.
                may_renew, refused = False, identity
                identity = await credentials.renew(refused, refused=True)
                if (identity.authorization, identity.tls) != (refused.authorization, refused.tls):
                    continue
            raise ApiError(
                401, error.reason, f"{self._server} refused the credentials of {credentials.source}"
            )

    def _no_reply(self, error: Exception) -> ApiError:
        cause = str(error) or ("timed out" if isinstance(error, TimeoutError) else type(error).__name__)
        if isinstance(error, aiohttp.ClientConnectorError):
            cause = str(error.os_error) or type(error.os_error).__name__
        elif isinstance(error, aiohttp.ClientHttpProxyError):
            cause = f"the proxy answered {error.status}"  # Its own text has the proxy's password.
        kind = NotSent if isinstance(error, aiohttp.ClientConnectorError) else ApiError
        return kind(0, "NoReply", f"no reply from the API server at {self._server}: {cause}")


def status_error(status: JSON, code: int = 500, retry_after: float | None = None) -> ApiError:
    """The error that a `Status` object stands for."""
    # The server reports etcd's size limits as its own failure, which would be retried for ever.
    if status.get("code") == 500 and any(text in status.get("message", "") for text in _TOO_LARGE):
        return ApiError(413, "RequestEntityTooLarge", status["message"])
    return ApiError(
        status.get("code") or code,
        status.get("reason", ""),
        status.get("message", ""),
        retry_after or (status.get("details") or {}).get("retryAfterSeconds"),
    )


def _refusal(response: aiohttp.ClientResponse, data: bytes) -> ApiError:
    header = response.headers.get("Retry-After", "")
    retry_after = float(header) if header.isdecimal() else None
    status: Any = None
    with suppress(ValueError):
        status = orjson.loads(data)
    if isinstance(status, dict) and status.get("kind") == "Status":
        return status_error(status, response.status, retry_after)
    # Load shedding, unknown paths and proxies answer in plain text.
    text = data[:500].decode(errors="replace").strip()
    reason = (response.reason or "").replace(" ", "")
    return ApiError(
        response.status, reason, f"{response.method} {response.url.path}: {text or reason}", retry_after
    )
