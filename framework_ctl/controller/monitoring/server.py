"""Serves /metrics, /healthz and /readyz from the controller's own event loop, so a blocked loop fails too."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import Gauge, disable_created_metrics, generate_latest

from framework_ctl.controller.duty import Duty
from framework_ctl.controller.loop import Controller
from framework_ctl.controller.monitoring.metrics import Metrics

log = logging.getLogger(__name__)
# Every name is in the old character set, so servers of any age can read this.
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def stalls(controller: Controller) -> list[str]:
    """A standby watches nothing, so it has none."""
    return [
        f"the watch on {informer.resource.plural} has not worked for {informer.silence:.0f} seconds"
        for loop in controller.loops
        for informer in loop.informers
        if informer.silence > controller.config.watch_stall_sec
    ]


@asynccontextmanager
async def serve(duty: Duty, host: str, port: int) -> AsyncIterator[None]:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    controller = duty.controller
    metrics = Metrics(controller)
    duty.cluster.timed = metrics.requested
    rivals = Gauge(
        "framework_ctl_rivals", "Signs of other controllers of the same jobs.", registry=metrics.registry
    )
    rivals.set_function(lambda: len(duty.rivals.found))

    def verdict(problems: list[str]) -> web.Response:
        role = "leading" if controller.running else ": ".join(["standing by", *map(str, duty.rivals.found)])
        return web.Response(status=503 if problems else 200, text="\n".join(problems or [role]) + "\n")

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(metrics.registry), headers={"Content-Type": _TEXT_FORMAT})

    async def health(_: web.Request) -> web.Response:
        return verdict(stalls(controller))

    async def readiness(_: web.Request) -> web.Response:
        loading = controller.running and not controller.ready.is_set()
        return verdict(stalls(controller) + ["the caches are loading"] * loading)

    app = web.Application()
    app.add_routes([web.get("/metrics", scrape), web.get("/healthz", health), web.get("/readyz", readiness)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host or None, port).start()
        log.info("serving metrics and health on %s port %d", *runner.addresses[0][:2])
        yield
    finally:
        await runner.cleanup()
