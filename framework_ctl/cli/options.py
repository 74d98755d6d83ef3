"""The arguments that several job commands share."""

import argparse
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from framework_ctl.api.labels import parse_selector
from framework_ctl.cli.errors import BadInput
from framework_ctl.cli.jobs.view import JobView
from framework_ctl.local.folder import default_state_dir
lazy from framework_ctl.cli.config import load_config
lazy from framework_ctl.cli.jobs.bundle import Bundle, prepare
lazy from framework_ctl.cli.jobs.session import Settings
lazy from framework_ctl.cli.manifests import Manifest
lazy from framework_ctl.local.errors import LocalError
lazy from framework_ctl.local.runtimes.choice import choose_runtime

NAME_HELP = "NAME, framework/NAME, workflow/NAME or @latest"


def _namespace(text: str) -> str:
    if text and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a namespace")
    return text


def _selector(text: str) -> str:
    try:
        parse_selector(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def assignment(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not (name and sign):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name, value


def add_place(parser: argparse.ArgumentParser, *, cluster: bool = True) -> None:
    group = parser.add_argument_group(
        "where", "On this machine, unless a cluster is asked for." if cluster else None
    )
    group.add_argument(
        "-n", "--namespace", type=_namespace, default="", help="default: the context's, or default"
    )
    group.add_argument("--state-dir", type=Path, metavar="DIR", help="default: ~/.local/state/framework-ctl")
    if not cluster:
        parser.set_defaults(cluster=False, context=None, kubeconfig=None)
        return
    group.add_argument("--cluster", action="store_true", help="act on the kubeconfig's current context")
    group.add_argument("--context", metavar="NAME", help="act on this context's cluster")
    group.add_argument("--kubeconfig", metavar="FILE", help="act on a cluster of this file")


def add_selector(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-l", "--selector", type=_selector, default="", help="by labels, such as a=b,c!=d")


def add_output(parser: argparse.ArgumentParser, *extra: str) -> None:
    parser.add_argument(
        "-o", "--output", choices=("json", "yaml", "name", *extra), help="the format on stdout"
    )


def add_parameters(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "-p",
        "--parameter",
        type=assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help=purpose,
    )


def add_overrides(parser: argparse.ArgumentParser) -> None:
    add_parameters(parser, "set a Workflow's parameter")
    parser.add_argument("--entrypoint", default="", metavar="TEMPLATE", help="start from this template")


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="the configuration of a run on this machine")
    parser.add_argument(
        "--runtime", help="docker, podman, sandbox or host; default: an engine that answers, or else sandbox"
    )


def add_waiting(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-w", "--wait", action="store_true", help="wait for the end, and exit 1 on failure")
    parser.add_argument("--watch", action="store_true", help="like --wait, and show the job as it runs")


def on_cluster(args: argparse.Namespace) -> bool:
    """Only an argument leads to a cluster; the environment never does."""
    if "" in (args.context, args.kubeconfig):
        raise BadInput("--context and --kubeconfig need a value that is not empty")
    if asked := bool(args.cluster or args.context or args.kubeconfig):
        for name in ("state_dir", "config", "runtime"):
            if getattr(args, name, None):
                raise BadInput(f"--{name.replace('_', '-')} is for this machine, and a cluster was asked for")
    return asked


def state_dir(args: argparse.Namespace) -> Path:
    return Path(args.state_dir or default_state_dir()).expanduser()


def settings(args: argparse.Namespace, earlier: Settings | None = None) -> Settings:
    try:
        runtime = choose_runtime(args.runtime or (earlier.runtime if earlier else None))
    except LocalError as error:
        raise BadInput(str(error)) from None
    if not args.config:
        return Settings(runtime, (earlier or Settings()).config)
    return Settings(runtime, load_config(args.config))


def bundle(args: argparse.Namespace, manifests: Sequence[Manifest], namespace: str = "default") -> Bundle:
    """Prints the warnings."""
    prepared = prepare(
        manifests,
        parameters=dict(args.parameter),
        entrypoint=args.entrypoint,
        namespace=args.namespace,
        default_namespace=namespace,
    )
    for warning in prepared.warnings:
        print(warning, file=sys.stderr)
    return prepared


def hint(args: argparse.Namespace, verb: str, job: JobView) -> str:
    """A command that does `verb` to the job, in the place where this one acts."""
    words = ["framework-ctl", verb, job.title]
    if job.namespace != "default" or args.namespace:
        words += ["-n", job.namespace]
    for name in ("state_dir", "kubeconfig", "context"):
        if value := getattr(args, name):
            words += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(words + ["--cluster"] * args.cluster)
