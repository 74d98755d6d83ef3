"""Follows a job until it ends."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Any, cast

from framework_ctl.api.errors import ApiError
from framework_ctl.cli.jobs.view import JobView, view_of
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.controller.informer import version_of
from framework_ctl.local.tasks import task_group

OnChange = Callable[[JobView], None]
_PAUSE_SECONDS = 0.5


async def reread(cluster: Cluster, job: JobView, *, attended: bool = True) -> JobView:
    """The job as it is now; or as it was, marked deleted, if it is gone."""
    try:
        raw = await cluster.get(job.resource, job.namespace, job.name)
        if raw["metadata"]["uid"] == job.uid:
            return view_of(raw, attended=attended)
    except ApiError as error:
        if error.status != 404:
            raise
    return view_of(job.raw, deleted=True)


async def follow(
    cluster: Cluster, job: JobView, on_change: OnChange, attended: Callable[[], bool] = lambda: True
) -> JobView:
    """Tells of each version, until the job has finished, is deleted or is no longer attended."""
    seen = job

    def tell(newer: JobView) -> None:
        nonlocal seen
        seen = newer
        on_change(newer)

    tell(job)
    watching = asyncio.create_task(_watch(cluster, job, tell))
    try:
        while not (await asyncio.wait([watching], timeout=_PAUSE_SECONDS))[0]:
            if not attended():
                tell(await reread(cluster, seen, attended=False))
                return seen
        watching.result()
        return seen
    finally:
        watching.cancel()
        with suppress(asyncio.CancelledError, ApiError):
            await watching


async def _watch(cluster: Cluster, job: JobView, tell: OnChange) -> None:
    start = job.raw["metadata"]["resourceVersion"]
    while not (job.finished or job.deleted):
        try:
            if not start:
                newer = await reread(cluster, job)
                if newer.deleted or version_of(newer.raw) > version_of(job.raw):
                    tell(job := newer)
                    continue
            async with aclosing(cast(Any, cluster.watch(job.resource, job.namespace, "", start))) as events:
                async for change, raw in events:
                    if raw["metadata"].get("uid") == job.uid and version_of(raw) > version_of(job.raw):
                        tell(job := view_of(raw, deleted=change == "DELETED"))
                        if job.finished or job.deleted:
                            return
        except ApiError as error:
            if error.status != 410 and not error.transient:
                raise
            await asyncio.sleep(0 if error.status == 410 else error.retry_after or _PAUSE_SECONDS)
        start = ""


async def follow_all(
    cluster: Cluster, jobs: list[JobView], on_change: OnChange, attended: Callable[[], bool] = lambda: True
) -> list[JobView]:
    async with task_group() as tasks:
        endings = [tasks.create_task(follow(cluster, job, on_change, attended)) for job in jobs]
    return [ending.result() for ending in endings]
