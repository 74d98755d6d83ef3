"""`framework-ctl diagram`: prints the state machines."""

import argparse

from states.manual import MACHINES, manual, mermaid


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "machine",
        nargs="?",
        choices=MACHINES,
        help="print only this machine's Mermaid diagram; default: all diagrams and tables, as Markdown",
    )


def run(args: argparse.Namespace) -> int:
    print(mermaid(MACHINES[args.machine]) if args.machine else manual())
    return 0
