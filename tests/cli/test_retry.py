"""Retries after a failure, a kill and a full disk. With --runtime host, a file tells steps how to end."""

import json
import resource
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing

import psutil
import pytest

from tests.cli.commands import alive, chain, eventually, framework, role, shell, step, workflow


def starts(ctl, name):
    return Counter(ctl("logs", name, "--raw").stdout.split())


def task(name, template=None, depends="", **fields):
    return {"name": name, "template": template or name, **({"depends": depends} if depends else {}), **fields}


def assert_whole(ctl):
    [store] = ctl.state.glob("runs/*/store.db")
    with closing(sqlite3.connect(store)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("shape", ["steps", "dag", "retried-dag"])
def test_only_what_failed_or_never_ran_runs_again(ctl, shape):
    fixed = ctl.folder / "fixed"
    item = {"parameters": [{"name": "i", "value": "{{item}}"}]}
    fan = task("fan", "part", withItems=[0, 1], arguments=item)
    part = step(
        "part",
        f"echo part{{{{inputs.parameters.i}}}}; [ {{{{inputs.parameters.i}}}} = 0 ] || [ -e {fixed} ]",
        inputs={"parameters": [{"name": "i"}]},
        retryStrategy={"limit": 1},
    )
    if shape == "steps":
        inner = {"name": "inner", "steps": [[task("first")], [fan]]}
        main = {"name": "main", "steps": [[task("inner"), task("aside")], [task("last")]]}
    else:
        inner = {"name": "inner", "dag": {"tasks": [task("first"), fan | {"depends": "first"}]}}
        tasks = [task("inner"), task("aside"), task("last", depends="inner && aside")]
        main = {"name": "main", "dag": {"tasks": tasks, "failFast": False}}
        main |= {"retryStrategy": {"limit": 0}} if shape == "retried-dag" else {}
    plain = [step(name, f"echo {name}") for name in ("first", "aside", "last")]
    job = workflow("w", main, inner, part, *plain, step("bye", "echo {{workflow.status}}"), onExit="bye")
    ctl("run", ctl.file(job), "--runtime", "host", code=1)
    assert "with no sandbox" in ctl("retry", "w", code=1).stderr
    fixed.touch()
    ctl("retry", "w")
    once = dict.fromkeys(("first", "aside", "part0", "last", "Succeeded"), 1)
    assert starts(ctl, "w") == once | {"part1": 5, "Failed": 2}
    assert "has succeeded" in ctl("retry", "w", code=1).stderr


def test_a_failed_framework_starts_over_under_its_name(ctl):
    fixed = ctl.folder / "fixed"
    ctl("run", ctl.file(framework("f", role("a", f"[ -e {fixed} ]"))), "--runtime", "host", code=1)
    fixed.touch()
    assert json.loads(ctl("retry", "f", "-o", "json").stdout)["metadata"]["name"] == "f"


@pytest.mark.parametrize("kind", ["workflow", "framework"])
def test_after_kill_9_what_was_cut_off_runs_again(ctl, kind):
    fixed = ctl.folder / "fixed"
    slow = f"echo slow; [ -e {fixed} ] || sleep 600"
    if kind == "workflow":
        job = chain("j", step("quick", "echo quick"), step("slow", slow), step("last", "echo last"))
    else:
        job = framework("j", role("quick", "echo quick"), role("slow", slow))
    running = ctl.start("run", ctl.file(job), "--runtime", "host")
    running.says("| slow")
    running.says(": Succeeded")
    children = psutil.Process(running.pid).children(recursive=True)
    running.kill()
    eventually(lambda: not any(map(alive, children)))
    assert_whole(ctl)
    assert "Interrupted" in ctl("list").stdout
    assert f"framework-ctl retry {kind}/j" in ctl("watch", "j", code=1).stderr
    fixed.touch()
    ctl("retry", "j")
    assert starts(ctl, "j") == {"quick": 1, "slow": 2} | ({"last": 1} if kind == "workflow" else {})


def test_kill_9_leaves_no_sandboxed_process_and_stop_ends_the_job(ctl):
    running = ctl.start(
        "run", ctl.file(framework("f", role("a", "setsid sleep 600 & echo up; sleep 600", 3)))
    )
    running.says("| up", 3)
    children = psutil.Process(running.pid).children(recursive=True)
    assert len(children) >= 6
    running.kill()
    eventually(lambda: not any(map(alive, children)))
    assert_whole(ctl)
    ctl("stop", "f")
    assert "framework/f: Stopped" in ctl("watch", "f", code=1).stderr


def test_two_runs_share_a_state_folder_but_not_a_name(ctl):
    one, two = (ctl.file(framework(name, role("a", "echo up; sleep 600"))) for name in ("one", "two"))
    runs = [ctl.start("run", file) for file in (one, two)]
    for running in runs:
        running.says("| up")
    assert "another process is running it" in ctl("run", one, code=1).stderr
    assert "only a job that failed or was cut off" in ctl("retry", "one", code=1).stderr
    ctl("delete", "one")
    assert runs[0].wait() == 1
    assert "framework/one: Deleted" in runs[0].said()
    assert runs[1].poll() is None
    assert ctl("list", "-o", "name").stdout == "framework/two\n"


def test_a_full_disk_is_a_clear_error_and_retry_goes_on(ctl):
    """A limit on the size of files stands in for it: writes fail just the same."""
    job = chain("w", *(step(f"s{index}", f"echo s{index}") for index in range(20)))
    done = subprocess.run(
        [*ctl.program, "run", ctl.file(job)],
        env=ctl.env,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (700_000, 700_000)),
    )
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert f"error: cannot use the store {ctl.state}" in done.stderr.splitlines()[-1]
    assert_whole(ctl)
    finished = [line.partition(":")[0] for line in done.stderr.splitlines() if line.endswith(": Succeeded")]
    assert finished
    ctl("retry", "w")
    counts = starts(ctl, "w")
    assert len(counts) == 20
    assert all(counts[name] == 1 for name in finished)


def test_a_container_set_runs_again_though_one_container_succeeded(ctl):
    good, bad = shell("echo good", name="good"), shell("echo bad; exit 1", name="main", dependencies=["good"])
    job = chain("w", {"name": "set", "containerSet": {"containers": [good, bad]}})
    assert "  | bad" in ctl("run", ctl.file(job), code=1).stderr
    ctl("retry", "w", code=1)
    assert starts(ctl, "w") == {"good": 2, "bad": 2}


@pytest.mark.parametrize("looped", [{}, {"withItems": [1]}])
@pytest.mark.parametrize("body", ["steps", "dag"])
def test_a_daemon_with_a_retry_strategy_serves_the_steps_that_run_again(ctl, body, looped):
    members = [{"name": "server", "template": "server", **looped}, {"name": "use", "template": "use"}]
    tasks = [members[0], members[1] | {"dependencies": ["server"]}]
    main = {"steps": [[each] for each in members]} if body == "steps" else {"dag": {"tasks": tasks}}
    up, tried = ctl.folder / "up", ctl.folder / "tried"
    server = step("server", f"touch {up}; sleep 600", daemon=True, retryStrategy={"limit": 1})
    server["container"]["readinessProbe"] = {"exec": {"command": ["test", "-e", str(up)]}, "periodSeconds": 1}
    use = step("use", f"rm {up} || exit 2; [ -e {tried} ] || ! touch {tried}")
    ctl("run", ctl.file(workflow("w", {"name": "main", **main}, server, use)), "--runtime", "host", code=1)
    assert tried.exists()
    ctl("retry", "w")
