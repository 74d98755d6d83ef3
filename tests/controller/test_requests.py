"""The bound on requests in flight."""

import asyncio

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.controller.requests import Requests
from testbed.world import in_world


async def most_at_once(requests, count):
    flying, counts = [], []

    async def request():
        flying.append(None)
        counts.append(len(flying))
        await asyncio.sleep(1)
        flying.pop()

    await asyncio.gather(*(requests.send(request) for _ in range(count)))
    return max(counts)


async def throttled():
    raise ApiError(429, "TooManyRequests", "slow down")


@in_world
async def test_the_bound_falls_on_a_429_and_recovers(world):
    requests = Requests(16, world.config.rate_limit)
    assert await most_at_once(requests, 100) == 16
    with pytest.raises(ApiError):
        await requests.send(throttled)
    assert await most_at_once(requests, 16) <= 8
    assert await most_at_once(requests, 1000) == 16
