"""`framework` steps through the real command, executor and sandbox."""

import re
import shutil
import subprocess

import pytest

from tests.cli.commands import ROOT, role, shell, step, workflow


def gang(*roles, options=None, **fields):
    return {"name": "train", "framework": {"taskRoles": list(roles)} | (options or {})} | fields


def pipeline(*templates, **passed):
    """`passed` gives the arguments of steps, by name."""
    groups = [
        [{"name": t["name"], "template": t["name"], "arguments": passed.get(t["name"])}] for t in templates
    ]
    return workflow("wf", {"name": "main", "steps": groups}, *templates)


def test_every_task_gets_the_inputs_and_only_the_named_one_reports(ctl):
    data = {"artifacts": [{"name": "data", "path": "/tmp/data"}]}
    script = 'echo "$(cat /tmp/data) in $FC_TASKROLE_NAME $FC_TASK_INDEX"'
    # Only the named task has the files, and the other ends after it.
    writes = (
        "; if [ $FC_TASK_INDEX = 1 ]; then echo 0.5 > /tmp/loss; echo weights > /tmp/model; else sleep 1; fi"
    )
    model = {"artifacts": [{"name": "model", "path": "/tmp/model"}]}
    train = gang(
        role("ps", script),
        role("worker", script + writes, 2),
        options={"outputsFrom": {"role": "worker", "index": 1}},
        inputs=data,
        outputs=model | {"parameters": [{"name": "loss", "valueFrom": {"path": "/tmp/loss"}}]},
    )
    use = step("use", 'echo "{{inputs.parameters.text}}, $(cat /tmp/model)"')
    use["inputs"] = model | {"parameters": [{"name": "text"}]}
    text = "{{steps.train.outputs.result}}, {{steps.train.outputs.parameters.loss}}"
    job = pipeline(
        step("make", "echo rows > /tmp/data", outputs=data),
        train,
        use,
        train={"artifacts": [{"name": "data", "from": "{{steps.make.outputs.artifacts.data}}"}]},
        use={
            "parameters": [{"name": "text", "value": text}],
            "artifacts": [{"name": "model", "from": "{{steps.train.outputs.artifacts.model}}"}],
        },
    )
    said = ctl("run", ctl.file(job)).stdout
    assert "train.ps-0 | rows in ps 0" in said
    assert "use | rows in worker 1, 0.5, weights" in said
    assert sorted(ctl("logs", "wf", "worker", "--raw").stdout.splitlines()) == [
        f"rows in worker {n}" for n in "01"
    ]
    assert len(ctl("logs", "wf", "train").stdout.splitlines()) == 3


def test_a_failure_names_its_task_and_shows_its_output(ctl):
    job = pipeline(gang(role("worker", "[ $FC_TASK_INDEX = 0 ] && sleep 600; echo one; echo two; exit 3", 2)))
    said = ctl("run", ctl.file(job), code=1).stderr
    assert "Cause: train failed: worker-1: main: Error (exit code 3): two\n  | one\n  | two" in said


def test_a_run_that_was_killed_goes_on(ctl):
    script = "echo up; [ $FC_TASK_ATTEMPT_ID = 1 ] || sleep 600"
    running = ctl.start("run", ctl.file(pipeline(gang(role("worker", script, 2)))))
    running.says("| up", 2)
    running.says("train: Running")
    assert re.search(r"train.*Running.*0/2 done; tasks: ", ctl("get", "wf").stdout)
    running.kill()
    running.wait()
    assert ctl("retry", "wf").stdout.count("| up") == 2


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"options": {"taskRole": []}}, "framework.taskRole: unknown field; did you mean 'taskRoles'?"),
        ({"options": {"suspend": True}}, "suspend can't be used in a step"),
        ({"options": {"taskRoles": "{{workflow.name}}"}}, "taskRoles: expected a list"),
        ({"options": {"taskRoles": []}}, "needs a role with a taskNumber of at least 1"),
        ({"options": {"outputsFrom": {"role": "workers"}}}, "no role 'workers'; did you mean 'worker'?"),
        ({"options": {"outputsFrom": {"index": 2}}}, "there is no task 2: role 'worker' has 2 task(s)"),
        ({"options": {"outputsFrom": {"container": "x"}}}, "role 'worker' has no container 'x'"),
        ({"options": {"description": "{{inputs.parameters.x}}"}}, "unknown variable {{inputs.parameters.x}}"),
        (
            {"options": {"taskRoles": [role("a", "") | {"task": {"pod": {"spek": {}}}}]}},
            "did you mean 'spec'?",
        ),
        ({"sidecars": [shell("", name="x")]}, "sidecars: can't be used in a framework template"),
        ({"daemon": True}, "daemon: can't be used in a framework template"),
        ({"container": shell("")}, "has container and framework, but needs exactly one"),
        ({"framework": None, "plugin": {"framework": {"torh": {}}}}, "plugin.framework.torh: unknown field"),
        ({"framework": None, "plugin": {"framework": 3}}, "plugin.framework: expected a mapping"),
        ({"framework": None, "plugin": {"other": {}}}, "plugin templates are not supported"),
    ],
)
def test_lint_names_the_cause(ctl, change, words):
    done = ctl("lint", ctl.file(pipeline(gang(role("worker", "", 2), **change))), code=2)
    assert words in done.stdout + done.stderr


def test_lint_leaves_tags_to_the_run(ctl):
    tag = "{{workflow.priority}}"
    worker = role(tag, "", tag)
    worker["task"]["pod"]["spec"]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": tag}}
    backoff = {"backoff": {"delaySec": 5, "maxDelaySec": tag}}
    ctl("lint", ctl.file(pipeline(gang(worker, options={"retryPolicy": backoff}))))
    options = {"outputsFrom": {"index": 3}, "torch": {"roles": [tag]}}
    ctl("lint", ctl.file(pipeline(gang(role("worker", "", tag), options=options))))
    ctl("lint", ROOT / "examples/training/workflow.yaml")


def test_the_training_example_outlives_a_workers_crash(ctl):
    python = shutil.which("python3")
    if not python or subprocess.run([python, "-c", "import torch"], capture_output=True).returncode:
        pytest.skip("the python3 on PATH has no PyTorch")
    said = ctl("run", ROOT / "examples/training/workflow.yaml").stdout
    assert said.count("rank 1 is pretending to crash in epoch 7") == 1
    starts = sorted(re.findall(r"\| rank (\d) of 2 starts after epoch (\d+)", said))
    assert starts == [("0", "0"), ("0", "6"), ("1", "0"), ("1", "6")]
    assert re.findall(r"\| epoch (\d+): loss", said) == [str(epoch) for epoch in range(1, 13)]
    assert float(re.search(r"test accuracy ([\d.]+)", said)[1]) > 0.9
    [node] = [each for each in ctl.get("training")["status"]["nodes"].values() if each["type"] == "Plugin"]
    assert node["progress"] == "12/12"
