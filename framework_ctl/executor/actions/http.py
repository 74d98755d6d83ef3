"""HTTP templates: one request, whose response decides the step."""

import asyncio
import base64
from collections.abc import Iterable
from urllib.parse import quote

import aiohttp
from yarl import URL

from framework_ctl.api.resources import JSON
from framework_ctl.executor.actions.task import Task, Unmet
from framework_ctl.executor.orders import Failure, read_secret, warn
from framework_ctl.executor.outputs import RESULT_LIMIT, as_text
from framework_ctl.executor.web import tls_context
lazy from framework_ctl.expressions.errors import ExpressionError
lazy from framework_ctl.expressions.expr import evaluate_bool

_DEFAULT_SECONDS = 30
_BODY_LIMIT = 16 << 20


def act(task: Task) -> None:
    template = task.action["http"]
    try:
        given = template.get("bodyFrom", {}).get("bytes")
        content = base64.b64decode(given, validate=True) if given else template.get("body", "").encode()
    except ValueError:
        raise Failure("bodyFrom.bytes is not base64") from None
    request = {
        "method": template.get("method") or "GET",
        "url": template.get("url", ""),
        "body": template.get("body", ""),
        "bodyBytes": as_text(content) if given else None,
        "headers": _by_name((each["name"], each.get("value", "")) for each in template.get("headers", ())),
    }
    seconds = template.get("timeoutSeconds") or _DEFAULT_SECONDS
    try:
        response = asyncio.run(asyncio.wait_for(_send(task, request, content), seconds))
    except TimeoutError:
        raise Unmet(f"the request took longer than its timeoutSeconds, {seconds}") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise Unmet(f"the request failed: {type(error).__name__}: {error}") from None
    status = response["statusCode"]
    task.say(f"{request['method']}: status {status}")
    if task.orders["captureResult"] or len(response["body"].encode()) <= RESULT_LIMIT // 2:
        task.outputs["result"] = response["body"]
    else:
        warn("the body is large and no step reads it, so it is not kept as the result")

    scope = {"request": request, "response": response}
    if condition := template.get("successCondition"):
        if not _holds(condition, task.variables | scope):
            raise Unmet(f"successCondition '{condition}' evaluated false")
    elif not 200 <= status < 300:
        raise Unmet(f"received non-2xx response code: {status}")
    task.fill_by_expression(scope)


def _holds(condition: str, scope: JSON) -> bool:
    try:
        return evaluate_bool(condition, scope)
    except ExpressionError as error:
        raise Unmet(f"successCondition: {error}") from None


def _by_name(headers: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """With names spelt as Go spells them, such as `Content-Type`."""
    values: dict[str, list[str]] = {}
    for name, value in headers:
        values.setdefault("-".join(map(str.capitalize, name.split("-"))), []).append(value)
    return values


async def _send(task: Task, request: JSON, content: bytes) -> JSON:
    template = task.action["http"]
    # What is already escaped stays as written, since it may be signed.
    url = URL(quote(request["url"].strip(), safe="/%:@!$&'()*+,;=?#[]~"), encoded=True)
    if url.scheme not in ("http", "https"):
        raise Failure("the url must start with http:// or https://")
    headers, private = [], ["Host"]
    for header in template.get("headers", ()):
        value = header.get("value", "")
        if selector := header.get("valueFrom", {}).get("secretKeyRef"):
            value = read_secret(task.orders, selector).strip()
            private.append(header["name"])
        headers.append((header["name"], value))

    async def keep_secrets_home(
        message: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if message.url.origin() != url.origin():
            for name in private:
                message.headers.popall(name, None)
            message.headers["Host"] = message.url.host_port_subcomponent or ""
        return await send(message)

    async with (
        aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(),
            trust_env=True,
            middlewares=[keep_secrets_home],
            skip_auto_headers=["Content-Type"],
            max_field_size=1 << 16,
        ) as session,
        session.request(
            request["method"],
            url,
            headers=headers,
            data=content or None,
            ssl=False if template.get("insecureSkipVerify") else tls_context(None),
        ) as response,
    ):
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > _BODY_LIMIT:
                raise Unmet(f"the response is over {_BODY_LIMIT >> 20} MiB: fetch it as an artifact")
        found = _by_name(response.headers.items())
        return {"statusCode": response.status, "body": as_text(body), "headers": found}
