"""`framework-ctl logs`: prints what a job's containers have printed."""

import argparse
import re
import sys
from functools import partial

from framework_ctl.api.parsing import suggest
from framework_ctl.cli import options
from framework_ctl.cli.errors import Refused, printable
from framework_ctl.cli.jobs import output
from framework_ctl.cli.jobs.following import follow
from framework_ctl.cli.jobs.places import Place
from framework_ctl.cli.jobs.view import JobView
from framework_ctl.cli.reaching import in_place, say_where
from framework_ctl.cli.screen import output_text
from framework_ctl.cluster.protocol import Cluster


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=options.NAME_HELP)
    parser.add_argument("parts", nargs="*", metavar="PART", help="only this role, task, step or pod")
    parser.add_argument("-f", "--follow", action="store_true", help="go on until the job ends")
    parser.add_argument("-c", "--container", help="only containers of this name")
    parser.add_argument(
        "--tail", type=int, default=-1, metavar="N", help="only each container's last N lines"
    )
    parser.add_argument(
        "--raw", action="store_true", help="the lines as they are: no prefix, nothing escaped"
    )
    options.add_place(parser)


def run(args: argparse.Namespace) -> int:
    return in_place(args, _logs)


def _is_wanted(args: argparse.Namespace, job: JobView, source: output.Source) -> bool:
    title = job.pod_title(source.pod)
    return args.container in (None, source.container) and (
        not args.parts
        or source.pod["metadata"]["name"] in args.parts
        or any(re.search(rf"(^|\.){re.escape(part)}($|[(.]|-\d+$)", title) for part in args.parts)
    )


async def _logs(args: argparse.Namespace, place: Place) -> int:
    job = await place.find(args.name)
    say_where(place)
    shown = 0
    others: set[str] = set()

    async def show(cluster: Cluster, source: output.Source, *, following: bool) -> None:
        nonlocal shown
        if not _is_wanted(args, job, source):
            others.update([source.container, *re.findall(r"[^.()]+", job.pod_title(source.pod))])
            return
        shown += 1
        title = printable(output.source_title(job, *source)[:100])
        async for line in output.lines(
            cluster, source, follow=following, tail=None if args.tail < 0 else args.tail
        ):
            sys.stdout.buffer.write((line if args.raw else f"{title} | {output_text(line)}".encode()) + b"\n")
            if following:
                sys.stdout.buffer.flush()

    with place.open(job) as cluster:
        if args.follow and not job.finished:
            end = follow(cluster, job, lambda _: None, partial(place.attends, job))
            await output.read_all(cluster, job, partial(show, cluster, following=True), end)
        else:
            for source in await output.sources(cluster, job):
                await show(cluster, source, following=False)
    if not shown and (args.parts or args.container):
        asked = [*args.parts, *filter(None, [args.container])]
        hint = "".join(suggest(name, sorted(others)) for name in asked if name not in others)
        raise Refused(f"no container of {job.title} that has started goes by that name{hint}")
    if not shown:
        print(f"{job.title} has no pod whose output can be read.", file=sys.stderr)
    return 0
