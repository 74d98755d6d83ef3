"""The stand-in kubelet and executor, with evictions, lost nodes and results that never come."""

import asyncio
import re
from collections.abc import Callable

from framework_ctl.api.resources import JSON, POD
from framework_ctl.local.stand_ins.executor import orders_of
from framework_ctl.local.stand_ins.kubelet import WatchedPod
from testbed.kubelet import Kubelet, Outcome, Start, annotated
from testbed.simulator.bodies import EARLY, after_early_end
from testbed.simulator.bucket import Bucket, is_collector
from testbed.simulator.world import World
from testbed.stand_in_executor import task_result, write_result

NODE_NAME = "workflows.argoproj.io/node-name"
RUN = "framework-ctl/run"


def _attempt_number(pod: JSON) -> int:
    """Read from the pod, so that it does the same whatever has happened to others."""
    marks = pod["metadata"]["annotations"]
    counts = [marks.get(each, 0) for each in (RUN, "FC_FRAMEWORK_ATTEMPT_ID", "FC_TASK_ATTEMPT_ID")]
    return sum(map(int, counts + re.findall(r"\((\d+)\)", marks.get(NODE_NAME, ""))))


def output_of(marks: dict[str, str]) -> str:
    """What a step's pod outputs if it succeeds."""
    return f"{marks[NODE_NAME].removesuffix('.gang-0')} of run {marks[RUN]}"


class Node(Kubelet):
    def __init__(self, world: World, on_start: Callable[[Start], None]) -> None:
        super().__init__(
            world.store,
            self._script,
            bind=True,
            clock=world.clock,
            on_start=on_start,
            before_end=self._finish,
        )
        self._world = world
        self.bucket = Bucket()
        # By a pod's UID: its status when the first container of its set had ended.
        self._early: dict[str, JSON] = {}
        # The pods whose node is gone, and with it their processes. Nobody says so until it is back.
        self.lost: dict[str, asyncio.Event] = {}

    def running(self) -> list[Start]:
        """A process is taken to die with its node, and when its pod is deleted by force."""
        pods = {pod["metadata"]["uid"]: pod["metadata"] for pod in self._world.store.objects(POD)}
        return [
            start
            for start in self.starts
            if start.ended is None and start.uid not in self.lost and start.uid in pods
            if pods[start.uid].get("deletionGracePeriodSeconds") != 0
        ]

    def _script(self, pod: JSON, _: int) -> Outcome:
        outcome = annotated(pod, _attempt_number(pod))
        if self._world.strikes("evict"):
            return Outcome(137, min(outcome.seconds, 1), pod_reason="Evicted", message="low on memory")
        return outcome

    async def _schedule(self, meta: JSON) -> JSON:
        await asyncio.sleep(self._world.random.choice([0.001, 0.001, 0.05, 0.7]))
        pod = self._world.peek(POD, meta["name"])
        if pod and pod["metadata"]["uid"] == meta["uid"]:
            return await super()._schedule(meta)
        return {}

    async def _reachable(self, pod: JSON) -> None:
        if back := self.lost.get(pod["metadata"]["uid"]):
            await back.wait()

    async def _run(self, pod: WatchedPod) -> None:
        if self._world.strikes("no room"):
            await self._report(pod, {"phase": "Failed", "reason": "OutOfcpu", "message": "the node is full"})
        else:
            await super()._run(pod)
        await self._reachable(pod.obj)

    async def _report(self, pod: WatchedPod, status: JSON) -> None:
        await self._reachable(pod.obj)
        if status["phase"] == "Running" and not pod.gone:
            await self._write_result(pod.obj, "partial", complete=False)
        if any(each["name"] == EARLY for each in status.get("containerStatuses", ())):
            status = await self._stagger(pod, status)
        await super()._report(pod, status)

    async def _stagger(self, pod: WatchedPod, status: JSON) -> JSON:
        """One container of a set succeeds while the others run, and stays so."""
        if status["phase"] == "Running":
            await super()._report(pod, status)
            self._early[pod.obj["metadata"]["uid"]] = ahead = after_early_end(status)
            return ahead
        ahead = self._early.get(pod.obj["metadata"]["uid"], status)
        pairs = zip(ahead["containerStatuses"], status["containerStatuses"], strict=True)
        return status | {"containerStatuses": [old if old["name"] == EARLY else new for old, new in pairs]}

    async def _finish(self, pod: JSON, outcome: Outcome) -> None:
        await self._reachable(pod)
        stored = self._world.peek(POD, pod["metadata"]["name"])
        if not stored or stored["metadata"]["uid"] != pod["metadata"]["uid"]:
            return
        if is_collector(pod["metadata"]["name"]):
            if not outcome.exit_code:
                self.bucket.collect(pod)
        elif NODE_NAME in pod["metadata"]["annotations"] and not self._world.strikes("no result"):
            value = "failed" if outcome.exit_code else output_of(pod["metadata"]["annotations"])
            await self._write_result(pod, value, complete=True)

    async def _write_result(self, pod: JSON, value: str, *, complete: bool) -> None:
        if result := task_result(pod, complete=complete):
            outputs = result["outputs"]
            wanted = [*outputs["parameters"], *orders_of(pod).get("action", {}).get("parameters", ())]
            outputs["parameters"] = [{"name": each["name"], "value": value} for each in wanted]
            if not complete:
                outputs.pop("artifacts", None)
            self.bucket.upload(result, value)
            await write_result(self._world.store, result)
