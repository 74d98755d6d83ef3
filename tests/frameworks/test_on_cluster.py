"""What only a real API server can show."""

import asyncio

from framework_ctl.api.resources import FRAMEWORK, SERVICE
from framework_ctl.cluster.protocol import find
from framework_ctl.frameworks.companions import POD_GROUPS
from testbed.framework_peers import ours
from testbed.frameworks import FOREVER, framework, retries, role, snapshots
from testbed.kubelet import Kubelet
from testbed.objects import eventually, schemaless_crd


async def submit(kube, namespace, job):
    await kube.create(FRAMEWORK, job | {"metadata": job["metadata"] | {"namespace": namespace}})


async def test_kubectl_waits_for_conditions_and_companions_are_accepted(control_plane, kube, namespace):
    async def wait(condition):
        command = "wait", "-n", namespace, f"--for=condition={condition}", "framework/1job", "--timeout=60s"
        await asyncio.to_thread(control_plane.kubectl, *command)

    async def edit(**spec):
        await kube.patch(FRAMEWORK, namespace, "1job", {"spec": spec})

    async def service_is_gone():
        return not await find(kube, SERVICE, namespace, "fc-1job")

    group = POD_GROUPS["Volcano"]
    control_plane.request(
        "POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", schemaless_crd(group)
    )
    job = framework(role("a", 2, [FOREVER, {}]), name="1job", torch={}, podGroup={"provider": "Volcano"})
    with ours(control_plane, {}, "-n", namespace):
        async with Kubelet(kube, namespace=namespace) as kubelet:
            await submit(kube, namespace, job)
            await wait("Running")
            assert (await kube.get(SERVICE, namespace, "fc-1job"))["spec"]["clusterIP"] == "None"
            assert (await kube.get(group, namespace, "1job"))["spec"] == {"minMember": 2}
            await eventually(lambda: asyncio.sleep(0, len(kubelet.starts) == 2))
            await edit(suspend=True)
            await wait("Suspended")
            await eventually(service_is_gone)
            await edit(suspend=False)
            await wait("Succeeded")
            await edit(description="edited after its end")
            await wait("Succeeded")


async def test_snapshots_are_logged_unasked_only_under_frameworkcontrollers_file(
    control_plane, kube, namespace
):
    async def run(name, file):
        async def completed():
            return (await kube.get(FRAMEWORK, namespace, name)).get("status", {}).get("completionTime")

        with ours(control_plane, {}, "-n", namespace, file=file) as controller:
            job = framework(role(outcome={"exit_code": 1}), name=name, retryPolicy=retries(1))
            await submit(kube, namespace, job)
            await eventually(completed)
            return snapshots(controller.output())

    async with Kubelet(kube, namespace=namespace):
        assert set(await run("old", "frameworkcontroller.yaml")) == {"OnFrameworkRetry", "OnPodDeletion"}
        assert await run("new", "config.yaml") == {}
