"""Times many CronWorkflows on a real API server: `python -m testbed.cron_timing [COUNT]`."""

import asyncio
import sys
import time

import psutil

from framework_ctl.api.resources import WORKFLOW
from framework_ctl.api.workflow_kinds import CRON_WORKFLOW
from framework_ctl.cluster.kubernetes import connect
from testbed.control_plane import ControlPlane
from testbed.crons import cron
from testbed.workflows import step, steps, workflow

_LEAD_SECONDS = 60


async def main(plane: ControlPlane, count: int) -> None:
    # All tick in the same minute. Their runs have no pod.
    tick = (int(time.time()) + _LEAD_SECONDS + 59) // 60 * 60
    spec = workflow(steps(step("a", when="false")))["spec"]
    template = cron(f"{tick // 60 % 60} * * * *", workflowSpec=spec, startingDeadlineSeconds=600)
    controller = plane.start_controller(plane.kubeconfig, "--no-leader-elect")
    controller.wait_for_line("controller ready")
    process = psutil.Process(controller.pid)

    def used() -> tuple[float, int]:
        return sum(process.cpu_times()[:2]), plane.request_count(resource="cronworkflows", verb="PUT|PATCH")

    def show(what: str, before: tuple[float, int]) -> tuple[float, int]:
        cpu, writes = now = used()
        memory = process.memory_info().rss >> 20
        print(
            f"{what}: {cpu - before[0]:.2f} s of CPU, {writes - before[1]} writes, {memory} MiB", flush=True
        )
        return now

    async with connect(str(plane.kubeconfig)) as cluster:

        async def until_all_have(field: str) -> None:
            while True:
                objects = [obj async for page in cluster.list(CRON_WORKFLOW) for obj in page.items]
                if all(obj.get("status", {}).get(field) for obj in objects):
                    return
                await asyncio.sleep(2)

        mark = used()
        for first in range(0, count, 20):
            names = ({"name": f"c{n}", "namespace": "default"} for n in range(first, min(first + 20, count)))
            await asyncio.gather(
                *(cluster.create(CRON_WORKFLOW, template | {"metadata": each}) for each in names)
            )
        await until_all_have("phase")
        mark = show(f"{count} submitted", mark)
        idle = max(0, tick - time.time() - 2)
        await asyncio.sleep(idle)
        mark = show(f"idle for {idle:.0f} s", mark)
        await until_all_have("succeeded")
        runs = sum([len(page.items) async for page in cluster.list(WORKFLOW)])
        show(f"{runs} runs counted {time.time() - tick:.0f} s after the tick", mark)


if __name__ == "__main__":
    with ControlPlane() as control_plane:
        asyncio.run(main(control_plane, int(sys.argv[1]) if sys.argv[1:] else 1000))
