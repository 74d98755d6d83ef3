"""Runs mixed jobs while the controller is killed, the API server is restarted and connections are cut."""

import argparse
import asyncio
import random
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

import uvloop

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP, FRAMEWORK, JSON, POD, TASK_RESULT, WORKFLOW, Resource
from framework_ctl.cluster.kubernetes import connect
from framework_ctl.cluster.protocol import Cluster
from testbed.chaos import audit, jobs
from testbed.chaos.faults import Controllers, disturb
from testbed.control_plane import ControlPlane
from testbed.kubelet import Kubelet
from testbed.proxy import Proxy
from testbed.stand_in_executor import report


class Chaos:
    """The users and the kubelet reach the server directly, and the controllers through the proxy."""

    def __init__(self, args: argparse.Namespace, plane: ControlPlane, cluster: Cluster, proxy: Proxy) -> None:
        self.args, self.plane, self.cluster, self.proxy = args, plane, cluster, proxy
        self.namespace = plane.create_namespace()
        self.cases = jobs.mix(args.jobs)
        self.controllers = Controllers(plane, proxy)
        self.kubelet = Kubelet(cluster, jobs.script, bind=True, before_end=partial(report, cluster))
        self.figures = Counter({"jobs": len(self.cases)})

    async def run(self) -> dict[str, list[str]]:
        async with asyncio.TaskGroup() as tasks:
            helpers = [tasks.create_task(each) for each in (self.controllers.supervise(), self.kubelet.run())]
            await self._storm()
            violations = await self._audit()
            for helper in helpers:
                helper.cancel()
        self.figures["controllers started"] = len(self.controllers.all)
        self.figures["pods started"] = len(self.kubelet.starts)
        return violations

    async def _storm(self) -> None:
        """Each leader is given new jobs, and is killed while it works on them."""
        chance, kills = random.Random(self.args.seed), self.args.kills
        restart_at = {kills * (n + 1) // (self.args.restarts + 1) for n in range(self.args.restarts)}
        async with asyncio.TaskGroup() as users:
            network = users.create_task(disturb(self.proxy, random.Random(self.args.seed + 1), self.figures))
            for turn in range(kills):
                await self.controllers.leader()
                for case in self.cases[turn::kills]:
                    users.create_task(self._use(case, chance.uniform(0, 0.3), chance.uniform(0, 5)))
                await asyncio.sleep(chance.uniform(0.1, 1.5))
                if turn in restart_at:
                    await asyncio.to_thread(self.plane.restart_apiserver)
                    self.figures["restarts of the API server"] += 1
                if turn == kills - 1:
                    network.cancel()
                (await self.controllers.leader()).stop()
                self.figures["leaders killed"] += 1
            self.controllers.calm()

    async def _use(self, case: jobs.Case, submit_in: float, interrupt_in: float) -> None:
        await asyncio.sleep(submit_in)
        manifest = case.manifest | {"metadata": {"name": case.name, "namespace": self.namespace}}
        await _insist(partial(self.cluster.create, case.resource, manifest), done=409)
        await asyncio.sleep(interrupt_in)
        if case.edit:
            await _insist(
                partial(self.cluster.patch, case.resource, self.namespace, case.name, {"spec": case.edit})
            )
        elif case.right is None:
            await _insist(partial(self._delete, case), done=404)

    async def _delete(self, case: jobs.Case) -> None:
        uid = (await self.cluster.get(case.resource, self.namespace, case.name))["metadata"]["uid"]
        await self.cluster.delete(case.resource, self.namespace, case.name, uid=uid)

    async def _list(self, *resources: Resource) -> list[JSON]:
        pages = [page for resource in resources async for page in self.cluster.list(resource, self.namespace)]
        return [obj for page in pages for obj in page.items]

    async def _audit(self) -> dict[str, list[str]]:
        deadline, fewest = time.monotonic() + self.args.patience, len(self.cases)
        while True:
            found = {job["metadata"]["name"]: job for job in await self._list(FRAMEWORK, WORKFLOW)}
            stuck = audit.stuck(self.cases, found)
            leaked = audit.leaked(await self._list(POD, CONFIG_MAP, TASK_RESULT), found)
            if len(stuck) < fewest:
                deadline, fewest = time.monotonic() + self.args.patience, len(stuck)
            if not (stuck or leaked) or time.monotonic() > deadline:
                break
            await asyncio.sleep(1)
        logs = (process.output() for process in self.controllers.all)
        return {
            "attempts started twice": audit.started_twice(self.kubelet.starts),
            "jobs lost or wrong": audit.lost(self.cases, found, self.kubelet.starts),
            "jobs stuck": stuck,
            "objects leaked": leaked,
            "unhandled errors": [error for log in logs for error in audit.unhandled(log)],
        }


async def _insist(request: Callable[[], Awaitable[object]], done: int | None = None) -> None:
    """`done` is the status which shows that an earlier try has landed."""
    while True:
        try:
            await request()
            return
        except ApiError as error:
            if error.status == done:
                return
            # A server that has just restarted may not know its roles or custom resources yet.
            if not error.transient and error.status not in (403, 404):
                raise
        await asyncio.sleep(0.3)


async def _main(args: argparse.Namespace, plane: ControlPlane) -> int:
    began = time.monotonic()
    async with connect(str(plane.kubeconfig)) as cluster, Proxy(plane.port) as proxy:
        chaos = Chaos(args, plane, cluster, proxy)
        violations = await chaos.run()
    for what, lines in violations.items():
        for line in lines[:10]:
            print(f"{what}: {line}", file=sys.stderr)
    totals = {"seconds": round(time.monotonic() - began)} | {
        what: len(lines) for what, lines in violations.items()
    }
    for what, count in {**chaos.figures, **totals}.items():
        print(f"{count:>7}  {what}")
    return int(any(violations.values()))


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m testbed.chaos",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--jobs", type=int, default=600, help="how many Frameworks and Workflows")
    parser.add_argument("--kills", type=int, default=50, help="how many leaders get SIGKILL")
    parser.add_argument("--restarts", type=int, default=2, help="how often the API server does")
    parser.add_argument("--seed", type=int, default=0, help="of the faults' times")
    parser.add_argument("--patience", type=float, default=180, help="seconds to wait for the next job to end")
    args = parser.parse_args()
    if not 0 <= args.restarts < args.kills:
        parser.error("--kills must be more than --restarts")
    with ControlPlane() as plane:
        return uvloop.run(_main(args, plane))


if __name__ == "__main__":
    sys.exit(main())
