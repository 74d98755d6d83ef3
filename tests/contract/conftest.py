"""Every test here runs against both the real API server and the embedded store."""

import asyncio
from contextlib import contextmanager

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import Resource
from framework_ctl.cluster.protocol import find
from framework_ctl.local.garbage import collect_garbage
from framework_ctl.local.store import Store
from testbed.objects import eventually, manifest


def resource_of(obj):
    status = obj["kind"] in ("Pod", "Widget")
    return Resource(obj["apiVersion"], obj["kind"], f"{obj['kind'].lower()}s", status_subresource=status)


class Api:
    """Shorthand for a cluster's calls within one namespace."""

    def __init__(self, cluster, namespace):
        self.cluster = cluster
        self.namespace = namespace

    def _address(self, obj):
        return resource_of(obj), self.namespace, obj["metadata"]["name"]

    async def create(self, resource, name="a", meta=None, **fields):
        return await self.cluster.create(resource, manifest(resource, self.namespace, name, meta, **fields))

    async def find(self, obj):
        return await find(self.cluster, *self._address(obj))

    async def update(self, obj, meta=None, subresource="", **fields):
        changed = obj | fields | {"metadata": obj["metadata"] | (meta or {})}
        return await self.cluster.update(resource_of(obj), changed, subresource)

    async def patch(self, obj, patch, subresource=""):
        return await self.cluster.patch(*self._address(obj), patch, subresource)

    async def delete(self, obj, **options):
        return await self.cluster.delete(*self._address(obj), **{"uid": obj["metadata"]["uid"]} | options)

    async def until(self, obj, holds):
        """Waits until something holds of the object, which is None once gone."""

        async def check():
            return holds(await self.find(obj))

        await eventually(check)

    async def gone(self, obj):
        await self.until(obj, lambda now: now is None)

    async def names(self, resource, selector=""):
        pages = self.cluster.list(resource, self.namespace, selector)
        return [item["metadata"]["name"] async for page in pages for item in page.items]

    async def version(self, resource):
        return [page async for page in self.cluster.list(resource, self.namespace)][-1].resource_version

    async def events(self, resource, version, count, selector=""):
        events = []
        async with asyncio.timeout(60):
            async for event in self.cluster.watch(resource, self.namespace, selector, version):
                if event.type != "BOOKMARK":
                    events.append(event)
                if len(events) == count:
                    break
        return events

    @staticmethod
    @contextmanager
    def refused(status, reason=None):
        with pytest.raises(ApiError) as caught:
            yield
        assert (caught.value.status, caught.value.reason) == (status, reason or caught.value.reason)


@pytest.fixture
def real(kube, namespace):
    return Api(kube, namespace)


@pytest.fixture
async def embedded():
    store = Store(history=64)
    collector = asyncio.create_task(collect_garbage(store))
    yield Api(store, "test")
    assert not collector.done(), collector.exception()
    collector.cancel()


@pytest.fixture(params=["real", "embedded"])
def api(request):
    return request.getfixturevalue(request.param)
