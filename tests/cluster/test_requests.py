import asyncio
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import (
    CONFIG_MAP,
    CRD,
    FRAMEWORK,
    LEASE,
    POD,
    TASK_RESULT,
    WORKFLOW,
    Resource,
)
from framework_ctl.cluster import kubernetes
from framework_ctl.cluster.kubernetes import connect
from framework_ctl.cluster.protocol import find
from testbed.objects import eventually, manifest
from testbed.proxy import Proxy


@pytest.fixture
async def proxy(control_plane):
    async with Proxy(control_plane.port) as proxy:
        yield proxy


@pytest.fixture
async def far(control_plane, proxy, namespace):
    async with connect(str(control_plane.write_kubeconfig(server=proxy.server, namespace=namespace))) as far:
        yield far


async def config_map(cluster, name="a"):
    return await cluster.create(CONFIG_MAP, manifest(CONFIG_MAP, cluster.namespace, name))


async def watch_from(cluster, obj):
    version = obj["metadata"]["resourceVersion"]
    return [event async for event in cluster.watch(CONFIG_MAP, cluster.namespace, "", version)]


async def test_pages_make_one_consistent_list(kube, monkeypatch):
    monkeypatch.setattr(kubernetes, "PAGE_SIZE", 2)
    made = [await config_map(kube, name) for name in "abcde"]
    pages = []
    async for page in kube.list(CONFIG_MAP, kube.namespace):
        pages.append(page)
        await config_map(kube, f"z{len(pages)}")
    assert [page.items for page in pages] == [made[:2], made[2:4], made[4:]]
    assert len({page.resource_version for page in pages}) == 1


@pytest.mark.parametrize("resource", [FRAMEWORK, WORKFLOW, TASK_RESULT], ids=lambda r: r.kind)
async def test_the_shipped_kinds_are_served_as_declared(kube, resource):
    group, version = resource.api_version.split("/")
    (served,) = (await kube.get(CRD, "", f"{resource.plural}.{group}"))["spec"]["versions"]
    assert served["name"] == version
    assert ("status" in served.get("subresources", {})) == resource.status_subresource


async def test_a_kind_that_is_not_installed_is_named(kube):
    with pytest.raises(ApiError, match=r"/apis/none\.example/v1/nones") as caught:
        await anext(kube.list(Resource("none.example/v1", "None", "nones")))
    assert caught.value.status == 404


async def test_a_namespace_lingers_without_a_finalizer_in_its_metadata(kube):
    resource = Resource("v1", "Namespace", "namespaces", namespaced=False)
    uid = (await kube.get(resource, "", kube.namespace))["metadata"]["uid"]
    assert (await kube.delete(resource, "", kube.namespace, uid=uid))["status"]["phase"] == "Terminating"


async def test_the_server_ends_a_quiet_watch(kube, monkeypatch):
    monkeypatch.setattr(kubernetes, "WATCH_SECONDS", 3)
    monkeypatch.setattr(kubernetes, "WATCH_SLACK_SECONDS", 60)
    assert {event.type for event in await watch_from(kube, await config_map(kube))} <= {"BOOKMARK"}


@pytest.mark.parametrize("fault", ["silence", "cut"])
async def test_a_watch_on_a_dead_connection_ends(far, proxy, monkeypatch, fault):
    monkeypatch.setattr(kubernetes, "WATCH_SECONDS", 2)
    monkeypatch.setattr(kubernetes, "WATCH_SLACK_SECONDS", 0.1)
    await config_map(far)
    events = far.watch(CONFIG_MAP, far.namespace, "", "0")
    await anext(events)
    getattr(proxy, fault)()
    with pytest.raises(ApiError) as caught:
        _ = [event async for event in events]
    assert caught.value.status == 0


@pytest.mark.parametrize("verb", ["update", "delete"])
async def test_a_write_whose_reply_is_lost_is_in_doubt_and_is_not_sent_again(kube, far, proxy, verb):
    obj = await config_map(far)
    proxy.silence(requests=False)
    write = asyncio.create_task(
        far.update(CONFIG_MAP, obj | {"data": {"a": "b"}})
        if verb == "update"
        else far.delete(CONFIG_MAP, far.namespace, "a", uid=obj["metadata"]["uid"])
    )

    async def landed():
        return await find(kube, CONFIG_MAP, kube.namespace, "a") != obj

    await eventually(landed)
    proxy.cut()
    with pytest.raises(ApiError) as caught:
        await write
    assert (caught.value.status, caught.value.in_doubt) == (0, True)


async def test_a_write_that_found_no_server_is_not_in_doubt(control_plane):
    async with AsyncExitStack() as stack:
        async with Proxy(control_plane.port) as proxy:
            kubeconfig = control_plane.write_kubeconfig(server=proxy.server)
            cluster = await stack.enter_async_context(connect(str(kubeconfig)))
        await asyncio.sleep(0.2)
        with pytest.raises(ApiError) as caught:
            await config_map(cluster)
    assert (caught.value.transient, caught.value.in_doubt) == (True, False)


class Fenced(Exception):
    pass


def closed():
    raise Fenced


async def test_the_fence_stops_every_write_but_a_leases(fake):
    async with connect(fake.kubeconfig(), fence=closed) as cluster:
        pod = manifest(POD, "n", "a")
        for write in (
            cluster.create(POD, pod),
            cluster.update(POD, pod, "status"),
            cluster.patch(POD, "n", "a", {}),
            cluster.delete(POD, "n", "a", uid="u"),
        ):
            with pytest.raises(Fenced):
                await write
        await cluster.get(POD, "n", "a")
        await cluster.create(LEASE, manifest(LEASE, "n", "a"))
    assert [(request.method, request.path_qs) for request in fake.requests] == [
        ("GET", "/version"),
        ("GET", "/api/v1/namespaces/n/pods/a"),
        ("POST", "/apis/coordination.k8s.io/v1/namespaces/n/leases?timeout=30s"),
    ]


async def test_the_fence_is_asked_after_a_slow_connection_is_made(kube, far, proxy):
    proxy.cut()
    await eventually(lambda: asyncio.sleep(0.1, not proxy.ends))
    proxy.delay = 0.1

    def fence():
        if proxy.ends:
            raise Fenced

    far.fence = fence
    with pytest.raises(Fenced):
        await config_map(far)
    await asyncio.sleep(0.3)
    assert await find(kube, CONFIG_MAP, kube.namespace, "a") is None


@pytest.mark.parametrize(
    ("reply", "status", "retry_after"),
    [
        ({"status": 429, "text": "Too many requests", "headers": {"Retry-After": "3"}}, 429, 3),
        ({"status": 504, "text": '{"kind":"Status","code":504,"details":{"retryAfterSeconds":2}}'}, 504, 2),
        ({"status": 502, "text": "<html>", "headers": {"Retry-After": "soon"}}, 502, None),
        ({"status": 200, "text": "<html>"}, 0, None),
        ({"status": 307, "headers": {"Location": "/elsewhere"}}, 307, None),
    ],
)
async def test_odd_replies_are_errors_after_one_request(fake, reply, status, retry_after):
    async with connect(fake.kubeconfig()) as cluster:
        fake.reply = lambda: web.Response(**reply)
        with pytest.raises(ApiError) as caught:
            await config_map(cluster)
    assert (caught.value.status, caught.value.retry_after, len(fake.requests)) == (status, retry_after, 2)


async def test_logs(fake):
    async with connect(fake.kubeconfig()) as cluster:
        fake.reply = lambda: web.Response(body=b"\xff\n")
        assert [chunk async for chunk in cluster.logs("n", "a", "b&c", follow=True, tail=0)] == [b"\xff\n"]
    assert dict(fake.requests[-1].query) == {"container": "b&c", "follow": "true", "tailLines": "0"}


def test_the_generated_models_are_not_imported():
    code = "import sys, framework_ctl.cluster.kubernetes; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "kubernetes.aio.config" in modules
    assert "core_v1_api" not in modules
    assert "models.v1_pod" not in modules


def test_the_blocking_client_loads_only_for_a_program_that_uses_it():
    code = """
import sys, framework_ctl.cluster.kubernetes, kubernetes
assert "requests" not in sys.modules and sys.get_lazy_imports() == "normal"
from kubernetes import client, config, watch
print(client.V1Pod(kind="Pod").kind, config.load_kube_config.__name__, watch.Watch.__name__)
print(kubernetes.aio.client.V1Pod.__name__, kubernetes.dynamic.DynamicClient.__name__)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.split() == ["Pod", "load_kube_config", "Watch", "V1Pod", "DynamicClient"], done.stderr
