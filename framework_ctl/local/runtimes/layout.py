"""A sandbox's file system: the host's programs and the pod's volumes, over a private root."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from framework_ctl.local.runtimes.programs import SYSTEM, HostFiles, within
from framework_ctl.local.runtimes.protocol import Launch, Mount


class _Entry(NamedTuple):
    kind: Literal["host", "hidden", "volume", "read-only volume"]
    source: str


def lay_out(root: Path, host: HostFiles, launch: Launch, socket: Mount) -> list[str]:
    """Prepares the folder `root`, and returns bubblewrap's options for all the mounts."""
    plan = {path: _Entry("host", path) for path in host.shown}
    plan |= {path: _Entry("hidden", path) for path in host.hidden}
    mounts = [m._replace(target=_resolved(m.target)) for m in (*launch.files, *launch.mounts, socket)]
    for mount in sorted(mounts, key=lambda mount: mount.target):
        _make_room(plan, mount.target, mount.source.is_dir())
        plan = {path: entry for path, entry in plan.items() if not within(path, mount.target)}
        plan[mount.target] = _Entry("read-only volume" if mount.read_only else "volume", str(mount.source))
    # A volume covers what lies under it, unless the command itself is there.
    if any(within(word, path) for word in launch.command for path in host.extra):
        covered = (p for p in host.shown if any(within(p, mount.target) for mount in mounts))
        needed = (p for p in covered if any(within(path, p) for path in host.extra))
        plan = {path: _Entry("host", path) for path in needed} | plan
    if launch.working_dir:
        directory = _resolved(launch.working_dir)
        if not os.path.isdir(directory):
            _make_room(plan, directory, True)

    root.mkdir()
    # Every image has these, so commands take them for granted.
    for name in ("tmp", "mnt"):
        (root / name).mkdir()
    options = ["--bind", str(root), "/", "--proc", "/proc", "--dev", "/dev", "--dir", "/root"]
    last = ["--remount-ro", "/"] if launch.read_only_root else []
    for path, (kind, source) in sorted(plan.items()):
        if kind == "hidden":
            options += ["--tmpfs", path] if os.path.isdir(path) else ["--ro-bind", "/dev/null", path]
        elif kind != "host":
            options += ["--bind", source, path]
            # Only at the end, since another mount point may have to be made inside it.
            last += ["--remount-ro", path] if kind == "read-only volume" else []
        elif os.path.islink(path) and (path in SYSTEM or path not in host.shown):
            link = root / path[1:]
            if path.count("/") > 1:
                link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.readlink(path))
        else:
            options += ["--ro-bind-try", path, path]
    if launch.working_dir:
        options += ["--dir", directory]
    return [*options, *last, "--chdir", launch.working_dir or "/"]


def _resolved(target: str) -> str:
    """Follows the system's own links, such as /bin to /usr/bin, up to the last name."""
    folder, name = os.path.split(os.path.normpath("/" + target.lstrip("/")))
    if any(within(folder, system) for system in SYSTEM):
        folder = os.path.realpath(folder)
    return os.path.join(folder, name)


def _make_room(plan: dict[str, _Entry], target: str, is_folder: bool) -> None:
    """No mount point can be made in a read-only folder, so such a folder is mounted entry by entry."""
    while True:
        around = max((path for path in plan if within(target, path)), key=len, default=target)
        if around == target or plan[around].kind != "host":
            return
        if not os.path.islink(target) and (os.path.isdir if is_folder else os.path.isfile)(target):
            return
        del plan[around]
        if os.path.isdir(around):
            for entry in os.scandir(around):
                plan.setdefault(entry.path, _Entry("host", entry.path))
