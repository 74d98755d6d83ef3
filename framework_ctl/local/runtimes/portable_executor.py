"""The executor in a form that runs beside any image, assembled once into the user's cache."""

import hashlib
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import framework_ctl
from framework_ctl.local.files import cache_folder, remove_tree
from framework_ctl.local.runtimes.processes import Spawner
from framework_ctl.local.runtimes.protocol import StartError
lazy from framework_ctl.executor.runtime import own_modules


async def portable_executor(spawner: Spawner) -> Path:
    digest = hashlib.sha256(f"{sys.prefix} {sys.version}".encode())
    for module in sorted(own_modules()):
        digest.update(module.read_bytes())
    folder = cache_folder() / f"executor-{digest.hexdigest()[:16]}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft, said = Path(tempfile.mkdtemp(prefix="executor-draft-", dir=folder.parent)), bytearray()
        try:
            command = [sys.executable, "-m", "framework_ctl.executor.runtime", str(draft)]
            home = Path(framework_ctl.__file__).parents[1]
            if await spawner.spawn(command, os.environ, said.extend, cwd=home).result():
                why = said.decode(errors="replace").strip().rpartition("\n")[2]
                raise StartError(f"the executor can't be assembled: {why}")
            with suppress(OSError):  # Another run was quicker.
                draft.rename(folder)
        finally:
            remove_tree(draft)
    return folder
