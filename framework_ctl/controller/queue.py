"""The work queue: each job is in it once at most, and with one worker at most."""

import asyncio
from collections import deque
from collections.abc import Callable

from framework_ctl.controller.informer import Key

# While both wait, this many started jobs are served for each new one.
_STARTED_PER_NEW = 16
# A timer that is shorter than the loop's clock can tell fires early, and its job would spin until it is due.
_SHORTEST_WAIT = 0.001


class WorkQueue:
    """Started jobs go ahead of new ones, so a burst finishes what it began. Neither kind starves."""

    def __init__(self, is_new: Callable[[Key], bool]) -> None:
        self._is_new = is_new
        self._loop = asyncio.get_running_loop()
        self._started: deque[Key] = deque()
        self._new: deque[Key] = deque()
        self._ready = asyncio.Semaphore(0)
        self._wanted: set[Key] = set()
        # With a worker, or resting after one.
        self._busy: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._served = 0

    def __len__(self) -> int:
        return len(self._wanted)

    def add(self, key: Key) -> None:
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._busy:
                self._push(key)

    def _push(self, key: Key) -> None:
        (self._new if self._is_new(key) else self._started).append(key)
        self._ready.release()

    async def get(self) -> Key:
        await self._ready.acquire()
        self._served += 1
        new_first = self._new and (not self._started or self._served % (_STARTED_PER_NEW + 1) == 0)
        key = (self._new if new_first else self._started).popleft()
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
