"""Owner garbage collection: an object goes when its last owner does."""

import asyncio

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, Resource
from framework_ctl.local.edits import FOREGROUND, ORPHAN
from framework_ctl.local.store import Change, Store
from framework_ctl.local.table import key_of


async def collect_garbage(cluster: Store) -> None:
    """Runs until cancelled."""
    collector = _Collector(cluster)
    unsubscribe = cluster.subscribe(collector.observe)
    try:
        for resource in cluster.resources():
            for obj in cluster.objects(resource):
                collector.observe(Change(resource, "ADDED", obj, None))
        await collector.run()
    finally:
        unsubscribe()


def _owners(obj: JSON | None) -> list[JSON]:
    return obj["metadata"].get("ownerReferences", []) if obj else []


def _held_by(obj: JSON, finalizer: str) -> bool:
    meta = obj["metadata"]
    return "deletionTimestamp" in meta and finalizer in meta.get("finalizers", ())


class _Collector:
    """Dicts stand for sets throughout, so that the order of work is the same in every run."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._objects: dict[str, tuple[Resource, JSON]] = {}
        # By owner: each dependent, and whether it blocks the owner's foreground deletion.
        self._dependents: dict[str, dict[str, bool]] = {}
        self._dirty: dict[str, None] = {}
        self._wake = asyncio.Event()

    def observe(self, change: Change) -> None:
        obj, uid = change.object, change.object["metadata"]["uid"]
        gone = change.type == "DELETED"
        if gone:
            self._objects.pop(uid, None)
        else:
            self._objects[uid] = change.resource, obj
        before, after = _owners(change.previous), [] if gone else _owners(obj)
        if before != after:
            for owner in before:
                self._dependents.get(owner["uid"], {}).pop(uid, None)
                if not self._dependents.get(owner["uid"]):
                    self._dependents.pop(owner["uid"], None)
                self._dirty[owner["uid"]] = None
            for owner in after:
                self._dependents.setdefault(owner["uid"], {})[uid] = bool(owner.get("blockOwnerDeletion"))
            self._dirty[uid] = None
        if gone or _held_by(obj, FOREGROUND) or _held_by(obj, ORPHAN):
            self._dirty |= dict.fromkeys([*self._dependents.get(uid, ()), uid])
        if self._dirty:
            self._wake.set()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            batch, self._dirty = self._dirty, {}
            for step in (self._collect, self._release):
                for uid in batch:
                    try:
                        if uid in self._objects:
                            await step(*self._objects[uid])
                    except ApiError as error:
                        if error.status not in (404, 409):
                            raise
                        self._dirty[uid] = None  # Another process changed it first.
                        self._wake.set()
            await asyncio.sleep(0)

    async def _collect(self, resource: Resource, obj: JSON) -> None:
        """Deletes an object that has no lasting owner, or else drops its references to the others."""
        meta, owners = obj["metadata"], _owners(obj)
        present = [owner for owner in owners if owner["uid"] in self._objects]
        lasting = [owner for owner in present if not _held_by(self._objects[owner["uid"]][1], FOREGROUND)]
        if len(lasting) == len(owners) or "deletionTimestamp" in meta:
            return
        if lasting:
            await self._set(resource, obj, "ownerReferences", lasting)
            return
        finalizers = meta.get("finalizers", ())
        foreground = FOREGROUND in finalizers or (present and meta["uid"] in self._dependents)
        await self._store.delete(
            resource,
            *key_of(obj),
            uid=meta["uid"],
            resource_version=meta["resourceVersion"],
            propagation="Foreground" if foreground else "Orphan" if ORPHAN in finalizers else "Background",
        )

    async def _release(self, resource: Resource, obj: JSON) -> None:
        """Removes the finalizer that made a deleted owner wait for its dependents."""
        uid = obj["metadata"]["uid"]
        dependents = self._dependents.get(uid, {})
        if _held_by(obj, ORPHAN):
            for kind, dependent in [self._objects[each] for each in dependents]:
                others = [owner for owner in _owners(dependent) if owner["uid"] != uid]
                await self._set(kind, dependent, "ownerReferences", others)
            done = ORPHAN
        elif _held_by(obj, FOREGROUND) and not any(dependents.values()):
            done = FOREGROUND
        else:
            return
        await self._set(resource, obj, "finalizers", [f for f in obj["metadata"]["finalizers"] if f != done])

    async def _set(self, resource: Resource, obj: JSON, field: str, value: object) -> None:
        await self._store.update(resource, obj | {"metadata": obj["metadata"] | {field: value}})
