"""Runs the executor as a plain process, as the pod builder wrote it, against a scripted API server."""

import json
import os
import socketserver
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest
import yaml

from framework_ctl.api.executor import ExecutorSettings
from framework_ctl.workflows.executor_pod import Duties, attach_executor
from testbed.processes import Processes
from testbed.s3 import S3Server


class Handler(BaseHTTPRequestHandler):
    """Records each request, and answers with `server.answer(handler)`: status, body and headers, or None."""

    def respond(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        if answer := self.server.answer(self):
            status, body, headers = answer
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Starts a scripted server on loopback, or on a Unix socket."""
    servers = []

    def start(answer, path=None, tls=None):
        kind = socketserver.ThreadingUnixStreamServer if path else ThreadingHTTPServer
        server = kind(path or ("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.answer, server.requests = answer, []
        server.url = None if path else f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


class Ending(NamedTuple):
    code: int
    message: str
    stdout: bytes
    outputs: dict | None


class Step:
    def __init__(self, folder, serve, socket):
        self.folder, self.socket = folder, socket
        # What the API server answers before it starts to say yes. None drops the connection.
        self.statuses = []
        # By name, then key.
        self.secrets = {}
        self.api = serve(self._answer, socket)

    def _answer(self, _):
        status = self.statuses.pop(0) if self.statuses else 200
        return status and (status, b'{"message": "scripted"}', {})

    @property
    def writes(self):
        return [(request.command, json.loads(request.body)) for request in self.api.requests]

    def start(self, command, env=None, stderr=None, **duties):
        message = self.folder / "message"
        message.write_text("")
        command = ["sh", "-c", command] if isinstance(command, str) else command
        main = {"name": "main", "image": "any", "terminationMessagePath": str(message), "command": command}
        pod = {"metadata": {"namespace": "team"}, "spec": {"containers": [main]}}
        duties = Duties(workflow="flow", workflow_uid="uid", node_id="flow-1", **duties)
        [main] = attach_executor(pod, duties, ExecutorSettings(local=True))["spec"]["containers"]
        env = {"PATH": os.environ["PATH"], "FRAMEWORK_CTL_API_SOCKET": self.socket, **(env or {})}
        for variable in main["env"]:
            if "value" in variable:
                env[variable["name"]] = variable["value"]
            elif (reference := variable["valueFrom"]["secretKeyRef"])["name"] in self.secrets:
                env[variable["name"]] = self.secrets[reference["name"]][reference["key"]]
        self.api.requests.clear()
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": stderr}
        return subprocess.Popen(main["command"], env=env, cwd=self.folder, process_group=0, **streams)

    def finish(self, process):
        stdout = process.communicate()[0]
        outputs = self.writes[-1][1].get("outputs") if self.writes else None
        return Ending(process.returncode, (self.folder / "message").read_text(), stdout, outputs)

    def run(self, command, env=None, **duties):
        return self.finish(self.start(command, env, **duties))


@pytest.fixture
def step(tmp_path, serve):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as short:
        yield Step(tmp_path, serve, f"{short}/api")


@pytest.fixture(scope="session")
def server():
    with Processes() as processes:
        yield S3Server(processes)


class Local:
    """Whole Workflows, through the command line."""

    def __init__(self, folder):
        self.folder, self.state = folder, folder / "state"

    def cli(self, *arguments):
        command = [sys.executable, "-m", "framework_ctl", *arguments, "--state-dir", self.state]
        return subprocess.run(command, capture_output=True, text=True, timeout=150, cwd=self.folder)

    def run(self, spec, *others, config=None, runtime="sandbox"):
        """The finished Workflow's nodes, by display name. Its own is `flow`."""
        spec = {"entrypoint": "main"} | (yaml.safe_load(spec) if isinstance(spec, str) else spec)
        flow = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"name": "flow"}}
        (self.folder / "flow.yaml").write_text(yaml.safe_dump_all([flow | {"spec": spec}, *others]))
        (self.folder / "config.yaml").write_text(json.dumps(config or {}))
        self.process = self.cli(
            "run", "flow.yaml", "--config", "config.yaml", "-o", "json", "--runtime", runtime
        )
        assert self.process.stdout, self.process.stderr
        print(self.process.stderr)
        ended = json.loads(self.process.stdout)
        [self.workflow] = [each for each in ended.get("items", [ended]) if each["metadata"]["name"] == "flow"]
        return {node["displayName"]: Node(node) for node in self.workflow["status"]["nodes"].values()}

    def side_by_side(self, templates, *others, **options):
        """Runs each template, given by name, whatever becomes of the others."""
        tasks = [{"name": name, "template": name} for name in templates]
        main = {"name": "main", "dag": {"failFast": False, "tasks": tasks}}
        named = [{"name": name, **template} for name, template in templates.items()]
        return self.run({"templates": [main, *named]}, *others, **options)


class Node:
    def __init__(self, raw):
        outputs = raw.get("outputs", {})
        self.phase, self.message, self.result = raw["phase"], raw.get("message", ""), outputs.get("result")
        self.parameters = {each["name"]: each.get("value") for each in outputs.get("parameters", ())}
        self.artifacts = {each["name"]: each for each in outputs.get("artifacts", ())}

    def __repr__(self):
        return repr(vars(self))

    def ended(self, phase, cause=""):
        return self.phase == phase and cause in self.message


@pytest.fixture
def local(tmp_path):
    return Local(tmp_path)
