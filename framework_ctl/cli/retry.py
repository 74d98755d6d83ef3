"""`framework-ctl retry`: goes on with a job that failed or was cut off."""

import argparse
import asyncio
import sys
from functools import partial

from framework_ctl.cli import options
from framework_ctl.cli.errors import BadInput
from framework_ctl.cli.foreground import run_in_foreground
from framework_ctl.cli.jobs.places import Local, Place, key_of_job
from framework_ctl.cli.jobs.retrying import require_retryable, retry
from framework_ctl.cli.jobs.session import Session, Settings
from framework_ctl.cli.jobs.view import JobView
from framework_ctl.cli.outcome import report_done
from framework_ctl.cli.reaching import in_place, wait_for


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=options.NAME_HELP)
    options.add_waiting(parser)
    options.add_output(parser)
    options.add_settings(parser)
    options.add_place(parser)


def run(args: argparse.Namespace) -> int:
    """On this machine it runs the job as `run` does, unless a process is still at work on the job's run."""
    if options.on_cluster(args):
        return in_place(args, _hand_over)
    place = Local(options.state_dir(args), args.namespace or "default")
    require_retryable(job := asyncio.run(place.find(args.name)))
    if job.attended or not (earlier := place.folder.run_of(key_of_job(job))):
        if args.config or args.runtime:
            raise BadInput(f"another process will run {job.title}, with the settings that it has")
        args.watch = True
        return in_place(args, _hand_over)
    settings = options.settings(args, Settings.of(earlier))
    return run_in_foreground(args, settings, partial(_take_up, job), key_of_job(job))


async def _take_up(job: JobView, session: Session) -> None:
    print(f"Retrying {job.title} {Local.label}.", file=sys.stderr)
    if others := [each.title for each in session.unfinished() if each.uid != job.uid]:
        print(f"These were cut off with it, and go on too: {', '.join(others)}", file=sys.stderr)
    await session.retry(job)


async def _hand_over(args: argparse.Namespace, place: Place) -> int:
    job = await place.act(await place.find(args.name), retry)
    report_done(args, place, [job], "retried")
    return await wait_for(args, place, [job], shown=args.watch) if args.wait or args.watch else 0
