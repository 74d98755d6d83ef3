"""Runs many seeds, and adds up what they covered."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from states.manual import MACHINES
from testbed.simulator.run import Result, simulate
from testbed.simulator.scenario import Incident, Scenario, draw
from testbed.simulator.world import Violation


@dataclass
class Tally:
    runs: int = 0
    starts: int = 0
    violations: dict[int, Violation] = field(default_factory=dict)
    edges: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    injected: Counter[str] = field(default_factory=Counter)

    def add(self, other: Tally) -> None:
        self.runs += other.runs
        self.starts += other.starts
        self.violations |= other.violations
        self.edges += other.edges
        self.injected += other.injected

    def count(self, seed: int, result: Result) -> None:
        violations = {seed: result.violation} if result.violation else {}
        self.add(Tally(1, result.starts, violations, Counter(result.edges), result.injected))

    @property
    def untaken(self) -> list[tuple[str, str, str]]:
        """An edge with several sources counts once for each."""
        declared = [
            (machine.name, str(source), str(edge.trigger))
            for machine in MACHINES.values()
            for edge in machine.edges
            for source in edge.sources
        ]
        return [edge for edge in declared if edge not in self.edges]


def run_seeds(seeds: Iterable[int]) -> Tally:
    tally = Tally()
    for seed in seeds:
        try:
            tally.count(seed, simulate(draw(seed)))
        except Exception as error:
            tally.add(Tally(1, violations={seed: Violation("simulator", repr(error))}))
    return tally


def strike_everywhere(scenario: Scenario, what: str) -> Iterator[tuple[Scenario, Result]]:
    """The incident hits the first job after each change to the store in turn."""
    for number in range(1, simulate(scenario).changes):
        incident = Incident(what, scenario.jobs[0]["metadata"]["name"], number)
        struck = replace(scenario, seed=scenario.seed + number, incidents=[*scenario.incidents, incident])
        yield struck, simulate(struck)


def crash_everywhere(scenario: Scenario) -> Iterator[tuple[Scenario, Result]]:
    """Kills the controller before, and then after, each write of the scenario in turn."""
    for number in range(simulate(scenario).writes):
        for when in ("before", "after"):
            crashing = replace(scenario, crash_point=(number, when))
            yield crashing, simulate(crashing)
