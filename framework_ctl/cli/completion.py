"""`framework-ctl completion`: completes commands, options, files and the names of local jobs."""

import argparse
import os
from typing import Any, cast

import argcomplete
from argcomplete.completers import FilesCompleter

from framework_ctl.cli import options
from framework_ctl.cli.jobs.view import KINDS
from framework_ctl.cli.main import COMMANDS, PROGRAM, configure_command
from framework_ctl.local.folder import StateFolder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shell", choices=("bash", "zsh", "fish"), help="use: source <(framework-ctl completion bash)"
    )


def run(args: argparse.Namespace) -> int:
    print(argcomplete.shellcode([PROGRAM], use_defaults=False, shell=args.shell))
    return 0


def _values(prefix: str, action: argparse.Action, parsed_args: argparse.Namespace, **_: object) -> list[str]:
    """A key press never contacts a cluster."""
    if action.metavar in ("FILE", "DIR"):
        return list(FilesCompleter()(prefix))
    if action.help != options.NAME_HELP or options.on_cluster(parsed_args):
        return []
    folder, namespace = StateFolder(options.state_dir(parsed_args)), parsed_args.namespace or "default"
    jobs = [job for kind in KINDS.values() for job in folder.jobs(kind, namespace)]
    return [f"{job.resource.kind.lower()}/{job.name}" if "/" in prefix else job.name for job in jobs]


def complete() -> None:
    """Answers the shell, and ends the process."""
    parser = argparse.ArgumentParser(prog=PROGRAM)
    commands, typed = parser.add_subparsers(), os.environ.get("COMP_LINE", "").split()[1:2]
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if name in typed:
            configure_command(name, command)
    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=cast(Any, _values))
