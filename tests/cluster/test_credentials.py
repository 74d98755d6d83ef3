import asyncio
import json
import shutil
import subprocess
import time

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import POD, Resource
from framework_ctl.api.times import stamp
from framework_ctl.cluster import credentials
from framework_ctl.cluster.kubernetes import connect
from testbed.processes import free_ports

REVIEW = Resource("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False)
EXEC_VERSION = "client.authentication.k8s.io/v1"


async def token_used(cluster):
    return (await cluster.patch(POD, "n", "a", {}))["token"]


async def who(cluster):
    return (await cluster.create(REVIEW, {"metadata": {}}))["status"]["userInfo"]["username"]


async def refusal(*arguments):
    with pytest.raises(ApiError) as caught:
        async with connect(*arguments):
            pass
    return str(caught.value)


class Plugin:
    def __init__(self, folder):
        self.folder = folder
        (folder / "plugin").write_text(f"#!/bin/sh\ncd '{folder}'; echo >> runs; cat credential\n")
        (folder / "plugin").chmod(0o755)
        self.user = {"exec": {"apiVersion": EXEC_VERSION, "command": "./plugin"}}

    def gives(self, **status):
        credential = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status}
        (self.folder / "credential").write_text(json.dumps(credential))

    @property
    def runs(self):
        return len((self.folder / "runs").read_text())


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


async def test_a_token_file_is_read_again_after_a_401(fake, tmp_path):
    (tmp_path / "token").write_text("old\n")
    async with connect(fake.kubeconfig({"tokenFile": "token"})) as cluster:
        assert await token_used(cluster) == "old"
        (tmp_path / "token").write_text("new\n")
        fake.accepted = "new"
        assert await token_used(cluster) == "new"


async def test_a_token_file_is_read_again_in_time_and_a_gap_does_no_harm(fake, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    (tmp_path / "token").write_text("old")
    async with connect(fake.kubeconfig({"tokenFile": "token"})) as cluster:
        (tmp_path / "token").write_text("new")
        assert await token_used(cluster) == "new"
        (tmp_path / "token").unlink()
        assert await token_used(cluster) == "new"


async def test_a_pod_uses_its_projected_token_as_it_rotates(control_plane, namespace, tmp_path, monkeypatch):
    control_plane.kubectl("create", "serviceaccount", "next", "-n", namespace)
    shutil.copy(control_plane.certificate, tmp_path / "ca.crt")
    (tmp_path / "namespace").write_text(namespace)
    (tmp_path / "token").write_text(control_plane.kubectl("create", "token", "default", "-n", namespace))
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    async with connect() as cluster:
        assert (cluster.server, cluster.namespace) == (control_plane.server, namespace)
        assert await who(cluster) == f"system:serviceaccount:{namespace}:default"
        (tmp_path / "token").write_text(control_plane.kubectl("create", "token", "next", "-n", namespace))
        assert await who(cluster) == f"system:serviceaccount:{namespace}:next"


async def test_an_exec_plugin_runs_again_when_its_token_expires(fake, plugin):
    plugin.gives(token="old", expirationTimestamp=stamp(time.time() + 1))
    async with connect(fake.kubeconfig(plugin.user)) as cluster:
        plugin.gives(token="new", expirationTimestamp=stamp(time.time() + 3600))
        await asyncio.sleep(1.1)
        assert await token_used(cluster) == "new"
        runs = plugin.runs
        await token_used(cluster)
        assert plugin.runs == runs


async def test_many_401s_run_an_exec_plugin_once(fake, plugin):
    plugin.gives(token="old")
    async with connect(fake.kubeconfig(plugin.user)) as cluster:
        plugin.gives(token="new")
        fake.accepted = "new"
        assert set(await asyncio.gather(*(token_used(cluster) for _ in range(20)))) == {"new"}
    assert plugin.runs == 2


async def test_a_failing_exec_plugin_is_reported_and_can_recover(fake, plugin, tmp_path):
    assert "No such file" in await refusal(fake.kubeconfig(plugin.user))
    assert not fake.requests
    plugin.gives(token="old")
    async with connect(fake.kubeconfig(plugin.user)) as cluster:
        (tmp_path / "credential").unlink()
        fake.accepted = "new"
        with pytest.raises(ApiError, match="No such file"):
            await token_used(cluster)
        plugin.gives(token="new")
        assert await token_used(cluster) == "new"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make certificates")
async def test_client_certificates_rotate(control_plane, tmp_path, plugin, monkeypatch):
    def issue(name):
        make = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt"
        subprocess.run(["openssl", *make.split()], cwd=tmp_path, check=True, capture_output=True)
        return [(tmp_path / f"{name}.{part}").read_text() for part in ("crt", "key")]

    pairs = {name: issue(name) for name in ("old", "new")}
    (tmp_path / "ca.crt").write_text(pairs["old"][0] + pairs["new"][0])
    monkeypatch.undo()
    with type(control_plane)(apiserver_flags=[f"--client-ca-file={tmp_path / 'ca.crt'}"]) as plane:
        expiry = stamp(time.time())
        plugin.user["exec"]["command"] = str(tmp_path / "plugin")
        plugin.gives(
            clientCertificateData=pairs["old"][0], clientKeyData=pairs["old"][1], expirationTimestamp=expiry
        )
        async with connect(str(plane.write_kubeconfig(user=plugin.user))) as cluster:
            assert await who(cluster) == "old"
            plugin.gives(clientCertificateData=pairs["new"][0], clientKeyData=pairs["new"][1])
            await asyncio.sleep(1.1)
            assert await who(cluster) == "new"
            await asyncio.to_thread(plane.restart_apiserver)
            assert await who(cluster) == "new"


async def test_kubeconfigs_merge_as_for_kubectl(fake, tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    paths = ["missing", tmp_path / "empty", fake.kubeconfig(name="first"), fake.kubeconfig(name="second")]
    monkeypatch.setenv("KUBECONFIG", ":".join(map(str, paths)))
    async with connect() as first, connect(context="second") as second:
        assert (first.namespace, second.namespace) == ("first", "second")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "missing or empty"),
        ("", "missing or empty"),
        ("a: 1\ntoken: [secret", "line 2"),
        ("- a", "not laid out as a kubeconfig"),
        ("clusters: []", "no current-context"),
        ("current-context: gone\ncontexts: [{name: other}]", "gone"),
    ],
)
async def test_a_bad_kubeconfig_is_named_with_the_cause(tmp_path, text, cause):
    path = tmp_path / "config"
    if text is not None:
        path.write_text(text)
    message = await refusal(str(path))
    assert str(path) in message
    assert cause in message
    assert "secret" not in message.replace(str(path), "")


async def test_other_failures_to_connect_are_clear(fake, control_plane):
    assert "no cluster is set up" in await refusal()
    assert "not an http or https URL" in await refusal(fake.kubeconfig(server="nonsense"))
    assert "impersonation" in await refusal(fake.kubeconfig({"token": "t", "as": "someone"}))
    closed = f"https://127.0.0.1:{free_ports(1)[0]}"
    assert f"no reply from the API server at {closed}" in await refusal(fake.kubeconfig(server=closed))
    assert "certificate verify failed" in await refusal(fake.kubeconfig(server=control_plane.server))
    wrong = control_plane.write_kubeconfig(user={"token": "wrong"})
    assert f"refused the credentials of the kubeconfig {wrong}" in await refusal(str(wrong))


async def test_an_unreadable_kubeconfig_is_not_passed_over(fake, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert "symbolic links" in await refusal(f"{tmp_path / 'loop'}:{fake.kubeconfig()}")
