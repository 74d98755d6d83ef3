"""`framework-ctl watch`: shows jobs until they end."""

import argparse

from framework_ctl.cli import options
from framework_ctl.cli.jobs.places import Place
from framework_ctl.cli.reaching import add_names, chosen, in_place, say_where, wait_for


def configure(parser: argparse.ArgumentParser) -> None:
    add_names(parser, "*")
    options.add_selector(parser)
    options.add_output(parser)
    options.add_place(parser)


def run(args: argparse.Namespace) -> int:
    return in_place(args, _watch)


async def _watch(args: argparse.Namespace, place: Place) -> int:
    jobs = await chosen(args, place)
    say_where(place)
    return await wait_for(args, place, jobs, shown=True)
