"""Leader election on a Lease.

No two machines' clocks are compared. A standby waits until the Lease has gone unchanged for its duration.
The leader stops writing two thirds of that time after it *sent* its last successful renewal.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, LEASE
from framework_ctl.cluster.protocol import Cluster, find

log = logging.getLogger(__name__)


class LeadershipLost(ApiError):
    """Has status 0, so that nobody takes a fenced request for one that the server found wrong."""

    def __init__(self, message: str) -> None:
        super().__init__(0, "LeadershipLost", message)


class Leadership:
    """One candidate, for one term. `clock` only dates the Lease for people who read it."""

    def __init__(
        self,
        cluster: Cluster,
        namespace: str,
        name: str,
        identity: str,
        lease_seconds: float = 15,
        *,
        clock: Callable[[], float] = time.time,
        annotations: dict[str, str] | None = None,
    ) -> None:
        self._annotations = annotations or {}
        self._cluster = cluster
        self._namespace = namespace
        self._name = name
        self._identity = identity
        self._clock = clock
        self._lease_seconds = lease_seconds
        self._trust_seconds = lease_seconds * 2 / 3
        self._renew_seconds = lease_seconds / 6
        self._request_seconds = lease_seconds / 4
        self._retry_seconds = lease_seconds / 30
        self._now: Callable[[], float] = time.monotonic
        self._trusted_until = -math.inf
        # The Lease as last seen, and when its holder's claim runs out.
        self._lease: JSON | None = None
        self._free_at = -math.inf
        # The acquireTime that we last wrote. It tells our claim from another's under the same identity.
        self._claim = ""

    def fence(self) -> None:
        """Raises `LeadershipLost` unless the Lease is certainly still ours."""
        if self._now() >= self._trusted_until:
            raise LeadershipLost(f"the lease {self._title} is not held, or was not renewed in time")

    async def run(self, lead: Callable[[], Awaitable[None]]) -> None:
        """Waits for the Lease, then runs `lead`. On losing it, cancels `lead` and raises `LeadershipLost`.

        However else this ends, the Lease is kept until `lead` has ended, and is then released.
        """
        loop = asyncio.get_running_loop()
        # uvloop's clock stands still within a turn of the loop, so it would hide a pause of the process.
        self._now = time.monotonic if type(loop).__module__ == "uvloop" else loop.time
        try:
            await self._acquire()
        except asyncio.CancelledError:
            await self._release()  # A claim that was on its way may have landed.
            raise
        log.info("%s holds the lease %s", self._identity, self._title)
        leading, renewing = asyncio.ensure_future(lead()), asyncio.create_task(self._keep())
        try:
            await asyncio.wait([leading, renewing], return_when=asyncio.FIRST_COMPLETED)
        finally:
            try:
                leading.cancel()
                await asyncio.wait([leading])
            finally:
                self._trusted_until = -math.inf
                renewing.cancel()
                await asyncio.wait([renewing])
            lost = None if renewing.cancelled() else renewing.exception()
            await self._release()
        if lost:
            raise lost from (None if leading.cancelled() else leading.exception())
        leading.result()

    @property
    def _title(self) -> str:
        return f"{self._namespace}/{self._name}"

    @property
    def _spec(self) -> JSON:
        return self._lease.get("spec", {}) if self._lease else {}

    @property
    def _ours(self) -> bool:
        return (self._spec.get("holderIdentity"), self._spec.get("acquireTime")) == (
            self._identity,
            self._claim,
        )

    async def _acquire(self) -> None:
        while True:
            try:
                await self._wait_for_turn()
                self._trusted_until = await self._write()
                self.fence()
                return
            except (ApiError, TimeoutError) as error:
                if isinstance(error, ApiError) and error.status in (409, 410):
                    log.debug("the lease %s changed: %s", self._title, error)
                elif isinstance(error, ApiError) and not error.transient and self._free_at == -math.inf:
                    # Missing rights or a missing namespace, from the start: waiting would only hide it.
                    message = f"can't take the lease {self._title}: {error} (--lease-namespace moves it)"
                    raise ApiError(error.status, error.reason, message) from error
                else:
                    log.warning("can't take the lease %s: %s", self._title, str(error) or "timed out")
            await asyncio.sleep(self._retry_seconds)

    async def _wait_for_turn(self) -> None:
        """Returns once the Lease looks free. If that is out of date, the write that follows conflicts."""
        found, version = None, ""
        async with asyncio.timeout(self._lease_seconds):
            async for page in self._cluster.list(LEASE, self._namespace):
                version = page.resource_version
                found = next((item for item in page.items if item["metadata"]["name"] == self._name), found)
        self._observe(found)
        with suppress(TimeoutError):
            while (left := self._free_at - self._now()) > 0:
                async with asyncio.timeout(left) as expiry:
                    async for kind, lease in self._cluster.watch(LEASE, self._namespace, "", version):
                        version = lease["metadata"]["resourceVersion"]
                        if lease["metadata"].get("name") == self._name:
                            self._observe(None if kind == "DELETED" else lease)
                            if (left := self._free_at - self._now()) <= 0:
                                return
                            expiry.reschedule(asyncio.get_running_loop().time() + left)

    def _observe(self, lease: JSON | None) -> None:
        before, self._lease = self._spec, lease
        # Deleting a Lease does not stop its holder, so the wait goes on.
        if lease is None or self._spec == before:
            return
        holder = self._spec.get("holderIdentity")
        self._free_at = self._now()
        if holder and not self._ours:
            self._free_at += self._spec.get("leaseDurationSeconds") or self._lease_seconds
            if holder != before.get("holderIdentity"):
                log.info("standing by: %s holds the lease %s", holder, self._title)

    async def _write(self) -> float:
        """Takes or renews the Lease if it is still as last seen, and says until when it can be trusted."""
        stamp = datetime.fromtimestamp(self._clock(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = self._spec | {"renewTime": stamp, "leaseDurationSeconds": math.ceil(self._lease_seconds)}
        if not self._ours:
            self._claim = stamp
            transitions = self._spec.get("leaseTransitions", -1) + 1
            spec |= {"holderIdentity": self._identity, "acquireTime": stamp, "leaseTransitions": transitions}
        sent = self._now()
        async with asyncio.timeout(self._request_seconds):
            if self._lease:
                meta = self._lease["metadata"]
                meta = meta | {"annotations": meta.get("annotations", {}) | self._annotations}
                self._lease = await self._cluster.update(
                    LEASE, self._lease | {"metadata": meta, "spec": spec}
                )
            else:
                meta = {"namespace": self._namespace, "name": self._name, "annotations": self._annotations}
                new = {"apiVersion": LEASE.api_version, "kind": LEASE.kind, "metadata": meta, "spec": spec}
                self._lease = await self._cluster.create(LEASE, new)
        return sent + self._trust_seconds

    async def _keep(self) -> None:
        """Renews until the Lease is lost."""
        trouble = ""
        try:
            while (left := self._trusted_until - self._now()) > 0:
                try:
                    async with asyncio.timeout(left):
                        await asyncio.sleep(self._retry_seconds if trouble else self._renew_seconds)
                        # A renewal that failed may have landed all the same.
                        if trouble and not await self._still_ours():
                            holder = self._spec.get("holderIdentity")
                            trouble = f"{holder} took it" if holder else "it was released or deleted"
                            break
                        until = await self._write()
                    # A term that lapsed stays lapsed, since the fence may already have refused a write.
                    self.fence()
                    self._trusted_until, trouble = until, ""
                except ApiError as error:
                    trouble = error.message
                except TimeoutError:
                    trouble = trouble or "no renewal came back in time"
        finally:
            self._trusted_until = -math.inf
        raise LeadershipLost(f"lost the lease {self._title}: {trouble or 'this process was paused'}")

    async def _still_ours(self) -> bool:
        async with asyncio.timeout(self._request_seconds):
            self._lease = await find(self._cluster, LEASE, self._namespace, self._name)
        return self._ours

    async def _release(self) -> None:
        """Best effort: a Lease that is not released runs out."""
        try:
            async with asyncio.timeout(self._request_seconds):
                while self._claim and await self._still_ours() and self._lease:
                    try:
                        released = self._lease | {"spec": self._spec | {"holderIdentity": ""}}
                        await self._cluster.update(LEASE, released)
                        return
                    except ApiError as error:
                        if error.status != 409:  # A conflict is with our own last renewal, landing late.
                            raise
        except (ApiError, TimeoutError) as error:
            log.warning("the lease %s was not released: %s", self._title, str(error) or "timed out")
