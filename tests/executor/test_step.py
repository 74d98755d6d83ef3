"""Running a command and reporting its outputs."""

import os
import signal
import subprocess
import sys
import time

import pytest

from framework_ctl.executor.outputs import OUTPUTS_LIMIT, RESULT_LIMIT, as_text
from framework_ctl.workflows.executor_pod import OutputFile

COMPLETED = "workflows.argoproj.io/report-outputs-completed"


def test_one_request_in_argos_format(step):
    wanted = [OutputFile("file", "out"), OutputFile("absent", "none", "fallback")]
    metadata = {"labels": {"a": "b"}, "annotations": {"c": "d"}}
    ending = step.run(r"printf 'x\n\n'; echo y > out", capture_result=True, parameters=wanted, **metadata)
    assert ending[:3] == (0, "", b"x\n\n")
    owner = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": "flow", "uid": "uid"}
    expected = {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "WorkflowTaskResult",
        "metadata": {
            "name": "flow-1",
            "namespace": "team",
            "labels": {"a": "b", "workflows.argoproj.io/workflow": "flow", COMPLETED: "true"},
            "annotations": {"c": "d"},
            "ownerReferences": [owner],
        },
        "outputs": {
            "result": "x\n",
            "parameters": [{"name": "file", "value": "y"}, {"name": "absent", "value": "fallback"}],
        },
    }
    assert step.writes == [("POST", expected)]


@pytest.mark.parametrize(("script", "code"), [("exit 3", 3), ("kill -9 $$", 137), ("kill -PIPE $$", 141)])
def test_a_failed_command_keeps_its_code_and_its_outputs(step, script, code):
    wanted = [OutputFile("absent", "none"), OutputFile("file", "out")]
    ending = step.run(f"echo x; echo y > out; {script}", capture_result=True, parameters=wanted)
    assert (ending.code, ending.message) == (code, "")
    assert ending.outputs == {"result": "x", "parameters": [{"name": "file", "value": "y"}]}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("true", "'p': out does not exist"),
        ("mkdir out", "Is a directory"),
        ("mkfifo out", "is a pipe"),
        ("ln -s /dev/zero out", "limited to 1 MiB"),
        (f"head -c {OUTPUTS_LIMIT // 5} /dev/zero | tr '\\0' '<' > out", "parameter 'p' is the largest"),
        (["no-such-program"], "can't start 'no-such-program': No such file"),
        (None, "set `command`"),
    ],
)
def test_the_executors_own_failures_exit_64(step, command, cause):
    ending = step.run(command, parameters=[OutputFile("p", "out")])
    assert ending.code == 64
    assert cause in ending.message
    assert not ending.outputs


def test_all_output_passes_and_the_end_is_kept(step):
    ending = step.run("seq 300000", capture_result=True)
    whole = "\n".join(map(str, range(1, 300001)))
    assert ending.stdout.decode() == whole + "\n"
    assert ending.outputs["result"] == whole[-RESULT_LIMIT:]


def test_nothing_is_lost_when_the_log_is_read_slowly(step):
    script = "import os; os.set_blocking(2, False); print('x' * 100000 + 'end', end='')"
    process = step.start([sys.executable, "-c", script], stderr=subprocess.STDOUT, capture_result=True)
    time.sleep(1.5)
    ending = step.finish(process)
    assert ending.outputs["result"] == ending.stdout.decode() == "x" * 100000 + "end"


def test_a_background_process_does_not_hold_the_step(step):
    process = step.start("sleep 600 & echo done", capture_result=True)
    try:
        assert step.finish(process).outputs == {"result": "done"}
    finally:
        os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"\xe2\x82", "\ufffd\ufffd"),
        (b"a\xffb\xed\xa0\x80", "a\ufffdb\ufffd\ufffd\ufffd"),
        ("é😀\0".encode(), "é😀\0"),
    ],
)
def test_each_invalid_byte_is_replaced_as_in_go(data, text):
    assert as_text(data) == text


def test_arguments_and_variables_arrive_unchanged(step):
    env = {"LANG": "C", "PYTHONHOME": "/none", "ODD": os.fsdecode(b"a=\xff\n")}
    ending = step.run(["env", "-0", os.fsdecode(b"ARG=\xfe\xc3\xa9")], env, capture_result=True)
    path = os.environb[b"PATH"]
    expected = [b"PATH=" + path, b"LANG=C", b"PYTHONHOME=/none", b"ODD=a=\xff\n", b"ARG=\xfe\xc3\xa9", b""]
    assert ending.stdout.split(b"\0") == expected


def test_orders_may_be_longer_than_one_variable(step):
    default = "$(HOME)é" * 40000
    ending = step.run("true", parameters=[OutputFile("p", "none", default)])
    assert ending.outputs["parameters"] == [{"name": "p", "value": default}]


@pytest.mark.parametrize("own_group", [False, True])
def test_a_signal_reaches_the_command_once(step, own_group):
    script = f"""
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
if {own_group}: os.setpgid(0, 0)
print("ready", flush=True)
signal.sigwait([signal.SIGRTMIN])
print("twice" if signal.sigtimedwait([signal.SIGRTMIN], 0.2) else "once")
"""
    process = step.start([sys.executable, "-c", script], capture_result=True)
    process.stdout.readline()
    process.send_signal(signal.SIGRTMIN)
    assert step.finish(process).outputs == {"result": "ready\nonce"}


def test_sigterm_reaches_a_shells_foreground_child(step):
    script = "trap 'echo bye; exit 9' TERM; sh -c 'echo ready; exec sleep 600'"
    process = step.start(script, capture_result=True)
    process.stdout.readline()
    process.terminate()
    ending = step.finish(process)
    assert (ending.code, ending.outputs) == (9, {"result": "ready\nbye"})


def test_transient_errors_are_retried_and_a_lost_reply_ends_in_a_patch(step):
    step.statuses = [503, 429, None, 409]
    assert step.run("echo x", capture_result=True).code == 0
    assert [method for method, _ in step.writes] == ["POST"] * 4 + ["PATCH"]
    patch = step.writes[-1][1]
    assert patch["outputs"] == {"result": "x", "exitCode": None, "parameters": None, "artifacts": None}
    assert patch["progress"] is None


def test_a_refusal_names_the_permission_and_is_not_retried(step):
    step.statuses = [403]
    ending = step.run("true", capture_result=True)
    assert (ending.code, len(step.writes)) == (64, 1)
    assert "create and patch on workflowtaskresults.argoproj.io in namespace team" in ending.message


def test_progress_is_reported_while_running_and_at_the_end(step):
    script = r"""printf '1/4\n9/4\nnoise\n' > $ARGO_PROGRESS_FILE
        until test -e go; do sleep 0.02; done; echo 4/4 >> $ARGO_PROGRESS_FILE"""
    process = step.start(script, progress=True)
    while not step.writes:
        assert process.poll() is None
        time.sleep(0.02)
    (step.folder / "go").touch()
    assert step.finish(process).code == 0
    seen = [(method, body["progress"], body["metadata"]["labels"][COMPLETED]) for method, body in step.writes]
    assert seen[0] == ("POST", "1/4", "false")
    assert seen[-1] == ("PATCH", "4/4", "true")
