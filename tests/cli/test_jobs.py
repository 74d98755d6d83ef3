import json
import subprocess

import pytest

from framework_ctl.cli.jobs.view import view_of
from framework_ctl.cli.tree import draw
from tests.cli.commands import chain, eventually, framework, role, step, workflow


def test_a_submitted_framework_is_scaled_followed_stopped_and_deleted(ctl):
    job = framework("f", role("a", "echo up $FC_TASK_INDEX; sleep 600"))
    assert ctl("submit", ctl.file(job)).stdout == "framework/f submitted on this machine\n"
    logs, watch = ctl.start("logs", "-f", "f"), ctl.start("watch", "framework", "f")
    logs.says("a-0 | up 0")
    assert "did you mean" not in ctl("scale", "f", "worker=2", code=2).stderr
    assert "at most 10000" in ctl("scale", "f", "a=20000", code=2).stderr
    ctl("scale", "f", "a=2")
    logs.says("a-1 | up 1")
    watch.says("a-1: Running")
    assert "a-0 and 1 more: Running\n  State: AttemptRunning since" in ctl("explain", "f").stdout
    ctl("stop", "@latest")
    assert (logs.wait(), watch.wait()) == (0, 1)
    assert "already ended: Stopped" in ctl("stop", "f", code=1).stderr
    ctl("delete", "f")
    assert "there is no job f in the namespace default on this machine" in ctl("get", "f", code=1).stderr
    eventually(lambda: not list((ctl.state / "runs").iterdir()))


def test_a_suspended_workflow_starts_nothing_until_it_is_resumed(ctl):
    gate = ctl.folder / "gate"
    job = chain("w", step("one", f"echo up; until [ -e {gate} ]; do sleep 0.05; done"), step("two", "true"))
    running = ctl.start("run", ctl.file(job), "--runtime", "host")
    running.says("| up")
    assert "not suspended" in ctl("resume", "w", code=1).stderr
    ctl("suspend", "w")
    running.says("workflow/w: Suspended")
    gate.touch()
    running.says("one: Succeeded")
    assert "two" not in ctl("get", "w").stdout
    ctl("resume", "w")
    assert running.wait() == 0


def test_resume_ends_a_suspended_step(ctl):
    running = ctl.start("run", ctl.file(chain("w", {"name": "approve", "suspend": {}}, step("two", "true"))))
    running.says("the step approve is suspended")
    ctl("resume", "w")
    assert running.wait() == 0


def test_resume_supplies_a_suspended_steps_outputs(ctl):
    outputs = [
        {"name": "answer", "valueFrom": {"supplied": {}}},
        {"name": "who", "globalName": "who", "valueFrom": {"supplied": {}, "default": "nobody"}},
    ]
    gate = {"name": "approve", "suspend": {}, "outputs": {"parameters": outputs}}
    say = step("say", "echo {{inputs.parameters.word}} from {{workflow.outputs.parameters.who}}")
    job = chain("w", gate, say | {"inputs": {"parameters": [{"name": "word"}]}})
    word = {"name": "word", "value": "{{steps.approve.outputs.parameters.answer}}"}
    job["spec"]["templates"][0]["steps"][1][0]["arguments"] = {"parameters": [word]}
    running = ctl.start("run", ctl.file(job))
    running.says("the step approve is suspended")
    assert "its output answer; give it with -p" in ctl("resume", "w", code=1).stderr
    assert "did you mean 'answer'" in ctl("resume", "w", "-p", "anser=yes", code=1).stderr
    ctl("stop", "w", "-p", "answer=yes", code=2)
    ctl("resume", "w", "-p", "answer=a=b")
    assert running.wait() == 0
    assert ctl("logs", "w", "--raw").stdout == "a=b from nobody\n"
    assert "did you mean 'say'" in ctl("logs", "w", "sayy", code=1).stderr


def test_terminate_skips_the_exit_handler(ctl):
    job = workflow("w", step("main", "echo up; sleep 600"), step("bye", "echo bye"), onExit="bye")
    running = ctl.start("run", ctl.file(job))
    running.says("| up")
    ctl("terminate", "w")
    assert running.wait() == 1
    assert "| bye" not in running.said()


def test_explain_gives_the_time_of_a_retry(ctl):
    job = workflow("w", step("main", "exit 1", retryStrategy={"limit": 1, "backoff": {"duration": "1h"}}))
    ctl.start("run", ctl.file(job)).says("Retrying")
    assert "The retry is due at" in (said := ctl("explain", "w").stdout)
    assert "-> Failed (fail)" in said


def test_names_namespaces_and_labels(ctl):
    labelled = framework("same", role("a", "true"))
    labelled["metadata"]["labels"] = {"team": "x"}
    done = ctl("run", ctl.file(labelled, workflow("same", step("main", "true"))), "-n", "lab", "-o", "json")
    assert len(json.loads(done.stdout)["items"]) == 2
    assert ctl("list").stdout == ""
    assert ctl("list", "-A").stdout.count("lab ") == 2
    assert ctl("list", "-n", "lab", "-l", "team=x", "-o", "name").stdout == "framework/same\n"
    assert "say framework/same or workflow/same" in ctl("delete", "same", "-n", "lab", code=2).stderr
    ctl("delete", "-n", "lab", code=2)
    ctl("get", "../same", code=2)
    ctl("delete", "-n", "lab", "-l", "team")
    assert ctl("list", "-n", "lab", "-o", "name").stdout == "workflow/same\n"

    answer = ctl.folder / "completions"
    for line, expected in (("framework-ctl get -n lab s", "same"), ("framework-ctl expl", "explain")):
        asked = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}
        subprocess.run(
            ctl.program, env=ctl.env | asked | {"_ARGCOMPLETE_STDOUT_FILENAME": answer}, check=True
        )
        assert answer.read_text().strip() == expected
    subprocess.run(["bash", "-n"], input=ctl("completion", "bash").stdout, text=True, check=True)


def test_a_large_fan_out_is_folded_around_its_failure():
    def node(node_id, name, kind, phase, **fields):
        return {"id": node_id, "name": name, "type": kind, "phase": phase, **fields}

    items = [
        node(f"w-{i}", f"w[0].fan({i}:x)", "Pod", "Failed" if i == 7777 else "Succeeded", boundaryID="w")
        for i in range(10_000)
    ]
    group = node("g", "w[0]", "StepGroup", "Failed", boundaryID="w", children=[each["id"] for each in items])
    nodes = {
        each["id"]: each
        for each in (*reversed(items), group, node("w", "w", "Steps", "Failed", children=["g"]))
    }
    raw = {"kind": "Workflow", "metadata": {"name": "w", "namespace": "n", "uid": "u"}}
    job = view_of(raw | {"status": {"phase": "Failed", "nodes": nodes}})
    for height in (6, 30):
        lines = ["".join(text for text, _ in line) for line in draw(job, height)]
        assert len(lines) <= height
        assert any("fan(7777:x)" in line for line in lines)
        assert "more: 9,99" in lines[-1]
    assert len(draw(job, None)) == 10_002
    assert job.cause().row.name == "fan(7777:x)"


@pytest.mark.parametrize("flag", [["--state-dir", "x"], ["--context", ""]])
def test_an_unclear_place_is_refused(ctl, flag):
    ctl("list", "--kubeconfig", ctl.folder / "none", *flag, code=2)


def test_explain_names_who_holds_a_lock(ctl):
    lock = {"mutexes": [{"name": "door"}]}
    jobs = [workflow(name, step("main", "echo up; sleep 600"), synchronization=lock) for name in "ab"]
    running = ctl.start("run", ctl.file(*jobs))
    running.says("| up")
    running.says("Waiting for")
    holder, waiter = "ab" if "a/main | up" in running.said() else "ba"
    assert f"The lock default/Mutex/door is held by workflow/{holder}." in ctl("explain", waiter).stdout


def test_artifacts_are_collected_at_the_end_and_when_a_job_is_replaced_or_deleted(ctl):
    def job(early, late):
        artifacts = [
            {"name": name, "path": "/tmp/x", "artifactGC": {"strategy": f"OnWorkflow{when}"}}
            for name, when in ((early, "Completion"), (late, "Deletion"))
        ]
        return ctl.file(workflow("w", step("main", "echo x >/tmp/x", outputs={"artifacts": artifacts})))

    def stored():
        return [path.stem for path in (ctl.state / "artifacts").rglob("*") if path.is_file()]

    ctl("run", job("a", "b"))
    assert stored() == ["b"]
    ctl("run", job("c", "d"))
    assert stored() == ["d"]
    ctl("delete", "w")
    assert stored() == []
    assert not list((ctl.state / "runs").iterdir())


def test_a_template_is_submitted_with_its_file(ctl):
    template = workflow("t", step("main", "echo {{workflow.parameters.x}}")) | {"kind": "WorkflowTemplate"}
    ctl("submit", "--from", "wftmpl/t", ctl.file(template), "-p", "x=given", "--wait")
    assert ctl("logs", "@latest", "--raw").stdout == "given\n"


def test_resume_supplies_outputs(ctl):
    outputs = [
        {"name": "verdict", "globalName": "verdict", "valueFrom": {"supplied": {}}},
        {"name": "note", "valueFrom": {"supplied": {}, "default": "none"}},
    ]
    choices = {"parameters": [{"name": "verdict", "value": "stay", "enum": ["go", "stay"]}]}
    ask = {"name": "ask", "suspend": {}, "inputs": choices, "outputs": {"parameters": outputs}}
    told = "{{steps.ask.outputs.parameters.verdict}} {{steps.ask.outputs.parameters.note}}"
    tell = step("tell", "echo {{inputs.parameters.told}} {{workflow.outputs.parameters.verdict}}")
    job = chain("w", ask, tell | {"inputs": {"parameters": [{"name": "told"}]}})
    job["spec"]["templates"][0]["steps"][1][0]["arguments"] = {
        "parameters": [{"name": "told", "value": told}]
    }
    running = ctl.start("run", ctl.file(job))
    running.says("the step ask is suspended")
    assert "its output verdict; give it with -p" in ctl("resume", "w", code=1).stderr
    assert "did you mean 'verdict'" in ctl("resume", "w", "-p", "verdikt=go", code=1).stderr
    assert "must be one of" in ctl("resume", "w", "-p", "verdict=maybe", code=1).stderr
    ctl("resume", "w", "-p", "verdict=go")
    assert running.wait() == 0, running.said()
    assert "tell | go none go\n" in running.said()


def test_steps_of_the_same_name_are_told_apart(ctl):
    main = {"name": "main", "steps": [[{"name": name, "template": "inner"} for name in ("a", "b")]]}
    inner = {"name": "inner", "steps": [[{"name": "work", "template": "work"}]]}
    job = workflow("w", main, inner, step("work", "exit 1", retryStrategy={"limit": 1}))
    said = ctl("run", ctl.file(job), code=1).stderr
    assert "\na.work(1): Failed" in said and "\nb.work(1): Failed" in said
    assert ".work is not retried" in said


def test_a_deadline_between_steps_is_not_blamed_on_a_step_group(ctl):
    job = chain("w", {"name": "wait", "suspend": {}}, step("two", "true"), activeDeadlineSeconds=3)
    job["spec"]["templates"][0]["steps"][0][0]["continueOn"] = {"failed": True}
    assert "Cause: main failed: Step exceeded its deadline" in ctl("run", ctl.file(job), code=1).stderr
