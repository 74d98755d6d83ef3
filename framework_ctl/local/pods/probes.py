"""Probes and lifecycle hooks."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import closing
lazy import http.client
lazy import ssl

from framework_ctl.api.resources import JSON
from framework_ctl.local.pods.references import ADDRESS
from framework_ctl.local.runtimes.protocol import Process, StartError

_HOOK_REQUEST_SECONDS = 30


async def act(action: JSON, container: JSON, process: Process, timeout: float | None = None) -> bool:
    """Carries out a probe's or a hook's action once, and tells whether it succeeded."""
    try:
        async with asyncio.timeout(timeout):
            if command := action.get("exec"):
                return await process.execute(command["command"]) == 0
            if target := action.get("tcpSocket"):
                _, writer = await asyncio.open_connection(*_address(target, container))
                writer.close()
            elif target := action.get("httpGet"):
                return await asyncio.to_thread(_get, target, container, timeout or _HOOK_REQUEST_SECONDS)
            else:
                await asyncio.sleep(action["sleep"]["seconds"])
    except OSError, StartError, ValueError:
        return False
    return True


async def verdicts(probe: JSON, container: JSON, process: Process) -> AsyncIterator[bool]:
    """Probes for ever, and yields each result that has reached its threshold."""
    thresholds = {True: probe.get("successThreshold") or 1, False: probe.get("failureThreshold") or 3}
    await asyncio.sleep(probe.get("initialDelaySeconds") or 0)
    last, streak = None, 0
    while True:
        result = await act(probe, container, process, probe.get("timeoutSeconds") or 1)
        last, streak = result, streak + 1 if result == last else 1
        if streak >= thresholds[result]:
            yield result
        await asyncio.sleep(probe.get("periodSeconds") or 10)


def _address(target: JSON, container: JSON) -> tuple[str, int]:
    named = {port.get("name"): port["containerPort"] for port in container.get("ports") or ()}
    return target.get("host") or ADDRESS, int(named.get(target["port"]) or target["port"])


def _get(target: JSON, container: JSON, timeout: float) -> bool:
    host, port = _address(target, container)
    connection = http.client.HTTPConnection(host, port, timeout=timeout)
    if target.get("scheme") == "HTTPS":  # A kubelet does not check the certificate either.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(host, port, timeout=timeout, context=context)
    headers = {header["name"]: header["value"] for header in target.get("httpHeaders") or ()}
    with closing(connection):
        try:
            connection.request("GET", "/" + (target.get("path") or "").removeprefix("/"), headers=headers)
            return 200 <= connection.getresponse().status < 400
        except http.client.HTTPException:
            return False
