"""`framework-ctl run`: runs jobs on this machine, and shows them until they end."""

import argparse

from framework_ctl.cli import options
from framework_ctl.cli.foreground import run_in_foreground
from framework_ctl.cli.manifests import load


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a file, a folder, or - for standard input")
    options.add_overrides(parser)
    options.add_output(parser)
    options.add_settings(parser)
    options.add_place(parser, cluster=False)


def run(args: argparse.Namespace) -> int:
    settings = options.settings(args)
    bundle = options.bundle(args, load(args.files))
    return run_in_foreground(args, settings, lambda session: session.create(bundle))
