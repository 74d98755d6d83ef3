"""The executor as a plain process: it runs a command, and reports the output over a Unix socket."""

import asyncio
import os
import re
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from framework_ctl.api.executor import ExecutorSettings
from framework_ctl.api.executor_layout import API_SOCKET
from framework_ctl.local.api_socket import ApiSockets
from framework_ctl.local.store import Store
from framework_ctl.workflows.executor_pod import Duties, attach_executor


class Figures(NamedTuple):
    seconds: float
    # `RssAnon` while the command runs.
    own_mib: float
    # `VmHWM` at the report, which is the executor's last act. It includes shared libraries.
    peak_mib: float


def _mib(status: str, field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) / 1024


async def _step(command: list[str]) -> tuple[float, str, float]:
    """Its seconds, its output and the executor's peak memory."""
    pod = {
        "metadata": {"namespace": "default"},
        "spec": {"containers": [{"name": "main", "image": "any", "command": command}]},
    }
    duties = Duties(workflow="job", workflow_uid="uid", node_id="job-1", capture_result=True)
    [main] = attach_executor(pod, duties, ExecutorSettings(local=True))["spec"]["containers"]
    # A kubelet would do this.
    argv = [word.replace("$$", "$") for word in main["command"]]
    store, statuses = Store(), []
    store.subscribe(lambda _: statuses.append(Path(f"/proc/{process.pid}/status").read_text()))
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        sockets = ApiSockets(store, Path(folder))
        env = {"PATH": os.defpath, API_SOCKET: str(await sockets.path("default"))}
        env |= {each["name"]: each["value"] for each in main["env"]}
        began = time.perf_counter()
        process = await asyncio.create_subprocess_exec(*argv, env=env, stdout=asyncio.subprocess.PIPE)
        output, _ = await process.communicate()
        seconds = time.perf_counter() - began
        await sockets.close()
    if process.returncode:
        raise SystemExit(f"the executor exited with {process.returncode}")
    return seconds, output.decode(), _mib(statuses[-1], "VmHWM")


def measure(runs: int) -> Figures:
    times, _, peaks = zip(*(asyncio.run(_step(["true"])) for _ in range(runs)), strict=True)
    _, status, _ = asyncio.run(_step(["sh", "-c", "cat /proc/$PPID/status"]))
    return Figures(median(times), _mib(status, "RssAnon"), median(peaks))
