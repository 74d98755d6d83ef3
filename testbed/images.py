"""Container images made from files on this machine, with no engine and no registry."""

import hashlib
import io
import json
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path

import certifi
from packaging.requirements import Requirement

import framework_ctl
from framework_ctl.api.executor_layout import IMAGE_RUNTIME
from framework_ctl.executor.runtime import assemble

# Any tag but `latest`, which the kubelet would try to pull.
PAUSE = "testbed.example/pause:1"
BUSYBOX = "testbed.example/busybox:1"
# No shell, no Python, no C library: only /cat, /cp and /greeting.
BARE = "testbed.example/bare:1"
EXECUTOR = "testbed.example/executor:1"
ARGOEXEC = "testbed.example/argoexec:1"

PYTHON_ENV = ["PATH=/usr/local/bin", "LD_LIBRARY_PATH=/usr/local/lib"]
_ACTION_LIBRARIES = (
    "aiohttp",
    "google-re2",
    "jq",
    "lark",
    "obstore",
    "orjson",
    "pydantic",
    "python-jsonpath",
    "pyyaml",
)

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]


def digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Image:
    """One layer. `files` maps paths in the image to a file or folder to copy, content, or a link's target."""

    def __init__(self, files: Mapping[str, Path | bytes | str], **config: object) -> None:
        self.layer = _tar(files)
        description = {
            "os": "linux",
            "architecture": ARCHITECTURE,
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": [digest(self.layer)]},
        }
        self.config = json.dumps(description).encode()

    def archive(self, name: str) -> bytes:
        """The form that `docker save` writes."""
        manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
        files = {"manifest.json": json.dumps(manifest).encode(), "config.json": self.config}
        return _tar(files | {"layer.tar": self.layer})


def _tar(files: Mapping[str, Path | bytes | str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, source in files.items():
            entry = tarfile.TarInfo(path.strip("/"))
            if isinstance(source, Path):
                archive.add(source, entry.name)
            elif isinstance(source, bytes):
                entry.size = len(source)
                archive.addfile(entry, io.BytesIO(source))
            elif path.endswith("/"):
                entry.type, entry.mode = tarfile.DIRTYPE, 0o1777
                archive.addfile(entry)
            else:
                entry.type, entry.linkname = tarfile.SYMTYPE, source
                archive.addfile(entry)
    return buffer.getvalue()


def busybox_image(busybox: Path, **config: object) -> Image:
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout.split()
    links = {f"/bin/{name}": "busybox" for name in applets}
    return Image({**links, "/bin/busybox": busybox, "/tmp/": ""}, **{"Env": ["PATH=/bin"], **config})


def argoexec_image(program: Path) -> Image:
    """Argo's executor, which is one static program."""
    return Image({"/bin/argoexec": program, "/tmp/": ""}, Entrypoint=["argoexec"], Env=["PATH=/bin"])


def installed_paths(distribution: metadata.Distribution) -> set[Path]:
    tops = {each.parts[0] for each in distribution.files or ()} - {"..", "__pycache__"}
    return {Path(str(distribution.locate_file(top))) for top in tops}


def python_with(packages: Iterable[Path]) -> dict[str, Path]:
    """This Python and those packages, where the Dockerfile has them. The image needs `PYTHON_ENV`."""
    library, python = Path(sysconfig.get_path("stdlib")), Path(sys.executable).resolve()
    home = f"/usr/local/lib/{library.name}"
    skipped = ("site-packages", "dist-packages", "test", "idlelib", "ensurepip", "tkinter", "config-")
    files = {f"{home}/{each.name}": each for each in library.iterdir() if not each.name.startswith(skipped)}
    files |= {f"{home}/site-packages/{each.name}": each for each in packages}
    binaries = [so for each in files.values() for so in (each, *each.rglob("*.so")) if so.suffix == ".so"]
    listing = subprocess.run(["ldd", python, *binaries], capture_output=True, text=True).stdout
    for arrow, path in set(re.findall(r"(=> )?(/\S+) \(0x", listing)):
        # The loader has a fixed path.
        files[f"/usr/local/lib/{Path(path).name}" if arrow else path] = Path(path).resolve()
    return files | {"/usr/local/bin/python": python}


def _action_packages() -> set[Path]:
    paths = {Path(framework_ctl.__file__).parent}
    wanted, seen = set(_ACTION_LIBRARIES), set()
    while wanted:
        seen.add(name := wanted.pop())
        found = metadata.distribution(name)
        paths |= installed_paths(found)
        needs = map(Requirement, found.requires or ())
        wanted |= {each.name for each in needs if not each.marker or each.marker.evaluate()} - seen
    return paths


def standard_images(busybox: Path, scratch: Path) -> dict[str, Image]:
    assemble(scratch / "runtime")
    executor = {
        IMAGE_RUNTIME: scratch / "runtime",
        "/etc/ssl/certs/ca-certificates.crt": Path(certifi.where()),
    }
    program = {"/cat": busybox, "/cp": "cat"}
    return {
        PAUSE: busybox_image(busybox, Entrypoint=["sh", "-c", "trap exit TERM; sleep 99999 & wait"]),
        BUSYBOX: busybox_image(busybox, Cmd=["sh"]),
        BARE: Image(program | {"/greeting": b"hello\n"}, Entrypoint=["/cat"], Cmd=["/greeting"]),
        EXECUTOR: Image(executor | python_with(_action_packages()), Env=PYTHON_ENV, User="65532:65532"),
    }
