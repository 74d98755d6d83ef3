"""The work queue: each job is in it once at most, and with one worker at most."""

import asyncio
from collections import deque
from collections.abc import Callable
from enum import IntEnum

from framework_ctl.controller.informer import Key

# While jobs of several ranks wait, each rank is served this many times for each time that the next one is.
_TURNS_PER_RANK = 16
# A timer that is shorter than the loop's clock can tell fires early, and its job would spin until it is due.
_SHORTEST_WAIT = 0.001


class Rank(IntEnum):
    STARTED = 0
    NEW = 1
    FINISHED = 2


class WorkQueue:
    """A burst finishes what it began before it begins more, and tidies up last. No rank starves."""

    def __init__(self, rank: Callable[[Key], Rank]) -> None:
        self._rank = rank
        self._loop = asyncio.get_running_loop()
        self._lines: list[deque[Key]] = [deque() for _ in Rank]
        # How often each line has been served since a later one was.
        self._turns = [0] * len(Rank)
        self._ready = asyncio.Semaphore(0)
        self._wanted: set[Key] = set()
        # With a worker, or resting after one.
        self._busy: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}

    def __len__(self) -> int:
        return len(self._wanted)

    @property
    def unfinished(self) -> int:
        """How many unfinished jobs wait for a worker."""
        return len(self._lines[Rank.STARTED]) + len(self._lines[Rank.NEW])

    def add(self, key: Key) -> None:
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._busy:
                self._push(key)

    def _push(self, key: Key) -> None:
        self._lines[self._rank(key)].append(key)
        self._ready.release()

    async def get(self) -> Key:
        await self._ready.acquire()
        waiting = [rank for rank, line in enumerate(self._lines) if line]
        rank = next((each for each in waiting if self._turns[each] < _TURNS_PER_RANK), waiting[-1])
        self._turns[: rank + 1] = [*[0] * rank, self._turns[rank] + 1]
        key = self._lines[rank].popleft()
        self._wanted.remove(key)
        self._busy.add(key)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        return key

    def done(self, key: Key, wake_in: float | None = None, rest: float = 0) -> None:
        """The job is not served again for `rest` seconds, and is served in `wake_in` at the latest."""
        if wake_in is not None and wake_in <= 0:
            self.add(key)
        elif wake_in is not None:
            self._timers[key] = self._loop.call_later(max(wake_in, _SHORTEST_WAIT), self.add, key)
        if rest:
            self._loop.call_later(rest, self._release, key)
        else:
            self._release(key)

    def _release(self, key: Key) -> None:
        self._busy.remove(key)
        if key in self._wanted:
            self._push(key)

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()
