"""Reads what a job's containers have printed."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, NamedTuple

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, POD
from framework_ctl.cli.jobs.view import JobView
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.controller.informer import Informer, Key
from framework_ctl.local.logs import CHUNK, Logs
from framework_ctl.local.run_store import RunStore
from framework_ctl.local.store import POLL_SECONDS
from framework_ctl.local.tasks import alongside, task_group


class Source(NamedTuple):
    pod: JSON
    container: str


def source_title(job: JobView, pod: JSON, container: str) -> str:
    """The container is named only where the pod has another."""
    title, containers = job.pod_title(pod), pod["spec"]["containers"]
    plain = container == "main" or (len(containers) == 1 and containers[0]["name"] == container)
    return title if plain else f"{title}/{container}"


class _Sources:
    """Finds each of a job's containers once. A local run also knows those of pods that are gone."""

    def __init__(self, cluster: Cluster, job: JobView, found: Callable[[Source], object]) -> None:
        self._cluster, self._job, self._found = cluster, job, found
        self._selector = f"{job.pod_label}={job.name}"
        self._known: set[tuple[str, str]] = set()
        self._offset = 0

    def shown(self, obj: JSON, deleted: bool = False) -> None:
        metadata, status = obj["metadata"], obj.get("status")
        if (metadata["namespace"], metadata.get("labels", {}).get(self._job.pod_label)) != (
            self._job.namespace,
            self._job.name,
        ):
            return
        if status is None:
            names = [
                each["name"] for group in ("initContainers", "containers") for each in obj["spec"][group]
            ]
        else:
            statuses = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
            names = [each["name"] for each in statuses if "waiting" not in each["state"]]
        for name in names:
            if (metadata["uid"], name) not in self._known:
                self._known.add((metadata["uid"], name))
                self._found(Source(obj, name))

    def listed(self, present: set[Key], version: int) -> None:
        """A pod that is gone has nothing more to read."""

    async def look(self) -> None:
        if isinstance(self._cluster, RunStore):
            pods, self._offset = Logs(self._cluster.run.logs).begun(self._offset)
        else:
            pages = self._cluster.list(POD, self._job.namespace, self._selector)
            pods = [pod async for page in pages for pod in page.items]
            pods.sort(key=lambda pod: pod["metadata"]["creationTimestamp"])
        for pod in pods:
            self.shown(pod)

    async def keep_looking(self) -> None:
        if not isinstance(self._cluster, RunStore):
            await Informer(self._cluster, POD, self._job.namespace, self._selector, self).run()
        while True:
            await self.look()
            await asyncio.sleep(POLL_SECONDS)


async def sources(cluster: Cluster, job: JobView) -> list[Source]:
    """Oldest first."""
    found: list[Source] = []
    await _Sources(cluster, job, found.append).look()
    return found


async def lines(
    cluster: Cluster, source: Source, *, follow: bool = False, tail: int | None = None
) -> AsyncIterator[bytes]:
    """Without their line ends. A pod that is gone has none."""
    metadata = source.pod["metadata"]
    where = (metadata["namespace"], metadata["name"], source.container)
    if isinstance(cluster, RunStore):
        chunks = cluster.logs(*where, follow=follow, tail=tail, uid=metadata["uid"])
    else:
        chunks = cluster.logs(*where, follow=follow, tail=tail)
    rest = b""
    try:
        async for chunk in chunks:
            *whole, rest = (rest + chunk).split(b"\n")
            if len(rest) >= CHUNK:
                whole, rest = [*whole, rest], b""
            for line in whole:
                yield line
    except ApiError as error:
        if error.status != 404:
            raise
    if rest:
        yield rest


async def read_all(
    cluster: Cluster,
    job: JobView,
    read: Callable[[Source], Coroutine[Any, Any, None]],
    end: Awaitable[object],
) -> None:
    """Runs `read` for each container that has started or starts before `end`, side by side."""
    async with task_group() as readers:
        finder = _Sources(cluster, job, lambda source: readers.create_task(read(source)))
        async with alongside(finder.keep_looking()):
            await end
        await finder.look()


async def last_lines(cluster: Cluster, job: JobView, pod: str, count: int) -> list[bytes]:
    """The end of the output of the last pod of that name, as far as it can still be read."""
    found: list[bytes] = []
    with suppress(ApiError):
        named = [each for each in await sources(cluster, job) if each.pod["metadata"]["name"] == pod]
        for source in (each for each in named if each.pod is named[-1].pod):
            found += [line async for line in lines(cluster, source, tail=count)]
    return found[-count:]
