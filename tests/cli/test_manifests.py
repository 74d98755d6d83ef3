import io
import json
import os
import subprocess

import pytest

from framework_ctl.api import limits
from framework_ctl.cli.errors import BadFiles
from framework_ctl.cli.manifests import load

CLEAN = "kind: Thing\nspec:\n  name: é😀\n  source: |\n    a\n    b\n"
OBJECT = {"kind": "Thing", "spec": {"name": "é😀", "source": "a\nb\n"}}
SCALARS = {
    "y": True,
    "No": False,
    "yEs": "yEs",
    "0644": 420,
    "0o17": 15,
    "0x1F": 31,
    "-0b11": -3,
    "089": 89,
    "1_000": 1000,
    "1e3": 1000,
    "1.0": 1,
    ".5": 0.5,
    "1.2.3": "1.2.3",
    "1e999": "1e999",
    "12:30": "12:30",
    "2024-01-02": "2024-01-02",
    "2024-01-02T03:04:05Z": "2024-01-02T03:04:05Z",
    "=": "=",
    "'1'": "1",
    "!!str 1": "1",
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        file = tmp_path / "job.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load([file])

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        f"# comment\n---\n---\n\ufeff{CLEAN}---\n# nothing\n...\n",
        json.dumps(OBJECT),
        json.dumps(OBJECT, indent="\t").encode("utf-16"),
        json.dumps({"kind": "List", "apiVersion": "v1", "items": [OBJECT]}),
    ],
)
def test_files_as_people_save_them(read, content):
    assert [manifest.raw for manifest in read(content)] == [OBJECT]


def test_scalars(read):
    (manifest,) = read("values:\n" + "".join(f"- {text}\n" for text in SCALARS))
    assert list(map(repr, manifest.raw["values"])) == list(map(repr, SCALARS.values()))


def test_scalars_and_merges_agree_with_argo(read, tmp_path, kubeconfig):
    argo = os.environ.get("PEER_ARGO_CLI") or pytest.skip("PEER_ARGO_CLI is not set")
    items = [*SCALARS, "&a {p: 1, q: 1}", "&b {q: 2, r: 2}", "{<<: [*a, *b], p: 3}", "{1: a, on: b}"]
    (manifest,) = read(
        "apiVersion: argoproj.io/v1alpha1\nkind: Workflow\nmetadata: {name: w}\nspec:\n  entrypoint: m\n"
        "  templates:\n  - {name: c, container: {image: i}}\n  - name: m\n    steps:\n    - - name: s\n"
        "        template: c\n        withItems:\n" + "".join(f"        - {item}\n" for item in items)
    )
    command = [argo, "submit", "--kubeconfig", kubeconfig, "--dry-run", "--strict=false", "-o", "json"]
    theirs = json.loads(subprocess.check_output([*command, tmp_path / "job.yaml"]))
    ours, theirs = (raw["spec"]["templates"][1]["steps"][0][0]["withItems"] for raw in (manifest.raw, theirs))
    assert ours == theirs


def test_merge_keys_give_independent_copies(read):
    (manifest,) = read("a: &a {p: [1], q: 1}\nb: &b {q: 2, r: 2}\nc:\n  <<: [*a, *b]\n  r: 3\n")
    assert manifest.raw["c"] == {"p": [1], "q": 1, "r": 3}
    assert manifest.raw["c"]["p"] is not manifest.raw["a"]["p"]
    assert [manifest.line_of(("c", key)) for key in ("p", "r", "absent")] == [1, 5, 3]


def test_lines_within_a_list_and_a_later_document(read):
    manifests = read("kind: A\n---\nkind: List\nitems:\n- kind: B\n  spec:\n  - x\n  - z\n")
    assert [(each.kind, each.line_of(("spec", 1))) for each in manifests] == [("A", 1), ("B", 8)]


def bomb(first):
    levels = (f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]\n" for level in range(1, 12))
    return f"a0: &a0 {first}\n{''.join(levels)}"


@pytest.mark.parametrize(
    ("content", "finding"),
    [
        ("a:\n\tb: 1\n", ":2: error: a tab is used"),
        ("a:\n  b: 1\n\tc: 1\n", ":3: error: a tab is used"),
        ("a:\n- b: 1\n  c: 1\n  b: 2\n", ":4: error: a[0].b: repeated key; it is also on line 2"),
        ("a: &a {b: 1}\nc:\n  <<: *a\n  b: 2\n  b: 3\n", ":5: error: c.b: repeated key"),
        ("a: &a {b: 1}\nc:\n  b: 2\n  <<: *a\n", "put << first"),
        ("a:\n  <<: 1\n", ":2: error: a.<<: a merge key takes a mapping"),
        ("a:\n  b: {{item}}\n", ":2: error: a.b: a key must be text; put a value that starts with {{ in"),
        ("a: b: c\n", "put a value that contains ': ' in quotes"),
        ("a: 'open\nb: 1\n", "that starts on line 1"),
        ("a:\xa0b\nc: 1\n", "line 1 has a no-break space"),
        ("```yaml\na: 1\n```\n", "Markdown code fence"),
        ("a: *b\n", "needs an anchor &b"),
        ("a: &a [*a]\n", "needs an anchor &a"),
        ("a: !Ref b\n", "the YAML tag !Ref is not supported"),
        ("a: .inf\n", "put it in quotes"),
        ("a: 1\nb: \x00\n", ":2: error: the character U+0000"),
        ("a: 1\nb: é\n".encode("latin-1"), ":2: error: this is not UTF-8"),
        ("just words\n", "expected an object with apiVersion and kind"),
        pytest.param("a: " + "[" * 200_000, "limit of 100 levels", id="deep"),
        pytest.param(
            "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200)),
            "limit of 100 levels",
            id="deep through aliases",
        ),
        pytest.param(bomb("x"), "limit of 2,000,000 values", id="many aliases"),
        pytest.param(bomb("x" * 100_000), "aliases expand past the limit", id="long aliases"),
    ],
)
def test_refusals_name_the_cause(read, content, finding):
    with pytest.raises(BadFiles) as refused:
        read(content)
    assert finding in str(refused.value)


def test_a_file_over_the_limit(read):
    assert read(b"#" * limits.MAX_FILE_BYTES) == []
    with pytest.raises(BadFiles, match="larger than the limit of 16 MiB"):
        read(b"#" * (limits.MAX_FILE_BYTES + 1))


def test_folders_and_standard_input(tmp_path, monkeypatch):
    for name, text in {
        "b.yml": "kind: B",
        "a.YAML": "kind: A",
        "sub/c.json": '{"kind": "C"}',
        "values.yaml": "replicas: 2",
        "notes.txt": "kind: No",
        ".git/d.yaml": "kind: No",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"kind: D")))
    assert [each.kind for each in load([tmp_path, tmp_path / "b.yml", "-"])] == ["A", "B", "C", "D"]


def test_every_unreadable_path_is_reported(tmp_path):
    with pytest.raises(BadFiles) as refused:
        load([tmp_path / "absent.yaml", tmp_path])
    assert [finding.problem.message for finding in refused.value.findings] == [
        "can't be read: no such file or directory",
        "this folder has no .yaml, .yml or .json file",
    ]
