"""The image that the Dockerfile describes, made from this Python and its packages."""

import importlib.metadata
import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path

from framework_ctl.api.executor_layout import IMAGE_RUNTIME
from testbed.control_plane import ROOT
from testbed.images import PYTHON_ENV, Image, installed_paths, python_with

NAME = "testbed.example/framework-ctl:1"


def build(runtime: Path, scratch: Path) -> Image:
    """`runtime` is the executor's. Only what requirements/run.txt names goes in, so a gap there shows."""
    [(command, target)] = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"].items()
    module, function = target.split(":")
    script = scratch / command
    script.write_text(
        f"#!/usr/local/bin/python\nfrom {module} import {function}\nraise SystemExit({function}())\n"
    )
    script.chmod(0o755)
    lines = dict(re.findall(r"^(USER|ENTRYPOINT|CMD) (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE))
    return Image(
        python_with(_packages()) | {f"/usr/local/bin/{command}": script, IMAGE_RUNTIME: runtime, "/tmp/": ""},
        Env=PYTHON_ENV,
        User=lines["USER"],
        Entrypoint=json.loads(lines["ENTRYPOINT"]),
        Cmd=json.loads(lines["CMD"]),
    )


def _packages() -> set[Path]:
    found = {ROOT / "framework_ctl", ROOT / "states"}
    for name in re.findall(r"^[\w.-]+", (ROOT / "requirements/run.txt").read_text(), re.MULTILINE):
        # Some are for other platforms.
        with suppress(importlib.metadata.PackageNotFoundError):
            found |= installed_paths(importlib.metadata.distribution(name))
    return found
