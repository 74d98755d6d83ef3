"""Leads from a command's arguments to its place and its jobs."""

import argparse
import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from framework_ctl.cli import options
from framework_ctl.cli.errors import BadInput
from framework_ctl.cli.jobs.following import follow
from framework_ctl.cli.jobs.places import KIND_WORDS, Local, Place, Remote
from framework_ctl.cli.jobs.view import JobView
from framework_ctl.cli.outcome import conclude
from framework_ctl.cli.screen import open_screen
from framework_ctl.local.tasks import task_group
lazy from framework_ctl.cluster.kubernetes import connect


@asynccontextmanager
async def _open_place(args: argparse.Namespace) -> AsyncIterator[Place]:
    if not options.on_cluster(args):
        settings = options.settings(args) if args.command == "submit" else None
        yield Local(options.state_dir(args), args.namespace or "default", settings)
        return
    async with connect(args.kubeconfig, args.context) as cluster:
        yield Remote(cluster, cluster.server, args.namespace or cluster.namespace)


def in_place(args: argparse.Namespace, work: Callable[[argparse.Namespace, Place], Awaitable[int]]) -> int:
    async def there() -> int:
        async with _open_place(args) as place:
            return await work(args, place)

    return asyncio.run(there())


def add_names(parser: argparse.ArgumentParser, count: str = "+") -> None:
    parser.add_argument("names", nargs=count, metavar="NAME", help=options.NAME_HELP)


async def chosen(args: argparse.Namespace, place: Place) -> list[JobView]:
    """By their names, which a kind may precede as in kubectl, or by `-l`. All must exist."""
    names, selector = args.names, getattr(args, "selector", "")
    if selector and set(names) <= KIND_WORDS.keys():
        return await (place.jobs(selector, [KIND_WORDS[names[0]]]) if names else place.jobs(selector))
    if bool(names) == bool(selector):
        raise BadInput("name the jobs, or choose them with -l, but not both")
    if len(names) > 1 and names[0] in KIND_WORDS:
        names = [f"{names[0]}/{name}" for name in names[1:]]
    jobs = [await place.find(name) for name in names]
    return list({job.uid: job for job in jobs}.values())


def say_where(place: Place) -> None:
    print(f"In the namespace {place.namespace} {place.label}:", file=sys.stderr, flush=True)


async def wait_for(args: argparse.Namespace, place: Place, jobs: Sequence[JobView], *, shown: bool) -> int:
    """Returns 0 if all succeed. Ctrl-C ends the waiting, and leaves the jobs alone."""
    async with AsyncExitStack() as stack:
        clusters = [stack.enter_context(place.open(job)) for job in jobs]
        async with open_screen(partial(options.hint, args), brief=not shown) as screen, task_group() as tasks:
            endings = [
                tasks.create_task(follow(cluster, job, screen.changed, partial(place.attends, job)))
                for cluster, job in zip(clusters, jobs, strict=True)
            ]
        return await conclude(
            args, [(cluster, end.result()) for cluster, end in zip(clusters, endings, strict=True)]
        )
