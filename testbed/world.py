"""The real controller on the embedded store, with the stand-in kubelet, in virtual time."""

import asyncio
import functools
import inspect
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from framework_ctl.api.config import Config
from framework_ctl.api.parsing import parse
from framework_ctl.api.resources import FRAMEWORK, JSON, POD, WORKFLOW, Resource
from framework_ctl.controller.kinds import all_kinds
from framework_ctl.controller.loop import Controller
from framework_ctl.local.garbage import collect_garbage
from framework_ctl.local.store import Store
from framework_ctl.local.virtual_time import VirtualTimeLoop, until
from testbed.kubelet import Kubelet
from testbed.stand_in_executor import report, task_result, write_result

NAMESPACE = "default"
Intercept = Callable[[str, Resource, Callable[[], Awaitable[Any]]], Awaitable[Any]]


class Link:
    """The controller's view of the store. It records requests, and a test may intercept them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.requests: list[tuple[str, str]] = []
        self.intercept: Intercept = lambda verb, resource, send: send()
        self.list, self.watch = store.list, store.watch

    def __getattr__(self, verb: str) -> Callable[..., Awaitable[Any]]:
        async def request(resource: Resource, *args: Any, **kwargs: Any) -> Any:
            await asyncio.sleep(0.001)
            self.requests.append((verb, resource.kind))
            send = functools.partial(getattr(self._store, verb), resource, *args, **kwargs)
            return await self.intercept(verb, resource, send)

        return request


class World:
    def __init__(self, loop: VirtualTimeLoop) -> None:
        self.clock = loop.wall_time
        self.store = Store(clock=self.clock)
        self.link = Link(self.store)
        self.kubelet = Kubelet(
            self.store, bind=True, clock=self.clock, before_end=functools.partial(report, self.store)
        )
        self.config = Config(resync_period_sec=0)
        self.controller: Controller | None = None
        self._running: asyncio.Task[None] | None = None

    async def restart(self, **config: Any) -> None:
        await self.crash()
        self.config = parse(Config, {"resyncPeriodSec": 0} | config) if config else self.config
        self.controller = Controller(self.link, all_kinds(self.config), self.config, clock=self.clock)
        self._running = asyncio.create_task(self.controller.run())
        await self.controller.ready.wait()

    async def crash(self) -> None:
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])
            if not self._running.cancelled():
                self._running.result()

    async def submit(self, job: JSON) -> Job:
        resource = FRAMEWORK if job["kind"] == FRAMEWORK.kind else WORKFLOW
        created = await self.store.create(
            resource, job | {"metadata": job["metadata"] | {"namespace": NAMESPACE}}
        )
        return Job(self, resource, created["metadata"]["name"])

    async def run(self, job: JSON, within: float = 3600) -> JSON:
        """Submits a job, and returns its last status."""
        return await (await self.submit(job)).finished(within)

    def pod(self, name: str) -> JSON | None:
        return self.store.peek(POD, NAMESPACE, name)

    async def report(
        self, pod: str, *, complete: bool = True, marked: bool = True, progress: str = "", **outputs: str
    ) -> None:
        """Writes a step's task result. One that is not `marked` is in Argo's own format."""
        result = task_result(self.pod(pod), complete=complete) | {"progress": progress}
        result["outputs"] = {"result": outputs.pop("result")} if "result" in outputs else {}
        result["outputs"]["parameters"] = [{"name": name, "value": value} for name, value in outputs.items()]
        if not marked:
            result["metadata"]["annotations"] = {}
        await write_result(self.store, result)

    async def delete(self, resource: Resource, name: str, **options: Any) -> None:
        uid = (await self.store.get(resource, NAMESPACE, name))["metadata"]["uid"]
        await self.store.delete(resource, NAMESPACE, name, uid=uid, **options)

    def names(self, resource: Resource) -> list[str]:
        return sorted(obj["metadata"]["name"] for obj in self.store.objects(resource))

    @property
    def started(self) -> list[str]:
        return [start.name for start in self.kubelet.starts]

    @property
    def most_at_once(self) -> int:
        starts = self.kubelet.starts
        return max(sum(other.started <= start.started < other.ended for other in starts) for start in starts)

    async def until(self, condition: Callable[[], object], within: float = 3600) -> None:
        await until(self.store, condition, within)


class Job:
    def __init__(self, world: World, resource: Resource, name: str) -> None:
        self.world, self.resource, self.name = world, resource, name

    @property
    def raw(self) -> JSON | None:
        return self.world.store.peek(self.resource, NAMESPACE, self.name)

    @property
    def status(self) -> JSON:
        return (self.raw or {}).get("status") or {}

    async def edit(self, **spec: Any) -> None:
        await self.world.store.patch(self.resource, NAMESPACE, self.name, {"spec": spec})

    async def finished(self, within: float = 3600) -> JSON:
        await self.world.until(
            lambda: self.status.get("completionTime") or self.status.get("finishedAt"), within
        )
        return self.status


def in_world(test: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Runs `async def test(world, ...)`. It fails if a sync raises anything but an API error."""

    @functools.wraps(test)
    def run(**fixtures: Any) -> None:
        async def main(loop: VirtualTimeLoop) -> None:
            world = World(loop)
            collector = asyncio.create_task(collect_garbage(world.store))
            async with world.kubelet:
                await world.restart()
                await test(world, **fixtures)
                await world.crash()
            collector.cancel()

        def no_bug(record: logging.LogRecord) -> bool:
            if record.exc_info and record.exc_info[1]:
                bugs.append(record.exc_info[1])
            return True

        bugs: list[BaseException] = []
        logger = logging.getLogger("framework_ctl.controller.loop")
        logger.addFilter(no_bug)
        try:
            with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
                runner.run(main(runner.get_loop()))
        finally:
            logger.removeFilter(no_bug)
            if bugs:
                raise bugs[0]

    signature = inspect.signature(test)
    run.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    del run.__wrapped__
    return run
