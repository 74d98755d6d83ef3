"""Each limit works when it is reached, and is refused by name when it is passed."""

import base64
import random

import pytest

from testbed.frameworks import framework, role
from testbed.workflows import dag, from_file, pod, step, steps, workflow

MIB = 2**20
OTHER = "apiVersion: example.com/v1\nkind: Other\nmetadata: {name: a}\n"


def aliases(anchored, count):
    return f"{OTHER}a: &a {anchored}\nb: [{'*a,' * count}]\n"


def laughs(levels):
    return OTHER + "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(levels))


def saying(text):
    return workflow(steps(step("a", text=text)))


def depending(length):
    return workflow(dag(step("a"), step("b", depends="(" + "a".center(length - 2) + ")")))


# How to build an input of a size, a size that works, sizes that don't, and the words of the refusal.
FILES = {
    "file size": (lambda n: (OTHER + "#").ljust(n, "x"), 16 * MIB, [16 * MIB + 1], "limit of 16 MiB"),
    "nesting": (
        lambda n: f"{OTHER}a: {'[' * (n - 1)}{']' * (n - 1)}",
        100,
        [101, 10**6],
        "limit of 100 levels",
    ),
    "values": (lambda n: aliases([0] * 999, n), 1998, [2000], "limit of 2,000,000 values"),
    "aliases of aliases": (laughs, 6, [30], "limit of 2,000,000 values"),
    "characters": (lambda n: aliases("x" * MIB, n), 62, [63], "limit of 67,108,864 characters"),
    "tasks in a role": (lambda n: framework(role("a", n)), 10_000, [10_001], "at most 10000"),
    "tasks": (lambda n: framework(role("a", 7000), role("b", n - 7000)), 15_000, [15_001], "limit of 15000"),
    "depends": (depending, MIB, [MIB + 1], "1,048,576"),
    "expression length": (lambda n: saying("{{=" + "1".ljust(n) + "}}"), 65_536, [65_537], "65,536"),
    "expression nesting": (
        lambda n: saying("{{=" + "[" * (n - 1) + "1" + "]" * (n - 1) + "}}"),
        100,
        [101, 30_000],
        "100 levels",
    ),
}


def cases(table):
    return [
        pytest.param(build, size, None if size == fits else words, id=f"{name}-{size}")
        for name, (build, fits, too_large, words) in table.items()
        for size in (fits, *too_large)
    ]


@pytest.mark.parametrize(("build", "size", "refusal"), cases(FILES))
def test_lint(capped, build, size, refusal):
    done = capped("-m", "framework_ctl", "lint", content=build(size), seconds=10)
    assert done.returncode == (2 if refusal else 0), done.stderr[:1000]
    assert (refusal or "") in done.stderr
    assert len(done.stderr) < 1000


def skipped(name, count):
    return step(name, when="{{item}} < 0", withSequence={"count": count})


def recursive(depth):
    again = step(
        "a",
        "main",
        "{{=asInt(inputs.parameters.text) + 1}}",
        when=f"{{{{inputs.parameters.text}}}} < {depth}",
    )
    return workflow(steps(again, inputs={"parameters": [{"name": "text", "default": "1"}]}))


def many_nodes(count):
    return workflow(steps(*(skipped(f"s{index}", 10_000) for index in range(count // 10_000))))


def script(size):
    return workflow({"name": "main", "script": {"image": "busybox", "command": ["sh"], "source": "#" * size}})


def heavy_status(size):
    """The spec holds the text once, and so does the status of the step that is given it."""
    noise = base64.b64encode(random.Random(0).randbytes(size * 3 // 8)).decode()
    return saying(noise)


RUNS = {
    "loop items": (
        lambda n: workflow(steps(skipped("a", n))),
        20_000,
        [20_001, 10**15],
        "the limit is 20000",
    ),
    # Even the smallest nodes fill the status before there are 50,000.
    "nodes": (many_nodes, 30_000, [60_000, 1_000_000], "use fewer nodes"),
    "recursion": (recursive, 100, [102, 10**9], "more than 100 deep"),
    "expression cost": (
        lambda n: saying(f"{{{{=none(1..{n}, # < 0)}}}}"),
        100_000,
        [10**6, 10**15],
        "1,000,000 steps",
    ),
    "string": (lambda n: saying(f"{{{{=repeat('x', {n})[0:1]}}}}"), 15 * MIB, [16 * MIB + 1], "16,777,216"),
    "pattern": (lambda n: saying(f"{{{{='a' matches repeat('a', {n})}}}}"), 8192, [8193], "8,192"),
    "backtracking": (lambda n: saying(f"{{{{=repeat('a', {n}) + '!' matches '^(a+)+$'}}}}"), 100_000, [], ""),
    "script": (script, 240_000, [240_001], "the limit is 240000"),
    "status": (heavy_status, 1_400_000, [1_500_000], "outgrew 1450000 bytes"),
}


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("build", "size", "refusal"), cases(RUNS))
def test_the_controller(capped, build, size, refusal):
    seconds = 60 if build is many_nodes else 20
    done = capped("-m", "tests.limits.run_in_world", content=build(size), seconds=seconds)
    assert done.stdout.split()[0] in (("Failed", "Error") if refusal else ("Succeeded",)), done.stdout
    assert (refusal or "") in done.stdout


@pytest.mark.parametrize(("size", "code"), [(MIB - 1000, 0), (MIB + 1, 1)])
def test_outputs(capped, tmp_path, size, code):
    write = f"head -c {size} /dev/zero | tr '\\0' x > {tmp_path}/out"
    template = pod(outputs=from_file(valueFrom={"path": f"{tmp_path}/out"}))
    template["container"] = {"image": "busybox", "command": ["sh", "-c", write]}
    options = ["--runtime=host", f"--state-dir={tmp_path}/state"]
    done = capped("-m", "framework_ctl", "run", *options, content=workflow(template), seconds=20)
    assert done.returncode == code, done.stdout + done.stderr
    assert ("limited to 1 MiB" in " ".join((done.stdout + done.stderr).split())) == bool(code)
