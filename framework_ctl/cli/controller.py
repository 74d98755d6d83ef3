"""`framework-ctl controller`: runs jobs on a Kubernetes cluster until it is told to stop."""

import argparse
import asyncio
import gc
import logging
import signal
import socket
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from uuid import uuid4

import uvloop

from framework_ctl.api.config import Config
from framework_ctl.cli.config import load_config
from framework_ctl.cluster.kubernetes import connect
from framework_ctl.controller.kinds import all_kinds
from framework_ctl.controller.leader import Leadership
from framework_ctl.controller.loop import Controller
from framework_ctl.controller.monitoring.logs import start_logging
from framework_ctl.controller.snapshots import SnapshotLog

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="the controller's configuration")
    parser.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, or ~/.kube/config")
    parser.add_argument("--context", metavar="NAME", help="default: the kubeconfig's current context")
    parser.add_argument("-n", "--namespace", default="", help="manage only this namespace; default: all")
    parser.add_argument(
        "--leader-elect",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="work only while holding a Lease, so that several copies can run (default)",
    )
    parser.add_argument(
        "--lease-namespace", metavar="NAME", help="default: the managed namespace, or else kube-system"
    )
    parser.add_argument("--log-level", choices=["debug", "info", "warning"], default="info")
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
    config = load_config(args.config)
    start_logging(args.log_level, args.log_format)
    # The caches are large, long-lived and free of cycles, so frequent collections would find nothing.
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)
    uvloop.run(_serve(args, config))
    return 0


def _snapshot_log(file: str | None, config: Config) -> SnapshotLog | None:
    """Pod specs can hold secrets, so snapshots are off unless the file is FrameworkController's own."""
    inherited = Path(file or "").name == "frameworkcontroller.yaml"
    if not (triggers := config.log_object_snapshot.triggers(default=inherited)):
        return None
    log.warning("logging whole objects, with any secrets in their pod specs: %s", ", ".join(sorted(triggers)))
    return SnapshotLog(triggers, sys.stderr)


async def _serve(args: argparse.Namespace, config: Config) -> None:
    work = asyncio.create_task(_control(args, config))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, work.cancel)
    with suppress(asyncio.CancelledError):
        await work
    log.info("controller stopped")


async def _control(args: argparse.Namespace, config: Config) -> None:
    leadership: Leadership | None = None

    def fence() -> None:
        if leadership:
            leadership.fence()

    async with (
        connect(args.kubeconfig or config.kube_config_file_path, args.context, fence=fence) as cluster,
        AsyncExitStack() as stack,
    ):
        log.info("managing %s on %s", args.namespace or "all namespaces", cluster.server)
        controller = Controller(cluster, all_kinds(config), config, namespace=args.namespace)
        controller.reporter.snapshots = _snapshot_log(args.config, config)
        if args.listen:
            from framework_ctl.controller.monitoring.server import serve

            await stack.enter_async_context(serve(controller, cluster, *args.listen))
        if not args.leader_elect:
            await controller.run()
            return
        namespace = args.lease_namespace or args.namespace or "kube-system"
        name = "-".join(filter(None, ["framework-ctl", config.instance_id]))
        identity = f"{socket.gethostname()}_{uuid4()}"
        leadership = Leadership(cluster, namespace, name, identity, config.lease_duration_sec)
        await leadership.run(controller.run)
