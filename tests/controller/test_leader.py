import asyncio
import time
from contextlib import suppress

import pytest
import uvloop

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP, LEASE
from framework_ctl.cluster.kubernetes import connect
from framework_ctl.controller.leader import Leadership, LeadershipLost
from framework_ctl.local.store import Store
from testbed.objects import eventually, manifest
from testbed.proxy import Proxy

# Longer than a test may last, so a takeover shows a release and not an expiry.
LONG = 3600


class Candidate:
    def __init__(self, cluster, identity, seconds, namespace=None):
        self.leadership = Leadership(cluster, namespace or cluster.namespace, "lease", identity, seconds)
        self.began, self.stopping, self.may_end = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.may_end.set()
        self.task = asyncio.create_task(self.leadership.run(self.lead))

    async def lead(self):
        self.began.set()
        self.began_at = asyncio.get_running_loop().time()
        try:
            await asyncio.Event().wait()
        finally:
            self.stopping.set()
            await self.may_end.wait()
            self.ended_at = asyncio.get_running_loop().time()

    async def stop(self):
        self.task.cancel()
        with suppress(asyncio.CancelledError):
            await self.task


async def spec(kube):
    return (await kube.get(LEASE, kube.namespace, "lease"))["spec"]


async def test_the_lease_is_released_at_once_but_only_after_the_leader_has_ended(kube):
    first = Candidate(kube, "first", LONG)
    await first.began.wait()
    second = Candidate(kube, "second", LONG)
    first.may_end.clear()
    first.task.cancel()
    await first.stopping.wait()
    await asyncio.sleep(0.3)
    first.leadership.fence()
    with pytest.raises(LeadershipLost):
        second.leadership.fence()
    first.may_end.set()
    await second.began.wait()
    with pytest.raises(LeadershipLost):
        first.leadership.fence()
    now = await spec(kube)
    assert (now["holderIdentity"], now["leaseTransitions"]) == ("second", 1)
    await second.stop()


async def test_of_many_candidates_one_leads_even_if_they_share_an_identity(kube):
    candidates = [Candidate(kube, "same", LONG) for _ in range(5)]
    await eventually(lambda: asyncio.sleep(0, any(each.began.is_set() for each in candidates)))
    await asyncio.sleep(0.3)
    (leader,) = [each for each in candidates if each.began.is_set()]
    for each in candidates:
        if each is not leader:
            await each.stop()
    assert (await spec(kube))["holderIdentity"] == "same"
    await leader.stop()
    assert not (await spec(kube))["holderIdentity"]


async def test_a_leader_that_is_cut_off_stops_before_the_standby_starts(control_plane, kube):
    async with Proxy(control_plane.port) as proxy:
        config = control_plane.write_kubeconfig(server=proxy.server, namespace=kube.namespace)
        async with connect(str(config)) as far:
            first = Candidate(far, "first", 4)
            far.fence = first.leadership.fence
            await first.began.wait()
            second = Candidate(kube, "second", LONG)
            proxy.refusing = True
            proxy.silence()
            with pytest.raises(LeadershipLost, match="lost the lease"):
                await first.task
            await second.began.wait()
            assert first.ended_at < second.began_at
            proxy.refusing = False
            proxy.cut()
            await far.get(LEASE, kube.namespace, "lease")
            with pytest.raises(LeadershipLost):
                await far.create(CONFIG_MAP, manifest(CONFIG_MAP, kube.namespace, "late"))
    await second.stop()


async def test_the_leaders_own_end_releases_the_lease(kube):
    async def fail():
        raise KeyError("own")

    with pytest.raises(KeyError, match="own"):
        await Leadership(kube, kube.namespace, "lease", "first", LONG).run(fail)
    assert not (await spec(kube))["holderIdentity"]


async def test_a_missing_namespace_is_an_error_and_not_a_wait(kube):
    with pytest.raises(ApiError, match=r"can't take the lease nowhere/lease.*not found.*--lease-namespace"):
        await Candidate(kube, "first", LONG, "nowhere").task


class VirtualLoop(asyncio.SelectorEventLoop):
    """Jumps to the next timer instead of sleeping."""

    def __init__(self):
        super().__init__()
        self.now = 0.0
        self._selector.select = self.jump

    def jump(self, timeout):
        self.now += timeout
        return []

    def time(self):
        return self.now


class Link:
    """A store seen through a link that can be down, or lose the replies to writes."""

    namespace = "test"

    def __init__(self, store):
        self.store, self.down, self.replies_to_lose = store, False, 0
        self.list, self.watch, self.get = store.list, store.watch, store.get

    async def create(self, *arguments):
        return await self._write(self.store.create, arguments)

    async def update(self, *arguments):
        return await self._write(self.store.update, arguments)

    async def _write(self, call, arguments):
        if self.down:
            raise ApiError(0, "NoReply", "down")
        reply = await call(*arguments)
        if self.replies_to_lose:
            self.replies_to_lose -= 1
            raise ApiError(0, "NoReply", "lost")
        return reply


def virtual(test):
    def run():
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            store = Store()
            runner.run(test(Link(store), Link(store)))

    return run


@virtual
async def test_a_standby_waits_out_renewals_and_then_takes_over_within_the_lease_time(one, two):
    first, second = Candidate(one, "first", 15), Candidate(two, "second", 15)
    await asyncio.sleep(1001)
    assert (first.began.is_set(), second.began.is_set()) == (True, False)
    one.down = True
    await second.began.wait()
    assert first.ended_at <= 1001 + 10 < second.began_at <= 1001 + 15
    assert "down" in str(first.task.exception())


@virtual
async def test_lost_replies_cost_neither_the_claim_nor_the_lead(one, _):
    one.replies_to_lose = 2
    first = Candidate(one, "first", 15)
    await first.began.wait()
    assert first.began_at < 2
    one.replies_to_lose = 3
    await asyncio.sleep(100)
    first.leadership.fence()
    assert (one.replies_to_lose, first.stopping.is_set()) == (0, False)


@virtual
async def test_deleting_the_lease_does_not_make_two_leaders(one, two):
    first, second = Candidate(one, "first", 15), Candidate(two, "second", 15)
    await asyncio.sleep(1)
    lease = await one.get(LEASE, "test", "lease")
    await one.store.delete(LEASE, "test", "lease", uid=lease["metadata"]["uid"])
    await second.began.wait()
    assert first.ended_at < second.began_at
    assert "deleted" in str(first.task.exception())


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_the_fence_sees_a_pause_before_the_event_loop_does(run):
    leadership = Leadership(Store(), "test", "lease", "first", 1)

    async def lead():
        time.sleep(0.7)  # noqa: ASYNC251
        leadership.fence()

    with pytest.raises(LeadershipLost):
        run(leadership.run(lead))
