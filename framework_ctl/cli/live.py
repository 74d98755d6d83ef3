"""On a terminal: output scrolls by above a tree that is redrawn."""

import time
from collections.abc import Iterable
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from framework_ctl.cli.errors import printable
from framework_ctl.cli.jobs.explanation import Hint
from framework_ctl.cli.jobs.view import FAILURES, JobView, Row
from framework_ctl.cli.screen import Screen
from framework_ctl.cli.tree import Line, draw

_COLOURS = [Style(color=name) for name in ("cyan", "magenta", "blue", "green", "yellow")]
_BACKLOG = 4000


def console_on(stream: TextIO) -> Console:
    """It heeds NO_COLOR, and reads no markup in what it prints."""
    return Console(file=stream, markup=False, emoji=False, highlight=False)


def styled(lines: Iterable[Line]) -> Group:
    return Group(*(Text.assemble(*line, no_wrap=True, overflow="ellipsis") for line in lines))


class LiveScreen(Screen):
    def __init__(self, hint: Hint, output: TextIO, console: Console) -> None:
        super().__init__(hint, output)
        self._console = console
        self._shares_terminal = output.isatty()
        self._live = Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
        self._live.start()
        self._waiting: list[Segment] = []
        self._colours: dict[str, Style] = {}
        self._drawn_at = 0.0

    def note(self, text: str) -> None:
        self._waiting.append(Segment(printable(text) + "\n"))

    def changed(self, job: JobView) -> None:
        super().changed(job)
        self._drawn_at = 0

    def _worth_telling(self, job: JobView) -> Iterable[Row]:
        """The tree shows the present. A failure gets a line too, as a retry may take its row."""
        return (row for row in super()._worth_telling(job) if row.pod and row.phase in FAILURES)

    def _show_output(self, title: str, text: str) -> None:
        if not self._shares_terminal:
            super()._show_output(title, text)
            return
        colour = self._colours.setdefault(title, _COLOURS[len(self._colours) % len(_COLOURS)])
        self._waiting += (Segment(f"{title} | ", colour), Segment(text + "\n"))
        if len(self._waiting) > _BACKLOG:
            self.refresh()

    def refresh(self) -> None:
        super().refresh()
        if self._waiting:
            self._console.print(Segments(self._waiting), end="", crop=False, soft_wrap=True)
            self._waiting = []
        if time.monotonic() - self._drawn_at > 0.5:
            self._drawn_at = time.monotonic()
            height = max(self._console.height * 2 // 3 // max(len(self.jobs), 1), 1)
            lines = [line for job in self.jobs.values() for line in draw(job, height)]
            self._live.update(styled(lines), refresh=True)

    def close(self) -> None:
        self._drawn_at = 0
        try:
            self.refresh()
        finally:
            self._live.stop()
