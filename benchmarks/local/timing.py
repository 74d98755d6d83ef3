"""Times commands, which take turns so that a change in the machine's load touches all alike."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from statistics import median
from typing import NamedTuple

Work = Callable[[], object]


class Cost(NamedTuple):
    seconds: float
    # Of this process and of the children that it waited for. A sandbox's inside is not among them.
    cpu: float


def _now() -> Cost:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime)


def cost_of(work: Work) -> Cost:
    began = _now()
    work()
    return Cost(*(after - before for after, before in zip(_now(), began, strict=True)))


def median_of(costs: list[Cost]) -> Cost:
    return Cost(*map(median, zip(*costs, strict=True)))


def in_turns(works: Mapping[str, Work], runs: int) -> dict[str, Cost]:
    rounds = [{title: cost_of(work) for title, work in works.items()} for _ in range(runs)]
    return {title: median_of([each[title] for each in rounds]) for title in works}


def _run(command: list[str]) -> None:
    ended = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if ended.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{ended.stderr[-2000:]}")


def _run_on_terminal(command: list[str]) -> None:
    screen, terminal = os.openpty()
    with subprocess.Popen(
        command, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as run:
        os.close(terminal)
        shown = b""
        # A terminal that nobody holds any more answers with an error.
        with suppress(OSError):
            while chunk := os.read(screen, 65536):
                shown += chunk
    os.close(screen)
    if run.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{shown[-2000:].decode(errors='replace')}")


def python(*arguments: object, terminal: bool = False) -> Work:
    return partial(_run_on_terminal if terminal else _run, [sys.executable, *map(str, arguments)])


def framework_ctl(*arguments: object, terminal: bool = False) -> Work:
    return python("-m", "framework_ctl", *arguments, terminal=terminal)
