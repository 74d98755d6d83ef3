"""The stand-in kubelet as a process. It also makes the requests that a step's executor would.

Ours makes one, and only for a step whose output is read. Argo's makes three for every step. The `node-` rows
count both on the real executors.
"""

import asyncio
import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict
from functools import partial

import uvloop

from framework_ctl.api.resources import JSON, TASK_RESULT
from framework_ctl.cluster.kubernetes import connect
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.nodes.pods import pick
from framework_ctl.workflows import names
from testbed.control_plane import ROOT, ControlPlane
from testbed.kubelet import Kubelet
from testbed.processes import Process

REPORTS = "benchmarks/reports"


def start_kubelet(plane: ControlPlane, argoexec: bool) -> Process:
    command = [sys.executable, "-m", __name__, plane.kubeconfig, *["argoexec"] * argoexec]
    process = plane.processes.start("kubelet", command, cwd=ROOT)
    process.wait_for_line("kubelet ready")
    return process


async def _report(cluster: Cluster, argoexec: bool, pod: JSON, _outcome: object) -> None:
    meta = pod["metadata"]
    is_read = REPORTS in meta.get("annotations", {})
    if not is_read and not argoexec:
        return
    namespace, name = meta["namespace"], meta["annotations"][names.NODE_ID]
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": {
            names.WORKFLOW_LABEL: meta["labels"][names.WORKFLOW_LABEL],
            names.REPORTED_LABEL: "false" if argoexec else "true",
        },
        "ownerReferences": [pick(meta["ownerReferences"][0], ("apiVersion", "kind", "name", "uid"))],
    }
    outputs = {"outputs": {"result": "42"} if is_read else {}}
    if argoexec:
        await cluster.create(TASK_RESULT, {"metadata": metadata})
        for patch in (outputs, {"metadata": {"labels": {names.REPORTED_LABEL: "true"}}}):
            await cluster.patch(TASK_RESULT, namespace, name, patch)
    else:
        await cluster.create(TASK_RESULT, {"metadata": metadata} | outputs)


async def _serve(kubeconfig: str, argoexec: bool) -> None:
    def record(start: object) -> None:
        os.write(1, json.dumps(asdict(start) | {"labels": {}, "annotations": {}}).encode() + b"\n")

    async with connect(kubeconfig) as cluster:
        kubelet = Kubelet(cluster, on_start=record, before_end=partial(_report, cluster, argoexec))
        running = asyncio.create_task(kubelet.run())
        await kubelet.ready.wait()
        print("kubelet ready", flush=True)
        await running


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        uvloop.run(_serve(sys.argv[1], "argoexec" in sys.argv[2:]))
