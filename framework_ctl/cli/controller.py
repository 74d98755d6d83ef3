"""`framework-ctl controller`: runs jobs on a Kubernetes cluster until it is told to stop."""

import argparse
import asyncio
import gc
import logging
import signal
import sys
from contextlib import AsyncExitStack, suppress
from typing import Any

import uvloop

from framework_ctl.api.config import Config
from framework_ctl.api.parsing import dump, parse
from framework_ctl.api.resources import JSON
from framework_ctl.cli.config import fetch_config, keeps_snapshots, load_config
from framework_ctl.cluster.kubernetes import connect
from framework_ctl.controller.duty import Duty
from framework_ctl.controller.kinds import kind_named
from framework_ctl.controller.loop import Controller
from framework_ctl.controller.monitoring.logs import start_logging
from framework_ctl.controller.snapshots import SnapshotLog
lazy from framework_ctl.controller.monitoring.server import serve

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="the controller's configuration")
    parser.add_argument(
        "--configmap",
        metavar="[NAMESPACE/]NAME",
        help="read the ConfigMap of Argo's controller at start; --config overrides it",
    )
    parser.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, or ~/.kube/config")
    parser.add_argument("--context", metavar="NAME", help="default: the kubeconfig's current context")
    parser.add_argument("-n", "--namespace", default="", help="manage only this namespace; default: all")
    parser.add_argument("--kinds", metavar="KIND,...", help="run only these; it overrides `kinds`")
    parser.add_argument(
        "--leader-elect",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="work only while holding a Lease, so that several copies can run (default)",
    )
    parser.add_argument(
        "--lease-namespace", metavar="NAME", help="default: the managed namespace, or else kube-system"
    )
    parser.add_argument(
        "--log-level", choices=["debug", "info", "warning"], default="info", help="default: info"
    )
    parser.add_argument("--log-format", choices=["text", "json"], default="text", help="default: text")
    parser.add_argument(
        "--listen",
        type=_address,
        metavar="HOST:PORT",
        help="serve /metrics, /healthz and /readyz; port 0 is any free one; default: serve nothing",
    )


def _address(text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 127.0.0.1:9090, or :9090 for all interfaces")
    return host.strip("[]"), int(port)


def run(args: argparse.Namespace) -> int:
    given: JSON = {"kinds": args.kinds.split(",")} if args.kinds is not None else {}
    given |= {"namespace": args.namespace} if args.namespace else {}
    config = parse(Config, dump(load_config(args.config)) | given)
    start_logging(args.log_level, args.log_format)
    # The caches are large, long-lived and free of cycles, so frequent collections would find nothing.
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)
    uvloop.run(_serve(args, config))
    return 0


def _snapshot_log(file: str | None, config: Config) -> SnapshotLog | None:
    if not (triggers := config.log_object_snapshot.triggers(default=keeps_snapshots(file))):
        return None
    log.warning("logging whole objects, with any secrets in their pod specs: %s", ", ".join(sorted(triggers)))
    return SnapshotLog(triggers, sys.stderr)


def _unless_a_connection_broke(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """The request that used the connection reports that itself."""
    if not isinstance(context.get("exception"), ConnectionError) and "transport" not in context:
        loop.default_exception_handler(context)


async def _serve(args: argparse.Namespace, config: Config) -> None:
    asyncio.get_running_loop().set_exception_handler(_unless_a_connection_broke)
    work = asyncio.create_task(_control(args, config))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, work.cancel)
    with suppress(asyncio.CancelledError):
        await work
    log.info("controller stopped")


async def _control(args: argparse.Namespace, config: Config) -> None:
    async with connect(args.kubeconfig or config.kube_config_file_path, args.context) as cluster:
        if args.configmap:
            home, _, name = args.configmap.rpartition("/")
            config = await fetch_config(cluster, home or cluster.namespace, name, config)
        managed = args.namespace or config.namespace
        kinds = [kind_named(name, config) for name in config.chosen_kinds]
        controller = Controller(cluster, kinds, config, namespace=managed)
        controller.reporter.snapshots = _snapshot_log(args.config, config)
        duty = Duty(cluster, controller, args.lease_namespace or managed or "kube-system", args.leader_elect)
        log.info("managing %s on %s", duty.scope, cluster.server)
        async with AsyncExitStack() as stack:
            if args.listen:
                await stack.enter_async_context(serve(duty, *args.listen))
            await duty.run()
