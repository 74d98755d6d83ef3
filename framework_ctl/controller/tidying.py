"""When patient effects run: in batches, and behind the jobs that queue for a worker."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Generic

from framework_ctl.controller.cache import JobCache, Record
from framework_ctl.controller.informer import Key
from framework_ctl.nodes.plan import Job

_BATCH_SECONDS = 1.0
_LONGEST_WAIT = 10.0


class Tidying(Generic[Job]):
    def __init__(self, cache: JobCache[Job], crowded: Callable[[], bool]) -> None:
        self._cache = cache
        self._crowded = crowded
        self._loop = asyncio.get_running_loop()
        # Each job that a rush has put off, and until when.
        self._put_off: deque[tuple[Key, float]] = deque()

    def schedule(self, key: Key, record: Record[Job]) -> float:
        """When the job's next batch is due, by the loop's clock. The end of a rush brings it forward."""
        now = self._loop.time()
        if not self._crowded():
            return now if record.finished else now + _BATCH_SECONDS
        if not self._put_off:
            self._loop.call_later(_BATCH_SECONDS, self._check)
        self._put_off.append((key, now + _LONGEST_WAIT))
        return now + _LONGEST_WAIT

    def _check(self) -> None:
        now, over = self._loop.time(), not self._crowded()
        while self._put_off and (over or self._put_off[0][1] <= now):
            key, _ = self._put_off.popleft()
            record = self._cache.records.get(key)
            if over and record and record.activity and record.activity.tidy_at > now:
                record.activity.tidy_at = now
                self._cache.changed(key)
        if self._put_off:
            self._loop.call_later(_BATCH_SECONDS, self._check)
