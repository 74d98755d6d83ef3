"""Runs a controller only while no other process runs the same jobs."""

import asyncio
import random
import socket
from uuid import uuid4

from framework_ctl.api.resources import JSON
from framework_ctl.cluster.kubernetes import KubernetesCluster
from framework_ctl.controller.informer import key_of
from framework_ctl.controller.leader import Leadership
from framework_ctl.controller.loop import Controller
from framework_ctl.controller.rivals import Rivals
from framework_ctl.controller.scope import Scope


class Duty:
    """`home` is the namespace of the Lease. A controller that doesn't `elect` takes none."""

    def __init__(self, cluster: KubernetesCluster, controller: Controller, home: str, elect: bool) -> None:
        self.cluster = cluster
        self.controller = controller
        self.scope = Scope.of(controller.config, controller.namespace)
        self._lease = (home, self.scope.lease_name(home)) if elect else None
        self.rivals = Rivals(cluster, self.scope, home, controller.config.ignore_controllers, self._is_ours)

    def _is_ours(self, lease: JSON) -> bool:
        return key_of(lease) == self._lease

    async def run(self) -> None:
        """Raises `ApiError` when the Lease is lost, or a rival appears."""
        while True:
            await self.rivals.wait()
            if self._lease:
                leadership = Leadership(
                    self.cluster,
                    *self._lease,
                    f"{socket.gethostname()}_{uuid4()}",
                    self.controller.config.lease_duration_sec,
                    annotations=self.scope.announcement,
                )
                self.cluster.fence = leadership.fence
                await leadership.run(self._work)
            else:
                await self._work()
            # Two that started together have both given way, and must not do so again.
            await asyncio.sleep(random.uniform(0, 3))

    async def _work(self) -> None:
        await self.rivals.guard(self.controller.run)
