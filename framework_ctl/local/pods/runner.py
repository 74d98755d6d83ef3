"""Runs every pod in a store."""

import asyncio
import os
import resource
from contextlib import suppress
from pathlib import Path

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP, JSON, POD, SECRET
from framework_ctl.local.edits import is_terminal
from framework_ctl.local.files import remove_tree
from framework_ctl.local.pods.context import Node
from framework_ctl.local.pods.status import final_status
from framework_ctl.local.pods.support import containers_of
from framework_ctl.local.pods.volumes import CLAIM
from framework_ctl.local.pods.worker import Worker, write_status
from framework_ctl.local.store import Change, Store
from framework_ctl.local.table import key_of

# A pod holds one of a few start slots until it ends or this long has passed. So short pods do not swamp
# the machine, and pods that wait for each other all get to run.
_START_SECONDS = 0.1
START_SLOTS = 2 * (os.cpu_count() or 1) + 2
# How long pods wait for file descriptors while no other pod ends.
STALL_SECONDS = 60
_SPARE_FILES, _WANTED_FILES = 96, 65536


async def fail_lost_pods(store: Store) -> None:
    """Fails the pods that were started and did not end. Call it only while no runner is at work."""
    message = "The framework-ctl process that ran this pod ended before the pod did"
    for pod in store.objects(POD):
        if "startTime" in pod["status"] and not is_terminal(pod):
            await write_status(store, pod, final_status(pod["status"], False, "RunInterrupted", message))


def _raise_file_limit() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(hard, _WANTED_FILES)
    if 0 < soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _files_needed(pod: JSON) -> int:
    """One for each container's output, and one for each probe."""
    return sum(1 + sum(key.endswith("Probe") for key in c) for _, c in containers_of(pod["spec"]))


class Runner:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._workers: dict[str, Worker] = {}
        self._waiting: dict[str, JSON] = {}
        self._deleted: dict[str, JSON] = {}
        self._released: set[Path] = set()
        self._wake = asyncio.Event()
        self._starting: set[str] = set()
        self._file_limit = _raise_file_limit()
        self._free_files = self._file_limit - _SPARE_FILES

    async def run(self) -> None:
        """Runs until cancelled."""
        store = self._node.store
        unsubscribe = store.subscribe(self._observe)
        try:
            for pod in store.objects(POD):
                self._observe(Change(POD, "ADDED", pod, None))
            async with asyncio.TaskGroup() as tasks:
                while True:
                    self._wake.clear()
                    await self._tidy()
                    starved = self._start_some(tasks)
                    try:
                        async with asyncio.timeout(STALL_SECONDS if starved else None):
                            await self._wake.wait()
                    except TimeoutError:
                        await self._fail_waiting()
        finally:
            unsubscribe()

    def _observe(self, change: Change) -> None:
        obj, gone = change.object, change.type == "DELETED"
        if change.resource == POD:
            self._observe_pod(obj, gone)
        elif change.resource in (CONFIG_MAP, SECRET):
            for worker in self._workers.values():
                worker.context.mark_stale()
        elif change.resource == CLAIM and gone:
            self._released.add(self._node.run.claim_folder(obj))
            self._wake.set()

    def _observe_pod(self, pod: JSON, gone: bool) -> None:
        meta, uid = pod["metadata"], pod["metadata"]["uid"]
        if worker := self._workers.get(uid):
            worker.observe(pod, gone)
        if gone or "deletionTimestamp" in meta or is_terminal(pod):
            self._waiting.pop(uid, None)
            if not gone and meta.get("deletionGracePeriodSeconds") and (is_terminal(pod) or not worker):
                self._deleted[uid] = pod
                self._wake.set()
        elif not worker and "startTime" not in pod["status"] and not pod["spec"].get("schedulingGates"):
            self._waiting[uid] = pod
            self._wake.set()

    async def _tidy(self) -> None:
        """Ends the deletion of pods that no longer run, and removes the folders of deleted claims."""
        while self._deleted:
            uid, pod = self._deleted.popitem()
            if not is_terminal(pod):
                await write_status(self._node.store, pod, final_status(pod["status"], False))
            try:
                await self._node.store.delete(POD, *key_of(pod), uid=uid, grace_seconds=0)
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
        for folder in [*self._released]:
            if not any(worker.context.volumes.uses(folder) for worker in self._workers.values()):
                self._released.remove(folder)
                remove_tree(folder)

    def _start_some(self, tasks: asyncio.TaskGroup) -> bool:
        """Returns whether a pod is left waiting for file descriptors."""
        while self._waiting and len(self._starting) < START_SLOTS:
            uid, pod = next(iter(self._waiting.items()))
            if (files := _files_needed(pod)) > self._free_files:
                return True
            del self._waiting[uid]
            self._free_files -= files
            self._starting.add(uid)
            self._workers[uid] = Worker(self._node, pod)
            tasks.create_task(self._work(uid, files))
        return False

    async def _work(self, uid: str, files: int) -> None:
        timer = asyncio.get_running_loop().call_later(_START_SECONDS, self._free_slot, uid)
        try:
            await self._workers[uid].run()
        finally:
            timer.cancel()
            del self._workers[uid]
            self._free_files += files
            self._free_slot(uid)

    def _free_slot(self, uid: str) -> None:
        self._starting.discard(uid)
        self._wake.set()

    async def _fail_waiting(self) -> None:
        """The running pods may be waiting for these, so to wait on could be to wait for ever."""
        why = f"more pods at once than the limit of {self._file_limit} open files allows: raise `ulimit -n`"
        for pod in [*self._waiting.values()]:
            await write_status(self._node.store, pod, final_status(pod["status"], False, "OutOfFiles", why))
