"""One run of one row by one contender, on a fresh control plane."""

import asyncio
import re
import statistics
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import psutil
import uvloop

from benchmarks.contenders import Contender
from benchmarks.driver import drive
from benchmarks.kinds import WORKFLOWS
from benchmarks.kubelet import start_kubelet
from benchmarks.rows import Job, Row
from benchmarks.scenes import SCENES, Stage, copy_job
from framework_ctl.api.resources import POD, TASK_RESULT
from framework_ctl.cluster.kubernetes import connect
from framework_ctl.workflows.names import COMPLETED_LABEL
from testbed.control_plane import ControlPlane
from testbed.kubelet import read_starts
from testbed.node import Node
from testbed.processes import Process
from testbed.proxy import Proxy

Figures = dict[str, float]

# Less is better in each. The server's figures cover all its clients: the floor shows the share of the pods.
FIGURES = {
    "seconds": "from the first submission to the last job's end; in `copied` rows, see `restart s`",
    "job delay s": "median time from a job's submission to its end, less its pods' own time",
    "slow delay s": "the same time's 90th percentile",
    "idle delay s": "in `beside`, the small jobs' median before the large one began",
    "tidy s": "from then until steps' pods are labelled and results gone; at least 1, and cut off",
    "requests": "API requests",
    "answering s": "the sum of the times that the API server took to answer them, watches aside",
    "executor requests/pod": "API requests made from inside the pods, on the real kubelet",
    "API MB": "request bodies, replies to reads, and watch events",
    "status writes/job": "updates and patches of the job's object, refused ones included",
    "etcd kB/job": "bytes put into etcd",
    "server CPU s": "CPU time of the API server",
    "CPU s": "CPU time of the controller",
    "peak MB": "the controller's highest resident memory",
    "final MB": "the controller's resident memory at the end",
    "restart s": "from starting the controller again to the end of a new one-task job",
    "restarted MB": "its resident memory then",
    "extra starts": "pods started beyond those that the work needs",
}
# Leases are renewed even when nothing else happens: fewer writes than this in a second.
_QUIET = 3
# How long tidying is waited for, unless the row itself took longer. Argo labels only ten pods a second.
_TIDY_SECONDS = 15
_BYTES = ("apiserver_request_body_size_bytes", "apiserver_response_sizes", "apiserver_watch_events_sizes")
# A watch that ends is reported as one long reply too, which would count its events twice.
_NOT_WATCH = "(?!WATCH).*"


def measure(row: Row, contender: Contender, timeout: float) -> Figures:
    """A row on the real kubelet must go through `benchmarks.node`."""
    if row.jobs[0].shape and contender.start:
        contender = contender._replace(kind=WORKFLOWS)
    with (Node if row.node else ControlPlane)(contender.crds) as plane:
        return uvloop.run(_measure(plane, row, contender, timeout))


async def _measure(plane: ControlPlane, row: Row, contender: Contender, timeout: float) -> Figures:
    plane.backdate_crds()
    kubelet = None if row.node else start_kubelet(plane, contender.argoexec)
    small = [Job(shape=row.jobs[0].shape and "chain", image=row.jobs[0].image)]
    warm_up, namespace = plane.create_namespace(), plane.create_namespace()
    if isinstance(plane, Node):
        plane.admit_executors(warm_up)
        plane.admit_executors(namespace)
    async with AsyncExitStack() as stack:
        kubeconfig, controller = plane.kubeconfig, None
        if row.round_trip:
            proxy = await stack.enter_async_context(Proxy(plane.port, row.round_trip / 2))
            kubeconfig = plane.write_kubeconfig(server=proxy.server)
        if contender.start:
            # In a thread, because the proxy runs on this loop.
            controller = await asyncio.to_thread(stack.enter_context, contender.start(plane, kubeconfig))
        # On the floor the driver makes the pods, so it is the one that is far from the server.
        cluster = await stack.enter_async_context(
            connect(str(plane.kubeconfig if controller else kubeconfig))
        )
        try:
            async with asyncio.timeout(timeout):
                await drive(cluster, warm_up, contender.kind, small, None)
                stage = Stage(cluster, namespace, contender.kind, row, {})
                timed = await SCENES[row.scene](stage)
                await asyncio.sleep(0.5)
                before = _counters(plane, row, contender) | _cpu(plane, controller)
                began = time.monotonic()
                delays = await timed()
                seconds = time.monotonic() - began
        except TimeoutError:
            log = controller.output()[-2000:] if controller else ""
            raise TimeoutError(f"not finished after {timeout} s\n{log}") from None
        # What a controller does after a job's end is part of its cost.
        with suppress(TimeoutError):
            await asyncio.wait_for(_tidied(plane, namespace), max(seconds, _TIDY_SECONDS))
        tidying = time.monotonic() - began - seconds
        after = _cpu(plane, controller) | _counters(plane, row, contender)
        if kubelet:
            started = sum(start.namespace == namespace for start in read_starts(kubelet))
        else:
            # Nobody deletes the pods of these rows.
            started = sum([len(page.items) async for page in cluster.list(POD, namespace)])
        extra = started - sum(job.tasks * (job.failures + 1) for job in row.jobs)
        if extra < 0:
            raise RuntimeError(f"every job succeeded, but {-extra} of the pods never started")
        figures = {
            "seconds": seconds,
            "job delay s": statistics.median(delays),
            "slow delay s": sorted(delays)[len(delays) * 9 // 10],
            **stage.figures,
            "tidy s": tidying,
            **{name: after[name] - before[name] for name in after},
            **(_memory(controller) if controller else {}),
            "extra starts": extra,
        }
        if row.scene == "beside":
            # Its jobs are too unlike for an average.
            figures = {name: value for name, value in figures.items() if not name.endswith("/job")}
        if row.restart and controller and contender.start:
            # Not killed: the next one would wait for its Lease to run out.
            controller.terminate()
            await asyncio.to_thread(controller.wait)
            await copy_job(stage)
            began = time.monotonic()
            controller = await asyncio.to_thread(stack.enter_context, contender.start(plane, kubeconfig))
            await drive(cluster, warm_up, contender.kind, small, None, "late")
            figures |= {
                "restart s": time.monotonic() - began,
                "restarted MB": _memory(controller)["final MB"],
            }
        return figures


async def _tidied(plane: ControlPlane, namespace: str) -> None:
    """Asks the API server only while etcd is quiet, since the question adds to the figures."""
    leftovers = (
        f"/api/v1/namespaces/{namespace}/pods?labelSelector={COMPLETED_LABEL}%3Dfalse&limit=1",
        f"/apis/{TASK_RESULT.api_version}/namespaces/{namespace}/{TASK_RESULT.plural}?limit=1",
    )

    def revision() -> float:
        return plane.etcd_metrics().total("etcd_debugging_mvcc_current_revision")

    while True:
        before = revision()
        await asyncio.sleep(1)
        if revision() - before < _QUIET and not any(
            plane.request("GET", each)["items"] for each in leftovers
        ):
            return


def _counters(plane: ControlPlane, row: Row, contender: Contender) -> Figures:
    server, jobs = plane.metrics(), len(row.jobs)
    counters = {
        "requests": server.total("apiserver_request_total"),
        "answering s": server.total("apiserver_request_duration_seconds_sum", verb=_NOT_WATCH),
        "API MB": sum(server.total(f"{name}_sum", verb=_NOT_WATCH) for name in _BYTES) / 1e6,
        "etcd kB/job": plane.etcd_metrics().total("etcd_debugging_mvcc_total_put_size_in_bytes") / 1e3 / jobs,
    }
    if contender.start:
        plural = contender.kind.resource.plural
        writes = server.total("apiserver_request_total", resource=plural, verb="PUT|PATCH|APPLY")
        counters["status writes/job"] = writes / jobs
    if row.node:
        # Only the pods use service accounts.
        made = server.total("apiserver_flowcontrol_dispatched_requests_total", flow_schema="service-accounts")
        counters["executor requests/pod"] = made / sum(job.tasks for job in row.jobs)
    return counters


def _cpu(plane: ControlPlane, controller: Process | None) -> Figures:
    pids = {"server CPU s": plane.pids["apiserver"]} | ({"CPU s": controller.pid} if controller else {})
    return {name: sum(psutil.Process(pid).cpu_times()[:4]) for name, pid in pids.items()}


def _memory(controller: Process) -> Figures:
    kibibytes = dict(re.findall(r"(Vm\w+):\s+(\d+)", Path(f"/proc/{controller.pid}/status").read_text()))
    return {"peak MB": int(kibibytes["VmHWM"]) * 1024 / 1e6, "final MB": int(kibibytes["VmRSS"]) * 1024 / 1e6}
