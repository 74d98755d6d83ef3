"""Workflows on a real API server, as tests drive and read them."""

import asyncio
from collections.abc import Callable
from typing import Any

from framework_ctl.api.resources import JSON, POD, WORKFLOW
from framework_ctl.cli.jobs.bundle import resource_of
from framework_ctl.cluster.protocol import Cluster


class Jobs:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self.cluster = cluster
        self.namespace = namespace

    async def create(self, obj: JSON) -> JSON:
        resource = resource_of(obj)
        place = {"namespace": self.namespace} if resource.namespaced else {}
        return await self.cluster.create(resource, obj | {"metadata": obj["metadata"] | place})

    async def get(self, name: str = "wf") -> JSON:
        return await self.cluster.get(WORKFLOW, self.namespace, name)

    async def patch(self, spec: JSON, name: str = "wf") -> JSON:
        return await self.cluster.patch(WORKFLOW, self.namespace, name, {"spec": spec})

    async def pods(self) -> list[JSON]:
        return [pod async for page in self.cluster.list(POD, self.namespace) for pod in page.items]

    async def until_pods(self, holds: Callable[[list[JSON]], Any], patience: float = 90) -> None:
        async with asyncio.timeout(patience):
            while True:
                if holds(await self.pods()):
                    return
                await asyncio.sleep(0.1)

    async def until(self, holds: Callable[[JSON], Any], name: str = "wf", patience: float = 90) -> JSON:
        """The Workflow, once its status meets the condition."""
        deadline = asyncio.get_running_loop().time() + patience
        while not holds((found := await self.get(name)).get("status") or {}):
            if asyncio.get_running_loop().time() > deadline:
                raise TimeoutError(f"{name} stayed at {str(found.get('status'))[:5000]}")
            await asyncio.sleep(0.1)
        return found

    async def finished(self, name: str = "wf") -> JSON:
        """Its last status."""
        status: JSON = (await self.until(lambda status: status.get("finishedAt"), name))["status"]
        return status
