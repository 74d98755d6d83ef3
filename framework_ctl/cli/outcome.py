"""What is said before jobs start on this machine, and after jobs end."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial

from framework_ctl.cli import options
from framework_ctl.cli.errors import printable
from framework_ctl.cli.jobs.explanation import failure, waiting_for_user
from framework_ctl.cli.jobs.view import FAILURES, JobView
from framework_ctl.cli.printing import print_objects
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.local.runtimes.choice import ENGINES
lazy from framework_ctl.cli.jobs.places import Place


def runtime_note(runtime: str) -> str:
    if runtime in ENGINES:
        return f"Containers run their images with {runtime.title()}."
    how = "in a sandbox" if runtime == "sandbox" else "with no sandbox and all of your rights"
    return f"The image is not used: commands run with this machine's programs, {how}."


def report_done(args: argparse.Namespace, place: Place, jobs: Sequence[JobView], done: str) -> None:
    """Says what was done, and where. A command that waits prints its objects at the end instead."""
    for job in jobs:
        print(f"{job.title} {done} {place.label}", file=sys.stderr if args.output else sys.stdout, flush=True)
        if advice := not job.attended and waiting_for_user(job, partial(options.hint, args)):
            print(printable(advice), file=sys.stderr)
    if args.output and not (getattr(args, "wait", False) or getattr(args, "watch", False)):
        print_objects(jobs, args.output)


async def conclude(args: argparse.Namespace, ended: Sequence[tuple[Cluster, JobView]]) -> int:
    """Prints what `-o` asks for, and each failure's cause. Returns the exit code."""
    if args.output:
        print_objects([job for _, job in ended], args.output)
        sys.stdout.flush()
    for cluster, job in ended:
        if job.phase in FAILURES:
            heading = f"{job.title} failed. To try again: {options.hint(args, 'retry', job)}"
            for line in ("", heading, *await failure(cluster, job)):
                print(printable(line), file=sys.stderr)
    return 0 if all(job.phase == "Succeeded" for _, job in ended) else 1
