"""While jobs queue for a worker, tidying up makes way for them."""

import asyncio
from collections import deque
from collections.abc import Callable

from framework_ctl.controller.informer import Key

_LONGEST_WAIT = 10.0
_CHECK_EVERY = 1.0


class Rush:
    def __init__(self, crowded: Callable[[], bool], tidy: Callable[[Key], None]) -> None:
        self._crowded = crowded
        self._tidy = tidy
        self._loop = asyncio.get_running_loop()
        # Each job that was put off, and until when.
        self._waiting: deque[tuple[Key, float]] = deque()

    def put_off(self, key: Key) -> float | None:
        """Until when the job's tidying waits, unless the rush ends sooner. None if there is no rush."""
        if not self._crowded():
            return None
        if not self._waiting:
            self._loop.call_later(_CHECK_EVERY, self._check)
        until = self._loop.time() + _LONGEST_WAIT
        self._waiting.append((key, until))
        return until

    def _check(self) -> None:
        over = not self._crowded()
        while self._waiting and (over or self._waiting[0][1] <= self._loop.time()):
            key, until = self._waiting.popleft()
            if until > self._loop.time():
                self._tidy(key)
        if self._waiting:
            self._loop.call_later(_CHECK_EVERY, self._check)
