"""One run's store, with its logs and its jobs' names. Any process may open it."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from framework_ctl.api.resources import FRAMEWORK, JSON, POD, WORKFLOW, Resource
from framework_ctl.local.edits import is_terminal
from framework_ctl.local.errors import StorageError, already_exists, bad_request, not_found
from framework_ctl.local.files import remove_tree
from framework_ctl.local.folder import Job, Run, StateFolder
from framework_ctl.local.logs import CHUNK, Logs, start_of_tail
from framework_ctl.local.store import POLL_SECONDS, Store
from framework_ctl.local.table import Key, key_of

# An object of one of these kinds that has no owner is a job: its name is unique in the state folder.
JOB_KINDS = (FRAMEWORK, WORKFLOW)


@contextmanager
def open_job(state_dir: Path, job: Job) -> Iterator[RunStore]:
    """The cluster that holds a job, to read and write, whether or not a process runs it. It runs nothing."""
    folder = StateFolder(state_dir)
    if not (run := folder.run_of(job)):
        raise not_found(job.resource, job.name)
    with closing(RunStore(folder, run)) as store:
        yield store


class RunStore(Store):
    def __init__(self, folder: StateFolder, run: Run) -> None:
        super().__init__(run.store)
        self.folder = folder
        self.run = run
        self.on_failure: Callable[[Exception], None] = lambda _: None
        self._logs = Logs(run.logs)

    def jobs(self) -> list[Job]:
        """The jobs of this run that still go by their names."""
        jobs = (Job(kind, *key_of(obj)) for kind in JOB_KINDS for obj in self.objects(kind))
        return [job for job in jobs if (run := self.folder.run_of(job)) and run.path == self.run.path]

    def _write(self, resource: Resource, key: Key, edit: Callable[[JSON | None], JSON]) -> JSON:
        try:
            result = super()._write(resource, key, edit)
        except StorageError as error:
            self.on_failure(error)
            raise
        if resource in JOB_KINDS and key not in self._tables[resource].objects:
            with self.folder.names_locked():
                self.folder.forget(Job(resource, *key), self.run)
        return result

    def _taken(self, resource: Resource, namespace: str, name: str) -> bool:
        return super()._taken(resource, namespace, name) or bool(
            resource in JOB_KINDS and self.folder.run_of(Job(resource, namespace, name))
        )

    async def _insert(self, resource: Resource, new: JSON) -> JSON:
        """A job replaces an earlier run's job of the same name, unless that run is still going."""
        if resource not in JOB_KINDS or new["metadata"].get("ownerReferences"):
            return await super()._insert(resource, new)
        job = Job(resource, *key_of(new))
        with ExitStack() as held:
            with self.folder.names_locked():
                earlier = self.folder.run_of(job)
                if earlier and earlier.path == self.run.path:
                    earlier = None
                if earlier:
                    if (lock := earlier.lock()) is None:
                        raise already_exists(resource, job.name, ", and another process is running it")
                    held.callback(os.close, lock)
                stored = await super()._insert(resource, new)
                self.folder.assign(job, self.run)
            if earlier:
                await self._drop(job, earlier)
        return stored

    async def _drop(self, job: Job, run: Run) -> None:
        with closing(RunStore(self.folder, run)) as store:
            if not store.jobs():
                remove_tree(run.path)
            elif old := store.peek(*job):
                await store.delete(*job, uid=old["metadata"]["uid"])

    def remove_if_unused(self) -> None:
        """Removes the run's folder, if it has no job left and no process runs it."""
        if not self.jobs() and not self.run.running:
            remove_tree(self.run.path)

    async def logs(
        self,
        namespace: str,
        pod: str,
        container: str,
        *,
        follow: bool = False,
        tail: int | None = None,
        uid: str | None = None,
    ) -> AsyncIterator[bytes]:
        """Also of a deleted pod: the last of that name, or the one with `uid`. Restarts share one log."""
        if current := self.peek(POD, namespace, pod):
            uid = uid or current["metadata"]["uid"]
            spec = current["spec"]
            if container not in [
                c["name"] for c in (*(spec.get("initContainers") or ()), *spec["containers"])
            ]:
                raise bad_request(f"container {container} is not valid for pod {pod}")
        if not (uid := uid or self._logs.last_uid(namespace, pod)):
            raise not_found(POD, pod)
        path, offset = self._logs.path(uid, container), 0
        if tail is not None and tail >= 0 and path.exists():
            with path.open("rb") as file:
                offset = start_of_tail(file, tail)
        while True:
            more = follow and self._may_write(namespace, pod, uid, container)
            if path.exists():
                with path.open("rb") as file:
                    file.seek(offset)
                    while chunk := file.read(CHUNK):
                        offset += len(chunk)
                        yield chunk
            if not more:
                return
            await asyncio.sleep(POLL_SECONDS)

    def _may_write(self, namespace: str, name: str, uid: str, container: str) -> bool:
        pod = self.peek(POD, namespace, name)
        if not pod or pod["metadata"]["uid"] != uid or is_terminal(pod) or not self.run.running:
            return False
        statuses = (
            *pod["status"].get("initContainerStatuses", ()),
            *pod["status"].get("containerStatuses", ()),
        )
        return not any(status["name"] == container and "terminated" in status["state"] for status in statuses)
