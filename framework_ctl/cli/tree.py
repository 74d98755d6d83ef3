"""A job as lines of styled text: a progress bar, and a tree that folds to fit."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from framework_ctl.cli.errors import printable
from framework_ctl.cli.jobs.explanation import duration, elapsed
from framework_ctl.cli.jobs.view import ENDED, FAILURES, JobView, Row

# Pieces of text, each with its style.
Line = list[tuple[str, str]]

_LOOKS = {
    "Pending": ("○", "dim"),
    "Running": ("●", "cyan"),
    "Succeeded": ("✔", "green"),
    "Failed": ("✖", "red"),
    "Error": ("✖", "red"),
    "Retrying": ("↻", "yellow"),
    "Skipped": ("-", "dim"),
    "Omitted": ("-", "dim"),
}
_OTHER = ("■", "yellow")
# Which rows stay when a list is folded.
_URGENCY = dict.fromkeys((*FAILURES, "Retrying"), 0) | {
    "Running": 1,
    "Interrupted": 1,
    "Suspended": 1,
    "Pending": 2,
}
# Ever tighter: how many rows of a list are shown, and whether the inside of a success is.
_FOLDS = ((20, True), (20, False), (10, False), (6, False), (3, False), (1, False))
_BAR, _NAME = 24, 48


def remark(row: Row) -> str:
    """What there is to say of a row besides its phase."""
    parts = [f"attempt {row.retries + 1}" if row.retries else "", row.message.partition("\n")[0][:300]]
    if row.retry_at is not None:
        parts.append(f"next attempt in {duration(row.retry_at - time.time() + 0.99)}")
    return printable(", ".join(filter(None, parts)))


def draw(job: JobView, height: int | None, *, wide: bool = False) -> list[Line]:
    """At most `height` lines; with None, every row."""
    root = job.tree
    if height is None:
        rows = list(_rows(root, "", None, True))
    else:
        room = max(height - 1, 0)
        for limit, successes in _FOLDS:
            if len(rows := list(islice(_rows(root, "", limit, successes), room + 1))) <= room:
                break
        rows = rows[:room]
    width = max((len(guide + _name(row)) for guide, row in rows if isinstance(row, Row)), default=0)
    return [_heading(job), *(_line(guide, row, width, wide) for guide, row in rows)]


def _name(row: Row) -> str:
    name = printable(row.name[: _NAME + 1])
    return name if len(name) <= _NAME else name[: _NAME - 1] + "…"


def _heading(job: JobView) -> Line:
    root, (done, total) = job.tree, job.progress
    mark, style = _LOOKS.get(root.phase, _OTHER)
    filled = _BAR * done // total if total else _BAR * (root.phase == "Succeeded")
    return [
        (f"{mark} ", style),
        (root.name, "bold"),
        (f"  {root.phase}  {'━' * filled}", style),
        ("─" * (_BAR - filled), "dim"),
        (f" {done:,}/{total:,}  {elapsed(root)}  {remark(root)}".rstrip(), ""),
    ]


def _line(guide: str, row: Row | str, width: int, wide: bool) -> Line:
    if isinstance(row, str):
        return [(guide + row, "dim")]
    mark, style = _LOOKS.get(row.phase, _OTHER)
    place = printable(f"  {row.pod}  {row.host}".rstrip()) if wide else ""
    return [
        (guide, "dim"),
        (f"{mark} ", style),
        (_name(row).ljust(width - len(guide)), ""),
        (f"  {row.phase:11}", style),
        (f" {elapsed(row):>6}{place}  {remark(row)}".rstrip(), "dim"),
    ]


def _rows(parent: Row, indent: str, limit: int | None, successes: bool) -> Iterator[tuple[str, Row | str]]:
    shown: list[Row | str] = list(parent.children)
    if limit is not None and len(shown) > limit + 1:
        ranked = sorted(
            enumerate(parent.children), key=lambda each: (_URGENCY.get(each[1].phase, 3), each[0])
        )
        # Of a large fan-out, a few rows say as much as many.
        kept = min(limit, 8)
        counts = Counter(row.phase for _, row in ranked[kept:])
        tally = ", ".join(f"{count:,} {phase}" for phase, count in counts.most_common())
        shown = [row for _, row in sorted(ranked[:kept], key=lambda each: each[0])]
        shown.append(f"… {len(ranked) - kept:,} more: {tally}")
    for position, row in enumerate(shown, 1):
        last = position == len(shown)
        yield indent + ("└─" if last else "├─"), row
        if isinstance(row, Row) and (successes or row.phase in FAILURES or row.phase not in ENDED):
            yield from _rows(row, indent + ("  " if last else "│ "), limit, successes)
