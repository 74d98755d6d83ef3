"""Submits a row's jobs and waits for their ends, as a user's client would."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from benchmarks.kinds import Kind
from benchmarks.rows import Job
from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON
from framework_ctl.cluster.protocol import Cluster

_CONCURRENT_CREATES = 32


class Driver:
    def __init__(self, cluster: Cluster, namespace: str, kind: Kind) -> None:
        self._cluster, self._namespace, self._kind = cluster, namespace, kind
        self._loop = asyncio.get_running_loop()
        self._unfinished: dict[str, asyncio.Future[None]] = {}
        self._creates = asyncio.Semaphore(_CONCURRENT_CREATES)

    async def run(self, name: str, job: Job) -> float:
        """The seconds from the job's submission to its end, less its pods' own time."""
        began = self._loop.time()
        objects = self._kind.objects(name, job)
        # On the floor, a chain is its pods one after another.
        for together in [[obj] for obj in objects] if job.shape.endswith("chain") else [objects]:
            await asyncio.gather(*map(self._submit, together))
        return self._loop.time() - began - job.seconds * (job.failures + 1)

    async def _submit(self, obj: JSON) -> None:
        ended = self._unfinished[obj["metadata"]["name"]] = self._loop.create_future()
        async with self._creates:
            metadata = obj["metadata"] | {"namespace": self._namespace}
            await self._cluster.create(self._kind.resource, obj | {"metadata": metadata})
        await ended

    async def follow(self) -> None:
        """Runs until cancelled, or until a job fails."""
        where = self._kind.resource, self._namespace
        while True:
            async for page in self._cluster.list(*where):
                version = page.resource_version
                for obj in page.items:
                    self._observe(obj)
            try:
                while True:
                    async for _, obj in self._cluster.watch(*where, "", version):
                        version = obj["metadata"]["resourceVersion"]
                        self._observe(obj)
            except ApiError as error:
                if error.status != 410:
                    raise

    def _observe(self, obj: JSON) -> None:
        name = obj["metadata"].get("name")
        if name in self._unfinished and (succeeded := self._kind.succeeded(obj)) is not None:
            if not succeeded:
                raise RuntimeError(f"{name} failed: {str(obj['status'])[:2000]}")
            self._unfinished.pop(name).set_result(None)


@asynccontextmanager
async def driving(cluster: Cluster, namespace: str, kind: Kind) -> AsyncIterator[Driver]:
    driver = Driver(cluster, namespace, kind)
    async with asyncio.TaskGroup() as tasks:
        following = tasks.create_task(driver.follow())
        yield driver
        following.cancel()


async def drive(
    cluster: Cluster, namespace: str, kind: Kind, jobs: Sequence[Job], window: int | None, prefix: str = "job"
) -> list[float]:
    """Each job's delay, with at most `window` of them unfinished at once."""
    places = asyncio.Semaphore(window or len(jobs))

    async def run(index: int, job: Job) -> float:
        async with places:
            return await driver.run(f"{prefix}{index}", job)

    async with driving(cluster, namespace, kind) as driver:
        return await asyncio.gather(*(run(index, job) for index, job in enumerate(jobs)))
