"""HTTPS to a server whose authority was made with plain `openssl`, with no key identifiers."""

import json
import shutil
import ssl
import subprocess

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make certificates")
MAKE = """
echo subjectAltName=IP:127.0.0.1 > names; echo authorityKeyIdentifier=none >> names
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.crt
openssl req -newkey rsa:2048 -nodes -subj /CN=server -keyout server.key |
  openssl x509 -req -CA ca.crt -CAkey ca.key -extfile names -out server.crt
"""


@pytest.mark.parametrize(
    ("authority", "host", "phase", "cause"),
    [
        ("/ca/ca.crt", "127.0.0.1", "Succeeded", ""),
        ("/ca/ca.crt", "localhost", "Failed", "Hostname mismatch"),
        ("/dev/null", "127.0.0.1", "Failed", "unable to get local issuer"),
    ],
)
def test_the_chain_and_the_name_decide(local, serve, tmp_path, authority, host, phase, cause):
    subprocess.run(["sh", "-ec", MAKE], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    url = f"https://{host}:{serve(lambda _: (200, b'hello', {}), tls=context).server_port}/"
    trust = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ca"}}
    trust["data"] = {"ca.crt": (tmp_path / "ca.crt").read_text()}
    main = {"name": "main", "env": [{"name": "SSL_CERT_FILE", "value": authority}]}
    main["volumeMounts"] = [{"name": "ca", "mountPath": "/ca"}]
    pod = {"containers": [main], "volumes": [{"name": "ca", "configMap": {"name": "ca"}}]}
    patch = {"podSpecPatch": json.dumps(pod)}
    fetch = {
        "inputs": {"artifacts": [{"name": "a", "path": "/tmp/a", "http": {"url": url}}]},
        "container": {"image": "busybox", "command": ["true"]},
    }
    nodes = local.side_by_side({"ask": {"http": {"url": url}} | patch, "fetch": fetch | patch}, trust)
    assert nodes["ask"].ended(phase, cause), nodes
    assert nodes["fetch"].ended(phase, cause), nodes
