"""Where jobs are: on this machine, or on a Kubernetes cluster."""

import asyncio
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from framework_ctl.api.errors import ApiError
from framework_ctl.api.labels import matches, parse_selector
from framework_ctl.api.resources import FRAMEWORK, JSON, WORKFLOW, Resource
from framework_ctl.cli.errors import BadInput, Refused
from framework_ctl.cli.jobs.view import JobView, view_of
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.local.errors import LocalError
from framework_ctl.local.folder import Job, StateFolder
from framework_ctl.local.run_store import RunStore, open_job
lazy from framework_ctl.cli.jobs.bundle import SUPPORTING, Bundle, as_new, create
lazy from framework_ctl.cli.jobs.session import Settings, finalize, open_session

Action = Callable[[Cluster, JobView], Awaitable[JobView]]
_BOTH = (FRAMEWORK, WORKFLOW)
KIND_WORDS = dict.fromkeys(("framework", "frameworks", "fw"), FRAMEWORK)
KIND_WORDS |= dict.fromkeys(("workflow", "workflows", "wf"), WORKFLOW)


def key_of_job(job: JobView) -> Job:
    return Job(job.resource, job.namespace, job.name)


class Place(ABC):
    # Completes a sentence, as in "stopped on this machine".
    label: str
    namespace: str
    # If set, a listing tells it of each job that can't be read, and goes on with the others.
    on_unreadable: Callable[[str], None] | None = None

    @abstractmethod
    def open(self, job: JobView) -> AbstractContextManager[Cluster]:
        """The cluster that has the job."""

    @abstractmethod
    async def submit(self, bundle: Bundle) -> list[JobView]:
        """Creates the jobs, and leaves them running."""

    @abstractmethod
    async def _get(self, job: Job) -> JobView: ...

    @abstractmethod
    async def _list(self, resource: Resource, namespace: str, selector: str) -> list[JobView]: ...

    def attends(self, job: JobView) -> bool:
        """Whether a controller can be taken to be at work on the job."""
        return True

    def supporting(self, job: JobView) -> list[JSON]:
        """What a copy of the job must bring along, as it would not find it here."""
        return []

    async def act(self, job: JobView, action: Action) -> JobView:
        with self.open(job) as cluster:
            return await action(cluster, job)

    async def jobs(
        self, selector: str = "", kinds: Sequence[Resource] = _BOTH, *, everywhere: bool = False
    ) -> list[JobView]:
        """Newest first. With `everywhere`, of all namespaces."""
        namespace = "" if everywhere else self.namespace
        jobs = [job for kind in kinds for job in await self._list(kind, namespace, selector)]
        return sorted(jobs, key=self._age, reverse=True)

    def _age(self, job: JobView) -> tuple[str, float]:
        return job.raw["metadata"]["creationTimestamp"], int(job.raw["metadata"]["resourceVersion"])

    async def find(self, reference: str) -> JobView:
        """By `NAME`, `KIND/NAME` or `@latest`."""
        word, slash, name = reference.rpartition("/")
        if (slash and word.lower() not in KIND_WORDS) or not name.strip("."):
            raise BadInput(f"{reference!r} is not of the form NAME, framework/NAME or workflow/NAME")
        kinds = (KIND_WORDS[word.lower()],) if slash else _BOTH
        found = (await self.jobs(kinds=kinds))[:1] if name == "@latest" else []
        for kind in kinds if name != "@latest" else ():
            with _unless_missing():
                found.append(await self._get(Job(kind, self.namespace, name)))
        if not found:
            raise Refused(f"there is no job {reference} in the namespace {self.namespace} {self.label}")
        if len(found) > 1:
            raise BadInput(f"two jobs are named {name}: say {found[0].title} or {found[1].title}")
        return found[0]


@contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise


class Remote(Place):
    def __init__(self, cluster: Cluster, server: str, namespace: str) -> None:
        self._cluster = cluster
        self.label = f"on the cluster {server}"
        self.namespace = namespace

    def open(self, job: JobView) -> AbstractContextManager[Cluster]:
        return nullcontext(self._cluster)

    async def submit(self, bundle: Bundle) -> list[JobView]:
        return [view_of(raw) for raw in await create(self._cluster, bundle)]

    async def _get(self, job: Job) -> JobView:
        return view_of(await self._cluster.get(*job))

    async def _list(self, resource: Resource, namespace: str, selector: str) -> list[JobView]:
        """A cluster may have the definition of only one kind."""
        with _unless_missing():
            pages = self._cluster.list(resource, namespace, selector)
            return [view_of(raw) async for page in pages for raw in page.items]
        return []


class Local(Place):
    label = "on this machine"

    def __init__(self, state_dir: Path, namespace: str, settings: Settings | None = None) -> None:
        """`settings` are for the jobs that are submitted."""
        self.folder = StateFolder(state_dir)
        self.namespace = namespace
        self._settings = settings

    def open(self, job: JobView) -> AbstractContextManager[RunStore]:
        return open_job(self.folder.path, key_of_job(job))

    def attends(self, job: JobView) -> bool:
        return bool((run := self.folder.run_of(key_of_job(job))) and run.running)

    def supporting(self, job: JobView) -> list[JSON]:
        with self.open(job) as store:
            objects = [raw for resource in SUPPORTING for raw in store.objects(resource)]
        return [as_new(raw) for raw in objects if not raw["metadata"].get("ownerReferences")]

    def _age(self, job: JobView) -> tuple[str, float]:
        with suppress(FileNotFoundError):
            return job.raw["metadata"]["creationTimestamp"], self.folder.assigned_at(key_of_job(job))
        return "", 0

    async def _get(self, job: Job) -> JobView:
        with open_job(self.folder.path, job) as store:
            # In this order, so that a job which ends meanwhile is not taken for one that was cut off.
            attended = store.run.running
            return view_of(await store.get(*job), attended=attended)

    async def _list(self, resource: Resource, namespace: str, selector: str) -> list[JobView]:
        jobs, wanted = [], parse_selector(selector)
        for job in self.folder.jobs(resource, namespace):
            try:
                with _unless_missing():
                    jobs.append(await self._get(job))
            except LocalError as error:
                if not self.on_unreadable:
                    raise
                self.on_unreadable(f"{resource.kind.lower()}/{job.name}: {error}")
        return [job for job in jobs if matches(wanted, job.raw["metadata"].get("labels", {}))]

    async def submit(self, bundle: Bundle) -> list[JobView]:
        async with open_session(self.folder.path, self._settings or Settings()) as session:
            jobs = await session.create(bundle)
        await self.run_in_background(jobs[0])
        return jobs

    async def act(self, job: JobView, action: Action) -> JobView:
        """A job that was cut off and is now stopped gets a process to end it, if that starts no other job."""
        with self.open(job) as store:
            changed = await action(store, job)
            if changed.deleted:
                if store.peek(*key_of_job(job)) and not store.run.running:
                    await finalize(self.folder, key_of_job(job))
                    self._require_collected(job)
                store.remove_if_unused()
                return changed
            if store.run.running:
                return changed
            jobs = [view_of(await store.get(*each)) for each in store.jobs()]
        if not all(each.finished or each.stopping for each in jobs):
            return view_of(changed.raw, attended=False)
        await self.run_in_background(job)
        return changed

    def _require_collected(self, job: JobView) -> None:
        with _unless_missing(), self.open(job) as store:
            if (raw := store.peek(*key_of_job(job))) and (why := view_of(raw).collection_error):
                cause = why.partition("; delete the pod")[0]
                raise Refused(
                    f"{job.title} is kept, since its artifacts were not deleted: {cause}. "
                    f"`delete` tries again. To leave them where they are, remove {store.run.path}"
                )

    async def run_in_background(self, job: JobView) -> None:
        """Returns once a process of its own has taken over the job's run."""
        run = self.folder.run_of(key_of_job(job))
        assert run is not None
        program = [sys.executable, "-P", "-m", "framework_ctl.cli.jobs.background"]
        with self.folder.errors(), run.messages.open("wb") as messages:
            said = await asyncio.to_thread(
                _first_words,
                [*program, str(self.folder.path), job.resource.kind, job.namespace, job.name],
                messages,
            )
        if not said:
            cause = run.messages.read_text().strip().rpartition("\n")[2]
            raise LocalError(f"{job.title} is stored, but could not be started: {cause}")


def _first_words(command: list[str], errors: BinaryIO) -> bytes:
    """The process outlives this one and its terminal."""
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, start_new_session=True
    )
    # If this process lasts, it must reap the other.
    threading.Thread(target=process.wait, daemon=True).start()
    assert process.stdout is not None
    with process.stdout:
        return process.stdout.readline()
