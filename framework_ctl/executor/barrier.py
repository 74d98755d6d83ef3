"""Holds a pod back until every task of its Framework has an address, and then writes those addresses down."""

import base64
import gzip
import json
import os
import shlex
import time
from collections.abc import Callable, Mapping
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import FRAMEWORK, JSON
from framework_ctl.executor.orders import Failure
from framework_ctl.executor.results import connect, explanation

# The controller reads 201 as a transient conflict, and 210 as permanent.
UNKNOWN, TIMED_OUT, PERMANENT = 1, 201, 210
# A role binding that was applied together with the job takes a moment to come into force.
_FORBIDDEN_SECONDS = 2

# Is given a namespace and a name. Raises `ApiError`.
Fetch = Callable[[str, str], JSON]


class NotPassed(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Settings(NamedTuple):
    namespace: str
    name: str
    interval: int
    timeout: int


def read_settings(env: Mapping[str, str]) -> Settings:
    def name(variable: str) -> str:
        if not env.get(variable):
            raise NotPassed(PERMANENT, f"{variable} is not set: the barrier runs in a Framework's pod")
        return env[variable]

    def seconds(variable: str, default: int, least: int, most: int) -> int:
        text = env.get(variable) or str(default)
        if not (text.isdecimal() and len(text) < 10 and least <= int(text) <= most):
            raise NotPassed(
                PERMANENT, f"{variable} must be a whole number from {least} to {most}, not {text!r}"
            )
        return int(text)

    return Settings(
        name("FC_FRAMEWORK_NAMESPACE"),
        name("FC_FRAMEWORK_NAME"),
        seconds("BARRIER_CHECK_INTERVAL_SEC", 10, 5, 86400),
        seconds("BARRIER_CHECK_TIMEOUT_SEC", 600, 60, 1200),
    )


def fetch_in_pod(namespace: str, name: str) -> JSON:
    """Asks as the pod's service account, or through the socket of a local run."""
    path = f"/apis/{FRAMEWORK.api_version}/namespaces/{quote(namespace, '')}/frameworks/{quote(name, '')}"
    headers = {"User-Agent": "framework-ctl-barrier"}
    try:
        connection = connect(headers)
        try:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            reply = response.read()
        finally:
            connection.close()
        if response.status != 200:
            raise ApiError(response.status, response.reason, explanation(reply))
        return dict(json.loads(reply))
    except Failure as error:
        raise NotPassed(UNKNOWN, str(error).partition(";")[0]) from None
    except (OSError, HTTPException, ValueError) as error:
        raise ApiError(0, "", f"no reply from the API server: {error}") from None


def wait(settings: Settings, fetch: Fetch, say: Callable[[str], None]) -> JSON:
    """The Framework, with its task statuses decompressed, once all its tasks have addresses."""
    namespace, name, interval, timeout = settings
    began, pause, said = time.monotonic(), 0.1, ""
    forbidden_since = None
    while True:
        try:
            framework = _decompressed(fetch(namespace, name))
        except ApiError as error:
            code, news = UNKNOWN, f"can't get Framework {namespace}/{name}: {error}"
            if error.status == 404:
                raise NotPassed(PERMANENT, news) from None
            forbidden_since = (forbidden_since or time.monotonic()) if error.status == 403 else None
            if forbidden_since:
                pause = 0.3
                if time.monotonic() - forbidden_since >= _FORBIDDEN_SECONDS:
                    needed = f"`get` on frameworks.frameworkcontroller.microsoft.com in namespace {namespace}"
                    raise NotPassed(PERMANENT, f"the pod's service account needs {needed}: {error}") from None
        else:
            forbidden_since = None
            known = [ip for ips in addresses(framework).values() for ip in ips]
            if all(known):
                return framework
            code, news = TIMED_OUT, f"{sum(map(bool, known))} of {len(known)} tasks have an address"
            # Every task asks for the whole gang's status, so a large gang asks less often.
            pause = max(pause, len(known) / 50)
        left = began + timeout - time.monotonic()
        if left <= 0:
            raise NotPassed(code, f"gave up after {timeout}s: {news}")
        if news != said:
            say(said := news)
        pause = min(pause * 1.5, interval)
        time.sleep(min(pause, left))


def _decompressed(framework: JSON) -> JSON:
    attempt = (framework.get("status") or {}).get("attemptStatus") or {}
    packed = attempt.pop("taskRoleStatusesCompressed", None)
    if packed and attempt.get("taskRoleStatuses") is None:
        attempt["taskRoleStatuses"] = json.loads(gzip.decompress(base64.b64decode(packed)))
    return framework


def addresses(framework: JSON) -> dict[str, list[str]]:
    """For each role, the address of each task that the spec asks for; empty where there is none yet."""
    attempt = (framework.get("status") or {}).get("attemptStatus") or {}
    statuses = {role["name"]: role["taskStatuses"] for role in attempt.get("taskRoleStatuses") or ()}
    found = {}
    for role in framework["spec"].get("taskRoles") or ():
        wanted = role.get("taskNumber", 0)
        tasks = statuses.get(role["name"], [])[:wanted]
        ips = [
            "" if task.get("deletionPending") else task["attemptStatus"].get("podIP") or "" for task in tasks
        ]
        found[role["name"]] = ips + [""] * (wanted - len(ips))
    return found


def write_files(framework: JSON, folder: Path) -> None:
    lines = ["#!/bin/bash"]
    for role, ips in addresses(framework).items():
        prefix = f"FB_{role.upper()}"
        if not prefix.isidentifier():
            raise NotPassed(PERMANENT, f"role {role!r} can't be part of a variable's name")
        quoted = [shlex.quote(ip) for ip in ips]
        for suffix, values in (
            ("IPS", quoted),
            ("ADDRESSES", [f'{ip}:"${{{prefix}_PORT-}}"' for ip in quoted]),
        ):
            variable = f"{prefix}_{suffix}"
            lines += [f"export {variable}={','.join(values)}", f'echo "{variable}=${variable}"']
    folder.mkdir(parents=True, exist_ok=True)
    for name, text, mode in (
        ("framework.json", json.dumps(framework), 0o644),
        ("injector.sh", "\n".join(lines) + "\n", 0o755),
    ):
        (folder / name).write_text(text)
        os.chmod(folder / name, mode)
