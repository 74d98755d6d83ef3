"""Runs a job in this process, or hands it to a background process or a cluster."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from framework_ctl.api.config import Config
from framework_ctl.api.resources import JSON
from framework_ctl.cli.errors import BadInput
from framework_ctl.cli.jobs import actions
from framework_ctl.cli.jobs.following import follow, reread
from framework_ctl.cli.jobs.output import source_title
from framework_ctl.cli.jobs.places import Local, Place, Remote
from framework_ctl.cli.jobs.session import Settings, open_session
from framework_ctl.cli.jobs.view import JobView
from framework_ctl.local.folder import default_state_dir
from framework_ctl.local.runtimes.choice import choose_runtime
from framework_ctl.sdk.blocking import block_on
from framework_ctl.sdk.result import Result, result_of
from framework_ctl.sdk.sources import Parameters, Source, bundle_of
lazy from framework_ctl.cluster.kubernetes import connect

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Kubernetes:
    """A cluster. By default, that of the kubeconfig's current context."""

    context: str | None = None
    kubeconfig: Folder | None = None


def _settings(runtime: str | None, config: Config | None) -> Settings:
    settings = Settings(choose_runtime(runtime))
    return replace(settings, config=config) if config else settings


def _folder(state_dir: Folder | None) -> Path:
    return Path(state_dir or default_state_dir()).expanduser()


def run(
    *sources: Source,
    parameters: Parameters | None = None,
    entrypoint: str = "",
    namespace: str = "",
    runtime: str | None = None,
    config: Config | None = None,
    state_dir: Folder | None = None,
    on_output: Callable[[str, str], object] | None = None,
    timeout: float | None = None,
) -> Result:
    """Runs one job on this machine to its end. `on_output` gets a step's or task's name and each line.

    After `timeout` seconds its pods are killed, and `TimeoutError` is raised.
    """
    bundle, settings = bundle_of(sources, parameters, entrypoint, namespace), _settings(runtime, config)

    def heard(job: JobView, pod: JSON, container: str, line: bytes) -> None:
        if on_output:
            on_output(source_title(job, pod, container), line.decode(errors="replace"))

    async def work() -> Result:
        async with asyncio.timeout(timeout), open_session(_folder(state_dir), settings, heard) as session:
            [job] = await session.create(bundle)
            ended = next(each for each in await session.finish() if each.uid == job.uid)
            return await result_of(session.cluster, ended)

    return block_on(work())


@asynccontextmanager
async def _reach(where: Kubernetes | Local) -> AsyncIterator[Place]:
    if isinstance(where, Local):
        yield where
        return
    kubeconfig = None if where.kubeconfig is None else os.fspath(where.kubeconfig)
    if "" in (kubeconfig, where.context):
        raise BadInput("a context or kubeconfig must not be empty")
    async with connect(kubeconfig, where.context) as cluster:
        yield Remote(cluster, cluster.server, cluster.namespace)


class Submitted:
    """A job that goes on whether or not this process does."""

    def __init__(self, where: Kubernetes | Local, job: JobView) -> None:
        self._where, self._job = where, job
        self.name, self.namespace = job.name, job.namespace

    def wait(self, timeout: float | None = None) -> Result:
        """Raises `TimeoutError` after `timeout` seconds, and leaves the job running."""

        async def work() -> Result:
            async with asyncio.timeout(timeout), _reach(self._where) as place:
                with place.open(self._job) as cluster:
                    job = await reread(cluster, self._job)
                    job = await follow(cluster, job, lambda _: None, partial(place.attends, job))
                    return await result_of(cluster, job)

        return block_on(work())

    def stop(self) -> None:
        """As `framework-ctl stop`. Raises `Refused` if the job has ended."""

        async def work() -> None:
            async with _reach(self._where) as place:
                await place.act(self._job, actions.stop)

        block_on(work())


def submit(
    *sources: Source,
    cluster: Kubernetes | None = None,
    parameters: Parameters | None = None,
    entrypoint: str = "",
    namespace: str = "",
    runtime: str | None = None,
    config: Config | None = None,
    state_dir: Folder | None = None,
) -> Submitted:
    """Starts one job on a cluster; or, with none, in a background process on this machine."""
    if cluster and (runtime or config or state_dir):
        raise BadInput("runtime, config and state_dir are for this machine, and a cluster was asked for")
    where = cluster or Local(_folder(state_dir), "default", _settings(runtime, config))

    async def work() -> Submitted:
        async with _reach(where) as place:
            [job] = await place.submit(bundle_of(sources, parameters, entrypoint, namespace, place.namespace))
        return Submitted(where, job)

    return block_on(work())
