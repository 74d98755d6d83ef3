"""When artifacts are collected. No pod runs anything here: the executor's tests delete real objects."""

import asyncio

import pytest

from framework_ctl.api.resources import POD, WORKFLOW
from framework_ctl.api.times import stamp
from testbed.kubelet import ANNOTATION
from testbed.simulator import clients
from testbed.workflows import dag, pod, step, steps, workflow
from testbed.world import NAMESPACE, in_world

FILE = {"name": "file", "path": "/file", "s3": {"endpoint": "127.0.0.1", "bucket": "b", "key": "k"}}
MAKE = pod("make", [{"exit_code": 1}, {"seconds": 5}], outputs={"artifacts": [FILE]})
ON_COMPLETION, ON_DELETION = {"strategy": "OnWorkflowCompletion"}, {"strategy": "OnWorkflowDeletion"}


def collectors(world):
    return [start for start in world.kubelet.starts if "-artgc-" in start.name]


@in_world
async def test_an_invalid_edit_puts_off_the_collection(world):
    job = await world.submit(workflow(MAKE, artifactGC=ON_DELETION))
    await job.finished()
    await job.edit(mistyped=True)
    await world.delete(WORKFLOW, "wf")
    await asyncio.sleep(5)
    assert "until the spec is valid" in job.status["conditions"][-1]["message"]
    await job.edit(mistyped=None)
    await asyncio.sleep(5)
    assert (len(collectors(world)), job.raw) == (1, None)


@in_world
async def test_a_workflow_that_is_deleted_in_the_queue_goes(world):
    await world.restart(parallelism=1)
    await world.submit(workflow(pod("slow", {"seconds": 100}), name="other"))
    job = await world.submit(workflow(MAKE, artifactGC=ON_DELETION))
    await asyncio.sleep(5)
    assert job.status["phase"] == "Pending"
    await world.delete(WORKFLOW, "wf")
    await asyncio.sleep(5)
    assert job.raw is None


@in_world
async def test_a_deletion_in_the_foreground_needs_one_collector(world):
    job = await world.submit(workflow(MAKE, artifactGC=ON_DELETION))
    await job.finished()
    await world.store.patch(POD, NAMESPACE, "wf", {"metadata": {"finalizers": ["testbed/slow"]}})
    await world.delete(WORKFLOW, "wf", propagation="Foreground")
    await asyncio.sleep(2)
    await world.store.patch(POD, NAMESPACE, "wf", {"metadata": {"finalizers": None}})
    await asyncio.sleep(5)
    assert (world.link.requests.count(("create", "Pod")), len(collectors(world)), job.raw) == (2, 1, None)


@in_world
async def test_a_workflow_that_a_client_sets_running_collects_again(world):
    job = await world.submit(workflow(dag(step("a", "make")), MAKE, artifactGC=ON_COMPLETION))
    await asyncio.sleep(5)
    await world.store.update(WORKFLOW, clients.restarted(job.raw, stamp(world.clock())))
    await asyncio.sleep(15)
    assert len(collectors(world)) == 2


@pytest.mark.parametrize("place", ["inline", "templateDefaults"])
@in_world
async def test_a_rule_counts_wherever_it_stands(world, place):
    outputs = {"outputs": {"artifacts": [FILE | {"artifactGC": ON_COMPLETION}]}}
    inline = steps({"name": "a", "inline": {"container": pod()["container"] | {"args": []}} | outputs})
    await world.run(workflow(inline) if place == "inline" else workflow(pod(), templateDefaults=outputs))
    await asyncio.sleep(5)
    assert len(collectors(world)) == 1


@in_world
async def test_a_retry_waits_for_the_collector_of_the_last_run(world):
    slow = {"podMetadata": {"annotations": {ANNOTATION: '{"seconds": 100, "stop_seconds": 20}'}}}
    job = await world.submit(workflow(MAKE, artifactGC=ON_COMPLETION | slow))
    await asyncio.sleep(5)
    await world.store.update(WORKFLOW, clients.retried(job.raw, stamp(world.clock())))
    assert (await job.finished())["phase"] == "Succeeded"
    _, collector, again = world.kubelet.starts[:3]
    assert collector.ended is not None and collector.ended <= again.started


@in_world
async def test_the_collector_follows_the_end_with_no_timer(world):
    """A local run ends once nothing is queued. Its store answers at once, as this one does."""
    world.link = world.store
    await world.restart()
    for count in range(1, 21):
        await asyncio.sleep(count / 7)
        await world.run(workflow(MAKE, name=f"wf{count}", artifactGC=ON_COMPLETION))
        for _ in range(100):
            await asyncio.sleep(0)
        assert any(name.startswith(f"wf{count}-artgc-") for name in world.names(POD))
