"""Times are compared with leases that are far longer, so a busy machine changes no outcome."""

import asyncio
import signal
from datetime import datetime

from framework_ctl.api.resources import LEASE, POD
from testbed.frameworks import FOREVER, code, framework, role
from testbed.workflows import pod, workflow


async def lease(site):
    return (await site.cluster.get(LEASE, site.namespace, "framework-ctl"))["spec"]


async def pair(site, seconds):
    leader = await site.controller(leaseDurationSec=seconds)
    return leader, await site.controller(leaseDurationSec=seconds, until="standing by")


async def test_a_standby_takes_over_once_a_killed_leaders_lease_runs_out(site):
    leader, standby = await pair(site, 6)
    job = await site.submit(framework(role("a", 2, {"seconds": 2})))
    await site.until(lambda: site.started)
    assert "controller ready" not in standby.output()
    leader.stop()
    last = await lease(site)
    assert code(await site.finished(job)) == 0
    waited = datetime.fromisoformat((await lease(site))["acquireTime"]) - datetime.fromisoformat(
        last["renewTime"]
    )
    assert 6 <= waited.total_seconds() < 12
    assert sorted(site.started) == ["job-a-0", "job-a-1"]


async def test_a_standby_takes_over_at_once_after_sigterm(site):
    leader, _ = await pair(site, 3600)
    leader.terminate()
    assert code(await site.run(framework())) == 0
    assert await asyncio.to_thread(leader.wait, 60) == 0
    assert (await lease(site))["leaseTransitions"] == 1


async def test_a_paused_leader_does_no_harm_when_it_resumes(site):
    """It is paused with most of a job's pods still to create. By the time it resumes, the job is stopped."""
    leader = await site.controller(leaseDurationSec=6, kubeClientQps=20, kubeClientBurst=1)
    standby = await site.controller(until="standing by")
    job = await site.submit(framework(role("a", 60, FOREVER)))
    await site.until(lambda: site.started)
    leader.send_signal(signal.SIGSTOP)
    await site.kubectl("patch", "framework/job", "--type=merge", "-p", '{"spec": {"executionType": "Stop"}}')
    assert code(await site.finished(job)) == -210
    # With no leader left, any write would be the paused one's.
    standby.terminate()
    await asyncio.to_thread(standby.wait, 60)
    waiting = await site.submit(workflow(pod()))

    def writes():
        return site.plane.request_count(
            resource="frameworks|workflows|pods|configmaps", verb="POST|PUT|PATCH"
        )

    before = writes()
    leader.send_signal(signal.SIGCONT)
    assert await asyncio.to_thread(leader.wait, 60) == 1
    assert "lost the lease" in leader.output()
    assert (writes(), await site.list(POD), await site.get(waiting)) == (before, [], waiting)


async def test_without_leader_election_there_is_no_lease(site):
    await site.controller("--no-leader-elect")
    assert code(await site.run(framework())) == 0
    assert await site.list(LEASE) == []
