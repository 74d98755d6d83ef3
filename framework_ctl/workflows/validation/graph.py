"""Dependencies between a DAG's tasks, or a container set's containers."""

from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from framework_ctl.api.errors import Path
from framework_ctl.api.parsing import suggest
from framework_ctl.workflows.validation.report import Report

_SHOWN = 12


def check_graph(report: Report, needs: Mapping[str, Collection[str]], paths: Mapping[str, Path]) -> list[str]:
    """Reports unknown dependencies and cycles. Gives the names, each after all that it needs, or nothing."""
    for name, needed in needs.items():
        for other in needed:
            if other not in needs:
                report.error(paths[name], f"depends on {other!r}, which doesn't exist{suggest(other, needs)}")
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle: list[str] = error.args[1]
        shown = cycle if len(cycle) <= _SHOWN else [*cycle[: _SHOWN - 2], "...", cycle[-1]]
        report.error(paths[cycle[0]], f"dependency cycle: {' -> '.join(shown)}")
        return []


def ancestry(
    needs: Mapping[str, Collection[str]], order: Sequence[str], pairs: Sequence[tuple[str, str]]
) -> list[bool]:
    """For each pair, whether the first depends on the second through any chain.

    One pass over the edges carries a bit for each name that is asked about.
    """
    bits = {name: bit for bit, name in enumerate(dict.fromkeys(ancestor for _, ancestor in pairs))}
    reach: dict[str, int] = {}
    for name in order:
        mask = 1 << bits[name] if name in bits else 0
        for other in needs.get(name, ()):
            mask |= reach[other]
        reach[name] = mask
    return [name != ancestor and bool(reach[name] >> bits[ancestor] & 1) for name, ancestor in pairs]
