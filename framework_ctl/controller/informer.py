"""Lists a kind of object, follows its changes, and lists again when the watch can't resume."""

import asyncio
import logging
from typing import Protocol

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, Resource
from framework_ctl.cluster.protocol import Cluster

log = logging.getLogger(__name__)
Key = tuple[str, str]
_LONGEST_PAUSE = 5.0


def key_of(obj: JSON) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def version_of(obj: JSON) -> int:
    return int(obj["metadata"]["resourceVersion"])


class Sink(Protocol):
    def shown(self, obj: JSON, deleted: bool) -> None: ...

    def listed(self, present: set[Key], version: int) -> None:
        """A listing has ended: whatever is no newer than `version` and not `present` is gone."""


class Informer:
    def __init__(
        self, cluster: Cluster, resource: Resource, namespace: str, selector: str, sink: Sink
    ) -> None:
        self._cluster = cluster
        self.resource = resource
        self._namespace = namespace
        self._selector = selector
        self._sink = sink
        self._version = ""
        self.synced = asyncio.Event()
        # Set once the first listing has ended, or the server has said that it has no such kind.
        self.answered = asyncio.Event()
        self._now = asyncio.get_running_loop().time
        self._heard_at: float | None = None

    @property
    def silence(self) -> float:
        """Seconds since the watch last worked. The server ends even a quiet one every minute."""
        return 0 if self._heard_at is None else self._now() - self._heard_at

    async def run(self) -> None:
        self._heard_at = self._now()
        pause = 0.0
        while True:
            await asyncio.sleep(pause)
            pause = min(max(pause * 2, 0.05), _LONGEST_PAUSE)
            try:
                if not self._version:
                    await self._list()
                async for event in self._cluster.watch(
                    self.resource, self._namespace, self._selector, self._version
                ):
                    pause, self._heard_at = 0, self._now()
                    self._version = event.object["metadata"]["resourceVersion"]
                    if event.type != "BOOKMARK":
                        self._sink.shown(event.object, event.type == "DELETED")
                self._heard_at = self._now()
            except ApiError as error:
                self._failed(error)
                pause = max(pause, error.retry_after or 0)

    async def _list(self) -> None:
        present: set[Key] = set()
        version = ""
        async for page in self._cluster.list(self.resource, self._namespace, self._selector):
            version, self._heard_at = page.resource_version, self._now()
            for obj in page.items:
                present.add(key_of(obj))
                self._sink.shown(obj, False)
        self._sink.listed(present, int(version))
        self._version = version
        self.synced.set()
        self.answered.set()

    def _failed(self, error: ApiError) -> None:
        if error.status in (404, 410):
            self._version = ""
        if error.status == 404:
            self._heard_at = self._now()
            if not self.answered.is_set():
                log.warning("%s is not installed: run `framework-ctl install`", self.resource.kind)
            self.answered.set()
        elif error.status != 410:
            log.warning("can't watch %s: %s", self.resource.plural, error)
