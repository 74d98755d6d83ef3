"""`framework-ctl get`: shows jobs as trees."""

import argparse
import sys
from functools import partial

from framework_ctl.cli import options
from framework_ctl.cli.errors import printable
from framework_ctl.cli.jobs.explanation import waiting_for_user
from framework_ctl.cli.jobs.places import Place
from framework_ctl.cli.printing import FOR_PROGRAMS, print_objects
from framework_ctl.cli.reaching import add_names, chosen, in_place, say_where
from framework_ctl.cli.tree import draw
lazy from framework_ctl.cli.live import console_on, styled

_HEIGHT = 200


def configure(parser: argparse.ArgumentParser) -> None:
    add_names(parser, "*")
    parser.add_argument("-a", "--all", action="store_true", help="show every row, and fold nothing")
    options.add_selector(parser)
    options.add_output(parser, "wide")
    options.add_place(parser)


def run(args: argparse.Namespace) -> int:
    return in_place(args, _get)


async def _get(args: argparse.Namespace, place: Place) -> int:
    jobs = await chosen(args, place)
    if args.output in FOR_PROGRAMS:
        print_objects(jobs, args.output, as_list=bool(args.selector))
        return 0
    say_where(place)
    for job in jobs:
        lines = draw(job, None if args.all else _HEIGHT, wide=args.output == "wide")
        if sys.stdout.isatty():
            console_on(sys.stdout).print(styled(lines))
        else:
            print("\n".join("".join(text for text, _ in line) for line in lines), flush=True)
        if advice := waiting_for_user(job, partial(options.hint, args)):
            print(printable(advice), file=sys.stderr)
    return 0
