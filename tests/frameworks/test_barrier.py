import asyncio
import base64
import gzip
import json
import shutil
import subprocess
import sys

import pytest

from framework_ctl.api import executor_layout
from framework_ctl.api.config import Config
from framework_ctl.api.errors import ApiError
from framework_ctl.api.parsing import parse
from framework_ctl.api.resources import FRAMEWORK, POD
from framework_ctl.cli.main import main
from framework_ctl.cluster.protocol import find
from framework_ctl.controller.kinds import all_kinds
from framework_ctl.controller.loop import Controller
from framework_ctl.executor import barrier
from framework_ctl.local.cluster import embedded
from testbed.control_plane import ROOT
from testbed.framework_peers import COMMAND, ours
from testbed.frameworks import code, framework, role
from testbed.objects import eventually
from testbed.peers import PeerMissing, peer_path


def gang(*addresses, wanted=2, leaving=False):
    statuses = [{"deletionPending": leaving, "attemptStatus": {"podIP": each}} for each in addresses]
    roles = [{"name": "a", "taskStatuses": statuses}]
    return framework(role("a", wanted)) | {"status": {"attemptStatus": {"taskRoleStatuses": roles}}}


def injected(folder):
    script = "FB_A_PORT=22 FB_B_PORT=23; . ./injector.sh >/dev/null; env"
    lines = subprocess.check_output(["bash", "-eu", "-c", script], cwd=folder, text=True).splitlines()
    return dict(line.split("=", 1) for line in lines if line.startswith("FB_"))


@pytest.fixture
def pod_env(monkeypatch, tmp_path):
    """A pod's environment, with no way to any cluster until the test gives one."""
    for name in (
        "KUBECONFIG",
        "KUBE_APISERVER_ADDRESS",
        "KUBERNETES_SERVICE_HOST",
        executor_layout.API_SOCKET,
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)

    def set_env(**values):
        for name, value in values.items():
            monkeypatch.setenv(name, str(value))

    set_env(HOME=tmp_path, FC_FRAMEWORK_NAMESPACE="default", FC_FRAMEWORK_NAME="job")
    return set_env


@pytest.fixture
def replies(monkeypatch, pod_env):
    """Runs the barrier on a false clock. The last reply repeats."""
    now = [1.0]
    clock = {"monotonic": lambda: now[0], "sleep": lambda seconds: now.append(now.pop() + seconds)}
    monkeypatch.setattr(barrier, "time", type("Clock", (), clock))
    pod_env(**{executor_layout.API_SOCKET: "unused"})

    def run(*answers):
        left = list(answers)

        def fetch(namespace, name):
            if isinstance(answer := left.pop(0) if len(left) > 1 else left[0], Exception):
                raise answer
            return answer

        monkeypatch.setattr(barrier, "fetch_in_pod", fetch)
        return main(["barrier"]), round(now[0] - 1)

    return run


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ([framework(), gang("1.1.1.1"), ApiError(500, "", "down"), gang("1.1.1.1", "::2")], (0, 1)),
        ([ApiError(403, "", "not yet"), gang("1.1.1.1", "::2")], (0, 0)),
        ([gang("1.1.1.1", "", wanted=1)], (0, 0)),
        ([gang("1.1.1.1", None)], (201, 600)),
        ([gang("1.1.1.1", "::2", leaving=True)], (201, 600)),
        ([ApiError(500, "", "down")], (1, 600)),
        ([ApiError(404, "", "not found")], (210, 0)),
        ([ApiError(403, "", "forbidden")], (210, 2)),
    ],
)
def test_exit_codes_and_how_long_they_take(replies, answers, expected, tmp_path):
    assert replies(*answers) == expected
    assert (tmp_path / "injector.sh").exists() == (expected[0] == 0)


@pytest.mark.parametrize(
    ("name", "value"),
    [("FC_FRAMEWORK_NAME", ""), ("BARRIER_CHECK_INTERVAL_SEC", "1"), ("BARRIER_CHECK_TIMEOUT_SEC", "10m")],
)
def test_a_bad_setting_is_named(replies, pod_env, name, value, capsys):
    pod_env(**{name: value})
    assert replies(gang()) == (210, 0)
    assert name in capsys.readouterr().err


def test_the_files_are_decompressed_and_an_address_stays_text(replies, tmp_path):
    job = gang("1.1.1.1", "$(echo x); '")
    attempt = job["status"]["attemptStatus"]
    roles = attempt["taskRoleStatuses"]
    packed = base64.b64encode(gzip.compress(json.dumps(roles).encode())).decode()
    attempt |= {"taskRoleStatuses": None, "taskRoleStatusesCompressed": packed}
    assert replies(job) == (0, 0)
    written = json.loads((tmp_path / "framework.json").read_text())
    assert written["status"]["attemptStatus"] == {"taskRoleStatuses": roles}
    assert injected(tmp_path)["FB_A_ADDRESSES"] == "1.1.1.1:22,$(echo x); ':22"


def test_a_service_account_that_may_not_read_the_framework_is_told_what_it_lacks(
    control_plane, namespace, pod_env, monkeypatch, tmp_path, capsys
):
    def kubectl(command):
        return control_plane.kubectl("-n", namespace, *command.split())

    (tmp_path / "token").write_text(kubectl("create token default"))
    shutil.copy(control_plane.certificate, tmp_path / "ca.crt")
    monkeypatch.setattr(executor_layout, "SERVICE_ACCOUNT", str(tmp_path))
    pod_env(
        KUBERNETES_SERVICE_HOST="127.0.0.1",
        KUBERNETES_SERVICE_PORT=control_plane.port,
        FC_FRAMEWORK_NAMESPACE=namespace,
    )
    control_plane.kubectl("-n", namespace, "create", "-f-", stdin=json.dumps(framework(role("a", 0))))
    assert main(["barrier"]) == 210
    needed = f"needs `get` on frameworks.frameworkcontroller.microsoft.com in namespace {namespace}"
    assert needed in capsys.readouterr().err

    kubectl("create role barrier --verb=get --resource=frameworks")
    kubectl(f"create rolebinding barrier --role=barrier --serviceaccount={namespace}:default")
    assert main(["barrier"]) == 0


def test_an_address_replaces_the_kubeconfigs_or_stands_alone(control_plane, namespace, pod_env):
    control_plane.kubectl("-n", namespace, "create", "-f-", stdin=json.dumps(framework(role("a", 0))))
    command = [control_plane.kubectl_path, "--kubeconfig", control_plane.kubeconfig, "proxy", "--port=0"]
    proxy = control_plane.processes.start("kubectl-proxy", command)
    try:
        proxy.wait_for_line("Starting to serve")
        pod_env(
            FC_FRAMEWORK_NAMESPACE=namespace, KUBE_APISERVER_ADDRESS=f"http://{proxy.output().split()[-1]}"
        )
        assert main(["barrier"]) == 0
    finally:
        proxy.stop()
    pod_env(
        KUBE_APISERVER_ADDRESS=control_plane.server,
        KUBECONFIG=control_plane.write_kubeconfig(server="https://127.0.0.1:1"),
    )
    assert main(["barrier"]) == 0


@pytest.mark.parametrize("whose", ["ours", "upstream"])
async def test_it_passes_while_the_pods_are_pending(control_plane, kube, namespace, tmp_path, whose):
    try:
        command = [*COMMAND, "barrier"] if whose == "ours" else [peer_path("PEER_FRAMEWORKBARRIER")]
    except PeerMissing as missing:
        pytest.skip(str(missing))

    async def give(pod, address):
        await eventually(lambda: find(kube, POD, namespace, pod))
        status = {"phase": "Pending", "podIP": address, "podIPs": [{"ip": address}]}
        await kube.patch(POD, namespace, pod, {"status": status}, "status")

    env = {
        "KUBECONFIG": str(control_plane.kubeconfig),
        "KUBE_APISERVER_ADDRESS": "",
        "PYTHONPATH": str(ROOT),
        "FC_FRAMEWORK_NAMESPACE": namespace,
        "FC_FRAMEWORK_NAME": "job",
        "BARRIER_CHECK_INTERVAL_SEC": "5",
    }
    with ours(control_plane, {}, "-n", namespace):
        job = framework(role("a", 2), role("b", 1), role("c", 0))
        await kube.create(FRAMEWORK, job | {"metadata": {"name": "job", "namespace": namespace}})
        await give("job-a-0", "10.0.0.1")
        await give("job-b-0", "10.0.0.3")
        process = control_plane.processes.start("barrier", command, env, tmp_path)
        process.wait_for_line(" of 3 tasks" if whose == "ours" else "BarrierNotPassed")
        await give("job-a-1", "10.0.0.2")
        assert process.wait(60) == 0, process.output()
    assert injected(tmp_path) == {
        "FB_A_IPS": "10.0.0.1,10.0.0.2",
        "FB_A_ADDRESSES": "10.0.0.1:22,10.0.0.2:22",
        "FB_B_IPS": "10.0.0.3",
        "FB_B_ADDRESSES": "10.0.0.3:23",
        "FB_C_IPS": "",
        "FB_C_ADDRESSES": "",
    }
    written = json.loads((tmp_path / "framework.json").read_text())
    assert written["status"]["attemptStatus"]["taskRoleStatuses"][0]["taskStatuses"][1]["attemptStatus"][
        "podUID"
    ]


MEET = """
import os, socket, time
name, port = f"a-0.{os.environ['FC_SUBDOMAIN']}", int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    peer = socket.create_server((os.environ["MASTER_ADDR"], port)).accept()[0]
    assert peer.recv(99).decode() == os.environ["FC_FRAMEWORK_NAME"]
else:
    host = name if os.environ["RUNTIME"] == "sandbox" else os.environ["FC_HOST_A"]
    while (peer := socket.socket()).connect_ex((host, port)):
        time.sleep(0.05)
    peer.sendall(os.environ["FC_FRAMEWORK_NAME"].encode())
"""


@pytest.mark.parametrize("runtime", ["sandbox", "host"])
async def test_two_local_gangs_pass_their_barriers_and_meet_their_own_masters(tmp_path, runtime):
    script = '"$@" barrier -o "$HOME/b" && . "$HOME/b/injector.sh" && test "$FB_A_IPS" = 127.0.0.1,127.0.0.1'
    common = {
        "image": "unused",
        "env": [{"name": "RUNTIME", "value": runtime}, {"name": "PYTHONPATH", "value": str(ROOT)}],
    }
    spec = {
        "restartPolicy": "Never",
        "initContainers": [{"name": "barrier", "command": ["sh", "-c", script, "sh", *COMMAND], **common}],
        "containers": [{"name": "main", "command": [sys.executable, "-c", MEET], **common}],
    }
    config = parse(Config, {"executor": {"local": True}})
    async with embedded(tmp_path, runtime) as cluster:
        controller = asyncio.create_task(Controller(cluster, all_kinds(config), config).run())
        for name in ("one", "two"):
            job = framework(role("a", 2, pod={"spec": spec}), torch={})
            await cluster.create(FRAMEWORK, job | {"metadata": {"name": name, "namespace": "default"}})
        for name in ("one", "two"):

            async def completed(name=name):
                status = (await cluster.get(FRAMEWORK, "default", name)).get("status", {})
                return status.get("completionTime") and status

            status = await eventually(completed)
            assert code(status) == 0, status["attemptStatus"]["completionStatus"]
        controller.cancel()
