"""Asks an image's registry which command the image runs (the OCI distribution API)."""

import base64
import hashlib
import json
import os
from fnmatch import fnmatchcase
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import parse_http_list, parse_keqv_list

from framework_ctl.api.resources import JSON
from framework_ctl.executor.orders import Failure
from framework_ctl.executor.web import open_url, with_retries

_HUB = "docker.io"
_HUB_API = f"registry-1.{_HUB}"
_HUB_NAMES = (_HUB, f"index.{_HUB}", _HUB_API)
_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json"
)
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i686": "386"}
_DOCUMENT_LIMIT = 4 << 20


class Reference(NamedTuple):
    registry: str
    repository: str
    # A digest if there is one, else a tag.
    version: str


def parse_reference(image: str) -> Reference:
    name, _, digest = image.partition("@")
    registry, slash, rest = name.partition("/")
    if not slash or not (registry == "localhost" or "." in registry or ":" in registry):
        registry, rest = _HUB, name
    repository, _, tag = rest.partition(":")
    if registry in _HUB_NAMES:
        registry, repository = _HUB_API, repository if "/" in repository else f"library/{repository}"
    return Reference(registry, repository, digest or tag or "latest")


def image_command(image: str, secrets_folder: str) -> JSON:
    """The image's `Entrypoint` and `Cmd`. Like the kubelet, this tries each pull secret that matches."""
    reference = parse_reference(image)
    try:
        *earlier, last = [*_logins(reference, Path(secrets_folder)), None]
        for login in earlier:
            try:
                return _Session(reference, login).command()
            except HTTPError as error:
                if error.code not in (401, 403, 404):
                    raise
        return _Session(reference, last).command()
    except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
        raise Failure(
            f"can't learn the command of image {image!r} from its registry ({error}): set `command`,"
            " list the image under `images`, or name its secret in `imagePullSecrets`"
        ) from None


def _logins(reference: Reference, folder: Path) -> list[str]:
    """Base64 `user:password` pairs from mounted pull secrets, the most specific first."""
    entries = [json.loads(path.read_bytes()).get("auths", {}) for path in folder.glob("*/.dockerconfigjson")]
    entries += [json.loads(path.read_bytes()) for path in folder.glob("*/.dockercfg")]
    found = []
    for address, entry in (item for auths in entries for item in auths.items()):
        host, _, path = address.split("://")[-1].partition("/")
        prefix = "" if path.strip("/") in ("v1", "v2") else path.strip("/")
        wanted, actual = (_HUB_API if host in _HUB_NAMES else host).split("."), reference.registry.split(".")
        same_host = len(wanted) == len(actual) and all(map(fnmatchcase, actual, wanted, strict=True))
        if same_host and Path(reference.repository).is_relative_to(prefix):
            pair = f"{entry.get('username', '')}:{entry.get('password', '')}"
            found.append((-len(prefix), entry.get("auth") or base64.b64encode(pair.encode()).decode()))
    return [login for _, login in sorted(found)]


def _is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


class _Session:
    def __init__(self, reference: Reference, login: str | None) -> None:
        self._reference = reference
        self._basic = {"Authorization": f"Basic {login}"} if login else {}
        self._headers = {"Accept": _MANIFEST_TYPES}
        # Container runtimes also take a registry on the loopback interface to speak plain HTTP.
        scheme = "http" if _is_loopback(f"//{reference.registry}") else "https"
        self._base = f"{scheme}://{reference.registry}/v2/{reference.repository}"

    def command(self) -> JSON:
        manifest = self._get("manifests", self._reference.version)
        if "manifests" in manifest:
            machine = os.uname().machine
            wanted = {"os": "linux", "architecture": _ARCHITECTURES.get(machine, machine)}
            fitting = [
                each for each in manifest["manifests"] if wanted.items() <= each.get("platform", {}).items()
            ]
            if not fitting:
                raise ValueError(f"it has no build for linux/{wanted['architecture']}")
            manifest = self._get("manifests", fitting[0]["digest"])
        config = self._get("blobs", manifest["config"]["digest"]).get("config") or {}
        return {key: config.get(key) for key in ("Entrypoint", "Cmd")}

    def _get(self, kind: str, version: str) -> JSON:
        url = f"{self._base}/{kind}/{version}"
        try:
            data = _download(url, self._headers)
        except HTTPError as error:
            if error.code != 401:
                raise
            self._authorize(error.headers.get("WWW-Authenticate", ""))
            data = _download(url, self._headers)
        algorithm, _, digest = version.partition(":")
        if digest and hashlib.new(algorithm, data).hexdigest() != digest:
            raise ValueError(f"the content of {version} does not match that digest")
        document: JSON = json.loads(data)
        return document

    def _authorize(self, challenge: str) -> None:
        scheme, _, rest = challenge.partition(" ")
        if scheme.lower() != "bearer":
            self._headers |= self._basic
            return
        fields = parse_keqv_list(parse_http_list(rest))
        realm = fields["realm"]
        if not realm.startswith("https://") and not (_is_loopback(realm) and _is_loopback(self._base)):
            raise ValueError("its token service does not use HTTPS")
        query = {
            "service": fields.get("service", ""),
            "scope": f"repository:{self._reference.repository}:pull",
        }
        grant = json.loads(_download(f"{realm}{'&' if '?' in realm else '?'}{urlencode(query)}", self._basic))
        self._headers["Authorization"] = f"Bearer {grant.get('token') or grant['access_token']}"


def _download(url: str, headers: dict[str, str]) -> bytes:
    def attempt() -> bytes:
        with open_url(url, headers) as response:
            return response.read(_DOCUMENT_LIMIT + 1)

    if len(data := with_retries(attempt)) > _DOCUMENT_LIMIT:
        raise ValueError(f"it sent a document of more than {_DOCUMENT_LIMIT >> 20} MiB")
    return data
