"""Controller processes: they start, die, lose their Lease and are replaced."""

import asyncio
from typing import Any

from framework_ctl.api.config import Config
from framework_ctl.api.parsing import parse
from framework_ctl.api.resources import JSON
from framework_ctl.controller.kinds import all_kinds
from framework_ctl.controller.leader import Leadership, LeadershipLost
from framework_ctl.controller.loop import Controller
from framework_ctl.nodes.plan import Plan
from testbed.simulator.gangs import has_gangs
from testbed.simulator.link import Link, Wire
from testbed.simulator.world import NAMESPACE, World

LEASE_NAME = "leader"
_LEASE_SECONDS = 30
# How long a leader that has lost its Lease goes on trying to work.
_ZOMBIE_SECONDS = 60


class Process:
    def __init__(self, group: Controllers, name: str) -> None:
        self._group = group
        self._world = world = group.world
        self.link = Link(world, group.wire, name, self.kill)
        used = {job["kind"].removeprefix("Cron") for job in world.scenario.jobs}
        used |= {job["kind"] for job in world.scenario.jobs}
        used |= {"Framework" for job in (*world.scenario.jobs, *world.scenario.sources) if has_gangs(job)}
        kinds = [kind for kind in all_kinds(group.config) if kind.resource.kind in used]
        self.controller = Controller(self.link, kinds, group.config, clock=world.controller_clock)
        self.controller.reporter.listeners.append(self._count_edges)
        self.work: asyncio.Task[None] | None = None
        self._elected = world.scenario.controllers == "elected"
        self._life = asyncio.create_task(self._campaign() if self._elected else self._lead())
        self._life.add_done_callback(self._ended)

    def _count_edges(self, _: JSON, plan: Plan[Any]) -> None:
        self._world.edges.update((move.machine, move.source, move.trigger) for move in plan.moves)

    async def _lead(self) -> None:
        self.work = asyncio.create_task(self.controller.run())
        await asyncio.shield(self.work)

    async def _campaign(self) -> None:
        name = self.link.name
        leadership = Leadership(
            self.link, NAMESPACE, LEASE_NAME, name, _LEASE_SECONDS, clock=self._world.clock
        )
        self.link.fence = leadership.fence
        try:
            await leadership.run(self._lead)
        except LeadershipLost:
            self._world.inject("deposed")
            await asyncio.sleep(_ZOMBIE_SECONDS)

    def _ended(self, life: asyncio.Task[None]) -> None:
        if not life.cancelled() and (error := life.exception()):
            self._world.require(False, "no error", f"the controller died of {error!r}")
        self.kill()

    def terminate(self) -> None:
        self._life.cancel() if self._elected else self.kill()

    def kill(self) -> None:
        if not self.link.dead:
            self._world.note(f"{self.link.name} dies")
            self.link.dead = True
            self._life.cancel()
            if self.work:
                self.work.cancel()
            self._group.replace(self)


class Controllers:
    def __init__(self, world: World) -> None:
        self.world = world
        self.config = parse(Config, world.scenario.config | {"resyncPeriodSec": 0})
        self.wire = Wire()
        self.alive: list[Process] = []
        self.wanted = 1 if world.scenario.controllers == "one" else 2
        self._started = 0
        self._fill()

    @property
    def working(self) -> list[Process]:
        return [process for process in self.alive if process.work]

    def _fill(self) -> None:
        while len(self.alive) < self.wanted:
            self._started += 1
            self.alive.append(Process(self, f"c{self._started}"))

    def replace(self, dead: Process) -> None:
        self.alive.remove(dead)
        self.world.loop.call_later(self.world.random.choice([0.05, 0.05, 1, 15]), self._restart)

    def _restart(self) -> None:
        if self.world.scenario.controllers == "one":
            # The assumption that a dead leader's requests have landed before the next one acts.
            self.wire.flush()
        self._fill()

    def keep(self, wanted: int) -> None:
        self.wanted = wanted
        for process in self.alive[wanted:]:
            process.kill()
