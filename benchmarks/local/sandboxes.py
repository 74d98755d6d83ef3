"""The floor of a local fan-out: the same sandboxes, started with no controller, store or logs."""

import asyncio
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.local.timing import Work
from framework_ctl.local.pods.runner import START_SLOTS
from framework_ctl.local.runtimes.bubblewrap import find_bwrap
from framework_ctl.local.runtimes.programs import HostFiles
from framework_ctl.local.runtimes.protocol import TERMINATION_LOG, Launch, Mount
from framework_ctl.local.runtimes.sandbox import CONFINED, container_options, own_namespaces


def _launch(folder: Path) -> Launch:
    folder.mkdir(parents=True)
    for name in ("hosts", "message", "socket"):
        (folder / name).touch()
    return Launch(
        image="",
        command=["true"],
        args=[],
        env={},
        working_dir="",
        mounts=[],
        files=[Mount(folder / "hosts", "/etc/hosts"), Mount(folder / "message", TERMINATION_LOG)],
        api_socket=folder / "socket",
        hostname="step",
        user=0,
        group=0,
        read_only_root=False,
        scratch=folder,
    )


def prepare(folder: Path, count: int) -> Work:
    """Makes every sandbox's folders and command line now, so that the work is only to run them."""
    bwrap, host = asyncio.run(find_bwrap()), HostFiles(None, [folder])
    commands = [
        [bwrap, *CONFINED, *own_namespaces(launch), *container_options(host, launch), "--", *launch.command]
        for launch in (_launch(folder / str(index)) for index in range(count))
    ]

    def start_all() -> None:
        with open(os.devnull, "r+b") as null, ThreadPoolExecutor(START_SLOTS) as slots:
            start = partial(
                subprocess.run, env={}, stdin=null, stdout=null, start_new_session=True, check=True
            )
            list(slots.map(start, commands))

    return start_all
