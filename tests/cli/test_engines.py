"""Podman with a store of its own and images made here. Docker's client is pointed at that Podman's API."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from framework_ctl.local.runtimes.choice import answers
from tests.cli.commands import chain, eventually, framework, role, workflow

IMAGE, AS_NOBODY = "testbed.example/busybox:1", "testbed.example/nobody:1"
# Podman's defaults don't suit every machine: crun refuses hybrid cgroups, and its limits may be above ours.
CONTAINERS_CONF = """[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
events_logger = "file"
exit_command_delay = 30
tmp_dir = "{0}/tmp"
"""
STORAGE_CONF = '[storage]\ndriver = "vfs"\ngraphroot = "{0}/images"\nrunroot = "{0}/run"\n'


class Podman:
    def __init__(self, folder):
        self.folder = folder
        (folder / "containers.conf").write_text(CONTAINERS_CONF.format(folder))
        (folder / "storage.conf").write_text(STORAGE_CONF.format(folder))
        (folder / "config.json").write_text("{}")
        self.env = {
            "CONTAINERS_CONF": f"{folder}/containers.conf",
            "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
            "DOCKER_CONFIG": str(folder),
            "DOCKER_HOST": f"unix://{folder}/nothing.sock",
            "FRAMEWORK_CTL_RUNTIME": "",
        }

    def __call__(self, *args, **options):
        command = ["podman", *args]
        return subprocess.run(command, env=os.environ | self.env, capture_output=True, **options)

    def containers(self):
        return self("ps", "--all", "--quiet", check=True).stdout.split()


def image(**config):
    from testbed.images import busybox_image

    return busybox_image(Path(shutil.which("busybox")).resolve(), **config)


@pytest.fixture(scope="module")
def podman():
    if missing := [name for name in ("podman", "runc", "busybox") if not shutil.which(name)]:
        pytest.skip(f"{', '.join(missing)} is not on PATH")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        engine = Podman(Path(folder))
        own = image(Entrypoint=["echo", "entry"], Cmd=["default"], Env=["PATH=/bin", "FROM=image"])
        engine("load", input=own.archive(IMAGE))
        engine("load", input=image(User="65534").archive(AS_NOBODY))
        if (trial := engine("run", "--rm", "--pull=never", "--network=host", IMAGE)).returncode:
            pytest.skip(f"Podman can't run a container here: {trial.stderr.decode()}")
        yield engine


@pytest.fixture
def ctl(ctl, podman):
    ctl.env |= podman.env
    yield ctl
    ctl.close()
    eventually(lambda: not podman.containers())


@pytest.fixture
def docker(ctl, podman):
    if not shutil.which("docker"):
        pytest.skip("docker is not on PATH")
    socket = podman.folder / "docker.sock"
    ctl.env["DOCKER_HOST"] = f"unix://{socket}"
    with subprocess.Popen(
        ["podman", "system", "service", "--time=0", f"unix://{socket}"], env=ctl.env
    ) as server:
        try:
            eventually(lambda: answers(socket))
            yield
        finally:
            server.terminate()


def container(script=None, image=IMAGE, **fields):
    return (
        {"image": image, "imagePullPolicy": "Never"}
        | ({"command": ["sh", "-c", script]} if script else {})
        | fields
    )


def single(name="job", **fields):
    return workflow(name, {"name": "main", "container": container(**fields)})


@pytest.fixture(params=["podman", "docker"])
def engine(request):
    if request.param == "docker":
        request.getfixturevalue("docker")
    return request.param.title()


def test_outputs_pass_between_images_that_have_no_python(ctl, engine):
    text = {"parameters": [{"name": "text", "valueFrom": {"path": "/tmp/text"}}]}
    file = {"artifacts": [{"name": "file", "path": "/tmp/file"}]}
    make = {
        "name": "make",
        "container": container("printf $FROM > /tmp/text; echo by $(id -u) > /tmp/file", AS_NOBODY),
        "outputs": text | file,
    }
    make["container"]["env"] = [{"name": "FROM", "value": "pod"}]
    use = {
        "name": "use",
        "inputs": {"parameters": [{"name": "text"}]} | file,
        "script": container(
            command=["sh"], source="echo got {{inputs.parameters.text}} $(cat /tmp/file) $FROM"
        ),
    }
    job = chain("job", {"name": "entry", "container": container()}, make, use)
    job["spec"]["templates"][0]["steps"][2][0]["arguments"] = {
        "parameters": [
            {"name": "text", "value": "{{steps.entry.outputs.result}} {{steps.make.outputs.parameters.text}}"}
        ],
        "artifacts": [{"name": "file", "from": "{{steps.make.outputs.artifacts.file}}"}],
    }
    done = ctl("run", ctl.file(job))
    assert f"with {engine}" in done.stderr
    assert "use | got entry default pod by 65534 image" in done.stdout


def test_a_container_gets_what_its_pod_says(ctl):
    value = "two\nlines, $HOME and 'quotes'"
    script = 'printf "%s|" "$TEXT" $(pwd) $(id -u) $(hostname) >/dev/termination-log;'
    script += "touch /v/x && ! touch /x; exit $((7+$?))"
    job = framework("job", role("a", ""))
    pod = job["spec"]["taskRoles"][0]["task"]["pod"]["spec"]
    security = {"runAsUser": 1234, "readOnlyRootFilesystem": True}
    mounts, env = [{"name": "v", "mountPath": "/v"}], [{"name": "TEXT", "value": value}]
    pod["containers"] = [
        container(
            script, name="main", env=env, workingDir="/new", securityContext=security, volumeMounts=mounts
        )
    ]
    pod |= {"volumes": [{"name": "v", "emptyDir": {}}], "hostname": "named"}
    status = json.loads(ctl("run", ctl.file(job), "--runtime", "podman", "-o", "json", code=1).stdout)[
        "status"
    ]
    [task] = status["attemptStatus"]["taskRoleStatuses"][0]["taskStatuses"]
    [ended] = task["attemptStatus"]["completionStatus"]["pod"]["containers"]
    assert (ended["code"], ended["message"]) == (7, f"{value}|/new|1234|named|")


def test_a_container_set_shares_a_volume(ctl):
    members = [
        container("echo first > /v/word", AS_NOBODY, name="a"),
        container("cat /v/word", name="main", dependencies=["a"]),
    ]
    containers = {"containers": members, "volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    main = {"name": "main", "containerSet": containers, "volumes": [{"name": "v", "emptyDir": {}}]}
    assert "| first" in ctl("run", ctl.file(workflow("job", main))).stdout


def test_the_executors_own_pods_need_no_image(ctl):
    manifest = json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "made"}})
    job = workflow("job", {"name": "main", "resource": {"action": "create", "manifest": manifest}})
    assert "Succeeded" in ctl("run", ctl.file(job)).stderr


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"image": "testbed.example/absent:1"}, "absent:1 is not here"), ({"command": ["nope"]}, '"nope"')],
)
def test_a_container_that_cannot_start_says_why(ctl, fields, words):
    assert words in ctl("run", ctl.file(single(**fields)), code=1).stderr


def test_stopping_runs_the_hook_and_sends_sigterm(ctl):
    hook = {"preStop": {"exec": {"command": ["sh", "-c", "echo hooked > /tmp/hook"]}}}
    script = "trap 'cat /tmp/hook; exit' TERM; echo up; sleep 600 & wait"
    running = ctl.start("run", ctl.file(single(script=script, lifecycle=hook)))
    running.says("| up")
    running.terminate()
    assert (running.wait(), "| hooked" in running.said()) == (143, True)


def test_no_container_outlives_a_run_that_is_killed(ctl, podman, engine):
    running = ctl.start("run", ctl.file(single(script="echo up; sleep 600")))
    running.says("| up")
    assert f"with {engine}" in running.said()
    assert len(podman.containers()) == 1
    running.kill()
    eventually(lambda: not podman.containers())


def test_a_missing_image_is_asked_for_once_by_its_full_name(ctl, tmp_path):
    """A wrapper answers `pull` from a file, so no registry is asked."""
    (tmp_path / "image.tar").write_bytes(image().archive("docker.io/library/fetched:1"))
    (wrapper := tmp_path / "podman").write_text(
        f'#!/bin/sh\n[ "$1" = pull ] && echo "$4" >> {tmp_path}/pulls &&\n'
        f"set -- load -i {tmp_path}/image.tar\n"
        f'exec {shutil.which("podman")} "$@"\n'
    )
    wrapper.chmod(0o755)
    ctl.env["PATH"] = f"{tmp_path}:{ctl.env['PATH']}"
    job = framework("job", role("a", "echo ran", count=2))
    job["spec"]["taskRoles"][0]["task"]["pod"]["spec"]["containers"][0]["image"] = "fetched:1"
    assert ctl("run", ctl.file(job)).stdout.count("| ran") == 2
    assert (tmp_path / "pulls").read_text() == "docker.io/fetched:1\n"


def test_an_engine_that_does_not_answer_is_not_chosen(ctl, tmp_path):
    for name in ("podman", "docker"):
        (tmp_path / name).write_text("#!/bin/sh\necho out of order >&2; exit 125\n")
        (tmp_path / name).chmod(0o755)
    ctl.env["PATH"] = f"{tmp_path}:{ctl.env['PATH']}"
    file = ctl.file(single(script="true"))
    assert "in a sandbox" in ctl("run", file).stderr
    assert "podman can't be used: out of order" in ctl("run", file, "--runtime", "podman", code=1).stderr
    assert "no engine answers" in ctl("run", file, "--runtime", "docker", code=1).stderr
