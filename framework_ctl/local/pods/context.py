"""What the containers of one pod share, and how each is launched."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from framework_ctl.api.resources import JSON
from framework_ctl.local.api_socket import ApiSockets
from framework_ctl.local.folder import Run
from framework_ctl.local.logs import Logs
from framework_ctl.local.pods.references import ADDRESS, Missing, References, expand
from framework_ctl.local.pods.support import containers_of
from framework_ctl.local.pods.volumes import Volumes
from framework_ctl.local.runtimes.protocol import TERMINATION_LOG, Launch, Mount, Runtime
from framework_ctl.local.store import Store

# A kubelet waits for a missing ConfigMap for ever. Here it comes with the job's files, or never.
MISSING_SECONDS = 3
_NOBODY = 65534


class Node(NamedTuple):
    """What all pods share."""

    store: Store
    runtime: Runtime
    run: Run
    logs: Logs
    sockets: ApiSockets
    # Ends the whole run.
    fail: Callable[[Exception], None]


class PodContext:
    def __init__(self, node: Node, pod: JSON) -> None:
        self.node = node
        self.spec: JSON = pod["spec"]
        self.folder: Path = node.run.pods / pod["metadata"]["uid"]
        self.references = References(node.store, pod)
        self.volumes = Volumes(self.references, node.run, self.folder)
        self.hostname: str = self.spec.get("hostname") or pod["metadata"]["name"][:63].rstrip("-.")
        # Set whenever the status may have changed.
        self.changed = asyncio.Event()
        # Whether something that the volumes show has changed.
        self.stale = False
        # Done when the grace period is over.
        self.out_of_time: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def mark_stale(self) -> None:
        if self.spec.get("volumes"):
            self.stale = True
            self.changed.set()

    async def prepare(self) -> None:
        self.folder.mkdir(parents=True)
        (self.folder / "etc.hosts").write_text(self._hosts())
        give_up = time.monotonic() + MISSING_SECONDS
        while True:
            try:
                self.volumes.set_up()
                for field, container in containers_of(self.spec):
                    self.references.environment(container, field)
                return
            except Missing:
                if time.monotonic() > give_up:
                    raise
                await asyncio.sleep(0.1)

    def _hosts(self) -> str:
        names = [self.hostname]
        if subdomain := self.spec.get("subdomain"):
            parts = [self.hostname, subdomain, self.references.pod["metadata"]["namespace"], "svc"]
            names += [".".join(parts[:count]) for count in (2, 3, 4)]
            names.insert(0, f"{names[-1]}.cluster.local")
        lines = [f"{ADDRESS} localhost", f"{ADDRESS} {' '.join(names)}"]
        lines += [" ".join([a["ip"], *a.get("hostnames", ())]) for a in self.spec.get("hostAliases") or ()]
        with suppress(OSError):
            lines.append(Path("/etc/hosts").read_text(errors="replace"))
        return "\n".join(lines)

    async def launch(self, container: JSON, field: str, scratch: Path, message: Path) -> Launch:
        env = self.references.environment(container, field)
        security = (self.spec.get("securityContext") or {}) | (container.get("securityContext") or {})
        return Launch(
            image=container["image"],
            command=[expand(word, env) for word in container.get("command") or ()],
            args=[expand(word, env) for word in container.get("args") or ()],
            env=env,
            working_dir=container.get("workingDir") or "",
            mounts=[*self.volumes.mounts(container, env, field)],
            files=[
                Mount(self.folder / "etc.hosts", "/etc/hosts"),
                Mount(message, container.get("terminationMessagePath") or TERMINATION_LOG),
            ],
            api_socket=await self.node.sockets.path(self.references.pod["metadata"]["namespace"]),
            hostname=self.hostname,
            user=security.get("runAsUser", _NOBODY if security.get("runAsNonRoot") else 0),
            group=security.get("runAsGroup", 0),
            read_only_root=security.get("readOnlyRootFilesystem", False),
            scratch=scratch,
            user_given="runAsUser" in security,
            may_pull=container.get("imagePullPolicy") != "Never",
        )
