import copy
import json
import random
import subprocess
import sys

import pytest
import yaml

from framework_ctl.cli.checks import check
from framework_ctl.cli.embedded import TYPES_FILE
from framework_ctl.cli.main import main
from framework_ctl.cli.manifests import Manifest, load, read

FRAMEWORK = """\
apiVersion: frameworkcontroller.microsoft.com/v1
kind: Framework
metadata:
  name: my-job
spec:
  taskRoles:
  - name: worker
    taskNumber: 2
    task:
      pod:
        spec:
          containers:
          - name: main
            image: busybox
            command: [sleep, "1"]
            resources: {limits: {cpu: 0.5, memory: 1Gi}}
          restartPolicy: Never
"""
WORKFLOW = """\
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: hello-
spec:
  entrypoint: main
  arguments:
    parameters: [{name: who, value: 1}]
  templates:
  - name: main
    script:
      image: busybox
      source: echo {{workflow.parameters.who}}
"""


@pytest.fixture
def lint(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def lint(text):
        (tmp_path / "job.yaml").write_text(text)
        return main(["lint", "job.yaml"]), *capsys.readouterr()

    return lint


def test_good_files_pass_and_other_kinds_are_passed_over(lint):
    others = "apiVersion: v1\nkind: Pod\nspce: 1\n---\napiVersion: argoproj.io/v1alpha1\nkind: Application\n"
    assert lint("---\n".join([FRAMEWORK, WORKFLOW, others])) == (0, "2 objects checked: no errors\n", "")


@pytest.mark.parametrize(
    ("text", "old", "new", "line", "cause"),
    [
        (FRAMEWORK, "taskNumber", "taskNumbre", 8, "taskNumbre: unknown field; did you mean 'taskNumber'?"),
        (FRAMEWORK, "command", "comand", 15, "containers[0].comand: unknown field; did you mean 'command'?"),
        (FRAMEWORK, '"1"', "1", 15, "command[1]: expected a string, got the number 1; put it in quotes"),
        (FRAMEWORK, "Never", "never", 17, 'restartPolicy: Unsupported value: "never": supported values'),
        (FRAMEWORK, "name: main", "name: Main_1", 13, "containers[0].name: Invalid value"),
        (FRAMEWORK, 'command: [sleep, "1"]', "volumeMounts: [{name: v, mountPath: /v}]", 15, "Not found"),
        (FRAMEWORK, "1Gi", "1GB", 16, "memory: expected a quantity"),
        (FRAMEWORK, "image: busybox", "tty: true", 13, "containers[0]: needs an image"),
        (FRAMEWORK, "my-job", "My_Job", 4, "metadata.name: must be lower-case"),
        (FRAMEWORK, "my-job", "a" * 64, 4, "the limit is 63"),
        (FRAMEWORK, "name: my-job", "labels: {a: b}", 3, "needs a name or a generateName"),
        (FRAMEWORK, "kind: Framework", "kind: framework", 2, "did you mean 'Framework'?"),
        (FRAMEWORK, "kind:", "Kind:", 2, "did you mean 'kind'?"),
        (FRAMEWORK, "/v1", "/v2", 1, "has the apiVersion frameworkcontroller.microsoft.com/v1"),
        (WORKFLOW, "kind: Workflow", "kind: Worklfow", 2, "did you mean 'Workflow'?"),
        (WORKFLOW, "kind: Workflow", "kind: Ｗｏｒｋｆｌｏｗ", 2, "unknown kind"),
        (WORKFLOW, "source:", "Source:", 13, "script.Source: unknown field; did you mean 'source'?"),
        (WORKFLOW, "parameters.who", "parameters.woh", 13, "unknown variable {{workflow.parameters.woh}}"),
        (WORKFLOW, "entrypoint: main", "entrypoint: mian", 6, "there is no template named 'mian'"),
        (FRAMEWORK, "my-job", "my-job\n  labels: {a: b c}", 5, "metadata.labels.a: a label's value is"),
        (WORKFLOW, "  entrypoint", '  "\\e[2J": 1\n  entrypoint', 6, "spec.\\x1b[2J: unknown field"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_gets_file_line_field_and_cause(lint, text, old, new, line, cause):
    code, _, errors = lint(text.replace(old, new))
    assert code == 2
    (error,) = errors.splitlines()
    assert error.startswith(f"job.yaml:{line}: error: ")
    assert cause in error


def test_a_miscased_key_in_a_frameworks_pod_is_a_warning(lint):
    code, _, errors = lint(FRAMEWORK.replace("resources", "Resources"))
    assert code == 0
    assert "job.yaml:16: warning: " in errors


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("taskNumber: 2", "", "the job waits for a rescale"),
        ("restartPolicy: Never", "", "the job never ends"),
        ('"1"', '"{{FC_TASK_INDX}}"', "did you mean 'FC_TASK_INDEX'"),
        ('"1"', '"{{ FC_TASK_INDEX }}"', "stays as it is"),
    ],
)
def test_what_runs_but_is_seldom_meant_is_a_warning(lint, old, new, words):
    code, summary, errors = lint(FRAMEWORK.replace(old, new))
    assert (code, summary) == (0, "1 object checked: no errors, 1 warning\n")
    assert words in errors


@pytest.mark.parametrize(("old", "new"), [("name: main", "name: c{{FC_TASK_INDEX}}"), ("Never", "Always")])
def test_placeholders_and_a_chosen_restart_policy_pass(lint, old, new):
    assert lint(FRAMEWORK.replace(old, new)) == (0, "1 object checked: no errors\n", "")


def test_a_parameter_without_a_value_stops_only_a_run(lint):
    assert lint(WORKFLOW.replace(", value: 1", ""))[:2] == (0, "1 object checked: no errors, 1 warning\n")
    (finding,) = check(load(["job.yaml"]), running=True)
    assert (
        str(finding) == "job.yaml:8: error: spec.arguments.parameters[0]: the parameter 'who' needs a value"
    )


def test_a_workflow_without_a_name_stops_only_a_run(lint):
    assert lint(WORKFLOW.replace("generateName: hello-", "namespace: a"))[0] == 0
    (finding,) = check(load(["job.yaml"]), running=True)
    assert str(finding) == "job.yaml:3: error: metadata: needs a name or a generateName"


def test_the_output_of_kubectl_get(lint, control_plane, namespace):
    control_plane.kubectl("create", "-n", namespace, "-f", "-", stdin=f"{FRAMEWORK}---\n{WORKFLOW}")
    for form in ("yaml", "json"):
        saved = control_plane.kubectl(
            "get", "frameworks,wf", "-n", namespace, "-o", form, "--show-managed-fields"
        )
        assert lint(saved) == (0, "2 objects checked: no errors\n", "")


@pytest.mark.parametrize(
    "arguments", [["lnit"], ["lint"], ["lint", "--nope", "x"], ["lint", "/dev/null"], ["install"]]
)
def test_bad_usage_gets_one_line(arguments, capsys):
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("framework-ctl: error: ")


def test_version():
    output = subprocess.check_output([sys.executable, "-m", "framework_ctl", "--version"], text=True)
    assert output.startswith("framework-ctl 0.")


def test_lint_imports_nothing_heavy():
    script = "import sys; from framework_ctl.cli.main import main; main(['lint', '-']); print(*sys.modules)"
    text = f"{FRAMEWORK}---\n{WORKFLOW}"
    words = subprocess.check_output([sys.executable, "-c", script], input=text, text=True).split()
    assert "framework_ctl.workflows.validation" in words
    assert not {"kubernetes", "rich", "lark", "aiohttp"} & set(words)


def test_the_table_of_kubernetes_types_is_current():
    from tests.cli.kubernetes_types import render

    assert TYPES_FILE.read_text() == render(), "run `make generate`"


def test_every_framework_in_the_corpus_lints(corpus, capsys):
    assert main(["lint", str(corpus / "frameworkcontroller")]) == 0
    assert capsys.readouterr().out.startswith("13 objects checked: no errors")


def places(value):
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(member, dict | list):
            yield from places(member)


def test_any_value_anywhere_gets_findings_and_no_exception(corpus):
    junk = [
        None,
        "",
        "x",
        "{{",
        "{{=(}}",
        "{{steps.}}",
        "{{tasks.a}}",
        -1,
        1.5,
        True,
        [],
        {},
        [None],
        [[]],
        [{}],
        {"a": 1},
    ]
    objects = [each.raw for each in read([corpus / "argo", corpus / "frameworkcontroller"])[0]]
    objects += [yaml.safe_load(FRAMEWORK)] * 30
    chance, found = random.Random(1), 0
    for _ in range(3000):
        raw = copy.deepcopy(chance.choice(objects))
        parent, key = chance.choice(list(places(raw)))
        parent[key] = chance.choice(junk)
        findings = check([Manifest(raw, "f", (1, None))])
        assert not [each for each in findings if "Input should" in str(each)], json.dumps(raw)
        found += bool(findings)
    assert found > 1500
