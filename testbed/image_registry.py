"""A small image registry on loopback, with the token handshake that real ones use."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from framework_ctl.api.resources import JSON
from testbed.images import ARCHITECTURE, Image, digest

_OCI = "application/vnd.oci.image"


class Registry(ThreadingHTTPServer):
    """With a `login` of the form `user:password`, it serves only those who present it."""

    def __init__(self, login: str | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.auth = login and base64.b64encode(login.encode()).decode()
        # By tag or digest: the media type and the content.
        self.documents: dict[str, tuple[str, bytes]] = {}

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def push(self, tag: str, image: Image) -> str:
        """Publishes the image after a build for another platform, and returns its name."""
        builds = [
            self._manifest(build) | {"platform": {"os": "linux", "architecture": architecture}}
            for build, architecture in ((Image({}, Cmd=["wrong"]), "s390x"), (image, ARCHITECTURE))
        ]
        index = self._document(f"{_OCI}.index.v1+json", manifests=builds)
        self.documents[tag] = self.documents[index["digest"]]
        return f"{self.address}/team/app:{tag}"

    def _manifest(self, image: Image) -> JSON:
        config = self._store(f"{_OCI}.config.v1+json", image.config)
        layers = [self._store(f"{_OCI}.layer.v1.tar", image.layer)]
        return self._document(f"{_OCI}.manifest.v1+json", config=config, layers=layers)

    def _document(self, kind: str, **fields: object) -> JSON:
        return self._store(kind, json.dumps({"schemaVersion": 2, "mediaType": kind, **fields}).encode())

    def _store(self, kind: str, data: bytes) -> JSON:
        self.documents[digest(data)] = kind, data
        return {"mediaType": kind, "digest": digest(data), "size": len(data)}


class _Handler(BaseHTTPRequestHandler):
    server: Registry

    def do_GET(self) -> None:
        presented = self.headers["Authorization"]
        if self.path.startswith("/token"):
            allowed = not self.server.auth or presented == f"Basic {self.server.auth}"
            self._reply(200 if allowed else 401, "application/json", b'{"token": "granted"}' * allowed)
        elif presented != "Bearer granted":
            self._reply(401)
        elif document := self.server.documents.get(self.path.rpartition("/")[2]):
            self._reply(200, *document)
        else:
            self._reply(404)

    do_HEAD = do_POST = do_GET

    def _reply(self, status: int, kind: str = "text/plain", data: bytes = b"") -> None:
        self.send_response(status)
        self.send_header(
            "WWW-Authenticate", f'Bearer realm="http://{self.server.address}/token",service="test"'
        )
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Docker-Content-Digest", digest(data))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def log_message(self, *_: object) -> None:
        pass
