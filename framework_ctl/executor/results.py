"""Writes the step's WorkflowTaskResult, with no verbs but create and patch."""

import json
import os
import socket
import time
from http.client import HTTPConnection, HTTPException, HTTPSConnection
lazy import ssl

from framework_ctl.api import executor_layout as layout
from framework_ctl.executor.orders import Failure, warn
lazy from framework_ctl.api.resources import JSON

# Giving up throws finished work away, so this outlasts a restart of the control plane.
PATIENCE_SECONDS = 300.0
_REQUEST_SECONDS = 30.0

_API_VERSION = "argoproj.io/v1alpha1"
# A merge patch removes only what it names.
_BLANK = dict.fromkeys(("phase", "message", "progress", "outputs"))
_BLANK_OUTPUTS = dict.fromkeys(("result", "exitCode", "parameters", "artifacts"))


class _Transient(Failure):
    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Reporter:
    def __init__(self, identity: JSON) -> None:
        self._identity = identity
        self._path = f"/apis/{_API_VERSION}/namespaces/{identity['namespace']}/workflowtaskresults"
        self._exists = False

    def report(self, outputs: JSON | None, progress: str | None) -> None:
        """With outputs, even empty ones, the result is complete. Progress alone is tried only once."""
        deadline = time.monotonic() + (0 if outputs is None else PATIENCE_SECONDS)
        pause = 0.1
        while True:
            try:
                return self._write(outputs, progress)
            except _Transient as error:
                if time.monotonic() >= deadline:
                    raise
                warn(f"{error}; trying again")
                jitter = 0.5 + os.urandom(1)[0] / 256
                time.sleep(max(pause * jitter, min(error.retry_after, _REQUEST_SECONDS)))
                pause = min(pause * 2, 10)

    def _write(self, outputs: JSON | None, progress: str | None) -> None:
        identity = self._identity
        owner = {"kind": "Workflow", "name": identity["workflow"], "uid": identity["workflowUID"]}
        labels = {
            "workflows.argoproj.io/workflow": identity["workflow"],
            "workflows.argoproj.io/report-outputs-completed": "false" if outputs is None else "true",
        }
        metadata = {
            "name": identity["name"],
            "namespace": identity["namespace"],
            "labels": identity["labels"] | labels,
            "annotations": identity["annotations"],
            "ownerReferences": [{"apiVersion": _API_VERSION, **owner}],
        }
        if identity.get("signed"):
            metadata["annotations"] = identity["annotations"] | {layout.REPORTER: os.environ["FC_POD_UID"]}
        content = {key: value for key, value in (("outputs", outputs), ("progress", progress)) if value}
        whole = {"apiVersion": _API_VERSION, "kind": "WorkflowTaskResult", "metadata": metadata, **content}
        patch: JSON = _BLANK | whole | ({"outputs": _BLANK_OUTPUTS | outputs} if outputs else {})
        for _ in range(2):
            done = self._send("patch", patch) if self._exists else self._send("create", whole)
            self._exists = done or not self._exists
            if done:
                return
        raise _Transient("the WorkflowTaskResult was created or deleted while it was being written")

    def _send(self, verb: str, body: JSON) -> bool:
        """False if the other verb is the right one."""
        method, path, kind, use_other = (
            ("POST", self._path, "json", 409)
            if verb == "create"
            else ("PATCH", f"{self._path}/{self._identity['name']}", "merge-patch+json", 404)
        )
        problem = f"can't {verb} the WorkflowTaskResult"
        headers = {"Content-Type": f"application/{kind}", "User-Agent": "framework-ctl-executor"}
        try:
            connection = connect(headers)
            try:
                connection.request(method, path, json.dumps(body, ensure_ascii=False).encode(), headers)
                response = connection.getresponse()
                reply = response.read()
            finally:
                connection.close()
        except (OSError, HTTPException) as error:
            raise _Transient(f"{problem}: no reply from the API server: {error}") from None
        status = response.status
        if status < 300 or status == use_other:
            return status < 300
        problem += f": {status} {explanation(reply)}"
        # A 401 passes when the kubelet renews the token, or when a new API server has filled its caches.
        if status in (401, 408, 409, 429) or status >= 500:
            wait = response.getheader("Retry-After", "")
            raise _Transient(problem, int(wait) if wait.isdecimal() else 0)
        if status == 403:
            problem += (
                "; the pod's service account needs create and patch on workflowtaskresults.argoproj.io"
                f" in namespace {self._identity['namespace']}"
            )
        raise Failure(problem)


def explanation(reply: bytes) -> str:
    try:
        return str(json.loads(reply)["message"])[:1000]
    except ValueError, KeyError, TypeError:
        return reply[:200].decode(errors="replace")


def connect(headers: dict[str, str]) -> HTTPConnection:
    """Also adds the credentials, read afresh because tokens expire."""
    if path := os.environ.get(layout.API_SOCKET):
        connection = HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(_REQUEST_SECONDS)
        connection.sock.connect(path)
        return connection

    try:
        with open(f"{layout.SERVICE_ACCOUNT}/token") as file:
            headers["Authorization"] = f"Bearer {file.read().strip()}"
    except OSError as error:
        raise Failure(
            f"can't read the service account's token ({error.strerror}); if the account turns"
            " automountServiceAccountToken off, set that field to false in the workflow too"
        ) from None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(f"{layout.SERVICE_ACCOUNT}/ca.crt")
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
    secure = HTTPSConnection(host, port, timeout=_REQUEST_SECONDS, context=context)
    try:
        secure.connect()
    except ssl.SSLCertVerificationError as error:
        raise Failure(f"the API server at {host} is not trusted: {error.verify_message}") from None
    return secure
