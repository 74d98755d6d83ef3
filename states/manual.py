"""Draws the machines and the retry decision as Markdown and Mermaid."""

from collections.abc import Iterable, Sequence

from states.cron import CRON
from states.framework import FRAMEWORK
from states.lifecycle import ACTIONS, Actor, Lifecycle
from states.node import NODE
from states.retry import RULES
from states.workflow import GROUP, WORKFLOW

MACHINES = {machine.name: machine for machine in (FRAMEWORK, NODE, WORKFLOW, GROUP, CRON)}

_INTRODUCTION = """\
# State machines

<!-- Generated from states/ by `make generate`. -->

Every change of state is one of the edges below. One status write may cover several edges. A side effect runs
only when a **stored** state permits it, so a controller that dies at any moment goes on from what is stored.
An edge is taken by the controller, by one of its timers, or by a client that rewrites the status itself."""


def mermaid(machine: Lifecycle) -> str:
    labels: dict[tuple[str, str], list[str]] = {}
    for edge in machine.edges:
        label = edge.trigger if edge.actor == Actor.CONTROLLER else f"{edge.trigger} ({edge.actor})"
        for source in edge.sources:
            labels.setdefault((source, edge.dest), []).append(label)
    lines = [f"    {source} --> {dest}: {', '.join(names)}" for (source, dest), names in labels.items()]
    return "\n".join(["stateDiagram-v2", f"    [*] --> {next(iter(machine.states))}", *lines])


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *rows])


def _section(machine: Lifecycle) -> list[str]:
    states = [(state.name, state.meaning, ", ".join(state.permits)) for state in machine.states.values()]
    edges = [
        (", ".join(edge.sources), f"`{edge.trigger}`", edge.dest, edge.guard, edge.actor)
        for edge in machine.edges
    ]
    return [
        f"## The {machine.name} machine",
        machine.summary,
        f"```mermaid\n{mermaid(machine)}\n```",
        table(("State", "Meaning", "Permits"), states),
        table(("From", "Trigger", "To", "Guard", "Taken by"), edges),
    ]


def manual() -> str:
    rules = [
        (rule.name, rule.words, "yes", rule.delay_words, "yes" if rule.accountable else "no")
        if rule.delay
        else (rule.name, rule.words, "no", "", "")
        for rule in RULES
    ]
    return "\n\n".join(
        [
            _INTRODUCTION,
            *(part for machine in MACHINES.values() for part in _section(machine)),
            "## Effects",
            table(("Effect", "What it does"), ACTIONS.items()),
            "## The retry decision",
            "A Framework's `retryPolicy`, a task's, and a Workflow's `retryStrategy` all feed this table. "
            "The first rule that applies decides.",
            table(("Rule", "Applies when", "Retry", "Delay", "Counts toward the limit"), rules),
        ]
    )
