"""Makes a large finished run. The controller, the store and the logs are real; the pods run nothing."""

import asyncio
from contextlib import closing
from pathlib import Path

from framework_ctl.api.resources import JSON
from framework_ctl.cli.jobs.bundle import Bundle
from framework_ctl.cli.jobs.session import Session, Settings
from framework_ctl.local.folder import StateFolder
from framework_ctl.local.logs import Logs
from framework_ctl.local.run_store import RunStore
from framework_ctl.local.stand_ins.kubelet import Kubelet, Outcome


def store_run(state_dir: Path, job: JSON) -> None:
    asyncio.run(_run(StateFolder(state_dir), job | {"metadata": job["metadata"] | {"namespace": "default"}}))


async def _run(folder: StateFolder, job: JSON) -> None:
    session, run = Session(Settings(), None), folder.new_run()
    logs = Logs(run.logs)

    def print_a_line(pod: JSON, _earlier_starts: int) -> Outcome:
        logs.begin(pod)
        path = logs.path(pod["metadata"]["uid"], "main")
        path.parent.mkdir()
        path.write_text("42\n")
        return Outcome()

    with closing(RunStore(folder, run)) as session.cluster:
        await session.create(Bundle(jobs=[job]))
        async with Kubelet(session.cluster, print_a_line):
            [ended] = await session.finish()
    if ended.phase != "Succeeded":
        raise SystemExit(f"the stored run ended as {ended.phase}: {ended.head.message}")
