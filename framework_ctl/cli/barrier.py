"""`framework-ctl barrier`: stands in for FrameworkBarrier, as an init container."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
lazy import asyncio
lazy import json
lazy import tempfile

from framework_ctl.api.errors import ApiError
from framework_ctl.api.executor_layout import API_SOCKET
from framework_ctl.api.resources import FRAMEWORK
from framework_ctl.cli.errors import printable
from framework_ctl.executor import barrier
lazy from framework_ctl.cluster.credentials import find_credentials
lazy from framework_ctl.cluster.kubernetes import KubernetesCluster
lazy from framework_ctl.cluster.transport import Transport


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FOLDER",
        type=Path,
        default=Path(),
        help="where framework.json and injector.sh go; default: .",
    )


def run(args: argparse.Namespace) -> int:
    try:
        settings = barrier.read_settings(os.environ)
        with _client() as fetch:
            framework = barrier.wait(settings, fetch, _say)
        barrier.write_files(framework, args.output)
    except barrier.NotPassed as failure:
        _say(f"error: {failure}")
        return failure.code
    _say("every task has an address")
    return 0


def _say(message: str) -> None:
    print(f"framework-ctl barrier: {printable(message)}", file=sys.stderr)


@contextmanager
def _client() -> Iterator[barrier.Fetch]:
    """A pod gets by without the Kubernetes client, which takes a second to import."""
    env = os.environ
    if env.get(API_SOCKET):
        yield barrier.fetch_in_pod
        return
    address = env.get("KUBE_APISERVER_ADDRESS")
    configured = env.get("KUBECONFIG") or os.path.exists(os.path.expanduser("~/.kube/config"))
    if not address and not configured and env.get("KUBERNETES_SERVICE_HOST"):
        yield barrier.fetch_in_pod
        return

    async def connect() -> tuple[KubernetesCluster, Transport]:
        with tempfile.NamedTemporaryFile("w") as anonymous:
            json.dump(_kubeconfig(address or ""), anonymous)
            anonymous.flush()
            credentials = await find_credentials(anonymous.name if address and not configured else None, None)
        credentials.server = address or credentials.server
        transport = Transport(credentials)
        return KubernetesCluster(transport, credentials, None), transport

    with asyncio.Runner() as runner:
        try:
            cluster, transport = runner.run(connect())
        except ApiError as error:
            raise barrier.NotPassed(barrier.UNKNOWN, str(error)) from None
        try:
            yield lambda namespace, name: runner.run(cluster.get(FRAMEWORK, namespace, name))
        finally:
            runner.run(transport.aclose())


def _kubeconfig(server: str) -> dict[str, object]:
    """For a server that asks for no credentials, such as `kubectl proxy`."""
    return {
        "current-context": "barrier",
        "contexts": [{"name": "barrier", "context": {"cluster": "barrier"}}],
        "clusters": [{"name": "barrier", "cluster": {"server": server}}],
    }
