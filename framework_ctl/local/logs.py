"""Containers' output, kept in `UID/CONTAINER.log`. `names/NAMESPACE/POD` leads to a name's last pod."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import orjson

from framework_ctl.api.resources import JSON
from framework_ctl.local.files import point
from framework_ctl.local.table import key_of

# Called with a pod, a container's name and one line of output, without its line end.
OnLog = Callable[[JSON, str, bytes], None]
CHUNK = 64 * 1024
_LAST_BYTES, _LAST_LINES = 2048, 80
_LONGEST_ANNOTATION = 1000


class Logs:
    def __init__(self, folder: Path, on_log: OnLog | None = None) -> None:
        self._folder = folder
        self.on_log = on_log

    def begin(self, pod: JSON) -> None:
        point(self._folder.joinpath("names", *key_of(pod)), f"../../{pod['metadata']['uid']}")
        annotations = pod["metadata"].get("annotations", {})
        brief = {key: value for key, value in annotations.items() if len(value) <= _LONGEST_ANNOTATION}
        spec = {
            group: [{"name": container["name"]} for container in pod["spec"].get(group) or ()]
            for group in ("initContainers", "containers")
        }
        # The line end comes first, so that an entry which a full disk cut short spoils no other.
        with (self._folder / "pods.jsonl").open("ab") as file:
            file.write(
                b"\n" + orjson.dumps({"metadata": pod["metadata"] | {"annotations": brief}, "spec": spec})
            )

    def begun(self, offset: int = 0) -> tuple[list[JSON], int]:
        """The metadata and containers' names of the pods that have begun, in order, and the next offset."""
        pods = []
        with suppress(FileNotFoundError), (self._folder / "pods.jsonl").open("rb") as file:
            file.seek(offset)
            for line in file:
                with suppress(orjson.JSONDecodeError):
                    pods.append(orjson.loads(line))
                    offset = file.tell()
        return pods, offset

    def last_uid(self, namespace: str, pod: str) -> str | None:
        link = self._folder / "names" / namespace / pod
        return link.readlink().name if link.is_symlink() else None

    def path(self, uid: str, container: str) -> Path:
        return self._folder / uid / f"{container}.log"


class LogWriter:
    """One start of one container. It holds no file open, so that a large fan-out needs few."""

    def __init__(self, logs: Logs, pod: JSON, container: str, fail: Callable[[Exception], None]) -> None:
        self._path = logs.path(pod["metadata"]["uid"], container)
        self._on_log, self._pod, self._container, self._fail = logs.on_log, pod, container, fail
        self._unfinished = b""
        self._last = b""

    def write(self, data: bytes) -> None:
        try:
            if not self._last:
                self._path.parent.mkdir(exist_ok=True)
            self._last = (self._last + data)[-_LAST_BYTES:]
            with self._path.open("ab") as file:
                file.write(data)
            if self._on_log:
                *lines, self._unfinished = (self._unfinished + data).split(b"\n")
                for line in lines:
                    self._on_log(self._pod, self._container, line)
                if len(self._unfinished) >= CHUNK:
                    self.flush()
        except Exception as error:  # This runs as a callback, where nobody else would hear of it.
            self._fail(error)

    def flush(self) -> None:
        if self._on_log and self._unfinished:
            self._on_log(self._pod, self._container, self._unfinished)
        self._unfinished = b""

    def last_words(self) -> bytes:
        """As much as a kubelet puts in a termination message."""
        return b"".join(self._last.splitlines(keepends=True)[-_LAST_LINES:])


def start_of_tail(file: BinaryIO, lines: int) -> int:
    """The offset of the last `lines` lines, found from the end."""
    size = file.seek(0, os.SEEK_END)
    end = size - 1  # A line end at the very end starts no line.
    while lines and end > 0:
        start = file.seek(max(0, end - CHUNK))
        block = file.read(end - start)
        at = len(block)
        while (at := block.rfind(b"\n", 0, at)) >= 0:
            if not (lines := lines - 1):
                return start + at + 1
        end = start
    return 0 if lines else size
