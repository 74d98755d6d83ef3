"""The work queue: each job is in it once at most, and with one worker at most."""

import asyncio
import math
from collections import OrderedDict, deque
from collections.abc import Callable
from enum import Enum, auto

from framework_ctl.controller.informer import Key

# While started and new jobs both wait, this many started ones are served for each new one.
_TURNS = 16
# A rush lasts for this long after the last moment when a crowd of unfinished jobs waited.
_RUSH_SECONDS = 1.0
# A finished job that has waited for this long counts as a started one.
_LONGEST_WAIT = 10.0
# How long news that nothing waits for may wait for more.
LULL_SECONDS = 0.1
# A timer that is shorter than the loop's clock can tell fires early, and its job would spin until it is due.
_SHORTEST_WAIT = 0.001


class Rank(Enum):
    STARTED = auto()
    NEW = auto()
    FINISHED = auto()


class WorkQueue:
    """A burst finishes what it began before it begins more, and tidies up last. No rank starves."""

    def __init__(self, rank: Callable[[Key], Rank], crowd: int) -> None:
        self._rank = rank
        self._crowd = crowd
        self._loop = asyncio.get_running_loop()
        self._started: deque[Key] = deque()
        self._new: deque[Key] = deque()
        # Counts the jobs in those two lines.
        self._ready = asyncio.Semaphore(0)
        self._turns = 0
        self._idle_workers = 0
        # Each finished job that waits, and until when at the most.
        self._finished: OrderedDict[Key, float] = OrderedDict()
        self._rush_ends = -math.inf
        self._review: asyncio.TimerHandle | None = None
        self._wanted: set[Key] = set()
        # With a worker, or resting after one.
        self._busy: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}

    def __len__(self) -> int:
        return len(self._wanted)

    def add(self, key: Key, within: float = 0) -> None:
        """The job joins the queue in `within` seconds, unless it has a round before then."""
        if key in self._wanted:
            if key in self._finished and self._rank(key) is not Rank.FINISHED:
                del self._finished[key]
                self._push(key)
        elif within > 0:
            self._set_timer(key, max(within, _SHORTEST_WAIT))
        else:
            self._wanted.add(key)
            if key not in self._busy:
                self._push(key)

    def _set_timer(self, key: Key, seconds: float) -> None:
        if timer := self._timers.get(key):
            if timer.when() <= self._loop.time() + seconds:
                return
            timer.cancel()
        self._timers[key] = self._loop.call_later(seconds, self.add, key)

    def _push(self, key: Key) -> None:
        rank, now = self._rank(key), self._loop.time()
        if rank is Rank.FINISHED:
            self._finished[key] = now + _LONGEST_WAIT
            self._admit_finished()
            return
        self._line_up(key, self._new if rank is Rank.NEW else self._started)
        if self._spare_workers <= -self._crowd:
            self._rush_ends = now + _RUSH_SECONDS

    def _line_up(self, key: Key, line: deque[Key]) -> None:
        line.append(key)
        self._ready.release()

    @property
    def _spare_workers(self) -> int:
        return self._idle_workers - len(self._started) - len(self._new)

    def _admit_finished(self) -> None:
        """Lines up those that are overdue and, outside a rush, one for each worker with nothing to do."""
        now = self._loop.time()
        while self._finished:
            key, due = next(iter(self._finished.items()))
            if now < due and (now < self._rush_ends or self._spare_workers <= 0):
                self._review = self._review or self._loop.call_later(LULL_SECONDS, self._look_again)
                return
            del self._finished[key]
            self._line_up(key, self._started)

    def _look_again(self) -> None:
        self._review = None
        self._admit_finished()

    async def get(self) -> Key:
        self._idle_workers += 1
        try:
            self._admit_finished()
            await self._ready.acquire()
        finally:
            self._idle_workers -= 1
        if self._started and (self._turns < _TURNS or not self._new):
            key, self._turns = self._started.popleft(), self._turns + 1
        else:
            key, self._turns = self._new.popleft(), 0
        self._wanted.remove(key)
        self._busy.add(key)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        return key

    def done(self, key: Key, wake_in: float | None = None, rest: float = 0) -> None:
        """The job is not served again for `rest` seconds, and joins the queue in `wake_in` at the latest."""
        if wake_in is not None:
            self.add(key, wake_in)
        if rest:
            self._loop.call_later(rest, self._release, key)
        else:
            self._release(key)

    def _release(self, key: Key) -> None:
        self._busy.remove(key)
        if key in self._wanted:
            self._push(key)

    def close(self) -> None:
        for timer in [*self._timers.values(), self._review]:
            if timer:
                timer.cancel()
