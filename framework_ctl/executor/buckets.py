"""Artifacts in S3, GCS and Azure, or in the folder that stands in for them in local runs."""

import site
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from html import escape
from pathlib import Path
from typing import Any, BinaryIO
from urllib.error import HTTPError
from urllib.parse import urlsplit

from framework_ctl.api.resources import JSON
from framework_ctl.executor.archives import inside
from framework_ctl.executor.locations import Location, NotFound
from framework_ctl.executor.orders import Failure
from framework_ctl.executor.web import open_url, with_retries

# The executor starts without installed packages, which only this module needs.
if sys.flags.no_site:
    site.main()
import obstore
from obstore.store import AzureStore, GCSStore, LocalStore, S3Store

_PART_BYTES = 8 << 20
# S3 takes no more parts than this.
_MOST_PARTS = 10_000
_CONCURRENT_FILES = 8
_CONCURRENT_PARTS = 3


class Bucket(Location):
    def __init__(self, kind: str, fields: JSON, orders: JSON) -> None:
        super().__init__(kind, fields, orders)
        self._key = fields.get("blob" if kind == "azure" else "key", "")
        # By default a whole request has 30 s, however large its body.
        self._client: Any = {"timeout": timedelta(days=1), "read_timeout": timedelta(minutes=5)}
        self._store: AzureStore | GCSStore | LocalStore | S3Store
        if fields.get("container" if kind == "azure" else "bucket"):
            self._store = {"s3": self._s3, "gcs": self._gcs, "azure": self._azure}[kind]()  # type: ignore[assignment]
        elif "folder" in orders:
            self._store = LocalStore(orders["folder"], automatic_cleanup=True)
        else:
            raise Failure("its location names no bucket, and no artifact repository is configured")

    def fetch(self, name: str, target: Path) -> None:
        key = self._below(name)
        if key and self._download(key, target):
            return
        target.mkdir()
        with ThreadPoolExecutor(_CONCURRENT_FILES) as pool:
            for page in self._store.list(key or None, chunk_size=1000):
                sizes = {each["path"]: each["size"] for each in page if each["path"] != key}
                targets = [inside(target, each.removeprefix(key)) for each in sizes]
                list(pool.map(self._download_listed, sizes, targets, sizes.values()))
        if not any(target.iterdir()):
            raise NotFound(f"nothing is stored at {key!r}")

    def store(self, name: str, file: BinaryIO) -> None:
        part = max(_PART_BYTES, file.seek(0, 2) // _MOST_PARTS + 1)

        def put() -> None:
            file.seek(0)
            self._store.put(self._below(name), file, chunk_size=part, max_concurrency=_CONCURRENT_PARTS)

        try:
            put()
        except Exception as error:
            if self.fields.get("createBucketIfNotPresent") is None or "NoSuchBucket" not in str(error):
                raise
            self.create()
            put()

    def create(self) -> None:
        """Makes an S3 bucket. The library can't, but it signs a request for the bucket's own path."""
        assert isinstance(self._store, S3Store)
        url = obstore.sign(self._store, "PUT", "", timedelta(minutes=10))
        body = ""
        if (region := self.fields.get("region") or "us-east-1") != "us-east-1":
            body = f"<LocationConstraint>{escape(region)}</LocationConstraint>"
            body = f"<CreateBucketConfiguration>{body}</CreateBucketConfiguration>"
        headers = {"Content-Type": "application/xml"}
        try:
            with_retries(
                lambda: open_url(url, headers, "PUT", body.encode(), self.secret("caSecret")).close()
            )
        except HTTPError as error:
            # Another step may have been quicker.
            if error.code != 409:
                raise Failure(f"can't create the bucket {self.fields['bucket']!r}: {error}") from None

    def keys(self) -> list[str]:
        key = self._below("")
        found = sorted(each["path"] for page in self._store.list(key or None) for each in page)
        if found or not key:
            return [each for each in found if each != key]
        if self._size(key) is None:
            raise NotFound(f"nothing is stored at {key!r}")
        return [key]

    def delete(self, *, loose: bool) -> None:
        if not (key := self._below("")):
            raise Failure("its key is empty, which would mean the whole bucket")

        def remove(path: str) -> None:
            with suppress(FileNotFoundError):
                self._store.delete(path)

        size = self._size(key)
        if not size and (loose or self._key.endswith("/")):
            with ThreadPoolExecutor(_CONCURRENT_FILES) as pool:
                for page in self._store.list(key, chunk_size=1000):
                    list(pool.map(remove, (each["path"] for each in page)))
        if size is not None:
            remove(key)

    def _size(self, key: str) -> int | None:
        try:
            return self._store.head(key)["size"]
        except FileNotFoundError:
            return None

    def _below(self, name: str) -> str:
        return "/".join(part for part in f"{self._key}/{name}".split("/") if part not in ("", "."))

    def _download(self, key: str, target: Path) -> bool:
        """False if no file is stored there."""
        try:
            found = self._store.get(key)
        except FileNotFoundError:
            return False
        # Some servers and tools show a folder as an empty object.
        if not found.meta["size"] and any(self._store.list(key, chunk_size=1)):
            return False
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            file.writelines(found.stream(min_chunk_size=1 << 20))
        return True

    def _download_listed(self, key: str, target: Path, size: int) -> None:
        if not self._download(key, target):
            if size:
                raise Failure(f"{key!r} was deleted during the download")
            target.mkdir(parents=True, exist_ok=True)

    def _s3(self) -> S3Store:
        keys = {
            "access_key_id": "accessKeySecret",
            "secret_access_key": "secretKeySecret",
            "session_token": "sessionTokenSecret",
        }
        plain = ("key", "bucket", "endpoint", "region", "insecure", "useSDKCreds", "addressingStyle")
        self.refuse_others(
            (*plain, *keys.values(), "caSecret", "encryptionOptions", "createBucketIfNotPresent")
        )
        self.refuse_others((), "createBucketIfNotPresent")
        self.refuse_others(("enableEncryption", "kmsKeyId"), "encryptionOptions")
        fields = self.fields
        config: Any = {option: self.secret(field) for option, field in keys.items()}
        config["region"] = fields.get("region")
        config["virtual_hosted_style_request"] = hosted = fields.get("addressingStyle") == "virtual-hosted"
        if (host := fields.get("endpoint")) and host != "s3.amazonaws.com":
            host = f"{fields['bucket']}.{host}" if hosted else host
            config["endpoint"] = f"{'http' if fields.get('insecure') else 'https'}://{host}"
        if (encryption := fields.get("encryptionOptions") or {}).get("enableEncryption"):
            config["sse_kms_key_id"] = encryption.get("kmsKeyId")
            config["server_side_encryption"] = "aws:kms" if encryption.get("kmsKeyId") else "AES256"
        client = self._client | {"allow_http": bool(fields.get("insecure"))}
        if authority := self.secret("caSecret"):
            client["root_certificate"] = authority.encode()
        return S3Store(fields["bucket"], config=_given(config), client_options=client)

    def _gcs(self) -> GCSStore:
        self.refuse_others(("key", "bucket", "serviceAccountKeySecret"))
        config = _given({"service_account_key": self.secret("serviceAccountKeySecret")})
        # Only a key file that names an emulator's address leads to plain HTTP.
        client = self._client | {"allow_http": True}
        return GCSStore(self.fields["bucket"], config=config, client_options=client)

    def _azure(self) -> AzureStore:
        self.refuse_others(("blob", "container", "endpoint", "accountKeySecret", "useSDKCreds"))
        endpoint = self.fields["endpoint"].rstrip("/")
        url = urlsplit(endpoint)
        # Emulators put the account in the path.
        config = {"endpoint": endpoint, "account_name": url.path.strip("/") or url.netloc.partition(".")[0]}
        if key := self.secret("accountKeySecret"):
            config["sas_key" if "sig=" in key else "account_key"] = key
        client = self._client | {"allow_http": url.scheme == "http"}
        return AzureStore(self.fields["container"], config=_given(config), client_options=client)


def _given(config: JSON) -> Any:
    """A secret made with `echo` ends in a newline."""
    return {key: value.strip() if isinstance(value, str) else value for key, value in config.items() if value}
