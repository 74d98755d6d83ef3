"""Artifacts between real containers, through a real S3 server."""

import pytest

from testbed import images

pytestmark = pytest.mark.node


def test_artifacts_pass_between_locked_down_steps(pods, s3):
    pods.kubectl(
        "create", "secret", "generic", "s3", *(f"--from-literal={k}={v}" for k, v in s3.secret.items())
    )
    packed = {"name": "packed", "path": "/tmp/out", **s3.location("packed.tgz")}
    loose = {"name": "loose", "path": "/tmp/out", "archive": {"none": {}}, **s3.location("loose")}
    zipped = {"name": "zipped", "path": "/tmp/out/é", "archive": {"zip": {}}, **s3.location("file.zip")}
    script = "umask 077; mkdir /tmp/out; echo data > /tmp/out/é; cat /proc/1/environ"
    user = {"securityContext": {"runAsUser": 1234, "runAsNonRoot": True}}
    outputs = {"output_artifacts": [packed, loose, zipped], "log_location": s3.location("main.log")}
    pods.start("writer", {"command": ["sh", "-c", script]}, user, **outputs)
    *saved, log = pods.outputs("writer")["artifacts"]
    assert saved == [packed, loose, zipped]
    assert "PATH=" in pods.logs("writer")
    assert s3.secret["secret"] not in pods.logs("writer")

    paths = ("/packed", "/work/deep/loose", "/file", "/log")
    inputs = [artifact | {"path": path} for artifact, path in zip([*saved, log], paths, strict=True)]
    reader = {
        "image": images.BARE,
        "command": ["/cat", "/packed/é", "/work/deep/loose/é", "/file", "/log"],
        "volumeMounts": [{"name": "work", "mountPath": "/work"}],
        "securityContext": {"readOnlyRootFilesystem": True},
    }
    volumes = {"volumes": [{"name": "work", "emptyDir": {}}]}
    pods.start("reader", reader, user | volumes, input_artifacts=inputs)
    pods.start("root", reader, volumes, input_artifacts=inputs, capture_result=True)
    for name in ("reader", "root"):
        assert pods.ending(name) == (0, "")
        assert pods.logs(name) == "data\n" * 3 + pods.logs("writer")
