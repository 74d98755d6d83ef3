"""`framework-ctl list`: one line for each job."""

import argparse
import sys
import time

from framework_ctl.api.errors import InvalidObject
from framework_ctl.api.times import seconds
from framework_ctl.cli import options
from framework_ctl.cli.errors import Refused, printable
from framework_ctl.cli.jobs.explanation import duration, elapsed
from framework_ctl.cli.jobs.places import KIND_WORDS, Place
from framework_ctl.cli.jobs.view import JobView
from framework_ctl.cli.printing import FOR_PROGRAMS, print_objects
from framework_ctl.cli.reaching import in_place, say_where
from framework_ctl.cli.tree import remark

_HEADINGS = ["NAMESPACE", "NAME", "STATUS", "PROGRESS", "AGE", "DURATION", "MESSAGE"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=KIND_WORDS, metavar="KIND", help="frameworks or workflows")
    parser.add_argument("-A", "--all-namespaces", action="store_true", help="of every namespace")
    options.add_selector(parser)
    options.add_output(parser, "wide")
    options.add_place(parser)


def run(args: argparse.Namespace) -> int:
    return in_place(args, _list)


async def _list(args: argparse.Namespace, place: Place) -> int:
    kinds = [KIND_WORDS[args.kind]] if args.kind else list(dict.fromkeys(KIND_WORDS.values()))
    unreadable: list[str] = []
    place.on_unreadable = unreadable.append
    jobs = await place.jobs(args.selector, kinds, everywhere=args.all_namespaces)
    if jobs or not unreadable:
        _print(args, place, jobs)
    if unreadable:
        sys.stdout.flush()
        print(*map(printable, unreadable), sep="\n", file=sys.stderr)
        raise Refused(f"{len(unreadable)} job(s) could not be read")
    return 0


def _print(args: argparse.Namespace, place: Place, jobs: list[JobView]) -> None:
    if args.output in FOR_PROGRAMS:
        print_objects(jobs, args.output, as_list=True)
        return
    if args.all_namespaces:
        print(f"In all namespaces {place.label}:", file=sys.stderr)
    else:
        say_where(place)
    if not jobs:
        print(
            "No jobs." + ("" if options.on_cluster(args) else " --cluster lists a cluster's."),
            file=sys.stderr,
        )
        return
    columns = slice(0 if args.all_namespaces else 1, None if args.output == "wide" else -1)
    table = [row[columns] for row in (_HEADINGS, *map(_cells, jobs))]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("   ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def _cells(job: JobView) -> list[str]:
    age = duration(time.time() - seconds(job.raw["metadata"]["creationTimestamp"]))
    try:
        head, progress = job.head, "{}/{}".format(*job.progress)
    except InvalidObject as error:
        return [job.namespace, job.title, "Unreadable", "", age, "", printable(str(error)[:300])]
    return [job.namespace, job.title, printable(head.phase), progress, age, elapsed(head), remark(head)]
