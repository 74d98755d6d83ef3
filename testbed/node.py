"""A real node: kubelet, containerd and scheduler. `python -m testbed.node [pytest arguments]` tests on it."""

import fcntl
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from framework_ctl.api.resources import JSON
from testbed import images
from testbed.control_plane import ControlPlane
from testbed.node_isolation import BRIDGE, INSIDE, NODE_ADDRESS, POD_RANGE, run_isolated
from testbed.programs import KUBERNETES, install
from testbed.s3 import SEAWEEDFS

_DEBIAN_PACKAGES = ("containerd", "runc", "containernetworking-plugins", "busybox-static")
_SOCKET = "/run/containerd/containerd.sock"


def install_debian_packages() -> Path:
    """Unpacks them in the user's cache, with package lists of our own."""
    folder = install(*KUBERNETES).parents[1] / "debian"
    (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            options = (f"Dir::State::Lists={folder}/lists", f"Dir::Cache={folder}", "APT::Sandbox::User=root")
            apt = ["apt-get", "-qq", *(f"-o{option}" for option in options)]
            subprocess.run([*apt, "update"], check=True)
            subprocess.run([*apt, "download", *_DEBIAN_PACKAGES], cwd=folder, check=True)
            for package in folder.glob("*.deb"):
                subprocess.run(["dpkg", "-x", package, folder / "root"], check=True)
                package.unlink()
            (folder / "installed").touch()
    return folder / "root"


class Node(ControlPlane):
    """A one-node cluster whose pods can call the API server. It runs only under `run_with_node`."""

    def __init__(self, extra_crds: Iterable[Path | JSON] = ()) -> None:
        if INSIDE not in os.environ:
            raise RuntimeError("a real node needs its own namespaces: run `python -m testbed.node` as root")
        # Every interface here is the loopback or the pods' bridge.
        flags = ["--bind-address=0.0.0.0", "--kubelet-preferred-address-types=InternalIP"]
        super().__init__(extra_crds, apiserver_flags=flags)
        self._debian = install_debian_packages()
        self.busybox = next(self._debian.glob("**/bin/busybox"))

    def create_namespace(self, name: str | None = None) -> str:
        name = super().create_namespace(name)
        trust = {"metadata": {"name": "kube-root-ca.crt"}, "data": {"ca.crt": self.certificate.read_text()}}
        self.request("POST", f"/api/v1/namespaces/{name}/configmaps", trust)
        return name

    def admit_executors(self, namespace: str) -> None:
        """Lets the namespace's default account create and patch task results, and nothing else."""
        create = ("--namespace", namespace, "create")
        self.kubectl(*create, "role", "executor", "--verb=create,patch", "--resource=workflowtaskresults")
        self.kubectl(
            *create, "rolebinding", "executor", "--role=executor", f"--serviceaccount={namespace}:default"
        )

    def load(self, name: str, image: images.Image) -> None:
        command = [f"{self._debian}/usr/bin/ctr", "-a", _SOCKET, "-n", "k8s.io", "images", "import", "-"]
        subprocess.run(command, input=image.archive(name), stdout=subprocess.DEVNULL, check=True)

    def _start_apiserver(self) -> None:
        # Pods are told to use the service's port, and nothing is here to translate it.
        self.port, self.server = 443, "https://127.0.0.1:443"
        self.kubeconfig = self.write_kubeconfig()
        super()._start_apiserver()

    def _start(self) -> None:
        folder = self.processes.folder
        (folder / "cni").mkdir()
        (folder / "cni/pods.conflist").write_text(json.dumps(_NETWORK))
        (folder / "containerd.toml").write_text(_CONTAINERD.format(debian=self._debian, folder=folder))
        (folder / "kubelet.json").write_text(json.dumps(_KUBELET))
        containerd = self.processes.start(
            "containerd",
            [self._debian / "usr/bin/containerd", "--config", folder / "containerd.toml"],
            {"PATH": f"{self._debian}/usr/bin:{self._debian}/usr/sbin:{os.environ['PATH']}"},
        )
        containerd.wait_for_line("containerd successfully booted")
        for name, image in images.standard_images(self.busybox, folder).items():
            self.load(name, image)
        super()._start()
        access = f"--kubeconfig={self.kubeconfig}"
        self._run("kube-scheduler", access, "--leader-elect=false", "--secure-port=0")
        flags = [
            f"--config={folder}/kubelet.json",
            f"--node-ip={NODE_ADDRESS}",
            "--hostname-override=testbed",
        ]
        self.kubelet = self._run("kubelet", access, *flags)
        self.kubelet.wait_until(self._node_ready, "the node was ready")
        # The controller that would lift the not-ready taint isn't running.
        self.kubectl("patch", "node", "testbed", "--type=merge", "--patch", '{"spec": {"taints": null}}')

    def _node_ready(self) -> bool:
        return any(
            (condition["type"], condition["status"]) == ("Ready", "True")
            for node in self.request("GET", "/api/v1/nodes")["items"]
            for condition in node["status"].get("conditions", ())
        )


_NETWORK: JSON = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "bridge": BRIDGE,
            "isDefaultGateway": True,
            "ipam": {"type": "host-local", "subnet": POD_RANGE},
        }
    ],
}

# The disabled plugins would load kernel modules or write to /opt.
_CONTAINERD = f"""
version = 2
disabled_plugins = [
  "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.zfs", "io.containerd.internal.v1.opt",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{images.PAUSE}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{{{ bin_dir = "{{debian}}/usr/lib/cni", conf_dir = "{{folder}}/cni" }}}}
"""

_KUBELET: JSON = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{_SOCKET}",
    "address": NODE_ADDRESS,
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failCgroupV1": False,
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "0%", "nodefs.available": "0%", "imagefs.available": "0%"},
}


def run_with_node(command: Sequence[str]) -> int:
    """Runs a command in namespaces where it can start one `Node`."""
    if os.geteuid() != 0:
        sys.exit("A real kubelet and containerd need root.")
    # There is no route out of the namespaces, so everything is fetched first.
    install_debian_packages()
    return run_isolated(command)


def main(arguments: list[str]) -> int:
    install(SEAWEEDFS)
    paths = [] if any(word.startswith("tests/") for word in arguments) else ["tests/node"]
    return run_with_node([sys.executable, "-m", "pytest", "-m", "node", *paths, *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
