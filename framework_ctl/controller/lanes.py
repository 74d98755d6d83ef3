"""How many of one job's requests are in flight at once."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
_MOST = 16
# A round with more effects than this is wide.
_NARROW = 64
# The requests a second that a wide round's lanes could carry if the server never queued them, when its job
# is alone and when it is not. Lanes hide the round trip; any more only put a queue before other jobs.
_RATE_ALONE, _RATE_IN_COMPANY = 3000, 600


class Lanes(Generic[Item]):
    """Sends one round's items in order, for as long as `go_on` holds."""

    def __init__(
        self,
        items: Sequence[Item],
        send: Callable[[Item], Awaitable[None]],
        go_on: Callable[[], bool],
        in_company: Callable[[], bool],
    ) -> None:
        self._count, self._pending = len(items), iter(items)
        self._send, self._go_on, self._in_company = send, go_on, in_company
        self._open = 0
        self._quickest = math.inf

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
        if self._quickest == math.inf:
            return 1
        rate = _RATE_IN_COMPANY if self._in_company() else _RATE_ALONE
        return min(int(self._quickest * rate) or 1, _MOST)

    def _widen(self, tasks: asyncio.TaskGroup) -> None:
        for _ in range(self._wanted() - self._open):
            self._open += 1
            tasks.create_task(self._lane(tasks))

    async def _lane(self, tasks: asyncio.TaskGroup) -> None:
        for item in self._pending:
            if not self._go_on():
                return
            began = _now()
            await self._send(item)
            self._quickest = min(self._quickest, _now() - began)
            if self._open > self._wanted():
                self._open -= 1
                return
            self._widen(tasks)


def _now() -> float:
    return asyncio.get_running_loop().time()
