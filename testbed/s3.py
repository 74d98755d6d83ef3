"""A real S3 server, SeaweedFS, with one bucket."""

import atexit
import json
import secrets
import subprocess
from pathlib import Path

from obstore.store import S3Store

from framework_ctl.api.resources import JSON
from testbed.processes import Processes, free_ports
from testbed.programs import install

SEAWEEDFS = "seaweedfs"
BUCKET = "artifacts"


class S3Server:
    """It ends with `processes`. `secret` is the content of the Secret that its locations name, `s3`."""

    def __init__(self, processes: Processes, address: str = "127.0.0.1") -> None:
        self.secret = {"access": secrets.token_hex(8), "secret": secrets.token_hex(16)}
        weed = install(SEAWEEDFS) / "weed"
        folder = processes.folder / "s3"
        folder.mkdir()
        keys = {"accessKey": self.secret["access"], "secretKey": self.secret["secret"]}
        identity = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        settings = {
            **ports,
            "ip": address,
            "dir": folder,
            "master.peers": "none",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "filer.localSocket": folder / "filer.sock",
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.localSocket": folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        flags = [f"-{name}={value}" for name, value in settings.items()]
        server = processes.start(
            "seaweedfs", [weed, "server", *flags], {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        )
        server.wait_for_line("Start Seaweed S3 API Server")
        # It has no setting for where these go.
        for port in ports.values():
            for socket in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                atexit.register(socket.unlink, missing_ok=True)
        master = f"-master={address}:{ports['master.port']}.{ports['master.port.grpc']}"
        order = f"s3.bucket.create -name {BUCKET}\n".encode()
        subprocess.run([weed, "shell", master], input=order, capture_output=True, check=True, timeout=120)
        self.endpoint = f"{address}:{ports['s3.port']}"

    def secret_manifest(self) -> JSON:
        return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3"}, "stringData": self.secret}

    def keys(self, prefix: str, bucket: str = BUCKET) -> list[str]:
        store = S3Store(
            bucket,
            endpoint=f"http://{self.endpoint}",
            access_key_id=self.secret["access"],
            secret_access_key=self.secret["secret"],
            client_options={"allow_http": True},
        )
        return sorted(each["path"] for page in store.list(prefix) for each in page)

    def location(self, key: str) -> JSON:
        access = {
            "accessKeySecret": {"name": "s3", "key": "access"},
            "secretKeySecret": {"name": "s3", "key": "secret"},
        }
        return {"s3": {"endpoint": self.endpoint, "insecure": True, "bucket": BUCKET, "key": key, **access}}
