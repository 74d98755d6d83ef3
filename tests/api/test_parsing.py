import pytest

from framework_ctl.api.errors import InvalidObject
from framework_ctl.api.framework import FrameworkSpec
from framework_ctl.api.parsing import dump, parse
from framework_ctl.api.workflow_kinds import WorkflowTaskResult
from framework_ctl.api.workflow_spec import Parameter, WorkflowSpec
from framework_ctl.cli.manifests import read


def problems(model, raw):
    with pytest.raises(InvalidObject) as refused:
        parse(model, raw)
    return [str(problem) for problem in refused.value.problems]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (True, "true"),
        (0, "0"),
        (100, "100"),
        (-1.5, "-1.5"),
        (1e21, "1000000000000000000000"),
        (1e-7, "0.0000001"),
        (2**63, "9223372036854776000"),
        ("1.10", "1.10"),
    ],
)
def test_parameter_values_become_argos_strings(value, text):
    parameter = parse(Parameter, {"name": "p", "value": value, "enum": [value]})
    assert (parameter.value, parameter.enum) == (text, [text])


@pytest.mark.parametrize(
    ("raw", "problem"),
    [
        ({"entryPoint": "a"}, "entryPoint: unknown field; did you mean 'entrypoint'?"),
        ({"on_exit": "a"}, "on_exit: unknown field; did you mean 'onExit'?"),
        ({"podGc": {}}, "podGc: unknown field; did you mean 'podGC'?"),
        ({"zzz": 1}, "zzz: unknown field"),
        ({"entrypoint": 1}, "entrypoint: expected a string, got the number 1; put it in quotes"),
        ({"parallelism": "2"}, "parallelism: expected a whole number, got the string '2'"),
        ({"parallelism": True}, "parallelism: expected a whole number, got the boolean true"),
        ({"templates": {}}, "templates: expected a list, got a mapping"),
        ({"templates": [None]}, "templates[0]: expected a mapping, got nothing"),
        (
            {"retryStrategy": {"limit": [1]}},
            "retryStrategy.limit: expected a whole number or a string, got a list",
        ),
        (
            {"templates": [{"steps": [[{"inline": {"scirpt": {}}}]]}]},
            "templates[0].steps[0][0].inline.scirpt: unknown field; did you mean 'script'?",
        ),
        ([], "expected a mapping, got a list"),
    ],
)
def test_workflow_problems_are_in_plain_words(raw, problem):
    assert problems(WorkflowSpec, raw) == [problem]


def test_framework_problems_are_in_plain_words():
    assert problems(
        FrameworkSpec, {"executionType": "start", "taskRoles": [{"name": "a", "taskNumber": -1}]}
    ) == [
        "executionType: expected 'Create', 'Start' or 'Stop', got the string 'start'; did you mean 'Start'?",
        "taskRoles[0].taskNumber: must be at least 0",
        "taskRoles[0].task: this field is required",
    ]


def test_defaults_are_not_shared_or_dumped():
    first, second = (parse(WorkflowSpec, {"suspend": None}) for _ in range(2))
    first.arguments.parameters.append(Parameter(name="p"))
    assert second.arguments.parameters == []
    assert dump(second) == {}


def test_a_task_result_has_its_outputs_at_the_top():
    raw = {"metadata": {"name": "n"}, "outputs": {"result": "", "exitCode": "0"}, "progress": "1/2"}
    assert dump(parse(WorkflowTaskResult, raw)) == raw


def comparable(value):
    """Without nulls, and with the scalars that may become strings as strings."""
    if isinstance(value, dict):
        return {key: comparable(member) for key, member in value.items() if member is not None}
    if isinstance(value, list):
        return [comparable(member) for member in value]
    return value if isinstance(value, str) else str(value).lower()


def test_the_corpus_round_trips(corpus):
    manifests, _ = read([corpus / "argo", corpus / "kfp"])
    specs = [each.raw["spec"] for each in manifests if each.kind == "Workflow"]
    assert len(specs) > 150
    for raw in specs:
        assert comparable(dump(parse(WorkflowSpec, raw))) == comparable(raw)
