"""Container images made from files on this machine, with no engine and no registry."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
from collections.abc import Mapping
from pathlib import Path

import certifi

from framework_ctl.api.executor_layout import IMAGE_RUNTIME
from framework_ctl.executor.runtime import assemble

# Any tag but `latest`, which the kubelet would try to pull.
PAUSE = "testbed.example/pause:1"
BUSYBOX = "testbed.example/busybox:1"
# No shell, no Python, no C library: only /cat, /cp and /greeting.
BARE = "testbed.example/bare:1"
EXECUTOR = "testbed.example/executor:1"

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


def standard_images(busybox: Path, scratch: Path) -> dict[str, Image]:
    assemble(scratch / "runtime")
    authorities = {"/etc/ssl/certs/ca-certificates.crt": Path(certifi.where())}
    program = {"/cat": busybox, "/cp": "cat"}
    return {
        PAUSE: busybox_image(busybox, Entrypoint=["sh", "-c", "trap exit TERM; sleep 99999 & wait"]),
        BUSYBOX: busybox_image(busybox, Cmd=["sh"]),
        BARE: Image(program | {"/greeting": b"hello\n"}, Entrypoint=["/cat"], Cmd=["/greeting"]),
        EXECUTOR: Image({IMAGE_RUNTIME: scratch / "runtime", **authorities}, User="65532:65532"),
    }
