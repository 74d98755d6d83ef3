"""The stand-in kubelet, with pods that end as their annotation says.

In a test: `async with Kubelet(cluster) as kubelet`. As a process: `python -m testbed.kubelet`.
"""

import argparse
import asyncio
import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from framework_ctl.api.resources import JSON
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.local.stand_ins import kubelet as stand_in
from framework_ctl.local.stand_ins.kubelet import Outcome, Script, Start
from testbed.control_plane import ROOT, ControlPlane
from testbed.processes import Process

# Holds an `Outcome` as JSON, or a list with one for each start under the pod's name (the last repeats).
ANNOTATION = "testbed/outcome"


def annotated(pod: JSON, earlier: int) -> Outcome:
    """The default script: do as the pod's annotation says, or else succeed at once."""
    told = json.loads(pod["metadata"].get("annotations", {}).get(ANNOTATION, "{}"))
    return Outcome(**(told[min(earlier, len(told) - 1)] if isinstance(told, list) else told))


class Kubelet(stand_in.Kubelet):
    def __init__(self, cluster: Cluster, script: Script = annotated, **options: Any) -> None:
        super().__init__(cluster, script, **options)


def start_kubelet(plane: ControlPlane, *, bind: bool = False) -> Process:
    """The stand-in as a process, which follows pods' annotations. `read_starts` gives its record."""
    command = [sys.executable, "-m", "testbed.kubelet", str(plane.kubeconfig), *["--bind"] * bind]
    process = plane.processes.start("kubelet", command, cwd=ROOT)
    process.wait_for_line("kubelet ready")
    return process


def read_starts(process: Process) -> list[Start]:
    lines = process.output().split("\n")[:-1]
    return [Start(**json.loads(line)) for line in lines if line.startswith("{")]


async def _serve(kubeconfig: Path, bind: bool) -> None:
    from framework_ctl.cluster.kubernetes import connect

    def record(start: Start) -> None:
        os.write(1, json.dumps(asdict(start)).encode() + b"\n")

    async with connect(str(kubeconfig)) as cluster, asyncio.TaskGroup() as tasks:
        kubelet = Kubelet(cluster, bind=bind, on_start=record)
        tasks.create_task(kubelet.run())
        await kubelet.ready.wait()
        print("kubelet ready", flush=True)


if __name__ == "__main__":
    import uvloop

    parser = argparse.ArgumentParser(description="Prints a line of JSON for each pod that it starts.")
    parser.add_argument("kubeconfig", type=Path)
    parser.add_argument("--bind", action="store_true", help="bind pods to a node first")
    with suppress(KeyboardInterrupt):
        uvloop.run(_serve(**vars(parser.parse_args())))
