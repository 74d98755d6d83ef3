"""`framework-ctl report`: writes one HTML page about a job."""

import argparse
import sys
from pathlib import Path

from framework_ctl.cli import options
from framework_ctl.cli.errors import printable
from framework_ctl.cli.jobs.places import Place
from framework_ctl.cli.reaching import in_place
from framework_ctl.cli.reporting.page import page


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=options.NAME_HELP)
    parser.add_argument("--file", metavar="FILE", help="default: NAME.html; - is standard output")
    options.add_place(parser)


def run(args: argparse.Namespace) -> int:
    return in_place(args, _report)


async def _report(args: argparse.Namespace, place: Place) -> int:
    job = await place.find(args.name)
    with place.open(job) as cluster:
        content = (await page(cluster, job, place.label)).encode()
    if args.file == "-":
        sys.stdout.buffer.write(content)
    else:
        (file := Path(args.file or f"{job.name}.html")).write_bytes(content)
        print(printable(f"The report on {job.title} {place.label} is in {file}"))
    return 0
