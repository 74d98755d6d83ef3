"""Small objects for tests, and ways to wait for them."""

import asyncio
from collections.abc import Awaitable, Callable

from framework_ctl.api.resources import JSON, POD, Resource

# Custom kinds that hold anything: one with a status subresource, as Framework has, and one without.
WIDGET = Resource("testbed.example/v1", "Widget", "widgets", status_subresource=True)
GADGET = Resource("testbed.example/v1", "Gadget", "gadgets")


def schemaless_crd(resource: Resource) -> JSON:
    group, version = resource.api_version.split("/")
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": {"status": {}} if resource.status_subresource else {},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": {"kind": resource.kind, "plural": resource.plural},
            "versions": [served],
        },
    }


def manifest(
    resource: Resource, namespace: str, name: str, meta: JSON | None = None, **fields: object
) -> JSON:
    """The least valid object. A pod's `spec` is added to one that has a container."""
    metadata = {"namespace": namespace, "name": name, **(meta or {})}
    obj: JSON = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **fields}
    if resource == POD:
        containers = [{"name": "main", "image": "busybox"}]
        obj["spec"] = {"restartPolicy": "Never", "containers": containers, **obj.get("spec", {})}
    return obj


async def eventually[T](check: Callable[[], Awaitable[T]], timeout: float = 60) -> T:
    """The first true value that `check` gives."""
    async with asyncio.timeout(timeout):
        while True:
            if result := await check():
                return result
            await asyncio.sleep(0.02)
