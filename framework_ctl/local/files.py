"""File helpers."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "framework-ctl")


def remove_tree(path: Path) -> None:
    """Also removes folders that a pod made read-only. It never follows a link."""
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        with suppress(OSError):
            path.chmod(0o700)
            for folder, names, _ in os.walk(path):
                for inner in (Path(folder, name) for name in names):
                    if not inner.is_symlink():
                        inner.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)


def point(link: Path, target: str) -> None:
    """Makes or moves a symbolic link in one step."""
    link.parent.mkdir(parents=True, exist_ok=True)
    try:
        link.symlink_to(target)
    except FileExistsError:
        draft = link.with_name(f".{uuid.uuid4()}")
        draft.symlink_to(target)
        draft.replace(link)
