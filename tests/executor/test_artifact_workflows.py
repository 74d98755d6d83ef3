"""Artifacts through whole Workflows: in the state folder, and on a real S3 server."""

import pytest

from testbed.node_workflows import AFTER_COMPLETION, AFTER_DELETION, ARTIFACTS, check_artifacts


@pytest.mark.parametrize("store", ["folder", "s3"])
def test_artifacts_are_passed_listed_and_collected(local, request, store):
    if store == "s3":
        server = request.getfixturevalue("server")
        bucket = {key: value for key, value in server.location("")["s3"].items() if key != "key"}
        local.run(ARTIFACTS, server.secret_manifest(), config={"artifactRepository": {"s3": bucket}})
    else:
        local.run(ARTIFACTS)

    def stored():
        folder = local.state / "artifacts"
        files = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
        return server.keys("store") if store == "s3" else files

    check_artifacts(local.workflow)
    assert stored() == AFTER_COMPLETION
    deletion = local.cli("delete", "flow")
    assert deletion.returncode == 0, deletion.stderr
    assert stored() == AFTER_DELETION


def test_collecting_an_archive_spares_what_lies_below_its_key(local, server):
    def output(key, **fields):
        return {"name": key.replace("/", "-"), "path": "/f", **server.location(f"spare/{key}"), **fields}

    main = {"name": "main", "container": {"image": "busybox", "command": ["touch", "/f"]}}
    doomed = output("a", artifactGC={"strategy": "OnWorkflowCompletion"})
    main["outputs"] = {"artifacts": [output("a/other"), output("ab"), doomed]}
    local.run({"templates": [main]}, server.secret_manifest())
    assert server.keys("spare") == ["spare/a/other", "spare/ab"]


def test_a_missing_bucket_is_created(step, serve):
    def answer(request):
        if request.path.startswith("/new/?") or len(s3.requests) > 1:
            return 200, b"", {"ETag": "e"}
        return 404, b"<Error><Code>NoSuchBucket</Code></Error>", {}

    s3 = serve(answer)
    step.secrets["s3"] = {"k": "v"}
    keys = dict.fromkeys(("accessKeySecret", "secretKeySecret"), {"name": "s3", "key": "k"})  # noqa: RUF024
    place = {
        "endpoint": s3.url.removeprefix("http://"),
        "insecure": True,
        "bucket": "new",
        "key": "k",
        **keys,
    }
    place |= {"createBucketIfNotPresent": {}, "region": "eu-west-1"}
    assert step.run("touch f", output_artifacts=[{"name": "f", "path": "f", "s3": place}]).code == 0
    assert [each.path.partition("?")[0].rstrip("/") for each in s3.requests] == ["/new/k", "/new", "/new/k"]
    assert b"<LocationConstraint>eu-west-1<" in s3.requests[1].body


def test_a_real_server_accepts_the_request_for_a_bucket(server, monkeypatch):
    from framework_ctl.api.executor_layout import SECRET
    from framework_ctl.executor.buckets import Bucket

    for index, value in enumerate(server.secret.values()):
        monkeypatch.setenv(f"{SECRET}{index}", value)
    orders = {"secrets": [["s3", key] for key in server.secret]}
    with pytest.raises(Exception, match="NoSuchBucket"):
        server.keys("", "fresh")
    for _ in range(2):
        Bucket("s3", server.location("k")["s3"] | {"bucket": "fresh"}, orders).create()
    assert server.keys("", "fresh") == []


def test_an_init_container_sees_an_input_on_a_volume(local):
    shell = {"image": "busybox", "volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    template = {
        "volumes": [{"name": "v", "emptyDir": {}}],
        "inputs": {"artifacts": [{"name": "a", "path": "/v/a", "raw": {"data": "x"}}]},
        "initContainers": [{"name": "copy", "command": ["cp", "/v/a", "/v/b"], **shell}],
        "container": {"command": ["cmp", "/v/a", "/v/b"], **shell},
    }
    assert local.side_by_side({"step": template})["step"].phase == "Succeeded"


def test_the_host_runtime_reaches_artifactory(local, serve):
    store = serve(lambda _: (200, b"stored", {}))
    login = {field: {"name": "s", "key": "k"} for field in ("usernameSecret", "passwordSecret")}
    path = str(local.folder / "file")
    artifact = {
        "name": "a",
        "path": path,
        "archive": {"none": {}},
        "artifactory": {"url": store.url, **login},
    }
    main = {"name": "main", "container": {"image": "busybox", "command": ["sed", "-i", "s/o/a/", path]}}
    main |= {side: {"artifacts": [artifact]} for side in ("inputs", "outputs")}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "v"}}
    assert local.run({"templates": [main]}, secret, runtime="host")["flow"].phase == "Succeeded"
    sent = [(each.command, each.body, each.headers["Authorization"]) for each in store.requests]
    assert sent == [("GET", b"", "Basic djp2"), ("PUT", b"stared", "Basic djp2")]


def test_an_output_that_may_not_be_read_is_not_taken_for_missing(local):
    def hiding(mode, **artifact):
        script = f"mkdir /tmp/d; touch /tmp/d/f; chmod {mode} /tmp/d"
        return {
            "container": {"image": "busybox", "command": ["sh", "-c", script]},
            "outputs": {"artifacts": [{"name": "a", **artifact}]},
        }

    nodes = local.side_by_side(
        {
            "optional": hiding("000", path="/tmp/d/f", optional=True),
            "folder": hiding("444", path="/tmp/d", archive={"none": {}}),
        }
    )
    assert nodes["optional"].ended("Error", "Permission denied"), nodes
    assert nodes["folder"].ended("Error", "Permission denied"), nodes


def test_a_delete_that_can_not_collect_says_so_and_may_be_repeated(local, serve):
    healthy = []
    deleted = b"<DeleteResult><Deleted><Key>k</Key></Deleted></DeleteResult>"

    def answer(request):
        if request.command in ("PUT", "HEAD"):
            return 200, b"", {"ETag": '"1"', "Last-Modified": "Fri, 01 Jan 2027 00:00:00 GMT"}
        return (200, deleted, {}) if healthy else (403, b"", {})

    key = {"name": "s", "key": "k"}
    s3 = {"endpoint": serve(answer).url.removeprefix("http://"), "insecure": True, "bucket": "b", "key": "k"}
    s3 |= {"region": "us-east-1", "accessKeySecret": key, "secretKeySecret": key}
    main = {"name": "main", "container": {"image": "busybox", "command": ["touch", "/f"]}}
    main["outputs"] = {"artifacts": [{"name": "f", "path": "/f", "s3": s3}]}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "fake"}}
    local.run({"templates": [main], "artifactGC": {"strategy": "OnWorkflowDeletion"}}, secret)

    refused = local.cli("delete", "flow")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "workflow/flow is kept, since its artifacts were not deleted" in refused.stderr
    assert "were not deleted" in local.cli("get", "flow").stderr
    assert "were not deleted" in local.cli("explain", "flow").stdout
    healthy.append(True)
    assert local.cli("delete", "flow").returncode == 0
    assert "flow" not in local.cli("list").stdout
