"""Saves a step's output artifacts and its log, from inside `main`."""

import itertools
import os
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from framework_ctl.api.resources import JSON
from framework_ctl.executor.archives import pack, walk
from framework_ctl.executor.artifacts import Uploader, blamed_on
from framework_ctl.executor.orders import Failure
lazy from framework_ctl.executor.courier import ask

Upload = Callable[[int, str, int], None]

_CONCURRENT_FILES = 8


class LogFile:
    """Both output streams, in the order in which they were read."""

    def __init__(self, scratch: str) -> None:
        self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._lock = threading.Lock()
        self._error: OSError | None = None

    def write(self, chunk: bytes) -> None:
        try:
            with self._lock:
                self._file.write(chunk)
        except OSError as error:
            # A full disk must not stop the command's output.
            self._error = error

    def descriptor(self) -> int:
        if self._error:
            raise self._error
        self._file.flush()
        return self._file.fileno()


def save_outputs(orders: JSON, log: LogFile | None, problems: list[str], *, failed: bool) -> list[JSON]:
    """The artifacts that were stored. One that fails doesn't stop the others.

    After a command that `failed`, all are optional.
    """
    upload = _ask_courier if orders.get("courier") else Uploader(orders).upload
    artifacts = [*orders["outputs"], *([{"name": "main-logs", **orders["logs"]}] if log else ())]
    saved = []
    for slot, artifact in enumerate(artifacts):
        try:
            with blamed_on(f"output artifact {artifact['name']!r}"):
                if log and slot == len(orders["outputs"]):
                    upload(slot, "", log.descriptor())
                elif _exists(artifact["path"]):
                    _save(artifact, slot, upload, orders["scratch"])
                elif failed or artifact.get("optional"):
                    continue
                else:
                    raise Failure(f"{artifact['path']} does not exist")
            saved.append(artifact)
        except Failure as error:
            problems.append(str(error))
    return saved


def _exists(path: str) -> bool:
    """Unlike `Path.exists`, it does not take what it may not look at for missing."""
    try:
        os.stat(path)
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def _save(artifact: JSON, slot: int, upload: Upload, scratch: str) -> None:
    source, archive = Path(artifact["path"]), artifact.get("archive") or {}
    if not source.is_file() and not source.is_dir():
        raise Failure(f"{source} is neither a file nor a folder")
    if archive.get("none") is None:
        with tempfile.TemporaryFile(dir=scratch) as file:
            pack(source, file, archive)
            file.flush()
            upload(slot, "", file.fileno())
        return

    def send(path: Path) -> None:
        with path.open("rb") as file:
            upload(slot, "/".join(path.relative_to(source).parts), file.fileno())

    files = filter(Path.is_file, walk(source))
    with ThreadPoolExecutor(_CONCURRENT_FILES) as pool:
        while batch := list(itertools.islice(files, 1000)):
            list(pool.map(send, batch))


def _ask_courier(slot: int, name: str, descriptor: int) -> None:
    ask({"slot": slot, "name": name}, descriptor)
