"""What goes wrong in a chaos run."""

import asyncio
import random
from collections import Counter
from contextlib import suppress

from testbed.control_plane import ControlPlane
from testbed.processes import Process
from testbed.proxy import Proxy

# Short, so that leaders change quickly. On a busy machine they also lose it by themselves.
_STORM_LEASE_SECONDS = 3


class Controllers:
    """A leader and a standby. One that exits is replaced, as by a Deployment."""

    def __init__(self, plane: ControlPlane, proxy: Proxy) -> None:
        self._plane = plane
        self._kubeconfig = plane.write_kubeconfig(server=proxy.server)
        # With no periodic resync, a lost wake-up leaves a job stuck.
        self._settings = {"leaseDurationSec": _STORM_LEASE_SECONDS, "resyncPeriodSec": 0}
        self.all: list[Process] = []

    @property
    def _running(self) -> list[Process]:
        return [process for process in self.all if process.poll() is None]

    async def supervise(self) -> None:
        while True:
            if len(self._running) < 2:
                self.all.append(self._plane.start_controller(self._kubeconfig, **self._settings))
            await asyncio.sleep(0.2)

    def calm(self) -> None:
        """From now on they have the default lease."""
        del self._settings["leaseDurationSec"]
        for process in self._running:
            process.stop()

    async def leader(self) -> Process:
        with suppress(TimeoutError):
            async with asyncio.timeout(120):
                while True:
                    for process in self._running:
                        if "controller ready" in process.output():
                            return process
                    await asyncio.sleep(0.02)
        raise RuntimeError(f"no controller became ready:\n{self.all[-2].output()[-2000:]}")


async def disturb(proxy: Proxy, chance: random.Random, counts: Counter[str]) -> None:
    """Until it is cancelled. Cuts fall mostly while requests are delayed, so that some lose their replies."""
    try:
        while True:
            proxy.delay = chance.choice([0, 0.005, 0.02, 0.05])
            await asyncio.sleep(chance.uniform(0.1, 1.5))
            counts["times that all connections were cut"] += 1
            proxy.cut()
            if chance.random() < 0.15:
                proxy.refusing = True
                await asyncio.sleep(chance.uniform(0, 0.5))
                proxy.refusing = False
    finally:
        proxy.delay, proxy.refusing = 0, False
