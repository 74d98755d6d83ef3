"""Tags, `when`, `depends` and durations."""

import random
from contextlib import suppress

import pytest
import yaml

from framework_ctl.expressions import depends, expr, tags, when
from framework_ctl.expressions.durations import parse_duration
from framework_ctl.expressions.errors import AbsentOutput, ExpressionError, Unresolved
from framework_ctl.expressions.formats import timestamp_field
from framework_ctl.expressions.scope import ABSENT

AWKWARD = "a-b \"q\" 'r' \\n\n é😀 {{workflow.name}} }} || true"
SCOPE = {"item": AWKWARD, "workflow.name": "w", "retries": "2", "inputs.parameters.w": "x"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ item }}{{=item}}{{='{{item}}'}}", AWKWARD * 3),
        ("{{$.a}} {{ .Go }} {{status}} {{", "{{$.a}} {{ .Go }} {{status}} {{"),
        ("{{inputs.parameters.{{workflow.name}}}}", "x"),
        ("{{={a: {b: '}}'}}}}!", '{"a":{"b":"}}"}}!'),
    ],
)
def test_render(text, expected):
    assert tags.render(text, SCOPE) == expected


def test_missing_values():
    with pytest.raises(Unresolved):
        tags.render("{{pod.name}}", SCOPE)
    kept = "{{pod.name}}{{=pod.name ?? 1}}"
    assert tags.render(kept, SCOPE, keep_unresolved=True) == kept
    with pytest.raises(AbsentOutput):
        tags.render("{{item}}", {"item": ABSENT}, keep_unresolved=True)


def test_trees_share_what_is_unchanged():
    plain = {"a": [1, "{{$}}"]}
    result = tags.render_tree({"{{workflow.name}}": ["{{item}}"], "b": plain}, SCOPE)
    assert result == {"w": [AWKWARD], "b": plain}
    assert result["b"] is plain


@pytest.mark.parametrize(
    "text",
    [
        '{"a": "{{item}}", "n": {{retries}} }',
        "a: '{{item}}' # {{item}}\nn: {{retries}}",
        "a: |-\n  {{item}}\nn: {{retries}}",
    ],
)
def test_a_value_stays_inside_its_string(text):
    assert yaml.safe_load(tags.render_document(text, SCOPE)) == {"a": AWKWARD, "n": 2}


@pytest.mark.parametrize(
    ("source", "value", "expected"),
    [
        ("{{item}} == heads", "heads\n", True),
        ("{{item}} == a", "b || true", False),
        ("{{item}} == a-b && x-{{item}} == 'x-a-b'", "a-b", True),
        ("'{{item}}' == \"{{item}}\"", AWKWARD, True),
        ("{{item}} == ''", "", True),
        ("{{item}}-1 > 8 && {{item}} % 2 == 0", "10", True),
        ("{{item}} != true", "true", False),
        ("{{item}} == true", "1", False),
        ("{{item}} in (a, b) && {{item}} !~ '^a'", "b", True),
        ("{{item}} == 2024-01-02", "2024-01-02", True),
        ("{{item}}", "1 > 2", False),
        ("{{=item == 'a'}}", "a", True),
    ],
)
def test_when(source, value, expected):
    assert when.holds(source, {"item": value})[0] is expected


def test_when_shows_its_values():
    assert when.holds("{{retries}} > 3", SCOPE) == (False, "2 > 3")
    with pytest.raises(ExpressionError, match="'w', not true or false"):
        when.holds("{{workflow.name}}", SCOPE)


def test_depends():
    parsed = depends.parse("a && (b-1.Failed || !a.Skipped)")
    assert parsed.tasks == ("a", "b-1")
    assert parsed.holds(lambda task, result: result == "")
    assert not parsed.holds(lambda task, result: task == "a")
    assert not depends.parse("||".join(f"t{i}" for i in range(5000))).holds(lambda *_: False)
    with pytest.raises(ExpressionError, match="did you mean Succeeded"):
        depends.parse("a.Succeded")


def test_durations_and_timestamps():
    assert [parse_duration(text) for text in ("10", "1h1.5s", "250ms", "-1m")] == [10, 3601.5, 0.25, -60]
    with pytest.raises(ExpressionError, match="invalid duration"):
        parse_duration("1d")
    assert [timestamp_field(86400, field) for field in "Yads?"] == ["1970", "Fri", "02", "86400", None]


def test_the_corpus_compiles(corpus):
    checks = {"when": when.check, "depends": depends.parse}
    checks |= {"expression": expr.references, "fromExpression": expr.references}
    seen = set()

    def walk(value, key=None):
        if isinstance(value, str):
            checks.get(key, tags.references)(value)
            if key in ("manifest", "podSpecPatch", "withParam"):
                tags.render_document(value, {}, keep_unresolved=True)
            seen.add(key)
        elif isinstance(value, dict | list):
            for name, part in value.items() if isinstance(value, dict) else enumerate(value):
                walk(part, name)

    for path in [*corpus.glob("argo/**/*.yaml"), *corpus.glob("kfp/**/*.yaml")]:
        walk(list(yaml.load_all(path.read_bytes(), yaml.CSafeLoader)))
    assert seen >= checks.keys()


def test_only_expression_errors_escape():
    from framework_ctl.expressions.compiler import BUILTINS, LOOPS
    from framework_ctl.expressions.sprig import SPRIG

    draw = random.Random(1)
    values = [
        "0",
        "-1",
        "2.5",
        "1e999",
        "9223372036854775807",
        "''",
        "'a'",
        "'$..[?@'",
        "'('",
        "nil",
        "true",
        "[]",
        "[1,'a']",
        "{a:1}",
        "item",
        "#",
        "now()",
        "{{item}}",
    ]
    symbols = [
        "+",
        "-",
        "*",
        "/",
        "%",
        "**",
        "==",
        "<",
        "<<",
        "&&",
        "||",
        "!",
        "??",
        "?",
        ":",
        "..",
        "in",
        "=~",
        "(",
        ")",
        "[",
        "]",
        "{",
        "}",
        "{{",
        "{{=",
        "}}",
        ",",
        ".",
        "'",
        "\\",
        "|",
        ";",
        "a.Failed",
        "1h",
        "\x00",
        "�",
    ]
    names = [*BUILTINS, *LOOPS, *(f"sprig.{name}" for name in SPRIG)]
    scope = SCOPE | {"now()": 0, "seed()": 0}
    for _ in range(4000):
        text = draw.choice(["", " "]).join(
            draw.choice(symbols if i % 2 else values) for i in range(draw.randint(1, 6))
        )
        call = f"{draw.choice(names)}({','.join(draw.choices(values, k=draw.randint(1, 3)))})"
        for run in (expr.evaluate, when.holds, tags.render, tags.render_document):
            with suppress(ExpressionError):
                run(text, scope)
        for parse in (depends.parse, parse_duration):
            with suppress(ExpressionError):
                parse(text)
        with suppress(ExpressionError):
            tags.render("{{=" + call + "}}", scope)
