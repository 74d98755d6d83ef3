"""Where an artifact is kept: what all kinds share, and the raw and HTTP kinds."""

import base64
import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit

from framework_ctl.api.resources import JSON
from framework_ctl.executor.orders import Failure, read_secret
from framework_ctl.executor.web import open_url, with_retries


class NotFound(Failure):
    """The one failure that an optional artifact forgives."""


class Location:
    def __init__(self, kind: str, fields: JSON, orders: JSON) -> None:
        self.kind, self.fields, self.orders = kind, fields, orders

    def fetch(self, name: str, target: Path) -> None:
        """Makes `target` a file or a folder. A `name` picks something below the location."""
        raise NotImplementedError

    def store(self, name: str, file: BinaryIO) -> None:
        raise Failure(f"a {self.kind} location can't be written")

    def keys(self) -> list[str]:
        """The whole key of each file below the location."""
        raise Failure(f"a {self.kind} location can't be listed")

    def delete(self, *, loose: bool) -> None:
        """`loose` says that it may be a folder which was stored file by file."""
        raise Failure(f"a {self.kind} location can't be deleted")

    def secret(self, field: str, fields: JSON | None = None) -> str | None:
        selector = (self.fields if fields is None else fields).get(field)
        return read_secret(self.orders, selector) if selector else None

    def refuse_others(self, known: Collection[str], section: str = "") -> None:
        for field, value in (self.fields.get(section) or {} if section else self.fields).items():
            if field not in known and value not in (None, False, "", {}):
                raise Failure(f"{'.'.join(filter(None, (self.kind, section, field)))} is not supported")


class Raw(Location):
    def fetch(self, name: str, target: Path) -> None:
        if name:
            raise Failure("a raw artifact has no subPath")
        target.write_bytes(self.fields.get("data", "").encode())


class Web(Location):
    def fetch(self, name: str, target: Path) -> None:
        def attempt() -> None:
            with open_url(self._url(name), self._headers()) as response, target.open("wb") as file:
                shutil.copyfileobj(response, file)
                if response.length:
                    raise ConnectionError(f"the download ended {response.length} bytes early")

        try:
            with_retries(attempt)
        except HTTPError as error:
            raise (NotFound if error.code == 404 else Failure)(str(error)) from None

    def store(self, name: str, file: BinaryIO) -> None:
        def attempt() -> None:
            file.seek(0)
            size = {"Content-Length": str(os.fstat(file.fileno()).st_size)}
            headers = {"Content-Type": "application/octet-stream"} | self._headers() | size
            open_url(self._url(name), headers, "PUT", file).close()

        with_retries(attempt)

    def _url(self, name: str) -> str:
        url = urlsplit(self.fields["url"])
        path = f"{url.path.rstrip('/')}/{quote(name)}" if name else url.path
        return str(url._replace(path=quote(path, safe="/%:@!$&'()*+,;=")).geturl())

    def _headers(self) -> dict[str, str]:
        self.refuse_others(
            ("url", "headers", "auth", "saveStreamViaFile", "usernameSecret", "passwordSecret")
        )
        self.refuse_others(["basicAuth"], "auth")
        headers = {header["name"]: header["value"] for header in self.fields.get("headers") or ()}
        login = (self.fields.get("auth") or {}).get("basicAuth") or self.fields
        if (user := self.secret("usernameSecret", login)) is not None:
            pair = f"{user}:{self.secret('passwordSecret', login) or ''}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        return headers
