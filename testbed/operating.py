"""Runs `install` and the controller as an operator would."""

import json
import re
import secrets
import sys
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from framework_ctl.api.resources import JSON
from framework_ctl.cli.main import main
from testbed.control_plane import ROOT, ControlPlane
from testbed.metrics import Metrics
from testbed.processes import Process


def http_get(url: str) -> tuple[int, str]:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


class Running(NamedTuple):
    process: Process
    address: str

    def get(self, path: str) -> tuple[int, str]:
        return http_get(f"http://{self.address}{path}")

    def metrics(self) -> Metrics:
        return Metrics(self.get("/metrics")[1])

    def ready(self) -> Running:
        self.process.wait_for_line("controller ready")
        return self

    def stop(self) -> None:
        """Gently, so that its Lease is released."""
        self.process.terminate()
        self.process.wait()


class Operator:
    """What it starts ends with `stack`."""

    def __init__(self, plane: ControlPlane, stack: ExitStack) -> None:
        self.plane = plane
        self._stack = stack

    def file(self, value: JSON) -> Path:
        path = self.plane.processes.folder / f"{secrets.token_hex(4)}.json"
        path.write_text(json.dumps(value))
        return path

    def install(self, *flags: str) -> int:
        return main(["install", "--image=example/ctl:1", f"--kubeconfig={self.plane.kubeconfig}", *flags])

    def account(self, namespace: str, name: str = "framework-ctl") -> Path:
        """A kubeconfig for a service account."""
        token = self.plane.kubectl("-n", namespace, "create", "token", name).strip()
        return self.plane.write_kubeconfig(user={"token": token}, namespace=namespace)

    def start(self, *flags: str, kubeconfig: Path | None = None, **config: Any) -> Running:
        command = [sys.executable, "-m", "framework_ctl", "controller", "--listen=127.0.0.1:0", *flags]
        files = [f"--kubeconfig={kubeconfig or self.plane.kubeconfig}", f"--config={self.file(config)}"]
        process = self.plane.processes.start("framework-ctl", [*command, *files], cwd=ROOT)
        self._stack.callback(Running(process, "").stop)
        process.wait_for_line("serving metrics")
        return Running(process, "127.0.0.1:" + re.findall(r"port (\d+)", process.output())[0])

    def submit(self, namespace: str, *objects: JSON) -> None:
        self.plane.kubectl("-n", namespace, "create", "-f", "-", stdin="".join(map(json.dumps, objects)))

    def listed(self, namespace: str, kinds: str) -> list[JSON]:
        found: list[JSON] = json.loads(self.plane.kubectl("-n", namespace, "get", kinds, "-ojson"))["items"]
        return found
