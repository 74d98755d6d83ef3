"""All that the rest of the code may ask of a cluster, real or embedded."""

from collections.abc import AsyncIterator, Sequence
from typing import Literal, NamedTuple, Protocol

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, Propagation, Resource


class Page(NamedTuple):
    items: Sequence[JSON]
    resource_version: str


class Event(NamedTuple):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]
    object: JSON


class Cluster(Protocol):
    """Objects are plain JSON and are never changed once passed in or handed out.

    Each call is one request and fails with `ApiError`; callers do the retrying. An empty namespace means
    all namespaces, or a cluster-scoped kind. Resource versions are increasing integers in a string.
    """

    async def get(self, resource: Resource, namespace: str, name: str) -> JSON:
        """The current object, never a stale copy."""

    def list(self, resource: Resource, namespace: str = "", selector: str = "") -> AsyncIterator[Page]:
        """One consistent listing, as one page or more."""

    def watch(
        self, resource: Resource, namespace: str, selector: str, resource_version: str
    ) -> AsyncIterator[Event]:
        """Changes after a version. It may end at any time; status 410 means that the version is too old."""

    async def create(self, resource: Resource, obj: JSON) -> JSON: ...

    async def update(self, resource: Resource, obj: JSON, subresource: str = "", brief: bool = False) -> JSON:
        """Replace an object. Its `uid` and `resourceVersion` are preconditions.

        With `brief`, the reply may be just `obj` with its new metadata, which costs a server less.
        """

    async def patch(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        patch: JSON | Sequence[JSON],
        subresource: str = "",
    ) -> JSON:
        """Apply a merge patch (a mapping) or a JSON patch (a list of operations)."""

    async def delete(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        *,
        uid: str,
        resource_version: str | None = None,
        propagation: Propagation = "Background",
        grace_seconds: int | None = None,
    ) -> JSON | None:
        """Returns the object while it lingers (a grace period, finalizers), or None if it is gone."""

    def logs(
        self, namespace: str, pod: str, container: str, *, follow: bool = False, tail: int | None = None
    ) -> AsyncIterator[bytes]:
        """A container's output, in chunks."""


async def find(cluster: Cluster, resource: Resource, namespace: str, name: str) -> JSON | None:
    """The object, or None if there is none."""
    try:
        return await cluster.get(resource, namespace, name)
    except ApiError as error:
        if error.status != 404:
            raise
        return None
