"""Loads input artifacts, and uploads the files of output artifacts."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from framework_ctl.api.resources import JSON
from framework_ctl.executor.archives import unpack
from framework_ctl.executor.locations import Location, NotFound, Raw, Web
from framework_ctl.executor.orders import Failure
lazy from framework_ctl.executor.buckets import Bucket
lazy from framework_ctl.executor.git import Repository

_BUCKETS = ("s3", "gcs", "azure")
_KINDS = (*_BUCKETS, "http", "artifactory", "git", "raw", "hdfs", "oss", "plugin")


def locate(artifact: JSON, orders: JSON) -> Location:
    kind = next((kind for kind in _KINDS if artifact.get(kind) is not None), None)
    if kind is None:
        raise NotFound("it has no location")
    if kind in _BUCKETS:
        return Bucket(kind, artifact[kind], orders)
    if kind in ("http", "artifactory"):
        return Web(kind, artifact[kind], orders)
    if kind == "git":
        return Repository(kind, artifact[kind], orders)
    if kind == "raw":
        return Raw(kind, artifact[kind], orders)
    raise Failure(f"{kind} artifacts are not supported")


@contextmanager
def blamed_on(subject: str) -> Iterator[None]:
    """Stores and archives fail in many ways; each is this artifact's failure."""
    try:
        yield
    except Exception as error:
        # The object store's errors go on with a dump of their structure.
        cause = str(error).partition("\n\nDebug source")[0] or repr(error)
        raise Failure(f"{subject}: {cause}") from None


def load_inputs(orders: JSON) -> None:
    # An artifact that lies inside another comes after it.
    for artifact in sorted(orders["inputs"], key=lambda artifact: len(Path(artifact["path"]).parts)):
        with blamed_on(f"input artifact {artifact['name']!r}"):
            try:
                _load(artifact, locate(artifact, orders))
            except NotFound:
                if not artifact.get("optional"):
                    raise


def _load(artifact: JSON, location: Location) -> None:
    target = Path(artifact["path"])
    target.parent.mkdir(parents=True, exist_ok=True)
    # On the target's own file system, so that moving it into place copies nothing.
    with tempfile.TemporaryDirectory(dir=target if target.is_dir() else target.parent) as scratch:
        fetched = Path(scratch, "fetched")
        location.fetch(_inner_path(artifact.get("subPath") or ""), fetched)
        content = unpack(fetched, Path(scratch, "unpacked"), artifact.get("archive") or {})
        if (mode := artifact.get("mode")) is not None:
            inside = content.rglob("*") if artifact.get("recurseMode") else ()
            # Deepest first: the new mode may shut us out of a folder.
            for path in sorted(inside, reverse=True):
                if not path.is_symlink():
                    path.chmod(mode)
        _move(content, target)
    if mode is not None:
        target.chmod(mode)


def _move(source: Path, target: Path) -> None:
    """Folders merge, and links at the target are replaced, never followed."""
    if source.is_dir() and not source.is_symlink() and target.is_dir() and not target.is_symlink():
        for child in list(source.iterdir()):
            _move(child, target / child.name)
        return
    if target.is_symlink():
        target.unlink()
    elif target.is_dir():
        raise Failure(f"{target} is a folder, and the artifact has a file there")
    shutil.move(source, target)


def _inner_path(name: str) -> str:
    if ".." in PurePosixPath(name).parts:
        raise Failure(f"{name!r} leads out of the artifact")
    return "/".join(PurePosixPath(name.strip("/")).parts)


class Uploader:
    """A slot is an index into the output artifacts; the one after the last is the log."""

    def __init__(self, orders: JSON) -> None:
        self._orders = orders
        self._locations: dict[int, Location] = {}
        self._lock = threading.Lock()

    def upload(self, slot: int, name: str, descriptor: int) -> None:
        """`name` is empty, or the file's path within a folder that is stored file by file."""
        with self._lock:
            if slot not in self._locations:
                artifact = [*self._orders["outputs"], self._orders["logs"]][slot]
                self._locations[slot] = locate(artifact, self._orders)
        os.lseek(descriptor, 0, os.SEEK_SET)
        with open(descriptor, "rb", closefd=False) as file:
            self._locations[slot].store(_inner_path(name), file)
