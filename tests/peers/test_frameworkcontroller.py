"""Against the real FrameworkController. It replaces the definition, so these have their own control plane."""

import asyncio
from collections import defaultdict

import pytest

from framework_ctl.api.resources import FRAMEWORK, POD
from framework_ctl.cluster.kubernetes import connect
from framework_ctl.controller.informer import Informer
from states.framework import FRAMEWORK as MACHINE
from testbed.control_plane import ControlPlane
from testbed.framework_differential import compare, differences
from testbed.framework_peers import ours, theirs
from testbed.frameworks import FOREVER, code, counts, framework, retries, role, tasks
from testbed.kubelet import Kubelet
from testbed.objects import eventually
from testbed.peers import PeerMissing, peer_path

STORED_STATES = [str(state) for state in MACHINE.states if state != "Expired"]
# The Go controller passes through these at once, so its record of each is put back after it has stopped.
FLEETING = ("AttemptCreationRequested", "AttemptDeletionPending", "AttemptDeletionRequested")
ENDING = ("AttemptDeletionPending", "AttemptDeletionRequested", "AttemptDeleting")
LONG_DELAY = {
    "frameworkMinRetryDelaySecForTransientConflictFailed": 3000,
    "frameworkMaxRetryDelaySecForTransientConflictFailed": 3000,
}


@pytest.fixture(scope="module")
def plane():
    try:
        peer_path("PEER_FRAMEWORKCONTROLLER")
    except PeerMissing as missing:
        pytest.skip(str(missing))
    with ControlPlane() as started:
        yield started


def test_generated_cases_end_alike(plane):
    found, results = compare(plane, range(20))
    assert found == {}
    assert len({result["code"] for result in results}) > 2
    assert list(differences(results[0], results[1]))


class Site:
    """One job for each state, named after it."""

    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace
        self.history = defaultdict(dict)

    def shown(self, obj, deleted):
        if status := obj.get("status"):
            self.history[obj["metadata"]["name"]][status["state"]] = status

    def listed(self, present, version):
        pass

    async def status(self, state):
        return (await self.cluster.get(FRAMEWORK, self.namespace, state.lower())).get("status") or {}

    async def until(self, state, holds):
        async def check():
            status = await self.status(state)
            return status and holds(status) and status

        return await eventually(check)

    async def edit(self, state, **spec):
        await self.cluster.patch(FRAMEWORK, self.namespace, state.lower(), {"spec": spec})

    async def pods(self):
        pages = [page async for page in self.cluster.list(POD, self.namespace)]
        return {pod["metadata"]["name"]: pod["metadata"]["uid"] for page in pages for pod in page.items}

    async def fill(self):
        outcomes = {
            "AttemptPreparing": {"pending_seconds": 1e9},
            "AttemptCompleted": {"exit_code": 201},
            "Completed": {},
        }
        for state in STORED_STATES:
            worker = role(
                "a", 2, outcomes.get(state, FOREVER), retryPolicy=retries(int(state == "AttemptRunning"))
            )
            if state in ENDING:
                worker["task"]["pod"]["metadata"]["finalizers"] = ["testbed.example/hold"]
            start = "Create" if state == "AttemptCreationPending" else "Start"
            job = framework(worker, executionType=start, retryPolicy=retries(0, fancy=True))
            await self.cluster.create(
                FRAMEWORK, job | {"metadata": {"name": state.lower(), "namespace": self.namespace}}
            )
        for state in ("AttemptCreationRequested", "AttemptRunning", *ENDING):
            await self.until(state, all_tasks("AttemptRunning"))
        for state in ENDING:
            await self.edit(state, executionType="Stop")
            await self.until(state, all_tasks("AttemptDeleting"))
        await self.until("AttemptPreparing", all_tasks("AttemptPreparing"))
        await self.until("AttemptCompleted", lambda status: status["retryPolicyStatus"]["retryDelaySec"])
        for state in ("AttemptCreationPending", "Completed"):
            await self.until(state, lambda status, state=state: status["state"] == state)

    async def finish(self, before):
        """Whichever controller runs must now carry each job on from where the other left it."""
        for state in ENDING:
            for index in (0, 1):
                released = {"metadata": {"finalizers": None}}
                await self.cluster.patch(POD, self.namespace, f"{state.lower()}-a-{index}", released)
            assert code(await self.until(state, is_completed)) == -210
        await self.edit("AttemptCreationPending", executionType="Start")
        await self.until("AttemptCreationPending", all_tasks("AttemptRunning"))
        await self.until("AttemptCreationRequested", all_tasks("AttemptRunning"))
        await self.cluster.delete(POD, self.namespace, "attemptrunning-a-1", uid=before["attemptrunning-a-1"])
        await self.until(
            "AttemptRunning", lambda s: counts(tasks(s)[1]) == (1, 1) and all_tasks("AttemptRunning")(s)
        )

        now = await self.pods()
        untouched = [name for name in before if "delet" not in name and name != "attemptrunning-a-1"]
        assert len(untouched) == 5 and all(now[name] == before[name] for name in untouched)
        waiting = await self.status("AttemptCompleted")
        assert (waiting["state"], waiting["retryPolicyStatus"]["retryDelaySec"]) == ("AttemptCompleted", 3000)
        for state in STORED_STATES:
            await self.edit(state, executionType="Stop")
        for state in STORED_STATES:
            assert code(await self.until(state, is_completed)) == (0 if state == "Completed" else -210)
        assert await self.pods() == {}


def all_tasks(state):
    return lambda status: {task["state"] for task in tasks(status)} == {state}


def is_completed(status):
    return status["state"] == "Completed"


@pytest.fixture
async def site(plane):
    namespace = plane.create_namespace()
    async with connect(str(plane.kubeconfig)) as cluster, Kubelet(cluster, namespace=namespace, bind=True):
        yield Site(cluster, namespace)


async def test_takeover_restarts_no_pod(plane, site):
    with theirs(plane, LONG_DELAY):
        informer = Informer(site.cluster, FRAMEWORK, site.namespace, "", site)
        watch = asyncio.create_task(informer.run())
        await informer.synced.wait()
        await site.fill()
        watch.cancel()
    for state in FLEETING:
        job = await site.cluster.get(FRAMEWORK, site.namespace, state.lower())
        await site.cluster.update(FRAMEWORK, job | {"status": site.history[state.lower()][state]})
    assert [(await site.status(state))["state"] for state in STORED_STATES] == STORED_STATES
    before, finished = await site.pods(), await site.status("Completed")
    with ours(plane) as controller:
        await site.finish(before)
        assert await site.status("Completed") == finished
        assert "can't sync" not in controller.output()


async def test_the_way_back_restarts_no_pod(plane, site):
    with ours(plane, LONG_DELAY):
        await site.fill()
    before = await site.pods()
    with theirs(plane):
        await site.finish(before)
