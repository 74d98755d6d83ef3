"""`framework-ctl scale`: changes how many tasks a Framework's roles have."""

import argparse
from functools import partial

from framework_ctl.cli import options
from framework_ctl.cli.jobs.actions import scale
from framework_ctl.cli.jobs.places import Place
from framework_ctl.cli.outcome import report_done
from framework_ctl.cli.reaching import in_place


def _count(text: str) -> tuple[str, int]:
    role, number = options.assignment(text)
    if not number.isdecimal():
        raise argparse.ArgumentTypeError(f"{number!r} is not a number of tasks")
    return role, int(number)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=options.NAME_HELP)
    parser.add_argument("counts", nargs="+", type=_count, metavar="ROLE=COUNT", help="such as worker=8")
    options.add_output(parser)
    options.add_place(parser)


def run(args: argparse.Namespace) -> int:
    return in_place(args, _scale)


async def _scale(args: argparse.Namespace, place: Place) -> int:
    job = await place.act(await place.find(args.name), partial(scale, counts=dict(args.counts)))
    report_done(args, place, [job], "scaled")
    return 0
