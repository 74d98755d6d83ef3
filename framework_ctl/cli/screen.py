"""Shows jobs as they run. Their output goes to stdout, and all that we have to say to stderr."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import TextIO

from framework_ctl.api.resources import JSON
from framework_ctl.cli.errors import printable
from framework_ctl.cli.jobs.explanation import Hint, elapsed, waiting_for_user
from framework_ctl.cli.jobs.output import source_title
from framework_ctl.cli.jobs.view import JobView, Row
from framework_ctl.cli.tree import remark
from framework_ctl.local.tasks import alongside
lazy from framework_ctl.cli.live import LiveScreen, console_on

_TICK_SECONDS = 0.1


def output_text(line: bytes) -> str:
    """A line of a container's output, which can't send commands to the terminal."""
    return "\t".join(map(printable, line.decode(errors="backslashreplace").removesuffix("\r").split("\t")))


class Screen:
    """Plain lines: one for each change of phase."""

    def __init__(self, hint: Hint, output: TextIO) -> None:
        self._hint = hint
        self._output = self._last = output
        # The latest version of each job, by its namespace and title.
        self.jobs: dict[tuple[str, str], JobView] = {}
        self._told: dict[tuple[str, str], object] = {}
        self._titles: dict[tuple[str, str], str] = {}

    def note(self, text: str) -> None:
        self._write(sys.stderr, printable(text))

    def heard(self, job: JobView, pod: JSON, container: str, line: bytes) -> None:
        if not (title := self._titles.get(key := (pod["metadata"]["uid"], container))):
            title = self._titles[key] = self._within(job, printable(source_title(job, pod, container)[:100]))
        self._show_output(title, output_text(line))

    def changed(self, job: JobView) -> None:
        self.jobs[job.namespace, job.title] = job
        for row in self._worth_telling(job):
            if self._is_news((job.uid, row.id), (row.phase, row.retries, row.message)):
                name = self._within(job, row.title) if row.id else row.name
                after = f" after {elapsed(row)}" if row.finished and not row.id else ""
                said = remark(row)
                self.note(f"{name}: {row.phase}{after}{f' ({said})' if said else ''}")
        if self._is_news((job.uid, " "), advice := waiting_for_user(job, self._hint)) and advice:
            self.note(advice)

    def _worth_telling(self, job: JobView) -> Iterable[Row]:
        rows = [
            row
            for row in job.tree.walk()
            if row.id
            and (row.retry_at or (row.machine and not row.children))
            and (row.phase != "Pending" or row.message)
        ]
        if job.phase == "Pending" and not job.tree.message:
            return rows
        return [*rows, job.tree] if job.finished else [job.tree, *rows]

    def _is_news(self, key: tuple[str, str], value: object) -> bool:
        news = self._told.get(key) != value
        self._told[key] = value
        return news

    def _within(self, job: JobView, name: str) -> str:
        return f"{job.name}/{name}" if len(self.jobs) > 1 else name

    def _show_output(self, title: str, text: str) -> None:
        self._write(self._output, f"{title} | {text}")

    def _write(self, stream: TextIO, line: str) -> None:
        if stream is not self._last:
            self._last.flush()
            self._last = stream
        stream.write(line + "\n")

    def refresh(self) -> None:
        self._last.flush()

    def close(self) -> None:
        self.refresh()


class _BriefScreen(Screen):
    """Tells only how a job ended, and when it needs its user."""

    def _worth_telling(self, job: JobView) -> Iterable[Row]:
        return [job.head] if job.finished or job.deleted else []


class _Notes(logging.Handler):
    def __init__(self, screen: Screen) -> None:
        super().__init__(logging.WARNING)
        self._screen = screen

    def emit(self, record: logging.LogRecord) -> None:
        self._screen.note(f"warning: {record.getMessage()}")


@asynccontextmanager
async def open_screen(
    hint: Hint, *, spare_stdout: bool = False, brief: bool = False
) -> AsyncIterator[Screen]:
    """Live on a terminal, unless `brief`. With `spare_stdout`, the jobs' output goes to stderr too."""
    output = sys.stderr if spare_stdout else sys.stdout
    screen = (_BriefScreen if brief else Screen)(hint, output)
    if sys.stderr.isatty() and not brief and (console := console_on(sys.stderr)).is_interactive:
        screen = LiveScreen(hint, output, console)

    async def tick() -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            screen.refresh()

    logger, notes = logging.getLogger("framework_ctl"), _Notes(screen)
    logger.addHandler(notes)
    try:
        async with alongside(tick()):
            yield screen
    finally:
        logger.removeHandler(notes)
        screen.close()
