"""An object store that behaves as the Kubernetes API server does, in memory or on disk."""

import asyncio
import builtins
import random
import time
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

import orjson

from framework_ctl.api.errors import ApiError
from framework_ctl.api.labels import parse_selector
from framework_ctl.api.limits import MAX_OBJECT_BYTES
from framework_ctl.api.resources import JSON, POD, Propagation, Resource
from framework_ctl.cluster.protocol import Event, Page
from framework_ctl.local import edits
from framework_ctl.local.disk import Disk
from framework_ctl.local.errors import already_exists, bad_request, conflict, invalid, not_found
from framework_ctl.local.table import Change, Key, Table, View, at_version, key_of

__all__ = ["Change", "Store"]

# How soon a waiting process notices what another one wrote.
POLL_SECONDS = 0.1
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"


def random_uid() -> str:
    return str(uuid.uuid4())


class Store:
    """A `Cluster`. No call waits, except a watch that has nothing to tell.

    With no path, all that it does follows from its calls, `clock` and `new_uid`. With a path, each write
    is on disk before anyone hears of it, and other processes may use the same file.
    `history` is how many changes of each kind a new watch can catch up on.
    """

    def __init__(
        self,
        path: Path | None = None,
        *,
        clock: Callable[[], float] = time.time,
        new_uid: Callable[[], str] = random_uid,
        history: int = 4096,
    ) -> None:
        self._clock = clock
        self._new_uid = new_uid
        self._history = history
        self._disk = Disk(path) if path else None
        self._tables: dict[Resource, Table] = {}
        self._hooks: builtins.list[Callable[[Change], None]] = []
        self._version = 1
        if self._disk:
            with self._disk.transaction(write=False):
                self._version = self._disk.version()

    def close(self) -> None:
        if self._disk:
            self._disk.close()

    def subscribe(self, hook: Callable[[Change], None]) -> Callable[[], None]:
        """Calls `hook` after each committed change, and returns what undoes that. Hooks must not write."""
        for resource in self.resources():
            self._read(resource)
        self._hooks.append(hook)
        return lambda: self._hooks.remove(hook)

    def objects(self, resource: Resource) -> Sequence[JSON]:
        return [*self._read(resource).objects.values()]

    def resources(self) -> Sequence[Resource]:
        """The kinds that may have objects."""
        if not self._disk:
            return [*self._tables]
        with self._disk.transaction(write=False):
            return self._disk.resources()

    def peek(self, resource: Resource, namespace: str, name: str) -> JSON | None:
        return self._read(resource).objects.get(_key(resource, namespace, name))

    def refresh(self) -> None:
        """Takes in what other processes wrote, and tells watchers and hooks."""
        self._read(POD)

    async def get(self, resource: Resource, namespace: str, name: str) -> JSON:
        return _found(resource, name, self.peek(resource, namespace, name))

    async def list(self, resource: Resource, namespace: str = "", selector: str = "") -> AsyncIterator[Page]:
        yield Page(self._read(resource).select(_view(resource, namespace, selector)), str(self._version))

    async def watch(
        self, resource: Resource, namespace: str, selector: str, resource_version: str
    ) -> AsyncIterator[Event]:
        table, view = self._read(resource), _view(resource, namespace, selector)
        if resource_version in ("", "0"):
            backlog = [Event("ADDED", obj) for obj in table.select(view)]
        else:
            backlog = table.replay(view, int(resource_version))
        queue: asyncio.Queue[Event] = asyncio.Queue()
        table.watchers[queue] = view
        try:
            for event in backlog:
                yield event
            while True:
                try:
                    async with asyncio.timeout(POLL_SECONDS if self._disk and queue.empty() else None):
                        event = await queue.get()
                except TimeoutError:
                    self._read(resource)
                else:
                    yield event
        finally:
            del table.watchers[queue]

    async def create(self, resource: Resource, obj: JSON) -> JSON:
        meta = obj.get("metadata", {})
        if meta.get("resourceVersion"):
            raise bad_request("resourceVersion should not be set on objects to be created")
        uid, name = self._new_uid(), meta.get("name", "")
        if not name and (prefix := meta.get("generateName")):
            letters = random.Random(uid)
            while not name or self._taken(resource, meta.get("namespace", ""), name):
                name = prefix[:58] + "".join(letters.choices(_SUFFIX_LETTERS, k=5))
        new = edits.created(resource, obj, name, uid, self._clock())
        return await self._insert(resource, new)

    def _taken(self, resource: Resource, namespace: str, name: str) -> bool:
        return self.peek(resource, namespace, name) is not None

    async def _insert(self, resource: Resource, new: JSON) -> JSON:
        def edit(old: JSON | None) -> JSON:
            if old is not None:
                raise already_exists(resource, new["metadata"]["name"])
            return new

        return self._write(resource, key_of(new), edit)

    async def update(self, resource: Resource, obj: JSON, subresource: str = "", brief: bool = False) -> JSON:
        meta = obj.get("metadata", {})
        name = meta.get("name", "")

        def edit(old: JSON | None) -> JSON:
            old = _found(resource, name, old)
            edits.check_preconditions(resource, old, meta.get("uid"), None)
            if not meta.get("resourceVersion") and "." in resource.api_version:
                raise invalid(resource, name, "metadata.resourceVersion: must be specified for an update")
            return edits.updated(resource, old, obj, subresource)

        return self._write(resource, _key(resource, meta.get("namespace", ""), name), edit)

    async def patch(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        patch: JSON | Sequence[JSON],
        subresource: str = "",
    ) -> JSON:
        def edit(old: JSON | None) -> JSON:
            old = _found(resource, name, old)
            return edits.updated(resource, old, edits.patched(old, patch), subresource)

        return self._write(resource, _key(resource, namespace, name), edit)

    async def bind(self, namespace: str, name: str, node: str, status: JSON | None = None) -> JSON:
        """Assigns a pod to a node, as a scheduler does, and may set its status in the same write."""

        def edit(old: JSON | None) -> JSON:
            old = _found(POD, name, old)
            if old["spec"].get("nodeName") or "deletionTimestamp" in old["metadata"]:
                raise conflict(POD, name, "the pod is already assigned to a node, or is being deleted")
            return old | {"spec": old["spec"] | {"nodeName": node}, "status": status or old["status"]}

        return self._write(POD, (namespace, name), edit)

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
        def edit(old: JSON | None) -> JSON:
            old = _found(resource, name, old)
            edits.check_preconditions(resource, old, uid, resource_version)
            return edits.deleting(resource, old, propagation, grace_seconds, self._clock())

        marked = self._write(resource, _key(resource, namespace, name), edit)
        return None if edits.is_due(marked) else marked

    async def logs(
        self, namespace: str, pod: str, container: str, *, follow: bool = False, tail: int | None = None
    ) -> AsyncIterator[bytes]:
        """A store runs nothing, so its pods have no output."""
        await self.get(POD, namespace, pod)
        yield b""

    def _read(self, resource: Resource) -> Table:
        if not self._disk:
            return self._table(resource)
        with self._disk.transaction(write=False):
            news = self._catch_up(self._disk)
            table = self._table(resource)
        self._announce(news)
        return table

    def _table(self, resource: Resource) -> Table:
        """Kinds are loaded when first asked for, so that reading a job does not read its pods."""
        if resource not in self._tables:
            loaded, version = (self._disk.load(resource), self._version) if self._disk else ([], 0)
            self._tables[resource] = Table(loaded, version, self._history)
        return self._tables[resource]

    def _catch_up(self, disk: Disk) -> builtins.list[Change]:
        news = []
        for version, resource, namespace, name, body in disk.since(self._version):
            if self._hooks and resource not in self._tables:  # A kind that is new since `subscribe`.
                self._tables[resource] = Table([], self._version, self._history)
            self._version = version
            if table := self._tables.get(resource):
                old = table.objects.get((namespace, name))
                if body is not None:
                    change = Change(resource, "MODIFIED" if old else "ADDED", orjson.loads(body), old)
                elif old:
                    change = Change(resource, "DELETED", at_version(old, version), old)
                else:
                    continue
                table.apply(change, version, len(body or b""))
                news.append(change)
        return news

    def _write(self, resource: Resource, key: Key, edit: Callable[[JSON | None], JSON]) -> JSON:
        """Every write: `edit` turns the current object into the next, and the result is committed."""
        news: builtins.list[Change] = []
        try:
            if self._disk:
                with self._disk.transaction(write=True):
                    news = self._catch_up(self._disk)
                    result, change, body = self._prepare(resource, key, edit)
                    if change:
                        kept = None if change.type == "DELETED" else body
                        self._disk.put(resource, change.object["metadata"], kept)
            else:
                result, change, body = self._prepare(resource, key, edit)
            if change:
                self._version += 1
                self._tables[resource].apply(change, self._version, len(body))
                news.append(change)
            return result
        finally:
            self._announce(news)

    def _prepare(
        self, resource: Resource, key: Key, edit: Callable[[JSON | None], JSON]
    ) -> tuple[JSON, Change | None, bytes]:
        old = self._table(resource).objects.get(key)
        new = edit(old)
        if old is not None:
            if edits.is_due(new):
                return new, Change(resource, "DELETED", at_version(old, self._version + 1), old), b""
            if new == old:
                return old, None, b""
        new = at_version(new, self._version + 1)
        try:
            body = orjson.dumps(new)
        except TypeError as error:
            raise bad_request(f"the object is not JSON: {error}") from None
        if len(body) > MAX_OBJECT_BYTES:
            why = f"request is too large: {len(body)} bytes, and the limit is {MAX_OBJECT_BYTES}"
            raise ApiError(413, "RequestEntityTooLarge", f'{resource.kind} "{key[1]}": {why}')
        return new, Change(resource, "MODIFIED" if old else "ADDED", new, old), body

    def _announce(self, changes: Sequence[Change]) -> None:
        for change in changes:
            for hook in self._hooks:
                hook(change)


def _key(resource: Resource, namespace: str, name: str) -> Key:
    return namespace if resource.namespaced else "", name


def _found(resource: Resource, name: str, obj: JSON | None) -> JSON:
    if obj is None:
        raise not_found(resource, name)
    return obj


def _view(resource: Resource, namespace: str, selector: str) -> View:
    try:
        return View(namespace if resource.namespaced else "", parse_selector(selector))
    except ValueError as error:
        raise bad_request(str(error)) from None
