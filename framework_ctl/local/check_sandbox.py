"""Run as a module, this exits with 0 if a sandbox can be made, and else says why not and exits with 3."""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from framework_ctl.local.cluster import embedded
from framework_ctl.local.errors import LocalError


async def _open_one() -> None:
    with TemporaryDirectory() as folder:
        async with embedded(Path(folder)):
            pass


if __name__ == "__main__":
    try:
        asyncio.run(_open_one())
    except LocalError as error:
        print(error, file=sys.stderr)
        sys.exit(3)
