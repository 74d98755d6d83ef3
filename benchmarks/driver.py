"""Submits a row's jobs and waits for their ends, as a user's client would."""

import asyncio
from collections.abc import Sequence

from benchmarks.kinds import Kind
from benchmarks.rows import Job
from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON
from framework_ctl.cluster.protocol import Cluster

_CONCURRENT_CREATES = 32


async def drive(
    cluster: Cluster, namespace: str, kind: Kind, jobs: Sequence[Job], window: int | None, prefix: str = "job"
) -> list[float]:
    """The seconds from each job's submission to its end, less its pods' own time. Fails if a job does."""
    loop = asyncio.get_running_loop()
    unfinished: dict[str, asyncio.Future[None]] = {}
    places, creates = asyncio.Semaphore(window or len(jobs)), asyncio.Semaphore(_CONCURRENT_CREATES)

    def observe(obj: JSON) -> None:
        name = obj["metadata"].get("name")
        if name in unfinished and (succeeded := kind.succeeded(obj)) is not None:
            if not succeeded:
                raise RuntimeError(f"{name} failed: {str(obj['status'])[:2000]}")
            unfinished.pop(name).set_result(None)

    async def follow() -> None:
        while True:
            async for page in cluster.list(kind.resource, namespace):
                version = page.resource_version
                for obj in page.items:
                    observe(obj)
            try:
                while True:
                    async for _, obj in cluster.watch(kind.resource, namespace, "", version):
                        version = obj["metadata"]["resourceVersion"]
                        observe(obj)
            except ApiError as error:
                if error.status != 410:
                    raise

    async def submit(obj: JSON) -> None:
        ended = unfinished[obj["metadata"]["name"]] = loop.create_future()
        async with creates:
            await cluster.create(
                kind.resource, obj | {"metadata": obj["metadata"] | {"namespace": namespace}}
            )
        await ended

    async def run(index: int, job: Job) -> float:
        async with places:
            began = loop.time()
            objects = kind.objects(f"{prefix}{index}", job)
            # On the floor, a chain is its pods one after another.
            for together in [[obj] for obj in objects] if job.shape.endswith("chain") else [objects]:
                await asyncio.gather(*map(submit, together))
            return loop.time() - began - job.seconds * (job.failures + 1)

    async with asyncio.TaskGroup() as tasks:
        following = tasks.create_task(follow())
        delays = await asyncio.gather(*(run(index, job) for index, job in enumerate(jobs)))
        following.cancel()
    return delays
