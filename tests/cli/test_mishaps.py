"""Streams that fail, a full disk, a killed run, and files that are past a limit."""

import os
import shlex
import signal
import subprocess

import pytest

from tests.cli.commands import chain, framework, role, step, workflow

HELLO = workflow("hello", step("main", "echo hello"))


def tidy(script):
    return workflow("tidy", step("main", script), step("bye", "echo farewell"), onExit="bye")


def in_shell(ctl, script, *wrapper):
    script = f'ctl() {{ {shlex.join(ctl.program)} "$@"; }}; set -o pipefail; {script}'
    command = [*wrapper, "bash", "-c", script]
    done = subprocess.run(command, cwd=ctl.folder, env=ctl.env, capture_output=True, text=True, timeout=100)
    assert "Traceback" not in done.stderr, done.stderr
    return done


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_streams(ctl, closing):
    done = in_shell(ctl, f"ctl run {ctl.file(HELLO)} {closing}")
    assert done.returncode == 0, done.stderr
    assert done.stdout == ("" if " >&-" in f" {closing}" else "main | hello\n")


@pytest.mark.parametrize("command", ["run hello.yaml", "lint hello.yaml"])
def test_a_little_output_to_a_full_device_is_an_error(ctl, command):
    ctl.file(HELLO)
    done = in_shell(ctl, f"ctl {command} >/dev/full")
    assert done.returncode == 1
    assert "cannot write to standard output: No space left on device" in done.stderr


@pytest.mark.parametrize(("sink", "code"), [(">/dev/full", 1), ("| head -1", 141), ("2>&1 | head -1", 141)])
def test_lost_output_stops_the_job_and_runs_its_exit_handler(ctl, sink, code):
    done = in_shell(ctl, f"ctl run {ctl.file(tidy('seq 30000; sleep 600'))} {sink}")
    assert done.returncode == code, done.stderr
    assert ("cannot write to standard output" in done.stderr) == (code == 1)
    assert "farewell" in ctl("logs", "tidy").stdout


def test_hangups_stop_the_job_and_run_its_exit_handler(ctl):
    # The tests themselves may run under nohup.
    ctl.program[:0] = ["env", "--default-signal=HUP"]
    run = ctl.start("run", ctl.file(tidy("echo begun; sleep 600")))
    run.says("begun")
    run.send_signal(signal.SIGHUP)
    run.says("Stopping")
    run.send_signal(signal.SIGHUP)
    assert run.wait(60) == 129
    assert "farewell" in run.said()


def test_under_nohup_a_hangup_is_ignored(ctl):
    ctl.program.insert(0, "nohup")
    run = ctl.start("run", ctl.file(tidy("echo begun; sleep 1")))
    run.says("begun")
    run.send_signal(signal.SIGHUP)
    assert run.wait(60) == 0


def test_a_finished_job_is_read_on_a_full_disk(ctl):
    ctl.state.mkdir()
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs user namespaces")
    script = f"""mount -t tmpfs -o size=8m none state && ctl run {ctl.file(HELLO)} >/dev/null || exit 9
        cat /dev/zero >state/filler
        ctl list && ctl get hello && ctl logs hello && ! ctl delete hello"""
    done = in_shell(ctl, script, *unshare)
    assert done.returncode == 0, done.stderr
    assert "Succeeded" in done.stdout and "main | hello" in done.stdout
    assert "the disk is full" in done.stderr


def test_an_unreadable_store_hides_no_other(ctl):
    for job in (HELLO, tidy("true")):
        ctl("run", ctl.file(job))
    (ctl.state / "jobs/workflows/default/tidy/store.db").write_bytes(os.urandom(8192))
    done = ctl("list", code=1)
    assert "workflow/hello" in done.stdout
    assert "workflow/tidy: cannot use the store" in done.stderr


def test_a_killed_framework_is_explained_and_retried_without_complaint(ctl):
    run = ctl.start("run", ctl.file(framework("fw", role("worker", "echo begun; sleep 3", count=2))))
    run.says("begun", 2)
    run.kill()
    run.wait()
    said = ctl("explain", "fw").stdout
    assert said.count("had started, and was cut off") == 2
    assert "has not started" not in said and "No task" not in said
    assert "FailedCreate" not in ctl("retry", "fw").stderr


def looping(**loop):
    job = chain("big", step("a", "true"))
    job["spec"]["templates"][0]["steps"][0][0] |= loop
    return job


def script(source):
    return workflow("big", {"name": "a", "script": {"image": "busybox", "command": ["sh"], "source": source}})


SIZED = {
    "withItems": (lambda n: looping(withItems=[1] * n), 20_000, 20_001),
    "count": (lambda n: looping(withSequence={"count": str(n)}), 20_000, 20_001),
    "end": (lambda n: looping(withSequence={"start": n, "end": "1"}), 20_000, 20_001),
    "source": (lambda n: script("#" * n), 240_000, 240_001),
    "tagged source": (lambda n: script("{{workflow.name}}" + "#" * n), 239_990, 240_001),
    "object": (lambda n: workflow("big", step("a", "#" * n)), 1_500_000, 1_700_000),
}


@pytest.mark.parametrize("name", SIZED)
def test_limits_that_are_plain_from_the_file(ctl, name):
    build, within, past = SIZED[name]
    ctl("lint", ctl.file(build(within)))
    said = ctl("run" if name == "object" else "lint", ctl.file(build(past)), code=2).stderr
    assert "big.yaml:1: error" in said and "the limit is" in said
