"""Artifacts, against a real S3 server, real git and scripted web servers."""

import base64
import gzip
import io
import subprocess
import tarfile
import zipfile

import pytest

TREE = r"mkdir -p out/sub; echo a > out/a; chmod 750 out/a; echo b > 'out/sub/b é%20#?+.txt'; : > out/empty"


@pytest.fixture
def s3(server, step, tmp_path):
    step.secrets["s3"] = server.secret
    return lambda key: server.location(f"{tmp_path.name}/{key}")


def artifact(path, location, **fields):
    return {"name": "data", "path": path, **location, **fields}


def tarball(*entries):
    """Each entry is a name and its content, or a name, a link's type and its target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, *rest in entries:
            info = tarfile.TarInfo(name)
            if len(rest) == 2:
                info.type, info.linkname = rest
                tar.addfile(info)
            else:
                info.size = len(rest[0])
                tar.addfile(info, io.BytesIO(rest[0]))
    return buffer.getvalue()


@pytest.fixture
def download(step, serve):
    def run(data, command="true", path="in", **fields):
        location = {"http": {"url": serve(lambda _: (200, data, {})).url}}
        return step.run(command, input_artifacts=[artifact(path, location, **fields)])

    return run


@pytest.mark.parametrize("archive", [{}, {"tar": {"compressionLevel": 0}}, {"zip": {}}, {"none": {}}])
@pytest.mark.parametrize("path", ["out", "out/a"])
def test_a_round_trip(step, s3, archive, path):
    saved = artifact(path, s3("key"), archive=archive)
    ending = step.run(TREE, output_artifacts=[saved])
    assert (ending.code, ending.outputs) == (0, {"artifacts": [saved]})
    assert step.run(f"diff -r {path} new/in", input_artifacts=[saved | {"path": "new/in"}])[:2] == (0, "")
    assert not step.writes


def test_tar_keeps_modes_and_links_and_is_read_by_tar(step, s3):
    step.run(
        f"{TREE}; ln -s /etc out/link; ln out/a out/hard", output_artifacts=[artifact("out", s3("k.tgz"))]
    )
    inputs = [artifact("in", s3("k.tgz")), artifact("raw", s3("k.tgz"), archive={"none": {}})]
    ending = step.run(
        "stat -c %a in/a; readlink in/link; cat in/hard; tar xzOf raw out/a", input_artifacts=inputs
    )
    assert ending.stdout == b"750\n/etc\na\na\n"


def test_sub_paths_and_modes(step, s3):
    step.run(TREE, output_artifacts=[artifact("out", s3("key"), archive={"none": {}})])
    inputs = [
        artifact("file", s3("key"), subPath="a", mode=0o500),
        artifact("folder", s3("key"), subPath="sub/", mode=0o711, recurseMode=True),
    ]
    assert step.run("cat file; stat -c %a file folder folder/*", input_artifacts=inputs).stdout.split() == [
        *(b"a", b"500", b"711", b"711")
    ]
    assert "leads out" in step.run("true", input_artifacts=[artifact("x", s3("key"), subPath="../y")]).message


def test_only_absence_is_forgiven_by_optional(step, s3):
    optional = artifact("none", s3("none"), optional=True)
    assert step.run("test ! -e none", input_artifacts=[optional], output_artifacts=[optional]) == (
        0,
        "",
        b"",
        None,
    )
    required = artifact("none", s3("none"))
    assert "input artifact 'data': nothing is stored" in step.run("true", input_artifacts=[required]).message
    assert (
        "output artifact 'data': none does not exist" in step.run("true", output_artifacts=[required]).message
    )
    step.secrets["s3"] = {**step.secrets["s3"], "secret": "wrong"}
    assert "403" in step.run("true", input_artifacts=[optional]).message
    del step.secrets["s3"]
    assert "secret 's3' does not exist" in step.run("true", input_artifacts=[optional]).message


def test_the_log_of_a_failed_command_is_archived_and_shows_no_secret(step, s3):
    ending = step.run("env; echo oops >&2; exit 2", log_location=s3("main.log"))
    assert (ending.code, ending.outputs) == (2, {"artifacts": [{"name": "main-logs", **s3("main.log")}]})
    log = step.run("cat log", input_artifacts=[artifact("log", s3("main.log"))]).stdout.decode()
    assert "oops" in log and "PATH=" in log
    assert step.secrets["s3"]["secret"] not in log


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ({"hdfs": {"path": "/x"}}, "hdfs artifacts are not supported"),
        ({"s3": {"key": "k"}}, "no artifact repository"),
        ({"s3": {"endpoint": "127.0.0.1:1", "bucket": "b", "roleARN": "r"}}, "s3.roleARN is not supported"),
        (
            {"http": {"url": "http://127.0.0.1:1", "auth": {"oauth2": {"scopes": []}}}},
            "http.auth.oauth2 is not",
        ),
        ({"http": {"url": "file:///dev/null"}}, "must start with http"),
    ],
)
def test_what_is_unsupported_is_refused_by_name(step, location, cause):
    ending = step.run("true", input_artifacts=[artifact("in", location)])
    assert ending.code == 64
    assert cause in ending.message


def test_raw_text_is_unchanged(step):
    text = "$(HOME) $$ é\r\n"
    assert (
        step.run("cat in", input_artifacts=[artifact("in", {"raw": {"data": text}})]).stdout == text.encode()
    )


def test_an_archive_merges_into_an_existing_folder(step, download):
    (step.folder / "in").mkdir()
    (step.folder / "in/old").touch()
    assert download(tarball(("./a", b""), ("./b", b"")), "ls -A in").stdout.split() == [b"a", b"b", b"old"]


def test_plain_gzip_is_left_alone_and_a_damaged_tarball_is_refused(download):
    assert download(gzip.compress(b"text"), "zcat in").stdout == b"text"
    assert download(tarball(("a", bytes(range(256)) * 999))[:-6], path="cut").code == 64


def test_no_archive_writes_outside_its_folder(step, download):
    outside = step.folder / "outside"
    outside.mkdir()
    (outside / "file").write_text("mine")
    link = ("link", tarfile.SYMTYPE, str(outside))
    for entries in (
        [("../../outside/new", b"x")],
        [link, ("link/new", b"x")],
        [link, ("link/new", tarfile.SYMTYPE, "x")],
        [("hard", tarfile.LNKTYPE, "../../outside/file"), ("hard", b"x")],
        [("hard", tarfile.LNKTYPE, str(outside / "file")), ("hard", b"x")],
    ):
        assert download(tarball(*entries)).code == 64
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("../../outside/new", "x")
    assert "leads out" in download(zipped.getvalue(), archive={"zip": {}}).message
    assert download(tarball(link), mode=0o700, recurseMode=True).code == 0
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("file", "mine")]
    assert outside.stat().st_mode & 0o777 != 0o700


def test_http_retries_and_keeps_credentials_from_other_servers(step, serve):
    answers = [(503, b"", {}), (200, b"ha", {"Content-Length": 4}), (200, b"half", {})]
    other = serve(lambda _: answers.pop(0))
    first = serve(lambda _: (302, b"", {"Location": other.url}))
    step.secrets["web"] = {"user": "me", "password": "pw"}
    login = {
        "usernameSecret": {"name": "web", "key": "user"},
        "passwordSecret": {"name": "web", "key": "password"},
    }
    location = {"url": first.url, "headers": [{"name": "X-Key", "value": "k"}], "auth": {"basicAuth": login}}
    assert step.run("cat in", input_artifacts=[artifact("in", {"http": location})]).stdout == b"half"
    sent, forwarded = first.requests[0].headers, other.requests[0].headers
    assert (sent["Authorization"], sent["X-Key"]) == (f"Basic {base64.b64encode(b'me:pw').decode()}", "k")
    assert (forwarded["Authorization"], forwarded["X-Key"]) == (None, None)


def test_http_output_is_a_put(step, serve):
    web = serve(lambda _: (201, b"", {}))
    saved = artifact("out", {"http": {"url": f"{web.url}/a b?x=1"}}, archive={"none": {}})
    assert step.run("echo x > out", output_artifacts=[saved]).code == 0
    assert [(each.command, each.path, each.body) for each in web.requests] == [("PUT", "/a%20b?x=1", b"x\n")]


def test_azure_requests_are_signed_and_addressed(step, serve):
    web = serve(lambda _: (201, b"", {"ETag": '"1"'}))
    step.secrets["azure"] = {"key": base64.b64encode(b"key").decode() + "\n"}
    location = {"endpoint": f"{web.url}/account", "container": "box", "blob": "a/b"}
    location["accountKeySecret"] = {"name": "azure", "key": "key"}
    saved = artifact("out", {"azure": location}, archive={"none": {}})
    assert step.run("echo x > out", output_artifacts=[saved])[:2] == (0, "")
    [request] = web.requests
    assert (request.path, request.body) == ("/account/box/a/b", b"x\n")
    assert request.headers["Authorization"].startswith("SharedKey account:")


def test_gcs_requests_are_addressed(step, serve):
    web = serve(lambda _: (200, b"", {"ETag": '"1"'}))
    account = f'{{"gcs_base_url": "{web.url}", "disable_oauth": true, '
    step.secrets["gcs"] = {"key": account + '"client_email": "", "private_key": "", "private_key_id": ""}'}
    location = {"bucket": "box", "key": "b", "serviceAccountKeySecret": {"name": "gcs", "key": "key"}}
    saved = artifact("out", {"gcs": location}, archive={"none": {}})
    assert step.run("echo x > out", output_artifacts=[saved])[:2] == (0, "")
    assert [(request.path, request.body) for request in web.requests] == [("/box/b", b"x\n")]


@pytest.fixture
def repository(tmp_path):
    script = """git init -qb main origin; cd origin
        save() { echo $1 > file; git add file; git -c user.name=t -c user.email=t@example.com commit -qm $1; }
        save one; git tag v1; git checkout -qb side; save side; git update-ref refs/pull/1/head HEAD
        git checkout -q main; save two; git update-server-info"""
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    return tmp_path / "origin"


@pytest.mark.parametrize(
    ("fields", "seen"),
    [
        ({}, "two 2"),
        ({"depth": 1}, "two 1"),
        ({"revision": "v1"}, "one 1"),
        ({"revision": "side"}, "side 2"),
        ({"singleBranch": True, "branch": "side"}, "side 2"),
        ({"fetch": ["refs/pull/*:refs/pull/*"], "revision": "refs/pull/1/head"}, "side 2"),
        ({"revision": "--help"}, ""),
    ],
)
def test_git(step, repository, fields, seen):
    location = {"git": {"repo": repository.as_uri(), **fields}}
    ending = step.run(
        "cd in; echo $(cat file; git rev-list --count HEAD)", input_artifacts=[artifact("in", location)]
    )
    assert (ending.code, ending.stdout.decode().strip()) == (0 if seen else 64, seen)


def test_git_logs_in_and_leaves_no_password(step, serve, repository):
    def answer(request):
        if request.headers["Authorization"] != f"Basic {base64.b64encode(b'me:p$w %s').decode()}":
            return 401, b"", {"WWW-Authenticate": 'Basic realm="git"'}
        path = repository / ".git" / request.path.partition("?")[0].lstrip("/")
        return (200, path.read_bytes(), {}) if path.is_file() else (404, b"", {})

    step.secrets["git"] = {"user": "me", "password": "p$w %s"}
    login = {
        "usernameSecret": {"name": "git", "key": "user"},
        "passwordSecret": {"name": "git", "key": "password"},
    }
    location = {"git": {"repo": serve(answer).url, **login}}
    ending = step.run("cat in/file; grep -rlF 'p$w' in", input_artifacts=[artifact("in", location)])
    assert (ending.message, ending.stdout) == ("", b"two\n")
