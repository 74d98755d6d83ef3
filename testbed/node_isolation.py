"""Namespaces and cgroups in which a kubelet can run without touching the machine, and with no route out."""

import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

# The cluster IP of the `kubernetes` service. The bridge takes it, as there is no kube-proxy.
API_ADDRESS = "10.96.0.1"
NODE_ADDRESS = "10.88.0.1"
POD_RANGE = "10.88.0.0/16"
BRIDGE = "cni0"
# Set for the processes inside the namespaces.
INSIDE = "TESTBED_NODE"

_CGROUPS = Path("/sys/fs/cgroup")
# The kubelet rewrites these machine-wide settings unless it finds these values.
_KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def run_isolated(command: Sequence[str]) -> int:
    """Runs a command in the checkout, inside new namespaces. All that it starts ends with it."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    with _child_cgroups() as groups:

        def join() -> None:
            for group in groups:
                (group / "cgroup.procs").write_text("0")

        unshare = [
            "unshare",
            "--net",
            "--mount",
            "--pid",
            "--cgroup",
            "--uts",
            "--kill-child",
            "--mount-proc",
        ]
        first = ["setpriv", "--pdeathsig=KILL", *unshare, sys.executable, "-m", __name__, *command]
        return subprocess.run(first, cwd=Path(__file__).parent.parent, preexec_fn=join).returncode


def _supervise(command: Sequence[str]) -> int:
    """Process 1, which also reaps what containerd's shims leave behind."""
    _furnish()
    child = subprocess.Popen(command, env={**os.environ, INSIDE: "1"})
    while (ended := os.wait())[0] != child.pid:
        pass
    return os.waitstatus_to_exitcode(ended[1])


def _furnish() -> None:
    """Sets up the new namespaces, from inside."""
    if os.getpid() != 1:
        raise RuntimeError("this must run as process 1 of its own namespaces")
    hierarchies = _hierarchies()
    _run("mount", "--make-rprivate", "/")
    for folder in ("/run", "/var/lib", "/var/log", "/dev/shm"):
        _run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder)
    _run("umount", "--recursive", _CGROUPS)
    _run("mount", "-t", "tmpfs", "tmpfs", _CGROUPS)
    for controllers in hierarchies:
        _mount_point(controllers).mkdir()
        _run("mount", "-t", "cgroup", "-o", controllers, "cgroup", _mount_point(controllers))
    for setting, value in _KERNEL_SETTINGS.items():
        stand_in = Path("/run", setting.replace("/", "-"))
        stand_in.write_text(f"{value}\n")
        _run("mount", "--bind", stand_in, f"/proc/sys/{setting}")
    _run("mount", "--make-rshared", "/")
    _run("ip", "link", "set", "lo", "up")
    _run("ip", "link", "add", BRIDGE, "up", "address", "02:00:00:00:00:01", "type", "bridge")
    _run("ip", "address", "add", f"{NODE_ADDRESS}/16", "dev", BRIDGE)
    _run("ip", "address", "add", f"{API_ADDRESS}/32", "dev", BRIDGE)


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def _hierarchies() -> dict[str, str]:
    """Our cgroup in each version 1 hierarchy."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {controllers: path for _, controllers, path in lines if controllers}


def _mount_point(controllers: str) -> Path:
    return _CGROUPS / controllers.removeprefix("name=")


@contextmanager
def _child_cgroups() -> Iterator[list[Path]]:
    if "memory" not in _hierarchies():
        sys.exit("The test node needs cgroup version 1, and this machine has only version 2.")
    name = f"framework-ctl-node-{secrets.token_hex(4)}"
    groups = []
    try:
        for controllers, path in _hierarchies().items():
            group = _mount_point(controllers) / path.lstrip("/") / name
            group.mkdir()
            groups.append(group)
            if "cpuset" in controllers:
                for file in ("cpuset.cpus", "cpuset.mems"):
                    (group / file).write_text((group.parent / file).read_text())
        yield groups
    finally:
        for group in groups:
            for folder, _, _ in os.walk(group, topdown=False):
                _remove_once_empty(folder)


def _remove_once_empty(group: str) -> None:
    """The processes of a namespace take a moment to die after it ends."""
    for _ in range(600):
        try:
            return os.rmdir(group)
        except OSError:
            time.sleep(0.05)
    return os.rmdir(group)


if __name__ == "__main__":
    sys.exit(_supervise(sys.argv[1:]))
