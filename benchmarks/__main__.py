"""Runs each row with each contender in turn, each time on a fresh control plane, and prints medians.

In brackets is each figure's ratio to ours: above 1, ours is better.
"""

import argparse
import json
import sys
import traceback
from pathlib import Path

from benchmarks.contenders import ABOUT, CONTENDERS
from benchmarks.measure import FIGURES, Figures, measure
from benchmarks.node import measure_on_node
from benchmarks.report import table
from benchmarks.rows import ROWS, Row
from testbed.peers import PeerMissing, peer_path


def _arguments() -> argparse.Namespace:
    rows = (f"  {name:<23}{row.title}{' (only when named)' * row.long}" for name, row in ROWS.items())
    contenders, figures = (
        (f"  {name:<23}{text}" for name, text in each.items()) for each in (ABOUT, FIGURES)
    )
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["rows:", *rows, "", "contenders:", *contenders, "", "figures:", *figures]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", metavar="ROW")
    parser.add_argument("--only", action="append", choices=CONTENDERS, help="a contender; may be repeated")
    parser.add_argument("--defaults", action="store_true", help="also run each peer with its own defaults")
    parser.add_argument("--runs", type=int, default=3, help="runs of each (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="shrink the work by this factor, for a trial")
    parser.add_argument("--timeout", type=float, default=1800, help="seconds for one run (default: 1800)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every run's figures here")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"no row is named {unknown[0]}; choose from {', '.join(ROWS)}")
    if not 0 < arguments.scale <= 1 or arguments.runs < 1:
        parser.error("--scale must be above 0 and at most 1, and --runs at least 1")
    return arguments


def _contenders(row: Row, arguments: argparse.Namespace) -> list[str]:
    chosen = []
    for name, contender in CONTENDERS.items():
        wanted = name in arguments.only if arguments.only else arguments.defaults or name in row.contenders
        if wanted and name.removesuffix("-defaults") in row.contenders:
            try:
                if contender.program:
                    peer_path(contender.program)
                if contender.executor and row.node:
                    peer_path(contender.executor)
                chosen.append(name)
            except PeerMissing as missing:
                print(f"skipping {name}: {missing}", file=sys.stderr)
    return chosen


def main() -> int:
    arguments = _arguments()
    results: dict[str, dict[str, list[Figures]]] = {}
    failed = False
    for row_name in arguments.rows or [name for name, row in ROWS.items() if not row.long]:
        row = ROWS[row_name].scaled(arguments.scale)
        runs = results[row_name] = {name: [] for name in _contenders(row, arguments)}
        # Contenders take turns, so that a noisy spell of the machine falls on all of them.
        for name in [*runs] * arguments.runs:
            try:
                runs[name].append(
                    measure_on_node(row_name, arguments.scale, name, arguments.timeout)
                    if row.node
                    else measure(row, CONTENDERS[name], arguments.timeout)
                )
                print(f"{row_name} {name}: {runs[name][-1]['seconds']:.2f} s", file=sys.stderr)
            except Exception:
                failed = True
                print(f"{row_name} {name} failed:\n{traceback.format_exc()}", file=sys.stderr)
        title = row.title + (f", with sizes × {arguments.scale}" if arguments.scale != 1 else "")
        print(table(title, runs), end="\n\n", flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=2))
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
