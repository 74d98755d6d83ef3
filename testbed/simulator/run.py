"""Runs one scenario: the storm, the calm, and the checks at the end."""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import blake2b

import orjson

from framework_ctl.local.virtual_time import VirtualTimeLoop
from testbed.simulator.checker import Checker
from testbed.simulator.collector import collect
from testbed.simulator.controllers import Controllers
from testbed.simulator.incidents import Incidents
from testbed.simulator.link import LIFETIME
from testbed.simulator.scenario import Scenario
from testbed.simulator.world import Violation, World

# Less than the hour after which the loop checks its long timers, so that those can't rescue a job.
_SECONDS_TO_END = 3000


@dataclass
class Result:
    violation: Violation | None
    outcomes: dict[str, object]
    # Each edge that was taken, as (machine, source, trigger).
    edges: set[tuple[str, str, str]]
    injected: Counter[str]
    # Changes to the store, the controller's writes, and the pods that started.
    changes: int
    writes: int
    starts: int
    history: object = field(repr=False)

    @property
    def fingerprint(self) -> str:
        """Of every version of every object."""
        return blake2b(orjson.dumps(self.history), digest_size=8).hexdigest()


def simulate(scenario: Scenario, trace: Callable[[str], None] | None = None) -> Result:
    result = _run(scenario, trace)
    if scenario.invisible and not result.violation:
        plain = _run(scenario.without_faults(), None)
        result.violation = plain.violation
        for name in sorted(plain.outcomes.keys() | result.outcomes.keys()):
            if (wanted := plain.outcomes.get(name)) != (found := result.outcomes.get(name)):
                message = f"{name} ended as {found}, and without faults as {wanted}"
                result.violation = result.violation or Violation("same outcome", message)
    return result


def _run(scenario: Scenario, trace: Callable[[str], None] | None) -> Result:
    # tenacity draws its jitter from the shared generator.
    shared = random.getstate()
    random.seed(scenario.seed)
    try:
        with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
            loop = runner.get_loop()
            return loop.run_until_complete(_main(scenario, trace))
    finally:
        random.setstate(shared)


@contextmanager
def _hearing_errors(world: World) -> Iterator[None]:
    """The loop logs a sync that raises, and carries on."""

    def hear(record: logging.LogRecord) -> bool:
        if record.exc_info and (error := record.exc_info[1]):
            if world.trace:
                world.trace(logging.Formatter().formatException(record.exc_info))
            world.require(False, "no error", f"a sync raised {error!r}")
        return False

    everything, loop = logging.getLogger("framework_ctl"), logging.getLogger("framework_ctl.controller.loop")
    levels = everything.level, loop.level
    everything.setLevel(logging.ERROR)
    loop.setLevel(logging.WARNING)
    loop.addFilter(hear)
    try:
        yield
    finally:
        loop.removeFilter(hear)
        everything.setLevel(levels[0])
        loop.setLevel(levels[1])


async def _main(scenario: Scenario, trace: Callable[[str], None] | None) -> Result:
    world = World(scenario, trace)
    checker, controllers = Checker(world), Controllers(world)
    # A mistake in the simulator must not pass for a clean run.
    world.loop.set_exception_handler(lambda _, context: world.require(False, "simulator", repr(context)))
    story = asyncio.create_task(_story(world, checker, controllers))
    tasks = [
        story,
        asyncio.create_task(collect(world)),
        asyncio.create_task(checker.node.run()),
    ]
    with _hearing_errors(world):
        await asyncio.wait([*tasks, world.verdict], return_when=asyncio.FIRST_COMPLETED)
        world.loop.set_exception_handler(lambda *_: None)
        controllers.keep(0)
    for task in tasks:
        if task.done():
            task.result()
    violation = world.verdict.result() if world.verdict.done() else None
    return Result(
        violation,
        {} if violation else checker.outcomes(),
        world.edges,
        world.injected,
        world.changes,
        controllers.wire.writes,
        len(checker.node.starts),
        [[change.object for change in changes] for changes in world.history.values() if changes],
    )


async def _story(world: World, checker: Checker, controllers: Controllers) -> None:
    scenario, incidents = world.scenario, Incidents(world, controllers, checker.node)
    await incidents.submit({"kind": "ConfigMap", "metadata": {"name": "limits"}, "data": {"s": "1"}})
    for job in (*scenario.sources, *scenario.jobs):
        await incidents.submit(job)
    async with asyncio.TaskGroup() as group:
        pending = [group.create_task(incidents.happen(each)) for each in scenario.incidents]
        await asyncio.sleep(scenario.storm)
        for task in pending:
            task.cancel()
    world.note("the faults stop")
    world.rates.clear()
    if scenario.controllers == "unfenced":
        controllers.keep(1)
    # Someone resumes each suspended step and retries each failed collection, for as long as the run lasts.
    chores = [asyncio.create_task(each) for each in (incidents.keep_resuming(), incidents.keep_collecting())]
    await incidents.calm_down()

    def trouble() -> Violation | None:
        if stuck := next(checker.unfinished(), None):
            return Violation("ends", stuck)
        return Violation("no leak", leak) if (leak := next(checker.leaks(), None)) else None

    with suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS_TO_END):
            changes = -1
            # Time enough for a late request to land, and for a lagging cache to catch up.
            while changes != world.changes or not controllers.working:
                await world.until(lambda: not trouble())
                changes = world.changes
                await asyncio.sleep(3 * LIFETIME)
    for chore in chores:
        chore.cancel()
    if found := trouble():
        world.require(False, *found)
    await _check_rest(world, controllers)


async def _check_rest(world: World, controllers: Controllers) -> None:
    """Nothing is remembered of what is gone, and syncing everything again writes nothing."""
    writes = controllers.wire.writes
    for process in controllers.working[:1]:
        for loop in process.controller.loops:
            for key in list(loop.cache.records):
                exists = world.peek(loop.cache.kind.resource, key[1])
                world.require(exists, "no leak", f"the controller still remembers {key[1]}")
                loop.queue.add(key)
    await asyncio.sleep(5)
    world.require(controllers.wire.writes == writes, "rest", "a sync with nothing to do wrote something")
