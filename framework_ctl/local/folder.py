"""The state folder. Each run has a store of its own, and each job's name leads to the run that has it."""

import fcntl
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from framework_ctl.api.resources import JSON, Resource
from framework_ctl.local.disk import FORMAT_VERSION, check_format
from framework_ctl.local.errors import LocalError, StorageError
from framework_ctl.local.files import point
from framework_ctl.local.table import key_of

# After a kill, the lock is held until the run's processes are gone.
_LOCK_SECONDS = 1


def default_state_dir() -> Path:
    if chosen := os.environ.get("FRAMEWORK_CTL_STATE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "framework-ctl")


class Job(NamedTuple):
    resource: Resource
    namespace: str
    name: str


class JobRunning(LocalError):
    """Another process has claimed the job."""


class Run:
    """The folder of one run. Whoever holds its lock runs its pods."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = path / "store.db"
        self.logs = path / "logs"
        self.pods = path / "pods"
        self.settings = path / "settings.json"
        # What a run in the background has to say.
        self.messages = path / "messages.log"
        # Shared by all runs, and the only place that a hostPath volume may name.
        self.artifacts = path.parents[1] / "artifacts"

    def claim_folder(self, claim: JSON) -> Path:
        """A claim with no owner outlives its run: the next run finds its files under the same name."""
        if claim["metadata"].get("ownerReferences"):
            return self.path / "volumes" / str(claim["metadata"]["uid"])
        return self.path.parents[1].joinpath("volumes", *key_of(claim))

    def lock(self) -> int | None:
        """The descriptor that holds the lock, or None if another process has it."""
        give_up = time.monotonic() + _LOCK_SECONDS
        while (lock := self._try_lock(fcntl.LOCK_EX)) is None and time.monotonic() < give_up:
            time.sleep(0.02)
        return lock

    @property
    def running(self) -> bool:
        try:
            lock = self._try_lock(fcntl.LOCK_SH)
        except FileNotFoundError:
            return False
        if lock is not None:
            os.close(lock)
        return lock is None

    def _try_lock(self, mode: int) -> int | None:
        lock = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(lock, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            return None
        return lock


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        marker = self.path / "format"
        with self.errors():
            if marker.is_symlink():
                check_format(self.path, int(os.readlink(marker)))

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"cannot use the state folder {self.path}: {error}") from error

    @contextmanager
    def names_locked(self) -> Iterator[None]:
        """Held while a job's name changes hands."""
        with self.errors(), (self.path / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def new_run(self) -> Run:
        run = Run(self.path / "runs" / str(uuid.uuid4()))
        with self.errors():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (self.path / "format").is_symlink():
                point(self.path / "format", str(FORMAT_VERSION))
            # Secrets are stored in it.
            run.path.mkdir(mode=0o700, parents=True)
        return run

    def jobs(self, resource: Resource, namespace: str = "") -> list[Job]:
        """The names on record. One whose job was deleted a moment ago may be among them."""
        links = sorted((self.path / "jobs" / resource.plural).glob("*/[!.]*"))
        jobs = (Job(resource, link.parent.name, link.name) for link in links)
        return [job for job in jobs if namespace in ("", job.namespace)]

    def run_of(self, job: Job) -> Run | None:
        link = self._link(job)
        return Run(link.resolve()) if link.is_symlink() and link.exists() else None

    def assign(self, job: Job, run: Run) -> None:
        point(self._link(job), f"../../../runs/{run.path.name}")

    def assigned_at(self, job: Job) -> float:
        return self._link(job).lstat().st_mtime

    def forget(self, job: Job, run: Run) -> None:
        if (current := self.run_of(job)) and current.path == run.path:
            self._link(job).unlink()

    def _link(self, job: Job) -> Path:
        return self.path / "jobs" / job.resource.plural / job.namespace / job.name
