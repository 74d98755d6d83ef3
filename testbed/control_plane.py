"""A real etcd, kube-apiserver and kube-controller-manager on loopback."""

import json
import secrets
import ssl
import subprocess
import sys
import urllib.request
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import yaml

from framework_ctl.api.resources import JSON
from testbed.metrics import Metrics
from testbed.processes import Process, Processes, free_ports
from testbed.programs import KUBERNETES, install

ROOT = Path(__file__).resolve().parent.parent
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class ControlPlane:
    """Runs inside a `with` block. It has no scheduler and no node: `testbed.kubelet` plays their part.

    `extra_crds` are files or objects, and replace those of the same name in `crds/`. `controllers` are run
    besides the garbage collector and the namespace and service account controllers.
    """

    def __init__(
        self,
        extra_crds: Iterable[Path | JSON] = (),
        *,
        controllers: Sequence[str] = (),
        apiserver_flags: Sequence[str] = (),
    ) -> None:
        self._crds = _read_crds([*sorted((ROOT / "crds").glob("*.yaml")), *extra_crds])
        self._controllers = ["garbagecollector", "serviceaccount", "namespace", *controllers]
        self._apiserver_flags = apiserver_flags
        self.bin = install(*KUBERNETES)
        self.kubectl_path = self.bin / "kubectl"
        self.token = secrets.token_hex(16)

    def __enter__(self) -> Self:
        # Whatever else is started through `processes` ends with the control plane.
        self.processes = Processes()
        try:
            self._start()
        except BaseException:
            self.processes.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.processes.close()

    @property
    def pids(self) -> dict[str, int]:
        return {
            "etcd": self._etcd.pid,
            "apiserver": self._apiserver.pid,
            "controller-manager": self.controller_manager.pid,
        }

    def restart_apiserver(self) -> None:
        """Kills the API server and waits for a new one on the same port. Its counters start again."""
        self._apiserver.stop()
        self._start_apiserver()

    def start_controller_manager(self, controllers: Sequence[str], kubeconfig: Path, *flags: str) -> Process:
        return self._run(
            "kube-controller-manager",
            f"--kubeconfig={kubeconfig}",
            f"--controllers={','.join(controllers)}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=10000",
            "--kube-api-burst=10000",
            *flags,
        )

    def start_controller(self, kubeconfig: Path, *flags: str, **config: Any) -> Process:
        """The real command. It logs "controller ready" once it leads."""
        path = self.processes.folder / f"config-{secrets.token_hex(4)}.json"
        path.write_text(json.dumps(config))
        command = [sys.executable, "-m", "framework_ctl", "controller", f"--kubeconfig={kubeconfig}"]
        return self.processes.start("framework-ctl", [*command, f"--config={path}", *flags], cwd=ROOT)

    def write_kubeconfig(
        self, *, server: str | None = None, user: JSON | None = None, namespace: str = "default"
    ) -> Path:
        """A new kubeconfig, by default the administrator's."""
        cluster = {"server": server or self.server, "certificate-authority": str(self.certificate)}
        context = {"cluster": "testbed", "user": "testbed", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": "testbed", "user": {"token": self.token} if user is None else user}],
            "contexts": [{"name": "testbed", "context": context}],
        }
        path = self.processes.folder / f"kubeconfig-{secrets.token_hex(4)}"
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        cache = self.processes.folder / "kubectl"
        command = [self.kubectl_path, "--kubeconfig", self.kubeconfig, "--cache-dir", cache, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"kubectl exited {done.returncode}: {done.stderr}")
        return done.stdout

    def request(self, method: str, path: str, body: JSON | None = None) -> Any:
        """A blocking request as the administrator."""
        return json.loads(self._fetch(self.server + path, method, body))

    def create_namespace(self, name: str | None = None) -> str:
        """A namespace that is ready for pods."""
        name = name or f"test-{secrets.token_hex(4)}"
        self.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        self._wait_for_service_account(name)
        return name

    def backdate_crds(self) -> None:
        """The API server holds up a create for 2 s if the kind's CRD was established in the last 2 s."""
        for crd in self.request("GET", _CRDS)["items"]:
            for condition in crd["status"]["conditions"]:
                condition["lastTransitionTime"] = "2000-01-01T00:00:00Z"
            self.request("PUT", f"{_CRDS}/{crd['metadata']['name']}/status", crd)

    def metrics(self) -> Metrics:
        return Metrics(self._fetch(f"{self.server}/metrics").decode())

    def etcd_metrics(self) -> Metrics:
        return Metrics(self._fetch(f"{self._etcd_url}/metrics").decode())

    def request_count(self, **patterns: str) -> int:
        """Requests served so far, such as `request_count(resource="pods", verb="PUT|PATCH")`."""
        return int(self.metrics().total("apiserver_request_total", **patterns))

    def _start(self) -> None:
        folder = self.processes.folder
        self.port, client_port, peer_port = free_ports(3)
        self.server = f"https://127.0.0.1:{self.port}"
        self.certificate = folder / "apiserver.crt"
        self.kubeconfig = self.write_kubeconfig()
        self._etcd_url, peer_url = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
        self._etcd = self._run(
            "etcd",
            f"--data-dir={folder / 'etcd'}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            f"--quota-backend-bytes={8 << 30}",
        )
        (folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self._start_apiserver()
        # The garbage collector looks for new kinds only now and then, so they must exist before it starts.
        for crd in self._crds.values():
            self.request("POST", _CRDS, crd)
        self._apiserver.wait_until(self._crds_established, "the CRDs were established")
        self.controller_manager = self.start_controller_manager(self._controllers, self.kubeconfig)
        self._wait_for_service_account("default")
        self.controller_manager.wait_for_line("Proceeding to collect garbage")

    def _start_apiserver(self) -> None:
        folder = self.processes.folder
        # The server makes this key for its own certificate before it reads the service account flags.
        key = folder / "apiserver.key"
        self._apiserver = self._run(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            # It needs a newer etcd than conda-forge has, and would fail every watch that gives no version.
            "--feature-gates=WatchList=false",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            *self._apiserver_flags,
        )
        self._apiserver.wait_until(lambda: self._answers("/readyz"), "it was ready")

    def _run(self, program: str, *flags: str) -> Process:
        return self.processes.start(program, [self.bin / program, *flags])

    def _crds_established(self) -> bool:
        return all(
            any(
                condition["type"] == "Established" and condition["status"] == "True"
                for condition in crd["status"].get("conditions") or ()
            )
            for crd in self.request("GET", _CRDS)["items"]
        )

    def _wait_for_service_account(self, namespace: str) -> None:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/default"
        self.controller_manager.wait_until(lambda: self._answers(path), f"it made {path}")

    def _answers(self, path: str) -> bool:
        try:
            self._fetch(self.server + path)
        except OSError:
            return False
        return True

    def _fetch(self, url: str, method: str = "GET", body: JSON | None = None) -> bytes:
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.certificate)),
        )
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        with opener.open(urllib.request.Request(url, data, headers, method=method), timeout=60) as reply:
            return bytes(reply.read())


def _read_crds(sources: Iterable[Path | JSON]) -> dict[str, JSON]:
    crds = {}
    for source in sources:
        found = yaml.load_all(source.read_bytes(), yaml.CSafeLoader) if isinstance(source, Path) else [source]
        for crd in found:
            if crd and crd.get("kind") == "CustomResourceDefinition":
                crds[crd["metadata"]["name"]] = crd
    return crds
