"""Which of the host's files a sandbox sees: its programs, and nothing private."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store", "/sys/devices/system")
# A folder that holds one of these is one installation, whose programs need all of it.
_INSTALLATION_MARKS = ("pyvenv.cfg", "conda-meta", "shims", "Cellar")
_SUPPORT = ("lib", "lib64", "libexec", "pyvenv.cfg")
_SYSTEM_PARTS = {"bin", "sbin", "lib", "lib64", "libexec", "share", "etc"}


def search_path() -> list[str]:
    """The host's PATH, then our own interpreter's folder, so that there always is a `python`."""
    folders = [*os.get_exec_path(), os.path.dirname(sys.executable)]
    return [*dict.fromkeys(os.path.normpath(f) for f in folders if os.path.isabs(f) and os.path.isdir(f))]


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class HostFiles:
    """`shown` paths appear read-only, but for the `hidden` ones in them. `extra` are among the shown."""

    def __init__(self, extra: Sequence[Path] | None, private: Iterable[Path]) -> None:
        self._private = [os.path.realpath(path) for path in (Path.home(), Path.cwd(), *private)]
        self._seen: set[str] = set()
        if extra is None:
            own = [str(Path(__file__).parents[2]), *self._programs(os.path.dirname(sys.executable))]
            self.extra = [*own, *self._programs(os.path.join(sys.base_prefix, "bin"))]
        else:
            self.extra = [os.path.abspath(path) for path in extra]
        self.search_path = search_path()
        programs = [path for folder in self.search_path for path in self._programs(folder)]
        wanted = {*SYSTEM, *self.extra, *programs, os.path.realpath("/etc/resolv.conf")}
        unwanted = {*_root_secrets(), *(path for path in self._private if _can_hide(path))} - wanted
        self.shown: list[str] = []
        self.hidden: list[str] = []
        for path in sorted(filter(os.path.exists, wanted | unwanted)):
            around = max((p for p in self.shown + self.hidden if within(path, p)), key=len, default=None)
            if (path in wanted) != (around in self.shown):
                (self.shown if path in wanted else self.hidden).append(path)

    def _harmless(self, path: str) -> bool:
        real = os.path.realpath(path)
        return not any(within(private, real) for private in self._private)

    def _programs(self, folder: str) -> Iterator[str]:
        """A folder of programs, and what they need to run."""
        if folder in self._seen or not os.access(folder, os.R_OK) or not self._harmless(folder):
            return
        self._seen.add(folder)
        yield folder
        if (real := os.path.realpath(folder)) != folder:
            yield from self._programs(real)
        if any(within(folder, system) for system in SYSTEM) and not folder.startswith("/usr/local/"):
            return
        prefix = os.path.dirname(folder)
        marked = any(os.path.exists(os.path.join(prefix, mark)) for mark in _INSTALLATION_MARKS)
        if (marked or prefix.startswith("/opt/")) and self._harmless(prefix):
            yield prefix
        elif os.path.basename(folder) == "bin":
            yield from filter(self._harmless, (os.path.join(prefix, name) for name in _SUPPORT))
        for entry in os.scandir(folder):
            if entry.is_symlink() and os.path.isfile(entry.path):
                target = os.path.normpath(os.path.join(folder, os.readlink(entry.path)))
                yield target
                if os.path.basename(os.path.dirname(target)) == "bin":
                    yield from self._programs(os.path.dirname(target))


def _can_hide(path: str) -> bool:
    """Not if the user happens to work in a folder that every program needs."""
    return path not in ("/", "/usr/local") and not _SYSTEM_PARTS.intersection(path.split("/")[1:4])


def _root_secrets(folder: str = "/etc", depth: int = 2) -> Iterator[str]:
    """What we may read in /etc and others may not, such as password hashes and host keys."""
    for entry in os.scandir(folder):
        info = entry.stat(follow_symlinks=False)
        if not info.st_mode & stat.S_IROTH:
            if os.access(entry.path, os.R_OK) and info.st_size:
                yield entry.path
        elif depth > 1 and stat.S_ISDIR(info.st_mode):
            yield from _root_secrets(entry.path, depth - 1)
