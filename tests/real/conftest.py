"""The real command against the real API server, in a namespace with the stand-in kubelet."""

import asyncio
import json
from functools import partial

import pytest

from framework_ctl.api.resources import FRAMEWORK, WORKFLOW
from testbed.chaos.audit import unhandled
from testbed.kubelet import Kubelet
from testbed.objects import eventually
from testbed.stand_in_executor import report


class Site:
    def __init__(self, plane, namespace, kubeconfig, cluster):
        self.plane, self.namespace, self.kubeconfig, self.cluster = plane, namespace, kubeconfig, cluster
        self.kubelet = Kubelet(cluster, namespace=namespace, bind=True, before_end=partial(report, cluster))
        self.controllers = []

    async def controller(self, *flags, until="controller ready", kubeconfig=None, **config):
        process = self.plane.start_controller(
            kubeconfig or self.kubeconfig, "-n", self.namespace, *flags, **config
        )
        self.controllers.append(process)
        await asyncio.to_thread(process.wait_for_line, until)
        return process

    async def kubectl(self, *arguments, stdin=""):
        return await asyncio.to_thread(self.plane.kubectl, "-n", self.namespace, *arguments, stdin=stdin)

    async def apply(self, *objects):
        await self.kubectl("apply", "-f", "-", stdin="\n".join(map(json.dumps, objects)))

    async def submit(self, job):
        metadata = job["metadata"] | {"namespace": self.namespace}
        return await self.cluster.create(_resource(job), job | {"metadata": metadata})

    async def get(self, job):
        return await self.cluster.get(_resource(job), self.namespace, job["metadata"]["name"])

    async def finished(self, job):
        async def check():
            status = (await self.get(job)).get("status", {})
            return (status.get("completionTime") or status.get("finishedAt")) and status

        return await eventually(check, 120)

    async def run(self, job):
        return await self.finished(await self.submit(job))

    async def list(self, resource):
        return [obj async for page in self.cluster.list(resource, self.namespace) for obj in page.items]

    async def emptied(self, *resources):
        async def check():
            return not any([await self.list(resource) for resource in resources])

        await eventually(check, 120)

    async def until(self, condition):
        await eventually(partial(asyncio.to_thread, condition), 120)

    @property
    def started(self):
        return [start.name for start in self.kubelet.starts]


def _resource(job):
    return FRAMEWORK if job["kind"] == FRAMEWORK.kind else WORKFLOW


@pytest.fixture
async def site(control_plane, namespace, kubeconfig, kube):
    site = Site(control_plane, namespace, kubeconfig, kube)
    try:
        async with site.kubelet:
            yield site
    finally:
        for process in site.controllers:
            process.stop()
            print(process.output()[-3000:])
    assert not any(unhandled(process.output()) for process in site.controllers)
