"""`framework-ctl explain`: says why a job waits, or why it failed."""

import argparse
from functools import partial

from framework_ctl.cli import options
from framework_ctl.cli.errors import printable
from framework_ctl.cli.jobs.explanation import explain
from framework_ctl.cli.jobs.places import Place
from framework_ctl.cli.reaching import add_names, chosen, in_place, say_where


def configure(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    options.add_place(parser)


def run(args: argparse.Namespace) -> int:
    return in_place(args, _explain)


async def _explain(args: argparse.Namespace, place: Place) -> int:
    jobs = await chosen(args, place)
    say_where(place)
    for job in jobs:
        with place.open(job) as cluster:
            print("\n".join(map(printable, await explain(cluster, job, partial(options.hint, args)))))
    return 0
