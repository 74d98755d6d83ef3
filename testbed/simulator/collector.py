"""The garbage collector, which may lag as a real one does."""

import asyncio
from typing import Any

from framework_ctl.local.garbage import collect_garbage
from testbed.simulator.world import World


class _SlowStore:
    def __init__(self, world: World) -> None:
        self._world = world

    def __getattr__(self, name: str) -> Any:
        return getattr(self._world.store, name)

    async def delete(self, *args: Any, **options: Any) -> Any:
        if self._world.strikes("slow collector"):
            await asyncio.sleep(self._world.random.choice([0.1, 3, 20]))
        return await self._world.store.delete(*args, **options)


async def collect(world: World) -> None:
    await collect_garbage(_SlowStore(world))
