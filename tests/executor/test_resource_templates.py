"""Resource templates, through `run`, on the embedded cluster. tests/node has them on a real one."""

import json

import pytest

from framework_ctl.api.executor_resource import parse_condition, parse_flags
from framework_ctl.executor.actions.queries import query
from testbed.node_workflows import LIFE_OF_A_CONFIG_MAP, check_life


def test_the_life_of_a_config_map(local):
    local.run(LIFE_OF_A_CONFIG_MAP)
    check_life(local.workflow)


def create(kind, name, version="v1", body=None, **fields):
    manifest = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **(body or {})}
    return {"resource": {"action": "create", "manifest": json.dumps(manifest), **fields}}


def test_conditions_and_refusals(local):
    def main(script):
        return {"name": "main", "image": "busybox", "command": ["sh", "-c", script]}

    ends = {"successCondition": "status.phase == Succeeded", "failureCondition": "status.phase in (Failed)"}
    child = {"spec": {"entrypoint": "a", "templates": [{"name": "a", "container": main("true")}]}}
    pod = {"spec": {"restartPolicy": "Never", "containers": [main("sleep 0.3; exit 3")]}}
    nodes = local.side_by_side(
        {
            "child": create(
                "Workflow", "child", "argoproj.io/v1alpha1", child, setOwnerReference=True, **ends
            ),
            "pod": create("Pod", "p", body=pod, **ends),
            "job": create("Job", "j", "batch/v1"),
            "abroad": create("ConfigMap", "c", flags=["-n", "other"]),
            "missing": {"resource": {"action": "get", "flags": ["cm/none"]}},
        }
    )
    assert nodes["child"].phase == "Succeeded"
    assert nodes["pod"].ended("Failed", "failure condition 'status.phase in (Failed)' evaluated true")
    assert nodes["job"].ended("Failed", "a local run has no kind Job in batch/v1: it serves ConfigMap")
    assert nodes["abroad"].ended("Failed", "only in its own namespace")
    assert nodes["missing"].ended("Failed", "not found")


def test_a_wait_ends_with_the_deadline(local):
    waits = create("ConfigMap", "c", successCondition="data.never") | {"activeDeadlineSeconds": 2}
    assert local.side_by_side({"waits": waits})["waits"].ended("Failed", "deadline")


OBJECT = {
    "metadata": {"name": "n", "labels": {"app.kubernetes.io/part-of": "x"}},
    "status": {"failed": 2, "ready": True, "list": [{"type": "A", "n": 1}, {"type": "B.c", "n": 2}]},
}


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("status.failed > 1, status.failed<3, status.failed = 2", True),
        ("status.failed > 2", False),
        ("status.absent < 1", False),
        ("metadata.name > 0", False),
        ("status.ready == true, status.list.1.type in (A, B.c)", True),
        ("status.absent != x, !status.list.2, status.absent notin (a,b)", True),
        ("status.absent", False),
    ],
)
def test_conditions(condition, holds):
    assert all(term.holds(OBJECT) for term in parse_condition(condition)) == holds


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ({"jsonPath": "{.metadata.name}:{.status.ready}:{.absent.key}"}, "n:true:"),
        ({"jsonPath": r"{.metadata.labels.app\.kubernetes\.io/part-of}"}, "x"),
        ({"jsonPath": '{.status.list[?(@.type=="B.c")].n}'}, "2"),
        ({"jsonPath": "{.status.list[*].type} {..n} {$.status.list[-1:]}"}, 'A B.c 1 2 {"n":2,"type":"B.c"}'),
        ({"jsonPath": r'{range .status.list[*]}{.type}{"}\n"}{end}'}, "A}\nB.c}\n"),
        ({"jsonPath": r"{.metadata.labels['app\.kubernetes\.io/part-of']} {.status.list[].n}"}, "x 1"),
        ({"jqFilter": ".status.list[] | .type, {n}"}, 'A\n{"n":1}\nB.c\n{"n":2}'),
    ],
)
def test_queries(source, value):
    assert query(OBJECT, source) == value


@pytest.mark.parametrize("source", [{"jsonPath": "{.a"}, {"jsonPath": "{range .a}"}, {"jqFilter": ".["}])
def test_bad_queries(source):
    with pytest.raises(ValueError, match=r"jsonPath|jq"):
        query(OBJECT, source)


@pytest.mark.parametrize(
    ("action", "words", "cause"),
    [
        ("create", ["--dry-run=client"], "--dry-run is not supported"),
        ("delete", ["configmap"], "which configmap"),
        ("delete", ["configmap", "--selector", ""], "needs a value"),
        ("delete", ["configmap", ""], "TYPE NAME"),
        ("delete", ["-l", "a=b"], "resource type"),
        ("delete", ["cm/a", "pod/b"], "one type"),
    ],
)
def test_flags_that_are_refused(action, words, cause):
    with pytest.raises(ValueError, match=cause):
        parse_flags(action, words)
