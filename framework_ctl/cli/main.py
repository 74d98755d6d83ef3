"""The `framework-ctl` command."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import NoReturn
lazy from importlib.metadata import version

from framework_ctl.api.errors import ApiError, InvalidObject
from framework_ctl.cli import streams
from framework_ctl.cli.errors import BadFiles, BadInput, Refused, printable
from framework_ctl.local.errors import LocalError
lazy from framework_ctl.cli.completion import complete

PROGRAM = "framework-ctl"

# Each is the module of that name in this package, with `configure(parser)` and `run(args) -> int`.
# Only the one that was asked for is imported.
COMMANDS = {
    "run": "Run jobs on this machine, with no cluster",
    "submit": "Start jobs and leave them running",
    "list": "List jobs",
    "get": "Show a job's tasks or steps",
    "watch": "Follow a job until it ends",
    "logs": "Print a job's output",
    "explain": "Say why a job waits, or why it failed",
    "report": "Write an HTML page with a job's graph, timeline and outputs",
    "stop": "Stop jobs, and let exit handlers run",
    "terminate": "Stop jobs, with no exit handlers",
    "suspend": "Pause jobs",
    "resume": "Let suspended or unstarted jobs go on",
    "retry": "Go on with a job that failed or was cut off",
    "scale": "Change how many tasks a Framework's roles have",
    "delete": "Delete jobs, with their pods and logs",
    "lint": "Check files without running them",
    "install": "Install the controller in a cluster",
    "controller": "Run the controller against a cluster",
    "barrier": "In a pod, wait until all tasks of its Framework have addresses",
    "diagram": "Print the state machines",
    "completion": "Print a shell's completion script",
}
# The commands that share a module. It finds which was asked for in `args.command`.
_SHARED = dict.fromkeys(("stop", "terminate", "suspend", "resume", "delete"), "control")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message} (see '{self.prog} --help')")


def program() -> NoReturn:
    """`main`, in a process of its own."""
    streams.prepare()
    # A short command is mostly imports, which leave no garbage to look for.
    gc.set_threshold(200_000, 20, 50)
    code: int | None = None

    # Registered first, so it runs after threads have ended and after our libraries' exit handlers.
    @atexit.register
    def leave() -> None:
        """Spares the interpreter from taking every module apart, which is a twentieth of a short run."""
        if code is not None:
            with suppress(OSError):  # Only a command that has failed leaves output unflushed.
                for stream in (sys.stdout, sys.stderr):
                    stream.flush()
                os._exit(code)

    sys.exit(code := main())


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
        return 141
    except (ApiError, LocalError, OSError, Refused) as error:
        return _fail(error, 1)
    except KeyboardInterrupt:
        return 130


def _fail(error: Exception, code: int) -> int:
    print(f"{PROGRAM}: error: {printable(str(error))}", file=sys.stderr)
    return code


def configure_command(name: str, parser: argparse.ArgumentParser) -> ModuleType:
    command = import_module(f"framework_ctl.cli.{_SHARED.get(name, name)}")
    parser.set_defaults(command=name)
    command.configure(parser)
    return command


def _dispatch(argv: list[str]) -> int:
    if "_ARGCOMPLETE" in os.environ:
        complete()
    if argv and argv[0] in COMMANDS:
        parser = _Parser(prog=f"{PROGRAM} {argv[0]}", description=COMMANDS[argv[0]])
        command = configure_command(argv[0], parser)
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
    print(PROGRAM, version(PROGRAM), flush=True)
    return 0
