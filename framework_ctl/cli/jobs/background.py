"""The process that runs submitted jobs on this machine. It prints one line once it has taken over."""

import asyncio
import signal
import sys
from contextlib import suppress
from pathlib import Path

import uvloop

from framework_ctl.cli.jobs.session import Settings, open_session
from framework_ctl.cli.jobs.view import KINDS
from framework_ctl.local.folder import Job, StateFolder


async def serve(state_dir: Path, job: Job) -> None:
    run, task = StateFolder(state_dir).run_of(job), asyncio.current_task()
    assert run and task, f"{job.name} is gone"
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    async with open_session(state_dir, Settings.of(run), claim=job) as session:
        with suppress(BrokenPipeError):
            print("running", flush=True)
        await session.finish()


if __name__ == "__main__":
    folder, kind, namespace, name = sys.argv[1:]
    with suppress(asyncio.CancelledError):
        uvloop.run(serve(Path(folder), Job(KINDS[kind], namespace, name)))
