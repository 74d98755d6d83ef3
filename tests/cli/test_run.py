import fcntl
import json
import os
import pty
import re
import signal
import struct
import subprocess
import termios
from contextlib import suppress

import psutil
import pytest

from tests.cli.commands import alive, chain, eventually, framework, role, shell, step, workflow

GREETING = workflow(
    "hello",
    step("main", "echo hello {{workflow.parameters.who}}"),
    step("other", "echo goodbye {{workflow.parameters.who}}"),
    arguments={"parameters": [{"name": "who", "value": "world"}]},
)


def test_output_goes_to_stdout_and_states_to_stderr_and_a_second_run_works(ctl):
    for _ in range(2):
        done = ctl("run", ctl.file(GREETING))
        assert done.stdout == "main | hello world\n"
        assert "workflow/hello: Succeeded" in done.stderr
        assert done.stderr.count("The image is not used") == 1
    assert len(list((ctl.state / "runs").iterdir())) == 1


def test_overrides_and_json_from_standard_input(ctl):
    done = ctl("run", "-", "-p", "who=a=b", "--entrypoint", "other", "-o", "json", stdin=json.dumps(GREETING))
    assert json.loads(done.stdout)["status"]["phase"] == "Succeeded"
    assert "other | goodbye a=b\n" in done.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["-p", "whom=x"], "no parameter 'whom'; did you mean 'who'?"),
        (["-p", "who"], "NAME=VALUE"),
        (["--entrypoint", "nope"], "nope"),
        (["--runtime", "vm"], "no runtime 'vm'"),
        (["-n", "../x"], "not the name of a namespace"),
        (["missing.yaml"], "missing.yaml: error"),
    ],
)
def test_bad_input_creates_nothing(ctl, args, message):
    assert message in ctl("run", ctl.file(GREETING), *args, code=2).stderr
    assert not ctl.state.exists()


def test_a_file_brings_config_maps_and_other_kinds_are_named(ctl):
    env = [{"name": "X", "valueFrom": {"configMapKeyRef": {"name": "c", "key": "k"}}}]
    job = workflow("w", {"name": "main", "container": shell("echo $X", env=env)})
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"k": "v"}}
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}}
    done = ctl("run", ctl.file(job, config_map, service))
    assert done.stdout == "main | v\n"
    assert "this Service is passed over" in done.stderr
    copy = ctl("submit", "--from", "w", "--wait", "-o", "name").stdout.strip()
    assert copy.startswith("workflow/w-")
    assert ctl("logs", copy, "--raw").stdout == "v\n"
    assert "no Framework or Workflow" in ctl("run", ctl.file(config_map), code=2).stderr


def test_what_get_prints_runs_again(ctl):
    ctl("run", ctl.file(GREETING))
    assert ctl("run", "-", stdin=ctl("get", "hello", "-o", "yaml").stdout).stdout == "main | hello world\n"


def test_a_failed_framework_ends_with_its_cause(ctl):
    job = framework("f", role("idle", "sleep 600"), role("bad", "echo out of cheese; exit 7", retries=1))
    ending = ctl("run", ctl.file(job), code=1).stderr.partition("framework/f failed")[2]
    assert "Cause: bad-0 failed on attempt 2: exit code 7\n  | out of cheese\n" in ending
    assert "bad-0 is not retried, by the rule 'limit'" in ending
    assert ctl("logs", "f", "bad").stdout == "bad-0 | out of cheese\n" * 2


def test_the_cause_is_not_a_failure_that_was_tolerated(ctl):
    tasks = [
        {"name": "minor", "template": "minor", "continueOn": {"failed": True}},
        {"name": "fine", "template": "fine", "dependencies": ["minor"]},
        {"name": "major", "template": "major", "dependencies": ["fine"]},
    ]
    main = {"name": "main", "dag": {"tasks": tasks}}
    job = workflow("w", main, step("minor", "exit 1"), step("fine", "true"), step("major", "echo ow; exit 2"))
    assert re.search(
        r"Cause: major failed: .*exit code 2.*\n  \| ow\n", ctl("run", ctl.file(job), code=1).stderr
    )


def test_a_job_that_waits_says_how_to_start_it(ctl):
    running = ctl.start("run", ctl.file(framework("f", role("a", "echo ran"), executionType="Create")))
    running.says("executionType is Create. To let it go on: framework-ctl resume framework/f")
    ctl("resume", "framework/f")
    assert running.wait() == 0
    assert "a-0 | ran" in running.said()


def test_ctrl_c_lets_pods_and_the_exit_handler_finish(ctl):
    polite = step("main", "trap 'echo cleaning; exit 1' TERM; echo up; sleep 600 & wait")
    running = ctl.start("run", ctl.file(workflow("w", polite, step("bye", "echo bye"), onExit="bye")))
    running.says("| up")
    running.send_signal(signal.SIGINT)
    assert running.wait() == 130
    assert all(text in running.said() for text in ("| cleaning", "| bye", "workflow/w: Stopped"))


def test_a_second_ctrl_c_kills_at_once_and_retry_starts_over(ctl):
    stubborn = role("a", "trap '' TERM; echo up; sleep 600")
    stubborn["task"]["pod"]["spec"]["terminationGracePeriodSeconds"] = 600
    running = ctl.start("run", ctl.file(framework("f", stubborn)))
    running.says("| up")
    children = psutil.Process(running.pid).children(recursive=True)
    running.send_signal(signal.SIGINT)
    running.says("press Ctrl-C again")
    running.send_signal(signal.SIGINT)
    assert running.wait() == 130
    eventually(lambda: not any(map(alive, children)))
    ctl.start("retry", "f").says("| up")


def on_terminal(ctl, *args, **env):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    env = {key: value for key, value in ctl.env.items() if key != "NO_COLOR"} | {"TERM": "xterm"} | env
    process = subprocess.Popen([*ctl.program, *args], env=env, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 65536):
            shown += chunk
    os.close(ours)
    process.wait()
    return shown.decode()


def test_a_terminal_gets_a_tree_and_users_text_stays_text(ctl):
    script = r"printf '[bold]x[/] \033]0;title\007\n' | tee /dev/termination-log; exit 1"
    file = ctl.file(chain("w", step("noisy", script)))
    coloured, plain = on_terminal(ctl, "run", file), on_terminal(ctl, "get", "w", NO_COLOR="1")
    for shown in (coloured, plain, ctl("logs", "w").stdout, ctl("explain", "w").stdout):
        assert r"[bold]x[/] \x1b]0;title\x07" in shown
        assert "\x1b]" not in shown
    assert "└─" in coloured
    assert "\x1b[31m" in coloured
    assert "\x1b[31m" not in plain


def test_a_plain_run_imports_neither_the_kubernetes_client_nor_rich(ctl):
    ctl.program.insert(1, "-Ximporttime")
    imported = set(re.findall(r"\| +(\w+)$", ctl("run", ctl.file(GREETING)).stderr, re.MULTILINE))
    assert "pydantic" in imported
    assert not imported & {"kubernetes", "aiohttp", "rich"}


def test_what_is_no_job_is_refused_with_the_way_to_run_it(ctl):
    template = workflow("t", step("main", "true")) | {"kind": "WorkflowTemplate"}
    spec = {"schedules": ["0 3 * * *"], "workflowSpec": template["spec"]}
    cron = template | {"kind": "CronWorkflow", "spec": spec}
    assert "--from workflowtemplate/NAME" in ctl("run", ctl.file(template), code=2).stderr
    assert "argo cron create" in ctl("submit", ctl.file(cron), code=2).stderr
    assert "template, not 'cronworkflow'" in ctl("submit", "--from", "cronworkflow/t", code=2).stderr


def test_the_cause_of_a_failure_is_not_the_outputs_that_it_left_out(ctl):
    outputs = {"artifacts": [{"name": "model", "path": "/tmp/model"}]}
    failed = ctl("run", ctl.file(workflow("w", step("main", "exit 3", outputs=outputs))), code=1)
    assert "exit code 3" in failed.stderr and "does not exist" not in failed.stdout + failed.stderr
    erred = ctl("run", ctl.file(workflow("x", step("main", "true", outputs=outputs))), code=1)
    assert "/tmp/model does not exist" in erred.stderr


def test_an_argument_that_is_too_long_names_the_limit(ctl):
    job = workflow("w", step("main", "true " + "x" * 200_000))
    assert "128 KiB in one argument" in ctl("run", ctl.file(job), code=1).stderr


@pytest.mark.parametrize(("client", "code"), [("true", 0), ("false", 1), ("echo up; sleep 600", 1)])
def test_a_daemon_that_ignores_sigterm_is_killed_after_its_grace_period(ctl, client, code):
    script = "trap 'echo ignored' TERM; touch /tmp/ready; while :; do sleep 0.05; done"
    probe = {"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 1}
    server = {"name": "server", "daemon": True, "container": shell(script, readinessProbe=probe)}
    job = chain("w", server, step("client", client), podSpecPatch="terminationGracePeriodSeconds: 2")
    running = ctl.start("run", ctl.file(job))
    if "sleep" in client:
        running.says("client | up")
        ctl("terminate", "w")
    assert running.wait(60) == code
    assert "server | ignored" in running.said()
    nodes = {node["displayName"]: node for node in ctl.get("w")["status"]["nodes"].values()}
    assert nodes["server"]["finishedAt"] > nodes["client"]["finishedAt"]


@pytest.mark.parametrize(
    ("job", "own", "other"),
    [(GREETING, "workflows", "frameworks"), (framework("f", role("a", "true")), "frameworks", "workflows")],
)
def test_a_run_imports_only_what_its_job_needs(ctl, job, own, other):
    ctl.program.insert(1, "-Ximporttime")
    imported = {line.rpartition("|")[2].strip() for line in ctl("run", ctl.file(job)).stderr.splitlines()}
    assert f"framework_ctl.{own}.kind" in imported
    unwanted = {"kubernetes", "aiohttp", "rich", "lark", "re2", "framework_ctl.cron"}
    assert not imported & {*unwanted, f"framework_ctl.{other}.kind"}


def test_the_quick_exit_keeps_exit_handlers_output_and_the_code(ctl):
    script = (
        "import atexit, framework_ctl.cli.main as cli\n"
        "cli.main = lambda: atexit.register(print, 'tidied', end='') and 7\n"
        "cli.program()"
    )
    ctl.program[1:], ctl.env["PYTHONUNBUFFERED"] = ["-c", script], ""
    assert ctl(code=7).stdout == "tidied"
