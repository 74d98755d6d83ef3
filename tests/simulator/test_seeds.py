"""A slice of the campaign, every crash point of some small jobs, and exact replay."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from testbed.crons import cron
from testbed.frameworks import framework, retries, role
from testbed.simulator.campaign import Tally, crash_everywhere, run_seeds, strike_everywhere
from testbed.simulator.scenario import POD_FAULTS, REQUEST_FAULTS, WATCH_FAULTS, Incident, Scenario
from testbed.workflows import dag, from_file, pod, step, steps, workflow

SEEDS = 1200
FLAKY = [{"exit_code": 1, "seconds": 2}, {"seconds": 2}]
MAKE = pod("make", {"seconds": 2}, outputs=from_file())
MEMOIZED = MAKE | {"memoize": {"key": "k", "cache": {"configMap": {"name": "cache"}}}}
LOCKED = pod("locked", {"seconds": 2}, synchronization={"mutexes": [{"name": "m"}]})
PIPE = steps(step("a", "make"), step("b", text="{{steps.a.outputs.parameters.out}}"))
SMALL_JOBS = {
    "one task": [framework()],
    "a task that is retried": [framework(role(outcome=FLAKY, retryPolicy=retries(1)))],
    "a gang that is retried": [framework(role(tasks=2, outcome=FLAKY), retryPolicy=retries(1), service=True)],
    "an output": [workflow(PIPE, MAKE, podGC={"strategy": "OnPodCompletion"})],
    "a memoized output": [workflow(PIPE, MEMOIZED)],
    "a retried step and an exit handler": [
        workflow(pod("flaky", FLAKY, retryStrategy={"limit": 1}), onExit="say")
    ],
    "a daemon and a loop": [
        workflow(
            dag(step("a", "serve"), step("b", dependencies=["a"], withItems=[1, 2])),
            pod("serve", {"seconds": 1e9}, daemon=True),
            parallelism=2,
        )
    ],
    "a mutex": [workflow(LOCKED, name="one"), workflow(LOCKED, name="two")],
}
GANG = framework(
    role(tasks=2, outcome=[{"exit_code": 1, "seconds": 2, "pending_seconds": 1}, {}]), retryPolicy=retries(1)
)
APPROVAL = workflow(dag(step("a", "ask"), step("b", dependencies=["a"])), {"name": "ask", "suspend": {}})
TTL = {"ttlStrategy": {"secondsAfterCompletion": 20}}
ONE_RUN = {"stopStrategy": {"expression": "cronworkflow.succeeded >= 1"}}
BEHIND = {"lag": 1}


def unseen(what):
    """It happens as the controller dies."""
    return [Incident(each, "job", 1, 0.8) for each in (what, "kill")]


# Each incident meets its scenario at every point. A watch that is behind keeps jobs in their briefest states.
SWEEPS = [
    (Scenario(0, [GANG]), ("stop", "suspend", "delete", "recreate", "rescale")),
    (Scenario(0, [workflow(PIPE, MAKE)]), ("stop", "shut down", "suspend", "delete", "recreate", "erase")),
    (Scenario(0, [framework()], rates=BEHIND), ("stop", "suspend", "delete pod", "delete config map")),
    (Scenario(0, [framework(activeDeadlineSec=1)], rates=BEHIND), ("kill",)),
    (Scenario(0, [workflow(PIPE, MAKE)], {"taskResultTimeoutSec": 5}, {"no result": 1}), ("stop", "retry")),
    (Scenario(0, [workflow(dag(step("a")))], rates={"refuse pod": 1}), ("retry", "restart")),
    (Scenario(0, [workflow(dag(step("a", "fail")))]), ("retry", "restart", "resubmit")),
    (Scenario(0, [cron("@every 18s", concurrencyPolicy="Allow")], storm=40), ("overwrite", "set phase")),
    (Scenario(0, [cron("@every 9s", concurrencyPolicy="Forbid", **ONE_RUN)], storm=20), ("overwrite",) * 3),
    (Scenario(0, [framework()], {"objectLocalCacheCreationTimeoutSec": 3}, BEHIND), ("kill",) * 2),
    (Scenario(0, [framework()], rates=BEHIND, incidents=unseen("delete config map")), ("partition",)),
    (
        Scenario(0, [framework(role(tasks=3))], rates={"lag": 0.5}, incidents=unseen("delete pod")),
        ("partition",),
    ),
    (Scenario(0, [framework()], rates={"no room": 1}), ("stop",)),
    (Scenario(0, [workflow(steps(step("a")), **TTL)]), ("retry",)),
    (Scenario(0, [workflow(pod(), **TTL)], rates={"refuse pod": 1}), ("stop",)),
    (
        Scenario(0, SMALL_JOBS["a mutex"], {"parallelism": 1}, incidents=[Incident("stop", "two", 1, 1)]),
        ("stop",),
    ),
    (Scenario(0, [APPROVAL]), ("resume",) * 2),
    (Scenario(0, [framework()], rates=BEHIND), ("suspend",) * 8),
]


@pytest.fixture(scope="module")
def swept():
    tally = Tally()
    for scenario, incidents in SWEEPS:
        for what in incidents:
            for _, result in strike_everywhere(replace(scenario, seed=tally.runs), what):
                tally.count(tally.runs, result)
    return tally


@pytest.fixture(scope="module")
def tally():
    return run_seeds(range(SEEDS))


@pytest.mark.timeout(900)
def test_no_seed_breaks_a_guarantee(tally):
    assert tally.violations == {}


@pytest.mark.timeout(900)
def test_every_fault_strikes(tally):
    assert {*REQUEST_FAULTS, *WATCH_FAULTS, *POD_FAULTS, "deposed"} <= tally.injected.keys()


@pytest.mark.timeout(900)
def test_an_incident_at_any_point_breaks_no_guarantee(swept):
    assert swept.violations == {}


@pytest.mark.timeout(900)
def test_every_declared_edge_is_taken(tally, swept):
    assert set(tally.untaken) & set(swept.untaken) == set()


@pytest.mark.parametrize("name", SMALL_JOBS)
def test_a_crash_before_or_after_any_write_changes_nothing(name):
    runs = list(crash_everywhere(Scenario(0, SMALL_JOBS[name], storm=0, invisible=True)))
    assert len(runs) >= 12
    for scenario, result in runs:
        assert (result.injected["crash"], result.violation) == (1, None), scenario.crash_point


def test_a_seed_replays_exactly_in_any_process():
    code = (
        "import random, sys; from testbed.simulator.run import simulate; "
        "from testbed.simulator.scenario import draw; "
        "seeds = list(range(60)); random.shuffle(seeds); "
        "print(*sorted(f'{seed}:{simulate(draw(seed)).fingerprint}' for seed in seeds))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            text=True,
        ).split()
        for hash_seed in ("1", "2")
    )
    assert first == second
    assert len({each.partition(":")[2] for each in first}) == 60
