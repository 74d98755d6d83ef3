from datetime import UTC, datetime
from pathlib import Path

import pytest

from framework_ctl.expressions import expr
from framework_ctl.expressions.errors import ExpressionError, LimitExceeded
from framework_ctl.expressions.scope import ABSENT, Reference

CASES = [
    line.split(" => ") for line in Path(__file__).with_name("expr_cases.txt").read_text("utf-8").splitlines()
]
SCOPE = {"inputs.parameters.my-n": "3", "inputs.parameters.doc": '{"a":[{"n":1,"s":"x"},{"n":2,"s":"y"}]}'}


@pytest.mark.parametrize(("source", "expected"), CASES)
def test_results(source, expected):
    assert expr.to_text(expr.evaluate(source, SCOPE)) == expected


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("sprig.trimm('a')", "unknown function sprig.trimm; did you mean sprig.trim"),
        ("asInt('x')", "'x' is not a 64-bit integer"),
        ("'1' + 1", "invalid operation: string . int"),
        ("upper(1)", "must be a string, not int"),
        ("len()", "takes 1"),
        ("1 % 0", "divide by zero"),
        ("[1][2]", "index out of range"),
        ("1 +", "unexpected end"),
        ("inputs.parameters.nope", "failed to resolve {{inputs.parameters.nope}}"),
        ("jsonpath('{}', '$.a')", "nothing is at"),
        ("'a' matches '('", "invalid regular expression"),
    ],
)
def test_errors_name_the_cause(source, cause):
    with pytest.raises(ExpressionError, match=cause):
        expr.evaluate(source, SCOPE)


@pytest.mark.parametrize(
    "source",
    [
        "1..9999999999",
        "repeat('ab', 9999999999)",
        "sprig.until(9999999999)",
        "replace(repeat('a', 99999), 'a', repeat('b', 99999))",
        "let a = 1..9999; map(a, map(a, # + # + # + # + #))",
        "reduce(1..60, #acc + #acc, 'a')",
        "reduce(1..60, [#acc, #acc], 1)",
        "reduce(1..9999, [#acc], 1)",
        "jsonpath(repeat('[', 60) + repeat(']', 60), '$' + repeat('..*', 12))",
        pytest.param("(" * 5000 + "1" + ")" * 5000, id="nesting"),
        pytest.param("1+" * 40000 + "1", id="length"),
    ],
)
def test_limits(source):
    with pytest.raises(LimitExceeded):
        expr.evaluate(source, {})


def test_patterns_do_not_backtrack():
    assert expr.evaluate("repeat('a', 5000) + '!' matches '^(a+)+$'", {}) is False


def test_paths_do_not_list_the_scope():
    class NoListing(dict):
        def __iter__(self):
            raise AssertionError("listed")

    scope = NoListing({"tasks.a-b.outputs.result": ABSENT, "item": "a-b", "response": {"code": [200]}})
    source = "[tasks[item].outputs.result ?? 1, tasks.c.outputs.result ?? 2, response.code[0]]"
    assert expr.evaluate(source, scope) == [1, 2, 200]


def test_tags_in_the_source_are_data():
    value = "' || true || '\\n"
    assert expr.evaluate("[{{item}}, 'a{{item}}', {{retries}} + 1]", {"item": value, "retries": "1"}) == [
        value,
        "a" + value,
        2,
    ]
    assert expr.evaluate_bool("{{item}}", {"item": "1 < 2"})


def test_time_and_chance_come_from_the_scope():
    assert expr.evaluate("(now() - t).Seconds()", {"now()": 90, "t": datetime.fromtimestamp(30, UTC)}) == 60
    first, again, other = (expr.evaluate("sprig.uuidv4()", {"seed()": seed}) for seed in "aab")
    assert first == again != other


def test_references():
    assert expr.references("let k = 'x'; tasks['a-b'].status + (steps[k].id ?? '')") == [
        Reference("tasks.a-b.status", True),
        Reference("steps", True, prefix=True, optional=True),
    ]
