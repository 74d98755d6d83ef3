import json

import pytest
from aiohttp import web


class FakeServer:
    """Stands in where the real server can't be made to misbehave. It answers with the caller's token."""

    def __init__(self, folder):
        self.folder = folder
        self.accepted = None
        self.reply = None
        self.requests = []

    async def handle(self, request):
        await request.read()
        self.requests.append(request)
        token = request.headers.get("Authorization", "").partition(" ")[2]
        if self.accepted not in (None, token):
            return web.json_response({"kind": "Status", "code": 401, "reason": "Unauthorized"}, status=401)
        return self.reply() if self.reply else web.json_response({"token": token, "metadata": {}})

    def kubeconfig(self, user=None, name="fake", **cluster):
        config = {
            "current-context": name,
            "clusters": [{"name": name, "cluster": {"server": self.url} | cluster}],
            "users": [{"name": name, "user": user or {}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": name}}],
        }
        (self.folder / name).write_text(json.dumps(config))
        return str(self.folder / name)


@pytest.fixture
async def fake(tmp_path):
    server = FakeServer(tmp_path)
    runner = web.ServerRunner(web.Server(server.handle))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    server.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield server
    await runner.cleanup()


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch, tmp_path, request):
    """No test here may find the developer's own cluster."""
    if "control_plane" in request.fixturenames:
        request.getfixturevalue("control_plane")  # Its programs are cached in the real home.
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"):
        monkeypatch.delenv(name, raising=False)
