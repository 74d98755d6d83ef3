"""What is timed in a row. Each scene prepares what it needs, and returns the part to measure."""

import asyncio
from collections.abc import Awaitable, Callable
from statistics import median
from typing import NamedTuple

from benchmarks.driver import drive, driving
from benchmarks.kinds import Kind
from benchmarks.rows import Job, Row
from benchmarks.workflows import SEMAPHORE
from framework_ctl.api.framework_status import FrameworkStatus
from framework_ctl.api.resources import CONFIG_MAP
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.nodes.pods import pick

Timed = Callable[[], Awaitable[list[float]]]
_IDLE_SECONDS = 4.8


class Stage(NamedTuple):
    cluster: Cluster
    namespace: str
    kind: Kind
    row: Row
    # What the scene measures itself.
    figures: dict[str, float]


async def _submit(stage: Stage) -> Timed:
    return lambda: drive(stage.cluster, stage.namespace, stage.kind, stage.row.jobs, stage.row.window)


async def _semaphore(stage: Stage) -> Timed:
    metadata = {"name": SEMAPHORE["name"], "namespace": stage.namespace}
    await stage.cluster.create(CONFIG_MAP, {"metadata": metadata, "data": {SEMAPHORE["key"]: "10"}})
    return await _submit(stage)


async def _beside(stage: Stage) -> Timed:
    """The delays are those of one-task jobs, one each half second, for as long as the row's jobs run."""

    async def small_jobs(prefix: str, other: Awaitable[object]) -> list[float]:
        # Each comes on time, so that slow spells count for as long as they last.
        running, jobs = asyncio.ensure_future(other), []
        async with driving(stage.cluster, "default", stage.kind) as driver:
            while not (await asyncio.wait([running], timeout=0.5))[0] or not jobs:
                jobs.append(asyncio.create_task(driver.run(f"{prefix}{len(jobs)}", Job())))
            running.result()
            return await asyncio.gather(*jobs)

    stage.figures["idle delay s"] = median(await small_jobs("idle", asyncio.sleep(_IDLE_SECONDS)))
    large = await _submit(stage)
    return lambda: small_jobs("small", large())


async def _rescale(stage: Stage) -> Timed:
    """From half of a Framework's tasks running to all of them."""
    cluster, namespace, resource = stage.cluster, stage.namespace, stage.kind.resource
    (job,) = stage.row.jobs

    async def running(tasks: int) -> None:
        while True:
            raw = (await cluster.get(resource, namespace, "job")).get("status")
            roles = FrameworkStatus.model_validate(raw).attempt_status.task_role_statuses if raw else []
            if sum(task.state == "AttemptRunning" for role in roles for task in role.task_statuses) == tasks:
                return
            await asyncio.sleep(0.5)

    (half,) = stage.kind.objects("job", job._replace(tasks=job.tasks // 2))
    await cluster.create(resource, half | {"metadata": {"name": "job", "namespace": namespace}})
    await running(job.tasks // 2)

    async def timed() -> list[float]:
        began = asyncio.get_running_loop().time()
        await cluster.patch(resource, namespace, "job", {"spec": stage.kind.objects("job", job)[0]["spec"]})
        await running(job.tasks)
        return [asyncio.get_running_loop().time() - began]

    return timed


async def copy_job(stage: Stage) -> None:
    """Many finished jobs, without the time that running them takes. No controller may be running."""
    cluster, resource = stage.cluster, stage.kind.resource
    model = await cluster.get(resource, stage.namespace, "job0")
    metadata = pick(model["metadata"], ("namespace", "labels", "annotations"))
    numbers = iter(range(stage.row.copies))

    async def copy() -> None:
        for number in numbers:
            made = await cluster.create(resource, model | {"metadata": metadata | {"name": f"copy{number}"}})
            # Our definition of Framework has a status subresource, and the peer's has none.
            if "status" not in made:
                await cluster.update(resource, made | {"status": model["status"]}, "status", brief=True)

    await asyncio.gather(*(copy() for _ in range(8)))


SCENES: dict[str, Callable[[Stage], Awaitable[Timed]]] = {
    "submit": _submit,
    "semaphore": _semaphore,
    "beside": _beside,
    "rescale": _rescale,
}
