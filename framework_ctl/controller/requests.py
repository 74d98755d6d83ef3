"""Sends the loop's requests under one bound, and retries what is transient."""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable

lazy from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception,
    stop_after_attempt,
    wait_random_exponential,
)

from framework_ctl.api.errors import ApiError
from framework_ctl.controller.answers import Answers
from framework_ctl.controller.lanes import Company


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.retry_after if isinstance(error, ApiError) else None
    return min(asked or 0, 30) + wait_random_exponential(multiplier=0.1, max=2)(state)


class Requests:
    """The bound halves when the server answers 429, and creeps back up while it does not."""

    def __init__(self, most_in_flight: int, rate_limit: tuple[float, int] | None = None) -> None:
        self._rate_limit = rate_limit
        # When the rate limit has paid for the last request.
        self._paid_at = -math.inf
        self._most = most_in_flight
        self._bound = float(most_in_flight)
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self.answers = Answers()
        self.company = Company()

    async def send[Reply](self, request: Callable[[], Awaitable[Reply]], *, repeatable: bool = True) -> Reply:
        """A request that is not `repeatable` is sent again only if it surely had no effect."""

        def worth_retrying(error: BaseException) -> bool:
            return isinstance(error, ApiError) and error.transient and (repeatable or not error.in_doubt)

        # Setting up the retries costs more than a request to the embedded cluster, and few need them.
        try:
            return await self._send_once(request)
        except ApiError as error:
            if not worth_retrying(error):
                raise
            first = [error]

        async def attempt() -> Reply:
            if first:
                raise first.pop()
            return await self._send_once(request)

        retrying = AsyncRetrying(
            retry=retry_if_exception(worth_retrying), wait=_pause, stop=stop_after_attempt(3), reraise=True
        )
        return await retrying(attempt)

    async def _send_once[Reply](self, request: Callable[[], Awaitable[Reply]]) -> Reply:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
            if self._rate_limit:
                await self._pay(*self._rate_limit)
            reply = await request()
        except ApiError as error:
            if error.status == 429:
                self._bound = max(1, self._bound / 2)
            raise
        finally:
            self._in_flight -= not turn.cancelled()
            self._admit()
        self._bound = min(self._most, self._bound + 1 / self._bound)
        return reply

    async def _pay(self, rate: float, burst: int) -> None:
        now = asyncio.get_running_loop().time()
        self._paid_at = max(self._paid_at, now - max(burst, 1) / rate) + 1 / rate
        if self._paid_at > now:
            await asyncio.sleep(self._paid_at - now)

    def _admit(self) -> None:
        while self._waiting and self._in_flight < int(self._bound):
            if not (turn := self._waiting.popleft()).cancelled():
                self._in_flight += 1
                turn.set_result(None)
