"""The embedded cluster: a store, its garbage collector and a pod runner, in this process."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

from framework_ctl.local.api_socket import ApiSockets
from framework_ctl.local.errors import StorageError, first_cause, not_found
from framework_ctl.local.files import remove_tree
from framework_ctl.local.folder import Job, JobRunning, Run, StateFolder
from framework_ctl.local.garbage import collect_garbage
from framework_ctl.local.logs import Logs, OnLog
from framework_ctl.local.pods.context import Node
from framework_ctl.local.pods.runner import Runner, fail_lost_pods
from framework_ctl.local.run_store import RunStore
from framework_ctl.local.runtimes.choice import ENGINES, choose_runtime
from framework_ctl.local.runtimes.host import HostRuntime
from framework_ctl.local.runtimes.processes import Spawner
from framework_ctl.local.runtimes.protocol import Runtime
from framework_ctl.local.runtimes.sandbox import Sandbox
from framework_ctl.local.store import POLL_SECONDS
from framework_ctl.local.tasks import alongside
lazy from framework_ctl.local.runtimes.engine import Engine
lazy from framework_ctl.local.runtimes.engine_api import connect


@asynccontextmanager
async def embedded(
    state_dir: Path,
    runtime: str = "sandbox",
    on_log: OnLog | None = None,
    *,
    claim: Job | None = None,
    host_paths: Sequence[Path] | None = None,
) -> AsyncIterator[RunStore]:
    """A new, empty cluster; or, with `claim`, the one that holds that job, going on where it was left.

    `host_paths` are visible read-only in every sandbox; by default, this package and its interpreter.
    On exit, pods that still run are killed. If the cluster can't go on, as on a full disk, the block is
    cancelled and `LocalError` is raised.
    """
    runtime = choose_runtime(runtime)
    folder = StateFolder(state_dir)
    run, lock = _take(folder, claim)
    async with AsyncExitStack() as stack:
        stack.callback(os.close, lock)
        store = stack.enter_context(closing(RunStore(folder, run)))
        stack.push_async_callback(_leave, store)
        with folder.errors():
            spawner = Spawner(lock)
        stack.push_async_callback(spawner.close)
        sockets = ApiSockets(store, spawner.socket_folder)
        stack.push_async_callback(sockets.close)
        open_sandbox = partial(Sandbox.open, spawner, folder.path, host_paths)
        if runtime in ENGINES:
            api = await stack.enter_async_context(connect(runtime, spawner, lock))
            engine: Runtime = Engine(api, spawner, open_sandbox)
        else:
            engine = HostRuntime(spawner) if runtime == "host" else await open_sandbox()
        await fail_lost_pods(store)
        remove_tree(run.pods)

        failures: list[Exception] = []
        store.on_failure = failures.append
        node = Node(store, engine, run, Logs(run.logs, on_log), sockets, failures.append)
        async with alongside(_serve(store, node, failures)):
            yield store


def _take(folder: StateFolder, claim: Job | None) -> tuple[Run, int]:
    if not claim:
        run = folder.new_run()
    elif found := folder.run_of(claim):
        run = found
    else:
        raise not_found(claim.resource, claim.name)
    with folder.errors():
        lock = run.lock()
    if lock is None:
        raise JobRunning(f"another process is running {claim.name if claim else run.path}")
    return run, lock


async def _serve(store: RunStore, node: Node, failures: list[Exception]) -> None:
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(collect_garbage(store))
            tasks.create_task(Runner(node).run())
            while not failures:
                await asyncio.sleep(POLL_SECONDS)
                store.refresh()
            raise failures[0]
    except ExceptionGroup as group:
        with store.folder.errors():
            raise first_cause(group) from None


async def _leave(store: RunStore) -> None:
    """Runs once no process is left. What can't be stored now, the next claim stores."""
    remove_tree(store.run.pods)
    with suppress(StorageError):
        if store.jobs():
            await fail_lost_pods(store)
        else:
            remove_tree(store.run.path)
