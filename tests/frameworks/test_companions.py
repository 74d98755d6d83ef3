"""The Service, torchrun's variables and PodGroups."""

import asyncio

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import EVENT, POD, SERVICE
from framework_ctl.frameworks.companions import POD_GROUPS
from testbed.frameworks import FOREVER, after, code, framework, retries, role
from testbed.world import NAMESPACE, in_world


def env(world, pod):
    return {each["name"]: each.get("value") for each in world.pod(pod)["spec"]["containers"][0]["env"]}


def created(world):
    return [kind for verb, kind in world.link.requests if verb == "create"]


@pytest.mark.parametrize(("name", "service"), [("job", "job"), ("1job", "fc-1job")])
@in_world
async def test_torch_nodes_get_names_and_ranks(world, name, service):
    roles = role("log", 1, FOREVER), role("worker", 2, FOREVER), role("master", 1, FOREVER)
    await world.submit(framework(*roles, name=name, torch={"roles": ["master", "worker"], "procsPerNode": 8}))
    await asyncio.sleep(5)
    assert created(world) == ["ConfigMap", "Service", "Pod", "Pod", "Pod", "Pod"]
    assert world.store.peek(SERVICE, NAMESPACE, service)["spec"] == {
        "clusterIP": "None",
        "publishNotReadyAddresses": True,
        "selector": {"FC_FRAMEWORK_NAME": name},
    }
    spec = world.pod(f"{name}-worker-1")["spec"]
    assert (spec["hostname"], spec["subdomain"]) == ("worker-1", service)
    assert {key: value for key, value in env(world, f"{name}-worker-1").items() if "PET_" in key} == {
        "PET_MASTER_ADDR": f"master-0.{service}",
        "PET_MASTER_PORT": "29500",
        "PET_NNODES": "3",
        "PET_NODE_RANK": "2",
        "PET_NPROC_PER_NODE": "8",
    }
    outsider = env(world, f"{name}-log-0")
    assert "RANK" not in outsider and outsider["FC_HOST_WORKER"] == f"worker-0.{service}"


@in_world
async def test_local_jobs_get_ports_of_their_own_and_no_companions(world):
    await world.restart(executor={"local": True})
    for name in "xyz":
        await world.submit(
            framework(role("a", 2, FOREVER), name=name, torch={}, podGroup={"provider": "Volcano"})
        )
    await asyncio.sleep(5)
    masters = [
        {
            (env(world, f"{name}-a-{i}")["MASTER_ADDR"], env(world, f"{name}-a-{i}")["MASTER_PORT"])
            for i in (0, 1)
        }
        for name in "xyz"
    ]
    assert [len(each) for each in masters] == [1, 1, 1] and len(set.union(*masters)) == 3
    assert {address for ((address, _),) in masters} == {"127.0.0.1"}
    assert set(created(world)) == {"ConfigMap", "Pod"}


@pytest.mark.parametrize("provider", POD_GROUPS)
@in_world
async def test_a_pod_group_comes_first_and_follows_a_rescale(world, provider):
    job = await world.submit(
        framework(role("a", 2, FOREVER), role("b", 1, FOREVER), podGroup={"provider": provider})
    )
    await asyncio.sleep(5)
    assert created(world) == ["ConfigMap", "PodGroup", "Pod", "Pod", "Pod"]
    pod = world.pod("job-b-0")
    if provider == "Volcano":
        assert pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] == "job"
        assert pod["spec"]["schedulerName"] == "volcano"
    else:
        assert pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] == "job"
    await world.restart()
    for size in (5, 1):
        await job.edit(taskRoles=[role("a", size, FOREVER)])
        await asyncio.sleep(5)
        assert world.store.peek(POD_GROUPS[provider], NAMESPACE, "job")["spec"] == {"minMember": size}
        assert len(world.names(POD)) == size
    await job.edit(suspend=True)
    await asyncio.sleep(5)
    assert (world.names(POD_GROUPS[provider]), created(world).count("PodGroup")) == ([], 1)


@in_world
async def test_roles_that_start_later_have_a_group_of_their_own(world):
    later = [after(role(name, 2, FOREVER), a="Complete") for name in "bc"]
    await world.submit(framework(role("a"), *later, podGroup={"provider": "Volcano", "queue": "gpu"}))
    await asyncio.sleep(5)
    groups = {each["metadata"]["name"]: each["spec"] for each in world.store.objects(POD_GROUPS["Volcano"])}
    theirs = world.pod("job-c-1")["metadata"]["annotations"]["scheduling.k8s.io/group-name"]
    assert groups == {"job": {"minMember": 1, "queue": "gpu"}, theirs: {"minMember": 4, "queue": "gpu"}}


@in_world
async def test_each_attempt_gets_its_companions_even_if_the_last_ones_linger(world):
    async def disown(verb, resource, send):
        if (verb, resource.kind) == ("delete", "ConfigMap") and created(world).count("ConfigMap") == 1:
            await world.store.patch(SERVICE, NAMESPACE, "job", {"metadata": {"ownerReferences": None}})
        return await send()

    world.link.intercept = disown
    job = framework(role(outcome=[{"exit_code": 1}, {}]), service=True, retryPolicy=retries(1))
    assert code(await world.run(job, within=5)) == 0
    await asyncio.sleep(5)
    assert world.names(SERVICE) == []
    assert [event["reason"] for event in world.store.objects(EVENT)] == ["AttemptFailed"]


@in_world
async def test_a_companion_whose_reply_was_lost_is_adopted(world):
    async def lose(verb, resource, send):
        reply = await send()
        if (verb, resource) == ("create", SERVICE):
            raise ApiError(0, "", "connection reset")
        return reply

    world.link.intercept = lose
    assert code(await world.run(framework(service=True), within=60)) == 0


@in_world
async def test_someone_elses_service_is_left_alone_and_holds_the_pods_back(world):
    theirs = await world.store.create(
        SERVICE, {"metadata": {"namespace": NAMESPACE, "name": "job"}, "spec": {}}
    )
    job = await world.submit(framework(service=True))
    await asyncio.sleep(100)
    assert "already exists" in job.status["attemptStatus"]["message"]
    assert (world.started, world.store.peek(SERVICE, NAMESPACE, "job")) == ([], theirs)
    assert len(world.link.requests) < 50
    await world.delete(SERVICE, "job")
    assert code(await job.finished()) == 0


@in_world
async def test_a_cluster_without_pod_groups_says_so(world):
    async def refuse(verb, resource, send):
        if resource.kind == "PodGroup":
            raise ApiError(404, "NotFound", "404 page not found")
        return await send()

    world.link.intercept = refuse
    status = await world.run(framework(podGroup={"provider": "Volcano"}, pendingTimeoutSec=60))
    assert (code(status), world.started) == (-330, [])
    diagnostics = status["attemptStatus"]["completionStatus"]["diagnostics"]
    assert "the cluster has no PodGroup of scheduling.volcano.sh/v1beta1" in diagnostics


@in_world
async def test_a_companion_that_a_finalizer_holds_is_awaited_quietly(world):
    outcomes = [{"exit_code": 1, "seconds": 10}, {}]
    job = await world.submit(framework(role(outcome=outcomes), service=True, retryPolicy=retries(1)))
    await asyncio.sleep(5)
    await world.store.patch(SERVICE, NAMESPACE, "job", {"metadata": {"finalizers": ["example.com/hold"]}})
    await asyncio.sleep(100)
    assert len(world.started) == 1 and len(world.link.requests) < 60
    await world.store.patch(SERVICE, NAMESPACE, "job", {"metadata": {"finalizers": None}})
    assert code(await job.finished()) == 0
