"""The `framework-ctl` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from framework_ctl.api.errors import ApiError, InvalidObject
from framework_ctl.cli.errors import BadFiles, BadInput, printable

PROGRAM = "framework-ctl"

# Each is the module of that name in this package, with `configure(parser)` and `run(args) -> int`.
# Only the one that was asked for is imported.
COMMANDS = {
    "run": "Run jobs on this machine, with no cluster",
    "lint": "Check files without running them",
    "install": "Install the resource definitions in a cluster",
    "controller": "Run the controller against a cluster",
    "diagram": "Print the state machines",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message} (see '{self.prog} --help')")


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 for success, 1 for a job or request that failed, and 2 for bad input."""
    try:
        return _dispatch(sys.argv[1:] if argv is None else list(argv))
    except BadFiles as error:
        print(error, file=sys.stderr)
        return 2
    except (BadInput, InvalidObject) as error:
        return _fail(error, 2)
    except BrokenPipeError:
        # The reader has gone, so Python's last flush must not find the pipe either.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ApiError, OSError) as error:
        return _fail(error, 1)
    except KeyboardInterrupt:
        return 130


def _fail(error: Exception, code: int) -> int:
    print(f"{PROGRAM}: error: {printable(str(error))}", file=sys.stderr)
    return code


def _dispatch(argv: list[str]) -> int:
    if argv and argv[0] in COMMANDS:
        command = import_module(f"framework_ctl.cli.{argv[0]}")
        parser = _Parser(prog=f"{PROGRAM} {argv[0]}", description=COMMANDS[argv[0]])
        command.configure(parser)
        code: int = command.run(parser.parse_intermixed_args(argv[1:]))
        sys.stdout.flush()
        return code

    parser = _Parser(prog=PROGRAM, description="Runs multi-role jobs and pipelines.")
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    if not parser.parse_args(argv).version:
        parser.print_help(sys.stderr)
        return 2
    from importlib.metadata import version

    print(PROGRAM, version(PROGRAM))
    return 0
