"""Argo's own CLI rewrites a Workflow whose `framework` step runs, on a real API server."""

import asyncio
import os
import subprocess

import pytest

from framework_ctl.api.resources import WORKFLOW
from testbed.framework_peers import ours
from testbed.frameworks import FOREVER, role
from testbed.kubelet import Kubelet
from testbed.objects import eventually
from testbed.peers import PeerMissing, peer_path
from testbed.workflows import gang, nodes, step, steps, workflow


@pytest.fixture
def argo(request):
    try:
        program = peer_path("PEER_ARGO_CLI")
    except PeerMissing as missing:
        pytest.skip(str(missing))
    env = {name: value for name, value in os.environ.items() if not name.startswith("ARGO_")}
    env["KUBECONFIG"] = str(request.getfixturevalue("kubeconfig"))
    return lambda *args: asyncio.to_thread(subprocess.check_output, [program, *args], env=env, text=True)


async def test_suspend_resume_stop_and_retry_reach_the_tasks(argo, control_plane, kube, namespace):
    async def step_is(phase, words=""):
        async def holds():
            status = (await kube.get(WORKFLOW, namespace, "wf")).get("status")
            node = nodes(status).get("train", {}) if status else {}
            return node.get("phase") == phase == status["phase"] and words in node.get("message", "")

        await eventually(holds)
        return [start.name for start in kubelet.starts if start.ended is None]

    job = workflow(steps(step("train", "gang")), gang(role("w", 2, [FOREVER, FOREVER, {}])))
    with ours(control_plane, {}, "-n", namespace, file="config.yaml"):
        async with Kubelet(kube, namespace=namespace, bind=True) as kubelet:
            await kube.create(WORKFLOW, job | {"metadata": {"name": "wf", "namespace": namespace}})
            assert len(await step_is("Running", "2 running")) == 2
            assert "tasks: 2 running" in await argo("get", "wf")
            await argo("suspend", "wf")
            assert await step_is("Running", "suspended") == []
            await argo("resume", "wf")
            assert len(await step_is("Running", "attempt 2; tasks: 2 running")) == 2
            await argo("stop", "wf")
            assert await step_is("Failed") == []
            await argo("retry", "wf")
            await step_is("Succeeded")
            assert len(kubelet.starts) == 6
