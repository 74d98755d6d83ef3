"""Runs jobs in this process: the controller, on the embedded cluster."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import orjson

from framework_ctl.api.config import Config
from framework_ctl.api.parsing import defaults, dump, parse
from framework_ctl.api.resources import FRAMEWORK, JSON, POD, WORKFLOW
from framework_ctl.cli.jobs.bundle import Bundle, create, resource_of
from framework_ctl.cli.jobs.controllers import Controllers
from framework_ctl.cli.jobs.following import OnChange, follow, follow_all, reread
from framework_ctl.cli.jobs.view import JobView, view_of
from framework_ctl.local.cluster import embedded
from framework_ctl.local.edits import is_terminal
from framework_ctl.local.folder import Job, Run, StateFolder
from framework_ctl.local.run_store import RunStore
from framework_ctl.local.store import Change
from framework_ctl.local.tasks import alongside
from framework_ctl.workflows.names import INSTANCE_LABEL, OUTPUT_TASK
lazy from framework_ctl.cli.jobs.retrying import recover, retry

# Called with a job, one of its pods, a container's name and a line of output.
OnOutput = Callable[[JobView, JSON, str, bytes], None]
_QUIET_TURNS, _SETTLE_SECONDS = 50, 0.02


def _runs(pod: JSON) -> bool:
    never = pod["spec"].get("schedulingGates") or pod["metadata"].get("deletionGracePeriodSeconds") == 0
    return not (is_terminal(pod) or never)


def _default_config() -> Config:
    return defaults(Config)


@dataclass(frozen=True)
class Settings:
    """Kept with a run, so that a retry goes on in the same way."""

    runtime: str = "sandbox"
    config: Config = field(default_factory=_default_config)

    def save(self, run: Run) -> None:
        draft = run.settings.with_suffix(".new")
        config = dump(self.config) if self.config.model_fields_set else None
        draft.write_bytes(orjson.dumps({"runtime": self.runtime, "config": config}))
        draft.replace(run.settings)

    @classmethod
    def of(cls, run: Run) -> Settings:
        if not run.settings.exists():
            return cls()
        saved = orjson.loads(run.settings.read_bytes())
        return cls(saved["runtime"], parse(Config, saved["config"]) if saved["config"] else _default_config())


class Session:
    """One run. Its pods run for as long as it is open, and its jobs get on inside `controlling`."""

    cluster: RunStore

    def __init__(self, settings: Settings, on_output: OnOutput | None) -> None:
        self.settings = settings
        self._on_output = on_output
        self._owners: dict[tuple[str, str, str], JobView] = {}

    async def create(self, bundle: Bundle) -> list[JobView]:
        """Each job replaces an earlier one of its name, unless another process is running that."""
        jobs = [self._for_this_controller(raw) for raw in bundle.jobs]
        for raw in jobs:
            if name := raw["metadata"].get("name"):
                await self._release_earlier(Job(resource_of(raw), raw["metadata"]["namespace"], name))
        return [view_of(raw) for raw in await create(self.cluster, replace(bundle, jobs=jobs))]

    async def _release_earlier(self, job: Job) -> None:
        """An earlier job of the name may have artifacts that are to go when it does."""
        run = self.cluster.folder.run_of(job)
        if run is None or run.running:
            return
        with closing(RunStore(self.cluster.folder, run)) as store:
            if not (old := store.peek(*job)) or not old["metadata"].get("finalizers"):
                return
            await store.delete(*job, uid=old["metadata"]["uid"])
        await finalize(self.cluster.folder, job)

    def _for_this_controller(self, raw: JSON) -> JSON:
        """No other controller is here to run a Workflow with another instance ID."""
        labels, instance = dict(raw["metadata"].get("labels", {})), self.settings.config.instance_id
        if raw["kind"] != WORKFLOW.kind or labels.pop(INSTANCE_LABEL, "") == instance:
            return raw
        labels |= {INSTANCE_LABEL: instance} if instance else {}
        return raw | {"metadata": raw["metadata"] | {"labels": labels}}

    def jobs(self) -> list[JobView]:
        return [view_of(raw) for job in self.cluster.jobs() if (raw := self.cluster.peek(*job))]

    def unfinished(self) -> list[JobView]:
        return [job for job in self.jobs() if not job.finished]

    @asynccontextmanager
    async def controlling(self) -> AsyncIterator[Controllers]:
        config = self.settings.config
        here = {"local": True, "artifact_folder": str(self.cluster.run.artifacts)}
        config = config.model_copy(update={"executor": config.executor.model_copy(update=here)})
        controllers = Controllers(self.cluster, config)
        async with alongside(controllers.run()):
            yield controllers

    async def finish(self, on_change: OnChange = lambda _: None) -> list[JobView]:
        """Runs every unfinished job to its end, also one that another process retries meanwhile."""
        ended: dict[tuple[str, str], JobView] = {}
        async with self.controlling() as controllers:
            while True:
                for job in await follow_all(self.cluster, self.unfinished(), on_change):
                    ended[job.namespace, job.title] = job
                if await self._settle(controllers):
                    return list(ended.values())

    async def _settle(self, controllers: Controllers) -> bool:
        """Waits for what follows the jobs' end: grace periods, and the removal of claims and artifacts.

        Returns False as soon as a job is unfinished again.
        """
        changes: list[Change] = []
        unsubscribe = self.cluster.subscribe(changes.append)
        try:
            while not self.unfinished():
                changes.clear()
                # Nothing here waits for I/O, so a change leads to the next within a few turns of the loop.
                for _ in range(_QUIET_TURNS):
                    await asyncio.sleep(0)
                if controllers.busy or any(map(_runs, self.cluster.objects(POD))):
                    await asyncio.sleep(_SETTLE_SECONDS)
                elif not changes:
                    return True
            return False
        finally:
            unsubscribe()

    async def retry(self, job: JobView) -> None:
        """Readies a job that failed or was cut off, and the jobs that were cut off with it, for `finish`."""
        for each in self.unfinished():
            if not each.stopping:
                await recover(self.cluster, each)
        job = await reread(self.cluster, job)
        if job.stopping and not job.finished:
            async with self.controlling():
                job = await follow(self.cluster, job, lambda _: None)
        if job.finished:
            await retry(self.cluster, job)

    def heard(self, pod: JSON, container: str, line: bytes) -> None:
        namespace, labels = pod["metadata"]["namespace"], pod["metadata"].get("labels", {})
        for _ in range(2):
            for label, name in labels.items():
                if self._on_output and (job := self._owners.get((namespace, label, name))):
                    self._on_output(job, pod, container, line)
                    return
            objects = (raw for kind in (FRAMEWORK, WORKFLOW) for raw in self.cluster.objects(kind))
            # The pods of a step's Framework speak for its Workflow.
            jobs = (
                view_of(raw) for raw in objects if OUTPUT_TASK not in raw["metadata"].get("annotations", ())
            )
            self._owners |= {(job.namespace, job.pod_label, job.name): job for job in jobs}


@asynccontextmanager
async def open_session(
    state_dir: Path, settings: Settings, on_output: OnOutput | None = None, *, claim: Job | None = None
) -> AsyncIterator[Session]:
    """A new run; or, with `claim`, the run of that job, which no process may be running."""
    session = Session(settings, on_output)
    on_log = session.heard if on_output else None
    async with embedded(state_dir, settings.runtime, on_log, claim=claim) as session.cluster:
        with session.cluster.folder.errors():
            settings.save(session.cluster.run)
        yield session


async def finalize(folder: StateFolder, job: Job) -> None:
    """Does what holds up the deletion of a job that nothing runs, unless that would start another job."""
    if not (run := folder.run_of(job)):
        return
    async with open_session(folder.path, Settings.of(run), claim=job) as session:
        if all(each.raw["metadata"].get("deletionTimestamp") for each in session.unfinished()):
            await _forget_failed_collectors(session.cluster, job)
            await session.finish()


async def _forget_failed_collectors(store: RunStore, job: Job) -> None:
    """The controller then tries again to delete the job's artifacts."""
    for pod in list(store.objects(POD)):
        metadata = pod["metadata"]
        if metadata["name"].startswith(f"{job.name}-artgc-") and pod["status"].get("phase") == "Failed":
            await store.delete(POD, metadata["namespace"], metadata["name"], uid=metadata["uid"])
