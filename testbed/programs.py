"""Installs programs from conda-forge into the user's cache."""

import asyncio
import fcntl
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KUBERNETES = ("kubernetes-server 1.34.*", "kubernetes-client 1.34.*", "etcd 3.4.*")


def install(*specs: str) -> Path:
    """The folder that holds these packages' programs. Only the first call on a machine downloads."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "framework-ctl" / "testbed"
    cache.mkdir(parents=True, exist_ok=True)
    prefix = cache / hashlib.sha256("\n".join(specs).encode()).hexdigest()[:12]
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            # In a thread, because the caller may be running an event loop.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(asyncio.run, _install(specs, prefix)).result()
            (prefix / "installed").write_text("\n".join(specs))
    return prefix / "bin"


async def _install(specs: tuple[str, ...], prefix: Path) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
