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
from framework_ctl.cli import options, streams
from framework_ctl.cli.errors import Refused
from framework_ctl.cli.jobs.session import Session, Settings, open_session
from framework_ctl.cli.jobs.view import JobView
from framework_ctl.cli.outcome import conclude, runtime_note
from framework_ctl.cli.screen import Screen, open_screen
from framework_ctl.local.folder import Job
from framework_ctl.local.tasks import alongside
lazy from framework_ctl.cli.jobs.actions import stop

Begin = Callable[[Session], Awaitable[object]]


class _Signals:
    """A signal, or output that can't be written, stops the jobs. A second SIGINT or SIGTERM ends the run."""

    def __init__(self) -> None:
        self.received = 0
        self.output_error: OSError | None = None
        # Until the jobs run there is nothing to be graceful about.
        self.graceful = False
        self._interrupted = False
        self._asked = asyncio.Event()
        self._task = asyncio.current_task()
        self._loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            self._loop.add_signal_handler(number, self._interrupt, number)
        # A terminal that closes may send several, and `nohup` asks us to heed none.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            self._loop.add_signal_handler(signal.SIGHUP, self._receive, signal.SIGHUP)

    def _interrupt(self, number: int) -> None:
        if self._task and (self._interrupted or not self.graceful) and not self._task.cancelling():
            self._task.cancel()
        self._interrupted = True
        self._receive(number)

    def _receive(self, number: int) -> None:
        self.received = self.received or number
        self._asked.set()

    def output_lost(self, error: OSError) -> None:
        self.output_error = self.output_error or error
        self._loop.call_soon_threadsafe(self._asked.set)

    async def stop_when_asked(self, session: Session, screen: Screen) -> None:
        self.graceful = True
        await self._asked.wait()
        times = "again" if self._interrupted else "twice"
        screen.note(f"Stopping. Pods get their grace period; press Ctrl-C {times} to kill them at once.")
        for job in session.unfinished():
            with suppress(Refused):
                await stop(session.cluster, job)


def run_in_foreground(
    args: argparse.Namespace, settings: Settings, begin: Begin, claim: Job | None = None
) -> int:
    """Returns the exit code: 128 and the signal's number, if one ended the run.

    If output could not be written, that error is raised once the jobs have stopped.
    """
    return uvloop.run(_run(args, settings, begin, claim))


async def _run(args: argparse.Namespace, settings: Settings, begin: Begin, claim: Job | None) -> int:
    signals = _Signals()
    with streams.failures_told_to(signals.output_lost):
        code = await _show(args, settings, begin, claim, signals)
    if signals.received:
        return 128 + signals.received
    if signals.output_error:
        raise signals.output_error
    return code


async def _show(
    args: argparse.Namespace, settings: Settings, begin: Begin, claim: Job | None, signals: _Signals
) -> int:
    hint = partial(options.hint, args)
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
            return await conclude(args, [(session.cluster, job) for job in ended])
    except asyncio.CancelledError:
        if not signals.received:
            raise
        print("Interrupted. No pod is left running.", file=sys.stderr)
        return 1
