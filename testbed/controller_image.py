"""The image that the Dockerfile describes, made from this Python and its packages."""

import importlib.metadata
import json
import re
import subprocess
import sys
import sysconfig
import tomllib
from contextlib import suppress
from pathlib import Path

from framework_ctl.api.executor_layout import IMAGE_RUNTIME
from testbed.control_plane import ROOT
from testbed.images import Image

NAME = "testbed.example/framework-ctl:1"
_LIBRARY = f"/usr/local/lib/python{sysconfig.get_python_version()}"


def build(runtime: Path, scratch: Path) -> Image:
    """`runtime` is the executor's. Only what requirements/run.txt names goes in, so a gap there shows."""
    python = Path(sys.executable).resolve()
    copied = {"/usr/local/bin/python": python}
    for path in Path(sysconfig.get_path("stdlib")).iterdir():
        if not re.fullmatch(r"site-packages|dist-packages|test|idlelib|config-.*", path.name):
            copied[f"{_LIBRARY}/{path.name}"] = path
    for path in _packages():
        copied[f"{_LIBRARY}/site-packages/{path.name}"] = path
    binaries = [python, *(each for path in copied.values() for each in path.rglob("*.so"))]
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    for arrow, library in set(re.findall(r"(=> )?(/\S+) \(0x", listing)):
        # The loader has a fixed path.
        copied[f"/usr/local/lib/{Path(library).name}" if arrow else library] = Path(library).resolve()

    [(command, target)] = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"].items()
    module, function = target.split(":")
    script = scratch / command
    script.write_text(
        f"#!/usr/local/bin/python\nfrom {module} import {function}\nraise SystemExit({function}())\n"
    )
    script.chmod(0o755)
    lines = dict(re.findall(r"^(USER|ENTRYPOINT|CMD) (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE))
    return Image(
        copied | {f"/usr/local/bin/{command}": script, IMAGE_RUNTIME: runtime, "/tmp/": ""},
        Env=["PATH=/usr/local/bin", "LD_LIBRARY_PATH=/usr/local/lib"],
        User=lines["USER"],
        Entrypoint=json.loads(lines["ENTRYPOINT"]),
        Cmd=json.loads(lines["CMD"]),
    )


def _packages() -> set[Path]:
    found = {ROOT / "framework_ctl", ROOT / "states"}
    for name in re.findall(r"^[\w.-]+", (ROOT / "requirements/run.txt").read_text(), re.MULTILINE):
        # Some are for other platforms.
        with suppress(importlib.metadata.PackageNotFoundError):
            package = importlib.metadata.distribution(name)
            tops = {file.parts[0] for file in package.files or ()} - {"..", "__pycache__"}
            found |= {Path(str(package.locate_file(top))) for top in tops}
    return found
