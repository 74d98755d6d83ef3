"""Runs the real command, and writes small jobs for it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]


def eventually(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.05)
    return value


class Command:
    """Works in a folder of its own, with its own state."""

    def __init__(self, folder):
        self.folder = folder
        self.state = folder / "state"
        self.env = os.environ | {"FRAMEWORK_CTL_STATE_DIR": str(self.state), "PYTHONPATH": str(ROOT)}
        self.program = [sys.executable, "-m", "framework_ctl"]
        self.extra = []
        self._started = []

    def __call__(self, *args, code=0, stdin=""):
        done = subprocess.run(
            [*self.program, *map(str, args), *self.extra],
            cwd=self.folder,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def start(self, *args):
        """The process's `said()` gives all that it has printed so far."""
        path = self.folder / f"output-{len(self._started)}"
        with path.open("w") as file:
            process = subprocess.Popen(
                [*self.program, *map(str, args), *self.extra],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        process.said = path.read_text
        process.says = lambda text, times=1: eventually(lambda: process.said().count(text) >= times)
        self._started.append(process)
        return process

    def file(self, *objects):
        path = self.folder / f"{objects[0]['metadata'].get('name', 'job')}.yaml"
        path.write_text("\n---\n".join(map(json.dumps, objects)))
        return path

    def get(self, name):
        return json.loads(self("get", name, "-o", "json").stdout)

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
        # What `submit` left running for this state folder.
        for process in psutil.process_iter(["cmdline"]):
            if str(self.state.resolve()) in (process.info["cmdline"] or ()):
                process.kill()


def shell(script, **fields):
    return {"image": "busybox", "command": ["sh", "-c", script], **fields}


def role(name, script, count=1, retries=0):
    pod = {"spec": {"restartPolicy": "Never", "containers": [shell(script, name="main")]}}
    return {
        "name": name,
        "taskNumber": count,
        "frameworkAttemptCompletionPolicy": {"minFailedTaskCount": 1},
        "task": {"retryPolicy": {"maxRetryCount": retries}, "pod": pod},
    }


def framework(name, *roles, **spec):
    return {
        "apiVersion": "frameworkcontroller.microsoft.com/v1",
        "kind": "Framework",
        "metadata": {"name": name},
        "spec": {"taskRoles": list(roles), **spec},
    }


def step(name, script, **fields):
    return {"name": name, "container": shell(script), **fields}


def workflow(name, *templates, **spec):
    """The first template is the entrypoint."""
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Workflow",
        "metadata": {"name": name},
        "spec": {"entrypoint": templates[0]["name"], "templates": list(templates), **spec},
    }


def chain(name, *templates, **spec):
    main = {"name": "main", "steps": [[{"name": t["name"], "template": t["name"]}] for t in templates]}
    return workflow(name, main, *templates, **spec)


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
