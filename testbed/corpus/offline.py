"""A network namespace with only loopback in it. Many examples name public hosts."""

import os
import subprocess
import sys
from pathlib import Path

_LEFT = "TESTBED_LEFT_NAMESPACE"


def go_offline() -> None:
    """Starts this command again in a new namespace, and returns only there."""
    here = os.readlink("/proc/self/ns/net")
    if os.environ.pop(_LEFT, here) == here:
        user = ["--map-root-user"] if os.geteuid() else []
        kept = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        os.execvpe("unshare", ["unshare", *user, "--net", *sys.orig_argv], kept | {_LEFT: here})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # As container runtimes do, so that a server with no capabilities can listen on port 80.
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
