"""The stand-in kubelet as a process. A step whose output is read also writes its task result.

That is one request, where Argo's real executor makes three for every step.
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
from framework_ctl.workflows import names
from testbed.control_plane import ROOT, ControlPlane
from testbed.kubelet import Kubelet
from testbed.processes import Process

REPORTS = "benchmarks/reports"


def start_kubelet(plane: ControlPlane) -> Process:
    process = plane.processes.start("kubelet", [sys.executable, "-m", __name__, plane.kubeconfig], cwd=ROOT)
    process.wait_for_line("kubelet ready")
    return process


async def _report(cluster: Cluster, pod: JSON, _outcome: object) -> None:
    meta = pod["metadata"]
    annotations = meta.get("annotations", {})
    if REPORTS in annotations:
        metadata = {
            "name": annotations[names.NODE_ID],
            "namespace": meta["namespace"],
            "labels": {
                names.WORKFLOW_LABEL: meta["labels"][names.WORKFLOW_LABEL],
                names.REPORTED_LABEL: "true",
            },
            "ownerReferences": [
                {key: meta["ownerReferences"][0][key] for key in ("apiVersion", "kind", "name", "uid")}
            ],
        }
        await cluster.create(TASK_RESULT, {"metadata": metadata, "outputs": {"result": "42"}})


async def _serve(kubeconfig: str) -> None:
    def record(start: object) -> None:
        os.write(1, json.dumps(asdict(start) | {"labels": {}, "annotations": {}}).encode() + b"\n")

    async with connect(kubeconfig) as cluster:
        kubelet = Kubelet(cluster, on_start=record, before_end=partial(_report, cluster))
        running = asyncio.create_task(kubelet.run())
        await kubelet.ready.wait()
        print("kubelet ready", flush=True)
        await running


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        uvloop.run(_serve(sys.argv[1]))
