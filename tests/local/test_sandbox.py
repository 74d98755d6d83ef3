"""What a sandboxed container sees."""

import os
import sys

import orjson
import pytest

from framework_ctl.api.resources import FRAMEWORK, TASK_RESULT
from framework_ctl.local.cluster import embedded
from framework_ctl.local.errors import LocalError
from tests.local.pods import mounts, named, pod, run, sh


async def test_files_are_private_and_programs_read_only(tmp_path, monkeypatch):
    home, project = tmp_path / "home", tmp_path / "project"
    tool = home / ".local" / "bin" / "tool"
    for path in (home / ".ssh" / "key", home / ".local" / "share" / "key", project / "notes", tool):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("#!/bin/sh\necho tool\n")
    tool.chmod(0o755)
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache")))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{tool.parent}:{project}:{home}:.:{os.environ['PATH']}")
    monkeypatch.chdir(project)
    async with embedded(tmp_path / "state") as cluster:
        script = f"tool; echo a > /tmp/out; find {tmp_path} -type f; rm -rf {home} 2>&-; test ! -w /usr"
        assert await run(cluster, pod("a", sh(script))) == f"tool\n{tool}\n"
        await run(cluster, pod("b", sh("test ! -e /tmp/out && test ! -s /etc/shadow -o ! -r /etc/shadow")))
    assert tool.exists()
    assert (home / ".ssh" / "key").exists()


@pytest.mark.parametrize(
    "path",
    ["/usr/share/new/deep", "/etc/new", "/var/run/x", "/mnt", "/lib/new", "/tmp", "/dev/shm", "/usr/src"],
)
async def test_a_volume_at_any_path(tmp_path, path):
    first = sh(f"echo hi > {path}/f", "first", volumeMounts=mounts(v=path))
    main = sh("cat f; id -un", volumeMounts=mounts(v=path), workingDir=path)
    async with embedded(tmp_path) as cluster:
        obj = pod("p", main, initContainers=[first], volumes=[{"name": "v"}])
        assert await run(cluster, obj) == "hi\nroot\n"


async def test_our_interpreter_shows_through_a_volume(tmp_path):
    top = "/" + sys.executable.split("/")[1]
    if top == "/usr":
        pytest.skip("a volume on /usr would cover every program")
    main = sh("", volumeMounts=mounts(v=top)) | {"command": [sys.executable, "-c", "print(1)"]}
    async with embedded(tmp_path) as cluster:
        assert await run(cluster, pod("p", main, volumes=[{"name": "v"}])) == "1\n"


async def test_identity_and_a_hook_among_the_containers_processes(tmp_path):
    main = sh(
        "trap 'exit 0' USR1; id -u; pwd; getent hosts `hostname` | cut -c-9; touch /x 2>&- && exit 1;"
        "touch /s/up; while :; do sleep 0.05; done",
        workingDir="/usr/src/app",
        volumeMounts=mounts(s="/s"),
        securityContext={"runAsUser": 1000, "readOnlyRootFilesystem": True},
        lifecycle={
            "postStart": {"exec": {"command": ["sh", "-c", "until test -e /s/up; do :; done; kill -USR1 2"]}}
        },
    )
    async with embedded(tmp_path) as cluster:
        assert (
            await run(cluster, pod("p", main, volumes=[{"name": "s"}])) == "1000\n/usr/src/app\n127.0.0.1\n"
        )


CLIENT = """
import http.client, json, os, socket
def call(method, path, body=None, media="application/json"):
    c = http.client.HTTPConnection("api")
    c.sock = socket.socket(socket.AF_UNIX)
    c.sock.connect(os.environ["FRAMEWORK_CTL_API_SOCKET"])
    c.request(method, path, body and json.dumps(body), {"Content-Type": media})
    reply = c.getresponse()
    return reply.status, json.load(reply).get("reason")
results = "/apis/argoproj.io/v1alpha1/namespaces/default/workflowtaskresults"
print(json.dumps([
    call("POST", results, {"metadata": {"name": "r"}}),
    call("POST", results, {"metadata": {"name": "r"}}),
    call("POST", results, {"metadata": 5}),
    call("PATCH", results + "/r", {"phase": "Succeeded"}, "application/merge-patch+json"),
    call("GET", "/apis/frameworkcontroller.microsoft.com/v1/namespaces/default/frameworks/f"),
    call("GET", "/apis/frameworkcontroller.microsoft.com/v1/namespaces/other/frameworks/f"),
    call("GET", "/api/v1/namespaces/default/secrets/s"),
]))
"""


@pytest.mark.parametrize("runtime", ["sandbox", "host"])
async def test_the_api_socket(tmp_path, runtime):
    async with embedded(tmp_path, runtime) as cluster:
        await cluster.create(FRAMEWORK, named("f"))
        text = await run(cluster, pod("p", sh("") | {"command": [sys.executable, "-c", CLIENT]}))
        assert (await cluster.get(TASK_RESULT, "default", "r"))["phase"] == "Succeeded"
    assert [code for code, _ in orjson.loads(text)] == [201, 409, 400, 200, 200, 403, 403]
    assert orjson.loads(text)[1] == [409, "AlreadyExists"]


async def test_no_sandbox_names_the_host_runtime(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho No permissions to create a namespace; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LocalError, match=r"No permissions.*--runtime host"):
        async with embedded(tmp_path / "state"):
            pass
