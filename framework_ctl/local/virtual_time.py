"""An event loop on which waiting takes no time. It suits code that does no real I/O."""

import asyncio
from collections.abc import Callable
from selectors import SelectorKey, SelectSelector

from framework_ctl.local.store import Store


class Stalled(RuntimeError):
    """Every task waits, and no timer is left to wake one."""


class _Skipper(SelectSelector):
    now = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[SelectorKey, int]]:
        if timeout is None:
            raise Stalled("every task waits for something that can't happen")
        self.now += timeout
        return []


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """Whenever all tasks wait, its clock jumps to the next timer."""

    def __init__(self, epoch: float = 1_800_000_000) -> None:
        self._skipper = _Skipper()
        self._epoch = epoch
        super().__init__(self._skipper)
        # Coarse enough that a jump always reaches its timer, however large the time has grown.
        self._clock_resolution = 1e-6

    def time(self) -> float:
        return self._skipper.now

    def wall_time(self) -> float:
        """Stands in for `time.time`."""
        return self._epoch + self._skipper.now


async def until(store: Store, condition: Callable[[], object], within: float | None) -> None:
    """Looks again at each change, with no polling to hold the clock back. Raises `TimeoutError`."""
    changed = asyncio.Event()
    unsubscribe = store.subscribe(lambda _: changed.set())
    try:
        async with asyncio.timeout(within):
            while not condition():
                changed.clear()
                await changed.wait()
    finally:
        unsubscribe()
