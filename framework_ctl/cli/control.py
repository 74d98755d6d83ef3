"""`framework-ctl stop`, `terminate`, `suspend`, `resume` and `delete`."""

import argparse
import sys
from functools import partial

from framework_ctl.cli import options
from framework_ctl.cli.errors import Refused, printable
from framework_ctl.cli.jobs import actions
from framework_ctl.cli.jobs.places import Action, Place
from framework_ctl.cli.outcome import report_done
from framework_ctl.cli.reaching import add_names, chosen, in_place

_ACTIONS: dict[str, tuple[Action, str]] = {
    "stop": (actions.stop, "told to stop"),
    "terminate": (actions.terminate, "told to terminate"),
    "suspend": (actions.suspend, "suspended"),
    "resume": (actions.resume, "resumed"),
    "delete": (actions.delete, "deleted"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_names(parser, "*")
    if parser.prog.endswith(" resume"):
        options.add_parameters(parser, "supply an output of the suspended steps")
    options.add_selector(parser)
    options.add_output(parser)
    options.add_place(parser)


def run(args: argparse.Namespace) -> int:
    return in_place(args, _control)


async def _control(args: argparse.Namespace, place: Place) -> int:
    """A job that refuses does not spare the others, and is no failure if only a selector chose it."""
    action, done = _ACTIONS[args.command]
    if args.command == "resume":
        action = partial(actions.resume, values=dict(args.parameter))
    jobs, changed = await chosen(args, place), []
    if not jobs:
        print(f"No job in the namespace {place.namespace} {place.label} has these labels.", file=sys.stderr)
    try:
        for job in jobs:
            try:
                changed.append(await place.act(job, action))
            except Refused as error:
                print(printable(str(error)), file=sys.stderr)
    finally:
        report_done(args, place, changed, done)
    return 0 if len(changed) == len(jobs) or args.selector else 1
