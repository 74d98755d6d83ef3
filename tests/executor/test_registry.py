"""Finding an image's command in its registry."""

import json

import pytest

from framework_ctl.executor.orders import Failure
from framework_ctl.executor.registry import image_command, parse_reference
from testbed.image_registry import Registry
from testbed.images import Image, digest

IMAGE = Image({}, Entrypoint=["run"], Cmd=["it"])
COMMAND = {"Entrypoint": ["run"], "Cmd": ["it"]}


@pytest.mark.parametrize(
    ("image", "parts"),
    [
        ("busybox", ("registry-1.docker.io", "library/busybox", "latest")),
        ("docker.io/busybox:1", ("registry-1.docker.io", "library/busybox", "1")),
        ("team/app:v2", ("registry-1.docker.io", "team/app", "v2")),
        ("localhost/app", ("localhost", "app", "latest")),
        ("host:5000/a/b:1@sha256:00", ("host:5000", "a/b", "sha256:00")),
    ],
)
def test_references(image, parts):
    assert parse_reference(image) == parts


def mount(folder, name, address, password):
    (folder / name).mkdir()
    auths = {address: {"username": "user", "password": password}}
    (folder / name / ".dockerconfigjson").write_text(json.dumps({"auths": auths}))


def test_a_public_image_gives_this_platforms_command(tmp_path):
    with Registry() as registry:
        assert image_command(registry.push("1", IMAGE), tmp_path) == COMMAND


def test_each_matching_secret_is_tried_and_no_other(tmp_path):
    with Registry("user:right") as registry:
        name = registry.push("1", IMAGE)
        mount(tmp_path, "0", f"{registry.address}/team", "wrong")
        mount(tmp_path, "1", f"{registry.address}/other", "right")
        mount(tmp_path, "2", "elsewhere.example", "right")
        with pytest.raises(Failure, match="401"):
            image_command(name, tmp_path)
        mount(tmp_path, "3", f"http://{registry.address}/v1/", "right")
        assert image_command(name, tmp_path) == COMMAND


def test_a_missing_or_altered_image_is_refused(tmp_path):
    with Registry() as registry:
        name = registry.push("1", IMAGE)
        with pytest.raises(Failure, match="404"):
            image_command(f"{name}0", tmp_path)
        registry.documents[digest(IMAGE.config)] = "application/json", b"{}"
        with pytest.raises(Failure, match="does not match"):
            image_command(name, tmp_path)
