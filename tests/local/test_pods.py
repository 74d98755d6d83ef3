"""The pod runner, with real processes."""

import asyncio
import io
import socket
import sys

import pytest

from framework_ctl.api.resources import CONFIG_MAP, POD, SECRET, owner_reference
from framework_ctl.local.cluster import embedded
from framework_ctl.local.logs import start_of_tail
from framework_ctl.local.pods import context
from framework_ctl.local.pods.volumes import CLAIM
from tests.local.pods import ending, eventually, mounts, named, output, pod, printed, run, sh, status

both_runtimes = pytest.mark.parametrize("runtime", ["sandbox", "host"])
POLITE = "trap 'echo term; exit 0' TERM; echo up; while :; do sleep 0.05; done"
SHARED = [{"name": "shared", "emptyDir": {}}]


@both_runtimes
async def test_environment_and_logs(tmp_path, runtime, monkeypatch):
    monkeypatch.setenv("USERS_TOKEN", "private")
    lines = []
    env = [
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
        {"name": "CPU", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": "1m"}}},
        {"name": "NONE", "valueFrom": {"configMapKeyRef": {"name": "no", "key": "k", "optional": True}}},
        {"name": "ALL", "value": "$(POD) $(KEY) $(C_a) $(CPU) $$(POD) $(NONE)"},
    ]
    main = sh(
        'echo "$ALL"; echo "$0$USERS_TOKEN" > /dev/stderr; printf end',
        args=["$(POD)"],
        env=env,
        envFrom=[{"prefix": "C_", "configMapRef": {"name": "c"}}],
        resources={"limits": {"cpu": "1.5"}},
    )
    async with embedded(tmp_path, runtime, lambda _, container, line: lines.append(line)) as cluster:
        await cluster.create(CONFIG_MAP, named("c", data={"a": "1"}))
        await cluster.create(SECRET, named("s", stringData={"k": "key"}))
        assert await run(cluster, pod("p", main)) == "p key 1 1500 $(POD) $(NONE)\np\nend"
        assert lines[1:] == [b"p", b"end"]
        await cluster.delete(POD, "default", "p", uid="")
        assert await output(cluster, "p", tail=2) == "p\nend"


@pytest.mark.parametrize("text", [b"", b"\n", b"a", b"a\n\nb\n", b"x" * 70_000 + b"\ny\n" * 40_000])
def test_tail(text):
    lines = text.splitlines(keepends=True)
    for count in (0, 1, 2, 3, 79_999, 100_000):
        assert text[start_of_tail(io.BytesIO(text), count) :] == b"".join(lines[-count:] if count else [])


async def test_init_containers_and_sidecars(tmp_path):
    at = {"volumeMounts": mounts(shared="/s")}
    probe = {"exec": {"command": ["test", "-e", "/tmp/up"]}, "periodSeconds": 1, "failureThreshold": 60}
    inits = [
        sh("echo init > /s/order", "first", **at),
        sh(
            f"echo side >> /s/order; touch /tmp/up; {POLITE}",
            "side",
            restartPolicy="Always",
            startupProbe=probe,
            **at,
        ),
    ]
    async with embedded(tmp_path) as cluster:
        text = await run(cluster, pod("p", sh("cat /s/order", **at), initContainers=inits, volumes=SHARED))
        assert text == "init\nside\n"
        assert await output(cluster, "p", "side") == "up\nterm\n"
        await cluster.create(POD, pod("q", sh("echo ran"), initContainers=[sh("exit 3", "first")]))
        final = await status(cluster, "q")
        assert (final["phase"], ending(final, 0, "initContainerStatuses")["exitCode"]) == ("Failed", 3)
        assert final["containerStatuses"][0]["state"] == {"waiting": {"reason": "PodInitializing"}}


async def test_endings(tmp_path):
    containers = [
        sh("echo why > /dev/termination-log; exit 1", "a"),
        sh("echo last; exit 2", "b", terminationMessagePolicy="FallbackToLogsOnError"),
        sh("", "c") | {"command": ["no-such-program"]},
        sh("kill -9 $$$$", "d"),
    ]
    async with embedded(tmp_path) as cluster:
        await cluster.create(POD, pod("p", *containers))
        final = await status(cluster, "p")
    assert [(e["exitCode"], e["reason"], e.get("message")) for e in (ending(final, i) for i in range(4))] == [
        (1, "Error", "why\n"),
        (2, "Error", "last\n"),
        (128, "StartError", "execvp no-such-program: No such file or directory"),
        (137, "Error", None),
    ]


async def test_restarts_keep_volumes_and_not_the_root(tmp_path):
    script = "test -e /mark && exit 0; touch /mark; echo >> /s/n; test `wc -l < /s/n` = 3"
    main = sh(script, volumeMounts=mounts(shared="/s"))
    async with embedded(tmp_path) as cluster:
        await run(cluster, pod("p", main, restartPolicy="OnFailure", volumes=SHARED))
        (container,) = (await status(cluster, "p"))["containerStatuses"]
    assert (container["restartCount"], container["lastState"]["terminated"]["exitCode"]) == (2, 1)


@both_runtimes
async def test_deletion_runs_the_hook_then_signals_then_kills(tmp_path, runtime):
    hook = {"preStop": {"exec": {"command": ["sh", "-c", "echo hook > said"]}}}
    polite = sh(POLITE.replace("echo term", "cat said"), lifecycle=hook)
    async with embedded(tmp_path, runtime) as cluster:
        made = pod("p", polite, sh("trap '' TERM; echo up; sleep 100", "deaf"))
        made["metadata"]["finalizers"] = ["example.com/keep"]
        await cluster.create(POD, made)
        await printed(cluster, "p", "up")
        await printed(cluster, "p", "up", "deaf")
        await cluster.delete(POD, "default", "p", uid="", grace_seconds=100)
        assert await output(cluster, "p", follow=True) == "up\nhook\n"
        await cluster.delete(POD, "default", "p", uid="", grace_seconds=1)
        final = await status(cluster, "p")
        assert [ending(final, i)["exitCode"] for i in (0, 1)] == [0, 137]
        await cluster.patch(POD, "default", "p", {"metadata": {"finalizers": None}})
        await eventually(lambda: not cluster.objects(POD))


async def test_a_deadline_patched_onto_a_running_pod(tmp_path):
    async with embedded(tmp_path) as cluster:
        await cluster.create(POD, pod("p", sh("echo up; exec sleep 100")))
        await printed(cluster, "p", "up")
        await cluster.patch(POD, "default", "p", {"spec": {"activeDeadlineSeconds": 1}})
        final = await status(cluster, "p")
    assert (final["phase"], final["reason"], ending(final)["exitCode"]) == ("Failed", "DeadlineExceeded", 143)


async def test_probes(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = sh(
        f"exec {sys.executable} -m http.server -b 127.0.0.1 {port}",
        ports=[{"name": "web", "containerPort": port}],
        startupProbe={"tcpSocket": {"port": port}, "periodSeconds": 1, "failureThreshold": 60},
        readinessProbe={"httpGet": {"port": "web", "path": "/tmp/"}, "periodSeconds": 1},
    )
    unready = sh("sleep 100", "unready", readinessProbe={"httpGet": {"port": port, "path": "/none"}})
    dead = sh("exec sleep 100", "dead", livenessProbe={"exec": {"command": ["false"]}, "failureThreshold": 1})
    async with embedded(tmp_path) as cluster:
        await cluster.create(POD, pod("p", server, unready, dead))
        await status(cluster, "p", lambda s: s.get("containerStatuses", [{}])[0].get("ready"))
        now = await status(cluster, "p", lambda s: "terminated" in s["containerStatuses"][2]["state"])
    assert ending(now, 2)["exitCode"] == 143
    assert not now["containerStatuses"][1]["ready"]
    assert {c["type"]: c["status"] for c in now["conditions"]}["Ready"] == "False"


async def test_projected_volumes_follow_their_sources(tmp_path):
    name = {"path": "in/name", "fieldRef": {"fieldPath": "metadata.name"}}
    sources = [{"configMap": {"name": "c"}}, {"downwardAPI": {"items": [name]}}]
    volumes = [
        {"name": "all", "projected": {"sources": sources}},
        {"name": "key", "secret": {"secretName": "s", "defaultMode": 0o400}},
    ]
    at = [*mounts(all="/v"), {"name": "key", "mountPath": "/etc/key", "subPath": "k"}]
    script = "cat /v/a /v/in/name /etc/key; stat -c %a /etc/key; touch /v/x 2>&- && exit 1"
    main = sh(f"{script}; until grep -q 2 /v/a; do sleep 0.05; done", volumeMounts=at)
    async with embedded(tmp_path) as cluster:
        await cluster.create(CONFIG_MAP, named("c", data={"a": "1"}))
        await cluster.create(SECRET, named("s", stringData={"k": "key"}))
        await cluster.create(POD, pod("p", main, volumes=volumes))
        await printed(cluster, "p", "1pkey400")
        await cluster.patch(CONFIG_MAP, "default", "c", {"data": {"a": "2"}})
        assert (await status(cluster, "p"))["phase"] == "Succeeded"


def claiming(name, script):
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    return pod(name, sh(script, volumeMounts=mounts(v="/mnt/v")), volumes=volumes)


async def test_a_claim_lasts_as_long_as_its_owner(tmp_path):
    async with embedded(tmp_path) as cluster:
        uid = (await cluster.create(CONFIG_MAP, named("owner")))["metadata"]["uid"]
        claim = named("data")
        claim["metadata"]["ownerReferences"] = [owner_reference(CONFIG_MAP, "owner", uid)]
        folder = cluster.run.claim_folder(await cluster.create(CLAIM, claim))
        await run(cluster, claiming("a", "echo kept > /mnt/v/f"))
        assert await run(cluster, claiming("b", "cat /mnt/v/f")) == (folder / "f").read_text() == "kept\n"
        await cluster.delete(CONFIG_MAP, "default", "owner", uid=uid)
        await eventually(lambda: not folder.exists())


async def test_a_claim_with_no_owner_outlives_the_run(tmp_path):
    for expected in ("x\n", "x\nx\n"):
        async with embedded(tmp_path) as cluster:
            await cluster.create(CLAIM, named("data"))
            assert await run(cluster, claiming("p", "echo x >> /mnt/v/f; cat /mnt/v/f")) == expected


@pytest.mark.parametrize(
    ("runtime", "obj", "said"),
    [
        ("sandbox", pod("p", {"name": "main", "image": "i"}), "spec.containers[0].command"),
        ("sandbox", pod("p", sh(":"), volumes=[{"name": "v", "nfs": {}}]), "spec.volumes[0].nfs"),
        ("sandbox", pod("p", sh(":"), volumes=[{"name": "v", "hostPath": {"path": "/tmp"}}]), "].hostPath"),
        ("sandbox", pod("p", sh(":", envFrom=[{"secretRef": {"name": "s"}}])), 'Secret "s" not found'),
        ("sandbox", pod("p", sh("sleep 9", livenessProbe={"exec": {"cmd": []}})), "command"),
        ("host", pod("p", sh(":", volumeMounts=mounts(shared="/s")), volumes=SHARED), "volumeMounts"),
    ],
)
async def test_what_cannot_be_done_fails_the_pod(tmp_path, monkeypatch, runtime, obj, said):
    monkeypatch.setattr(context, "MISSING_SECONDS", 0)
    async with embedded(tmp_path, runtime) as cluster:
        await cluster.create(POD, obj)
        final = await status(cluster, "p")
    assert final["phase"] == "Failed"
    assert said in final["message"]


async def test_the_artifact_folder_may_be_mounted(tmp_path):
    async with embedded(tmp_path) as cluster:
        volumes = [{"name": "v", "hostPath": {"path": str(cluster.run.artifacts)}}]
        await run(cluster, pod("p", sh("echo a > /v/f", volumeMounts=mounts(v="/v")), volumes=volumes))
    assert (tmp_path / "artifacts" / "f").read_text() == "a\n"


async def test_a_gang_larger_than_the_start_slots(tmp_path):
    size, met = 40, tmp_path / "met"
    met.mkdir()
    script = f"touch {met}/$HOSTNAME; until test `ls {met} | wc -l` = {size}; do sleep 0.5; done"
    async with embedded(tmp_path / "state", "host") as cluster:
        await asyncio.gather(*(run(cluster, pod(f"p{n}", sh(script))) for n in range(size)))
    assert len(list(met.iterdir())) == size
