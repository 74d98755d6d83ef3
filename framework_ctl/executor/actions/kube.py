"""Requests to the API server for any kind of object, as the pod's service account."""

import json
import os
import time
from collections.abc import Iterator
from functools import cache
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from framework_ctl.api import executor_layout as layout
from framework_ctl.api.resources import JSON
from framework_ctl.executor.actions.task import Unmet
from framework_ctl.executor.orders import Failure, warn
from framework_ctl.executor.results import PATIENCE_SECONDS, connect, explanation

JSON_PATCH = "json-patch+json"


class Refused(Unmet):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def request(method: str, path: str, body: object = None, media: str = "json", **query: str) -> JSON:
    """Repeats a request that failed in passing, unless it may have been applied and would be again."""
    repeatable = method != "POST" and media != JSON_PATCH
    target = f"{path}?{urlencode({key: value for key, value in query.items() if value})}".rstrip("?")
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.1
    while True:
        headers = {"Content-Type": f"application/{media}", "User-Agent": "framework-ctl-executor"}
        if token := os.environ.get(layout.LOCAL_TOKEN):
            headers["Authorization"] = f"Bearer {token}"
        sent = False
        try:
            connection = connect(headers)
            try:
                sent = True
                connection.request(method, target, None if body is None else json.dumps(body), headers)
                response = connection.getresponse()
                reply = response.read()
            finally:
                connection.close()
        except (OSError, HTTPException) as error:
            problem = Failure(f"{method} {path}: no reply from the API server: {error}")
            again = repeatable or not sent
        else:
            if response.status < 300:
                return dict(json.loads(reply))
            problem = Refused(response.status, explanation(reply))
            again = response.status in (401, 429) or (repeatable and response.status in (500, 502, 503, 504))
        if not again or time.monotonic() > deadline:
            raise problem
        warn(f"{problem}; trying again")
        time.sleep(pause)
        pause = min(pause * 2, 10)


class Kind(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    def path(self, namespace: str, name: str = "") -> str:
        parts = [*(("namespaces", namespace) if self.namespaced else ()), self.plural, name]
        if {".", ".."} & set(parts):
            raise Unmet(f"a {self.kind} can't have the name {name!r} in the namespace {namespace!r}")
        return "/".join([_root(self.api_version), *(quote(part, safe="") for part in parts if part)])


def _root(api_version: str) -> str:
    return f"/apis/{quote(api_version)}" if "/" in api_version else f"/api/{quote(api_version)}"


@cache
def _served(api_version: str) -> list[JSON]:
    try:
        return [each for each in request("GET", _root(api_version))["resources"] if "/" not in each["name"]]
    except Refused as error:
        if error.status != 404:
            raise
        return []


def _unknown(what: str) -> Unmet:
    if layout.API_SOCKET not in os.environ:
        return Unmet(f"the cluster has no {what}")
    kinds = ", ".join(each["kind"] for version in _versions("") for each in _served(version))
    return Unmet(f"a local run has no {what}: it serves {kinds}")


def kind_of(manifest: JSON) -> Kind:
    version, kind = str(manifest.get("apiVersion") or ""), manifest.get("kind")
    if not version or not kind:
        raise Unmet("the manifest needs an apiVersion and a kind")
    for _ in range(2):
        for each in _served(version):
            if each["kind"] == kind:
                return Kind(version, kind, each["name"], each["namespaced"])
        # An earlier document of the manifest may have defined it.
        _served.cache_clear()
    raise _unknown(f"kind {kind} in {version}")


def _versions(group: str) -> Iterator[str]:
    """`group` is empty, `GROUP` or `VERSION.GROUP`."""
    if not group:
        yield "v1"
    groups: list[Any] = request("GET", "/apis")["groups"]
    for each in groups:
        versions = [each["preferredVersion"], *each["versions"]]
        yield from dict.fromkeys(
            version["groupVersion"]
            for version in versions
            if group in ("", each["name"], f"{version['version']}.{each['name']}")
        )


def kind_named(name: str) -> Kind:
    """As kubectl reads it: `pod`, `cm`, `Workflow`, `deployments.apps`."""
    word, _, group = name.lower().partition(".")
    for version in _versions(group):
        for each in _served(version):
            if word in (each["name"], each["kind"].lower(), *each.get("shortNames", ())):
                return Kind(version, each["kind"], each["name"], each["namespaced"])
    raise _unknown(f"resource type {name!r}")
