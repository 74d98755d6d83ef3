from pathlib import Path
from types import SimpleNamespace

import pytest

from states.attempt import AttemptState, AttemptTrigger
from states.lifecycle import IllegalMove
from states.manual import MACHINES, manual
from states.node import NODE
from states.retry import MAX_DELAY, Backoff, Ending, Policy, Result, decide

FAILURES = frozenset([Result.FAILED])


def test_the_manual_is_current():
    page = Path(__file__).parents[2] / "docs" / "statemachine.md"
    assert page.read_text() == manual() + "\n", "run `make generate`"


@pytest.mark.parametrize("machine", MACHINES.values(), ids=MACHINES)
def test_every_state_can_be_reached(machine):
    reached = {next(iter(machine.states))}
    for _ in machine.states:
        reached |= {edge.dest for edge in machine.edges if reached.intersection(edge.sources)}
    assert reached == set(machine.states)


def test_an_illegal_move_names_the_object_its_state_and_the_trigger():
    task = SimpleNamespace(state=AttemptState.COMPLETED)
    with pytest.raises(IllegalMove, match="node job-a-0: no edge 'retry' from state Completed"):
        NODE.fire(task, AttemptTrigger.RETRY, "job-a-0")
    assert task.state == AttemptState.COMPLETED


@pytest.mark.parametrize(
    ("policy", "ending", "rule", "delay"),
    [
        (Policy(FAILURES, None, True), Ending(Result.FAILED, 0, stopped=True, transient=True), "stopped", 0),
        (
            Policy(FAILURES, 0, True, conflict_delay=(10, 20)),
            Ending(Result.FAILED, 0, draw=0.5, transient=True, conflict=True),
            "conflict",
            15,
        ),
        (Policy(FAILURES, 0, True), Ending(Result.FAILED, 0, transient=True), "transient", 0),
        (Policy(FAILURES, 9, True), Ending(Result.FAILED, 0, permanent=True), "permanent", 0),
        (Policy(FAILURES, 9), Ending(Result.ERROR, 0), "not-covered", 0),
        (Policy(FAILURES, 2), Ending(Result.FAILED, 2), "limit", 0),
        (
            Policy(FAILURES, 9, backoff=Backoff(10), max_duration=100),
            Ending(Result.FAILED, 0, 95),
            "max-duration",
            0,
        ),
        (Policy(FAILURES, 9), Ending(Result.FAILED, 0, vetoed=True), "expression", 0),
        (Policy(FAILURES, 9, backoff=Backoff(10, 2)), Ending(Result.FAILED, 3), "retry", 80),
        (
            Policy(FAILURES, 9, backoff=Backoff(10, 2, 30, 0.5)),
            Ending(Result.FAILED, 3, draw=0.5),
            "retry",
            22.5,
        ),
        (Policy(FAILURES, None, backoff=Backoff(10, 2)), Ending(Result.FAILED, 10**6), "retry", MAX_DELAY),
    ],
)
def test_the_retry_decision(policy, ending, rule, delay):
    decision = decide(policy, ending)
    assert (decision.rule.name, decision.delay) == (rule, delay)
    assert decision.retry == (rule in ("conflict", "transient", "retry"))
