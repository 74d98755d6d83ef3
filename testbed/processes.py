"""Child processes and scratch files that can't outlive their parent, even if it is killed."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self


class Process(subprocess.Popen[bytes]):
    """A child whose stdout and stderr go to the file `log`."""

    log: Path

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_until(self, ready: Callable[[], object], what: str, timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            if self.poll() is not None or time.monotonic() > deadline:
                fate = f"took over {timeout} s" if self.returncode is None else f"exited {self.returncode}"
                raise RuntimeError(f"{self.log.stem} {fate} before {what}:\n{self.output()[-4000:]}")
            time.sleep(0.05)

    def wait_for_line(self, text: str, timeout: float = 120) -> None:
        self.wait_until(lambda: text in self.output(), f"it logged {text!r}", timeout)

    def stop(self) -> None:
        self.kill()
        self.wait()


class Processes:
    """A process group and a scratch folder. A guard removes both when its pipe from us closes."""

    def __init__(self) -> None:
        memory = "/dev/shm" if _has_room("/dev/shm") else None
        self.folder = Path(tempfile.mkdtemp(prefix="testbed-", dir=memory))
        self._children: list[Process] = []
        self._guard = subprocess.Popen(
            ["sh", "-c", 'read _; rm -rf "$0"; kill -9 0', self.folder],
            stdin=subprocess.PIPE,
            process_group=0,
        )

    def start(
        self,
        name: str,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> Process:
        log = self.folder / f"{name}-{len(self._children)}.log"
        with log.open("wb") as output:
            child = Process(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, **(env or {})},
                cwd=cwd or self.folder,
                process_group=self._guard.pid,
            )
        child.log = log
        self._children.append(child)
        return child

    def close(self) -> None:
        for child in reversed(self._children):
            child.stop()
        if self._guard.returncode is None:
            self._guard.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _has_room(folder: str) -> bool:
    """Containers often have a /dev/shm too small for etcd's log."""
    if not os.access(folder, os.W_OK):
        return False
    space = os.statvfs(folder)
    return space.f_bavail * space.f_frsize > 4 << 30


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [held.getsockname()[1] for held in sockets]
