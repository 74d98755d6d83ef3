"""Packs and unpacks artifacts as Argo does, so that either can read what the other stored."""

import gzip
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from framework_ctl.api.resources import JSON
from framework_ctl.executor.orders import Failure

_BUFFER = 1 << 20


def inside(folder: Path, name: str) -> Path:
    """Where a name from an archive or a listing belongs. As in `tar`, a leading slash is dropped."""
    if ".." in PurePosixPath(name).parts:
        raise Failure(f"the entry {name!r} leads out of the artifact's folder")
    return folder / name.lstrip("/")


def pack(source: Path, file: IO[bytes], archive: JSON) -> None:
    """The archive's one top entry has the source's name."""
    name, source = source.name or "root", source.resolve()
    if archive.get("zip") is not None:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zipped:
            for path in walk(source):
                zipped.write(path, name / path.relative_to(source))
        return
    level = (archive.get("tar") or {}).get("compressionLevel")
    with (
        gzip.GzipFile("", "wb", 6 if level is None else max(level, -1), file) as compressed,
        # The PAX format would add a header to every file, for the fraction of its time.
        tarfile.TarFile(fileobj=compressed, mode="w", format=tarfile.GNU_FORMAT, copybufsize=_BUFFER) as tar,
    ):
        tar.add(source, name)


def walk(path: Path) -> Iterator[Path]:
    """A path and the files and folders below it. A link counts only if it leads to a file."""
    yield path
    if path.is_dir():
        for child in sorted(path.iterdir()):
            if child.is_file() or (child.is_dir() and not child.is_symlink()):
                yield from walk(child)
            elif stat.S_ISLNK(child.lstat().st_mode):  # Raises for what may not be looked at.
                raise Failure(
                    f"{child} is a link to a folder or to nothing, which only a tar archive can hold"
                )


def unpack(fetched: Path, folder: Path, archive: JSON) -> Path:
    """The artifact's content. An archive with one top entry stands for that entry."""
    if fetched.is_dir() or archive.get("none") is not None:
        return fetched
    if archive.get("zip") is not None:
        _extract(_zip_entries(fetched), folder)
    elif archive.get("tar") is not None or _is_tarball(fetched):
        _extract(_tar_entries(fetched), folder)
    else:
        return fetched
    entries = list(folder.iterdir())
    return entries[0] if len(entries) == 1 and not entries[0].is_symlink() else folder


class _Entry(NamedTuple):
    name: str
    mode: int
    time: float | None = None
    # With none of these three, it is a folder.
    content: IO[bytes] | None = None
    symbolic_link: str | None = None
    hard_link: str | None = None


def _is_tarball(path: Path) -> bool:
    try:
        with gzip.open(path) as file:
            tarfile.TarInfo.frombuf(file.read(tarfile.BLOCKSIZE), "utf-8", "surrogateescape")
    except gzip.BadGzipFile, EOFError, zlib.error, tarfile.HeaderError:
        return False
    return True


def _tar_entries(path: Path) -> Iterator[_Entry]:
    with tarfile.open(path) as tar:
        for member in tar:
            entry = partial(_Entry, member.name, member.mode, member.mtime)
            if member.isreg():
                yield entry(content=tar.extractfile(member))
            elif member.issym():
                yield entry(symbolic_link=member.linkname)
            elif member.islnk():
                yield entry(hard_link=member.linkname)
            elif member.isdir():
                yield entry()
        # The checksum is at the end of the stream.
        while tar.fileobj.read(_BUFFER):
            pass


def _zip_entries(path: Path) -> Iterator[_Entry]:
    with zipfile.ZipFile(path) as zipped:
        for member in zipped.infolist():
            mode = member.external_attr >> 16
            with zipped.open(member) as content:
                if member.is_dir():
                    yield _Entry(member.filename, mode or 0o755)
                elif stat.S_ISLNK(mode):
                    yield _Entry(member.filename, mode, symbolic_link=os.fsdecode(content.read(4096)))
                else:
                    yield _Entry(member.filename, mode or 0o644, content=content)


def _extract(entries: Iterator[_Entry], folder: Path) -> None:
    """Symbolic links may point anywhere, because they are made last: nothing is written through one."""
    folder.mkdir()
    links = {}
    for entry in entries:
        path = inside(folder, entry.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if entry.symbolic_link is not None:
            links[path] = entry.symbolic_link
        elif entry.hard_link is not None:
            os.link(inside(folder, entry.hard_link), path)
        elif entry.content:
            with path.open("wb") as file:
                shutil.copyfileobj(entry.content, file, _BUFFER)
            path.chmod(entry.mode & 0o777)
            if entry.time is not None:
                os.utime(path, (entry.time, entry.time))
        else:
            path.mkdir(exist_ok=True)
            path.chmod(entry.mode & 0o777 | 0o700)
    # Every link's parent is a real folder by now, so a link that would hold another one fails here.
    for path, target in links.items():
        if path.exists():
            raise Failure(f"the archive has {path.relative_to(folder)} both as a link and as something else")
        path.symlink_to(target)
