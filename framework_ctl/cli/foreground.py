"""What `run` and a local `retry` share: jobs run in this process, on the screen, until they end."""

import argparse
import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import uvloop

from framework_ctl.api.resources import JSON
from framework_ctl.cli import options
from framework_ctl.cli.errors import Refused
from framework_ctl.cli.jobs.session import Session, Settings, open_session
from framework_ctl.cli.jobs.view import JobView
from framework_ctl.cli.outcome import conclude, runtime_note
from framework_ctl.cli.screen import Screen, open_screen
from framework_ctl.local.folder import Job
from framework_ctl.local.tasks import alongside

Begin = Callable[[Session], Awaitable[object]]


class _Signals:
    """The first SIGINT or SIGTERM stops the jobs, and the second ends the run at once."""

    def __init__(self) -> None:
        self.received = 0
        # Until the jobs run there is nothing to be graceful about.
        self.graceful = False
        self._asked = asyncio.Event()
        self._task = asyncio.current_task()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._receive, number)

    def _receive(self, number: int) -> None:
        if self._task and (self.received or not self.graceful) and not self._task.cancelling():
            self._task.cancel()
        self.received = self.received or number
        self._asked.set()

    async def stop_when_asked(self, session: Session, screen: Screen) -> None:
        self.graceful = True
        await self._asked.wait()
        from framework_ctl.cli.jobs.actions import stop

        screen.note("Stopping. Pods get their grace period; press Ctrl-C again to kill them at once.")
        for job in session.unfinished():
            with suppress(Refused):
                await stop(session.cluster, job)


def run_in_foreground(
    args: argparse.Namespace, settings: Settings, begin: Begin, claim: Job | None = None
) -> int:
    """Returns the exit code: 128 and the signal's number, if one ended the run."""
    return uvloop.run(_run(args, settings, begin, claim))


async def _run(args: argparse.Namespace, settings: Settings, begin: Begin, claim: Job | None) -> int:
    signals, hint = _Signals(), partial(options.hint, args)
    screen: Screen | None = None

    def heard(job: JobView, pod: JSON, container: str, line: bytes) -> None:
        if screen:
            screen.heard(job, pod, container, line)

    try:
        async with open_session(options.state_dir(args), settings, heard, claim=claim) as session:
            await begin(session)
            print(runtime_note(settings.runtime), file=sys.stderr)
            async with (
                open_screen(hint, spare_stdout=bool(args.output)) as screen,
                alongside(signals.stop_when_asked(session, screen)),
            ):
                ended = await session.finish(screen.changed)
            code = await conclude(args, [(session.cluster, job) for job in ended])
    except asyncio.CancelledError:
        if not signals.received:
            raise
        print("Interrupted. No pod is left running.", file=sys.stderr)
    return 128 + signals.received if signals.received else code
