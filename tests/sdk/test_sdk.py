import asyncio
import math
import re
from itertools import count

import pytest
from hera import workflows as hera

from framework_ctl import sdk
from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.framework import Framework
from framework_ctl.api.workflow import Workflow
from framework_ctl.api.workflow_spec import Parameter, Template, WorkflowSpec
from framework_ctl.sdk import Stub
from tests.cli.commands import ROOT, framework, role, step, workflow

NIGHTLY = ROOT / "examples/nightly.yaml"


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("FRAMEWORK_CTL_STATE_DIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def test_a_loaded_job_runs_and_gives_its_outputs():
    lines = []
    result = sdk.run(sdk.load(NIGHTLY, Workflow), on_output=lambda *line: lines.append(line)).check()
    assert result.outputs == {"accuracy": "0.93"}
    assert result.step("fetch").outputs == {"result": "1000"}
    assert ("train", "training on 1000 rows") in lines


async def test_a_model_keeps_what_was_added_in_place_even_inside_a_running_loop():
    job = Workflow(metadata=ObjectMeta(name="built"), spec=WorkflowSpec(entrypoint="say"))
    script = {"image": "busybox", "command": ["sh"], "source": "echo '{{workflow.parameters.words}}'"}
    job.spec.templates.append(Template(name="say", script=script))
    job.spec.arguments.parameters.append(Parameter(name="words", value="none"))
    lines = []
    sdk.run(job, parameters={"words": ["a", 1]}, on_output=lambda _, line: lines.append(line)).check()
    assert lines == ['["a",1]']


@hera.script(command=["python3"])
def numbers():
    print([1, 2, 3])


@hera.script(
    command=["python3"],
    outputs=hera.Parameter(name="square", value_from=hera.models.ValueFrom(path="/tmp/out")),
)
def square(n: int):
    with open("/tmp/out", "w") as file:
        file.write(str(n * n))


def test_a_hera_workflow_runs():
    with hera.Workflow(generate_name="hera-", entrypoint="main") as built, hera.DAG(name="main"):
        first = numbers()
        first >> square(with_param=first.result)
    result = sdk.run(built).check()
    assert [each.outputs["square"] for each in result.steps if each.name.startswith("square(")] == [
        "1",
        "4",
        "9",
    ]


def test_a_failure_names_its_cause():
    result = sdk.run(framework("broken", role("worker", "echo disk on fire; exit 3")))
    with pytest.raises(sdk.JobFailed, match=r"(?s)worker-0 failed.*disk on fire"):
        result.check()


def test_a_run_that_takes_too_long_is_ended():
    with pytest.raises(TimeoutError):
        sdk.run(workflow("slow", step("main", "sleep 600")), timeout=1)


def test_a_submitted_job_outlasts_a_wait_and_can_be_stopped():
    job = sdk.submit(workflow("slow", step("main", "sleep 100")))
    try:
        with pytest.raises(TimeoutError):
            job.wait(0.2)
    finally:
        job.stop()
    assert job.wait(120).phase == "Stopped"


async def test_a_job_is_submitted_to_a_cluster_and_awaited(kubeconfig, kube, namespace):
    from framework_ctl.api.config import Config
    from framework_ctl.controller.kinds import all_kinds
    from framework_ctl.controller.loop import Controller
    from framework_ctl.local.tasks import alongside
    from testbed.kubelet import Kubelet
    from testbed.stand_in_executor import report
    from testbed.workflows import from_file, pod
    from testbed.workflows import workflow as stubbed

    config = Config()
    say = pod("main", outputs=from_file())
    source = stubbed(say, arguments={"parameters": [{"name": "text", "value": "no"}]})
    async with (
        Kubelet(kube, namespace=namespace, before_end=lambda *ending: report(kube, *ending)),
        alongside(Controller(kube, all_kinds(config), config, namespace=namespace).run()),
    ):
        cluster = sdk.Kubernetes(kubeconfig=kubeconfig)
        job = await asyncio.to_thread(sdk.submit, source, cluster=cluster, parameters={"text": "hello"})
        result = await asyncio.to_thread(job.wait, 120)
    assert (result.namespace, result.check().outputs["out"]) == (namespace, "hello")


def test_a_framework_is_simulated_by_role():
    job = sdk.load(ROOT / "examples/framework.yaml", Framework)
    workers = [Stub(exit_code=1), Stub(seconds=600)]
    result = sdk.simulate(job, stubs={"server": Stub(seconds=700), "worker": workers}).check()
    assert [result.step(f"worker-{index}").retries for index in range(3)] == [1, 1, 1]


def test_a_job_that_is_deleted_as_it_ends_has_a_result():
    job = workflow("brief", step("main", "true"), ttlStrategy={"secondsAfterCompletion": 0})
    assert sdk.simulate(job, stubs={"main": Stub()}).succeeded


@pytest.mark.parametrize(
    ("stubs", "error", "words"),
    [
        ({"fecth": Stub()}, sdk.BadInput, "no stub for 'fetch'.*did you mean 'fecth'"),
        ({"fetch": Stub(), "train": Stub()}, sdk.BadInput, "gives no output parameter 'accuracy'"),
        ({"fetch": Stub(parameters={"x": "1"})}, sdk.BadInput, "has no output parameter 'x'"),
        ({"fetch": Stub(5)}, sdk.BadInput, "strings"),
        ({"fetch": lambda call: 1 / 0}, ZeroDivisionError, "division"),
        ({"fetch": Stub(seconds=math.inf)}, TimeoutError, "still Running after 604800"),
    ],
)
def test_a_mistake_in_the_stubs_is_raised(stubs, error, words):
    with pytest.raises(error, match=words):
        sdk.simulate(NIGHTLY, stubs=stubs)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sdk.run(NIGHTLY, parameters={"nope": 1}), "no parameter 'nope'"),
        (lambda: sdk.run(NIGHTLY, ROOT / "examples/pipeline.yaml"), "2 jobs"),
        (lambda: sdk.run(workflow("a", step("main", "true", retrys=1))), "unknown field"),
        (lambda: sdk.run(7), "not a path"),
        (lambda: sdk.load(NIGHTLY, Framework), "0 objects"),
        (lambda: sdk.submit(NIGHTLY, cluster=sdk.Kubernetes(), runtime="host"), "for this machine"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(sdk.BadInput, match=words):
        call()


@pytest.mark.parametrize(
    "code", re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/python.md").read_text()), ids=count()
)
def test_the_manuals_examples_run(code, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(code, {})


def test_a_stub_resumes_a_suspended_step():
    answer = {"name": "answer", "globalName": "answer", "valueFrom": {"supplied": {}}}
    gate = {"name": "gate", "suspend": {}, "outputs": {"parameters": [answer]}}
    calls = [{"name": name, "template": "gate"} for name in ("soon", "late")]
    job = workflow("w", {"name": "main", "steps": [calls]}, gate)

    def user(call):
        return Stub(parameters={"answer": call.name}, seconds={"soon": 60, "late": 7200}[call.name])

    result = sdk.simulate(job, stubs={"gate": user}).check()
    assert result.step("soon").outputs == {"answer": "soon"} and result.step("soon").seconds < 120
    assert result.outputs == {"answer": "late"} and result.seconds >= 7200
    with pytest.raises(sdk.BadInput, match="needs a value for its output answer"):
        sdk.simulate(job, stubs={"gate": Stub()})
    with pytest.raises(sdk.BadInput, match="only parameters and seconds"):
        sdk.simulate(job, stubs={"gate": Stub(exit_code=1)})
    with pytest.raises(TimeoutError, match=r"the step \w+ is suspended"):
        sdk.simulate(job, stubs={})
