"""The job commands on a real API server. Pods end as the test says, since it has no kubelet."""

import asyncio

import pytest

from framework_ctl.api.config import Config
from framework_ctl.api.resources import POD
from framework_ctl.controller.kinds import all_kinds
from framework_ctl.controller.loop import Controller
from framework_ctl.local.tasks import alongside
from tests.cli.commands import chain, framework, role, step


@pytest.fixture
async def remote(ctl, kube, kubeconfig, namespace):
    ctl.env["KUBECONFIG"], ctl.extra = str(kubeconfig), ["--cluster"]
    config = Config()
    controller = asyncio.create_task(Controller(kube, all_kinds(config), config, namespace=namespace).run())
    yield lambda *args, **options: asyncio.to_thread(ctl, *args, **options)
    controller.cancel()
    await asyncio.gather(controller, return_exceptions=True)


async def end_pods(kube, namespace, exit_code, ended):
    async for _, pod in kube.watch(POD, namespace, "", ""):
        meta = pod["metadata"]
        if meta["uid"] not in ended:
            ended[meta["uid"]] = meta["name"]
            code = exit_code(meta["name"])
            container = {"name": "main", "image": "x", "imageID": "", "ready": False, "restartCount": 0}
            container["state"] = {"terminated": {"exitCode": code}}
            status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [container]}
            await kube.patch(POD, namespace, meta["name"], {"status": status}, "status")


@pytest.mark.parametrize("kind", ["workflow", "framework"])
async def test_submit_fail_and_retry(ctl, remote, kube, namespace, kind):
    job = chain("j", step("good", "true"), step("bad", "true"))
    job = job if kind == "workflow" else framework("j", role("bad", "true"))
    broken, ended = True, {}
    async with alongside(end_pods(kube, namespace, lambda name: int(broken and "bad" in name), ended)):
        done = await remote("submit", ctl.file(job), "--wait", code=1)
        assert done.stdout == f"{kind}/j submitted on the cluster {kube.server}\n"
        assert "Cause: bad" in done.stderr
        broken = False
        assert f"{kind}/j: Succeeded" in (await remote("retry", "j", "--watch")).stderr
    assert sorted(name.split("-")[1] for name in ended.values()) == ["bad", "bad", "good"][: len(ended)]
    assert len(ended) == (3 if kind == "workflow" else 2)
    await remote("delete", "j")
    assert (await remote("list", "-o", "name")).stdout == ""


async def test_only_an_argument_leads_to_the_cluster(ctl, remote):
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"k": "v"}}
    job = framework("f", role("a", "true"), executionType="Create")
    await remote("submit", ctl.file(job, config_map))
    changed = ctl.file(framework("g", role("a", "true")), config_map | {"data": {"k": "other"}})
    assert "with other content" in (await remote("submit", changed, code=1)).stderr
    await remote("scale", "f", "a=2")
    await remote("resume", "f")
    await remote("stop", "f")
    assert "framework/f: Stopped" in (await remote("watch", "f", code=1)).stderr
    assert "a-1" in (await remote("get", "f")).stdout
    ctl.extra = []
    assert "on this machine" in (await remote("delete", "f", code=1)).stderr
