"""How many of one job's requests are in flight at once, so that a wide job leaves room for others."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass

_MOST = 16
# A round with more effects than this is wide.
_NARROW = 64
# The requests a second that a wide round's lanes could carry if the server never queued them, when its job
# is alone and when it is not. Lanes hide the round trip; any more only put a queue before other jobs.
_RATE_ALONE, _RATE_IN_COMPANY = 3000, 600
# A job has company for this long after another's round. For the shorter time, the other is likely mid-way.
_COMPANY_SECONDS, _MID_WAY_SECONDS = 2.0, 0.05


class Company:
    """Which jobs have had rounds lately. It holds hashes, so that nothing is kept of one that is gone."""

    def __init__(self) -> None:
        self._last, self._began = 0, -math.inf
        # When the last round of any job but that one began.
        self._other_began = -math.inf

    def begin_round(self, job: Hashable, first: bool) -> None:
        """What ran before a job's first round is no company for it."""
        if hash(job) != self._last:
            self._last, self._other_began = hash(job), -math.inf if first else self._began
        self._began = _now()

    def alone_for(self, job: Hashable) -> float:
        """The seconds since another job's round began."""
        return _now() - (self._other_began if hash(job) == self._last else self._began)


@dataclass(slots=True)
class Pulse:
    """The quickest reply in a job's wide rounds. What others take beyond that is time in a queue."""

    quickest: float = math.inf


class Lanes[Item]:
    """Sends one round's items in order, for as long as `go_on` holds.

    `send` returns whether the server carried out a write: nothing else shows how long one takes.
    """

    def __init__(
        self,
        items: Sequence[Item],
        send: Callable[[Item], Awaitable[bool]],
        go_on: Callable[[], bool],
        alone_for: Callable[[], float],
        pulse: Pulse,
    ) -> None:
        self._count, self._pending = len(items), iter(items)
        self._send, self._go_on, self._alone_for, self._pulse = send, go_on, alone_for, pulse
        self._open = 0
        self._replied = False

    async def run(self) -> None:
        if self._count == 1:
            if self._go_on():
                await self._send(next(self._pending))
            return
        async with asyncio.TaskGroup() as tasks:
            self._widen(tasks)

    def _wanted(self) -> int:
        if self._count <= _NARROW:
            return min(self._count, _MOST)
        if self._pulse.quickest == math.inf:
            # One request at first, so that it is timed with no queue of the round's own making.
            return _MOST if self._replied else 1
        rate = _RATE_IN_COMPANY if self._alone_for() < _COMPANY_SECONDS else _RATE_ALONE
        return min(int(self._pulse.quickest * rate) or 1, _MOST)

    def _widen(self, tasks: asyncio.TaskGroup) -> None:
        for _ in range(self._wanted() - self._open):
            self._open += 1
            tasks.create_task(self._lane(tasks))

    async def _lane(self, tasks: asyncio.TaskGroup) -> None:
        for item in self._pending:
            if not self._go_on():
                return
            began = _now()
            if await self._send(item) and self._count > _NARROW:
                await self._make_way(_now() - began)
            self._replied = True
            if self._open > self._wanted():
                self._open -= 1
                return
            self._widen(tasks)

    async def _make_way(self, took: float) -> None:
        """Lets the server's queue drain, if there is one and another job is in it."""
        self._pulse.quickest = min(self._pulse.quickest, took)
        if (queued := took - self._pulse.quickest) and self._alone_for() < _MID_WAY_SECONDS:
            await asyncio.sleep(min(queued, _MID_WAY_SECONDS))


def _now() -> float:
    return asyncio.get_running_loop().time()
