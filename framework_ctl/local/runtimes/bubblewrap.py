"""Finding bubblewrap, or installing it once."""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

lazy import rattler

from framework_ctl.local.errors import LocalError
from framework_ctl.local.files import cache_folder


def no_sandbox(why: str) -> LocalError:
    return LocalError(
        f"no sandbox can be made here: {why}. "
        "Pass --runtime host to run pods as plain processes, with full access to your files."
    )


async def find_bwrap() -> str:
    if sys.platform != "linux":
        raise no_sandbox("bubblewrap needs Linux")
    if found := shutil.which("bwrap"):
        return os.path.abspath(found)
    prefix = cache_folder() / "bubblewrap"
    if not (prefix / "installed").exists():
        try:
            await _install(prefix)
        except Exception as error:  # py-rattler's errors share no other base.
            raise no_sandbox(f"bwrap is not on PATH, and installing it failed: {error}") from error
    return str(prefix / "bin" / "bwrap")


async def _install(prefix: Path) -> None:
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / "lock").open("w") as lock:
        await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
        if (prefix / "installed").exists():
            return
        print(f"Installing bubblewrap from conda-forge into {prefix} (once)", file=sys.stderr)
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], ["bubblewrap"], virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)
        (prefix / "installed").touch()
