"""The real `argo` command, and the writes of Kubeflow Pipelines and Metaflow, against our controller."""

import asyncio
import json
import ssl
import threading
from contextlib import asynccontextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import POD, WORKFLOW
from framework_ctl.cluster.kubernetes import connect
from states import workflow as machines
from states.lifecycle import Actor
from testbed import peers
from testbed.argo import programs
from testbed.argo.jobs import Jobs
from testbed.argo.pods import HOLD_RUNNING, Pods
from testbed.control_plane import ControlPlane
from testbed.workflows import dag, from_file, nodes, phases, pod, step, steps, text_of, workflow

ONCE = [{"exit_code": 1}, {}]
FOR_EVER = {"seconds": 10_000}


@pytest.fixture(scope="module")
def plane():
    try:
        peers.peer_path("PEER_ARGO_CLI")
    except peers.PeerMissing as error:
        pytest.skip(str(error))
    with ControlPlane() as plane, programs.our_controller(plane):
        yield plane


@pytest.fixture
async def jobs(plane):
    namespace = plane.create_namespace()
    kubeconfig = plane.write_kubeconfig(namespace=namespace)
    async with connect(str(kubeconfig)) as cluster:
        jobs = Jobs(cluster, namespace)
        jobs.argo = partial(programs.argo, kubeconfig)
        jobs.played = Pods(cluster, namespace=namespace)
        async with jobs.played.kubelet:
            yield jobs


def started(jobs):
    listed = (start.annotations["workflows.argoproj.io/node-name"] for start in jobs.played.kubelet.starts)
    return sorted(name.rpartition(".")[2] for name in listed)


def showing(name, phase):
    return lambda status: nodes(status).get(name, {}).get("phase") == phase


def client_edges(machine):
    return {
        (source, edge.dest) for edge in machine.edges if edge.actor == Actor.CLIENT for source in edge.sources
    }


@asynccontextmanager
async def rewriting(jobs):
    """Around a client's write to a Workflow at rest. Each phase that it changes must be a declared edge."""
    before = await jobs.get()
    yield
    old = before["status"]
    async with asyncio.timeout(60):
        async for _, after in jobs.cluster.watch(
            WORKFLOW, jobs.namespace, "", before["metadata"]["resourceVersion"]
        ):
            new = after.get("status", {})
            kept = old["nodes"].keys() & new.get("nodes", {}).keys()
            moves = {(old["nodes"][key]["phase"], new["nodes"][key]["phase"]) for key in kept}
            moves = {move for move in moves if move[0] != move[1]}
            whole = {(old["phase"], new.get("phase") or "New")} - {(old["phase"], old["phase"])}
            if new and (moves or whole):
                break
    assert moves <= client_edges(machines.GROUP)
    assert whole <= client_edges(machines.WORKFLOW)


async def test_submit_watch_list_get_and_delete(jobs):
    text = "{{workflow.parameters.word}}"
    job = workflow(
        steps(step("first", text=text), step("each", withItems=[1, 2]), step("never", when="a == b")),
        arguments={"parameters": [{"name": "word", "value": "old"}]},
    )
    await jobs.argo("submit", "-", "-p", "word=new", "--labels", "team=a", stdin=json.dumps(job))
    assert "Succeeded" in await jobs.argo("watch", "wf")
    assert text_of(nodes(await jobs.finished())["first"]) == "new"
    await jobs.argo("submit", "-", stdin=json.dumps(workflow(pod("main", FOR_EVER), name="other")))
    await jobs.until(showing("other", "Running"), "other")
    assert (await jobs.argo("list", "--running", "-o", "name")).split() == ["other"]
    assert (await jobs.argo("list", "--completed", "-o", "name")).split() == ["wf"]
    assert (await jobs.argo("list", "--status", "Succeeded", "-l", "team=a", "-o", "name")).split() == ["wf"]
    tree = await jobs.argo("get", "wf")
    own = [each["metadata"]["name"] for each in await jobs.pods() if each["metadata"]["name"] != "other"]
    assert len(own) == 3
    # It works the pods' names out for itself.
    for expected in (*own, "each(1:2)", "when 'a == b' evaluated false", "3/3"):
        assert expected in tree
    await jobs.argo("delete", "--all")
    await jobs.until_pods(lambda pods: not pods)
    with pytest.raises(ApiError, match="not found"):
        await jobs.get("other")


async def test_submit_from_a_template_and_wait(jobs):
    await jobs.create(workflow(pod("main"), name="base") | {"kind": "WorkflowTemplate"})
    await jobs.argo("submit", "--from", "workflowtemplate/base", "--name", "wf", "--wait")
    assert (await jobs.get())["status"]["phase"] == "Succeeded"
    with pytest.raises(programs.ArgoFailed):
        await jobs.argo("submit", "--from", "workflowtemplate/base", "--entrypoint", "fail", "--wait")
    assert len(started(jobs)) == 2


class Logs(BaseHTTPRequestHandler):
    """A kubelet's log endpoint. Each container says who it is."""

    def do_GET(self):
        _, _, _, name, container = self.path.partition("?")[0].split("/")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"2020-01-01T00:00:00Z I am {container} of {name}\n".encode())


async def test_logs(jobs, plane):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(plane.certificate, plane.certificate.with_suffix(".key"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Logs) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
        }
        plane.request("POST", "/api/v1/nodes", {"metadata": {"name": "stand-in"}, "status": status})
        await jobs.create(workflow(steps(step("a"), step("b"))))
        await jobs.finished()
        shown = await jobs.argo("logs", "wf", "--no-color")
        server.shutdown()
    names = [each["metadata"]["name"] for each in await jobs.pods()]
    assert len(names) == 2
    assert sorted(shown.splitlines()) == [f"{name}: I am main of {name}" for name in sorted(names)]


@pytest.mark.parametrize(("verb", "ran"), [("stop", ["long", "onExit"]), ("terminate", ["long"])])
async def test_shutdown(jobs, verb, ran):
    await jobs.create(
        workflow(steps(step("long", "long"), step("next")), pod("long", FOR_EVER), onExit="say")
    )
    await jobs.until(showing("long", "Running"))
    await jobs.argo(verb, "wf")
    status = await jobs.finished()
    assert (status["phase"], status["message"]) == ("Failed", f"Stopped with strategy '{verb.title()}'")
    assert started(jobs) == ran
    assert all(each["status"]["phase"] != "Running" for each in await jobs.pods())


def held():
    return pod("held", metadata={"annotations": {HOLD_RUNNING: "gate"}})


async def test_suspend_and_resume(jobs):
    await jobs.create(workflow(steps(step("a", "held"), step("b")), held()))
    await jobs.until(showing("a", "Running"))
    await jobs.argo("suspend", "wf")
    jobs.played.gates["gate"].set()
    await jobs.until(showing("a", "Succeeded"))
    assert "Running (Suspended)" in await jobs.argo("list")
    assert started(jobs) == ["a"]
    await jobs.argo("resume", "wf")
    assert (await jobs.finished())["phase"] == "Succeeded"
    assert started(jobs) == ["a", "b"]


async def ask(jobs):
    answer = {"name": "answer", "valueFrom": {"supplied": {}, "default": "unsaid"}}
    question = {"name": "ask", "suspend": {}, "outputs": {"parameters": [answer]}}
    use = step("use", text="{{steps.ask.outputs.parameters.answer}}")
    await jobs.create(workflow(steps(step("ask", "ask"), use), question))
    await jobs.until(showing("ask", "Running"))


ASK = "--node-field-selector=displayName=ask"


@pytest.mark.parametrize("answer", ["unsaid", "yes"])
async def test_resume_a_suspend_step(jobs, answer):
    await ask(jobs)
    if answer != "unsaid":
        await jobs.argo("node", "set", "wf", ASK, f"--output-parameter=answer={answer}")
    async with rewriting(jobs):
        await jobs.argo("resume", "wf")
    assert text_of(nodes(await jobs.finished())["use"]) == answer


@pytest.mark.parametrize(
    ("command", "phase"),
    [
        (["stop", "wf", "--message=no"], "Failed"),
        (["node", "set", "wf", "--phase=Failed", "--message=no"], "Failed"),
        (["node", "set", "wf", "--phase=Error", "--message=no"], "Error"),
    ],
)
async def test_decline_a_suspend_step(jobs, command, phase):
    await ask(jobs)
    async with rewriting(jobs):
        await jobs.argo(*command, ASK)
    status = await jobs.finished()
    assert (status["phase"], nodes(status)["ask"]["phase"], nodes(status)["ask"]["message"]) == (
        "Failed",
        phase,
        "no",
    )
    assert started(jobs) == []


def failing_once(shape, **spec):
    """`a` succeeds, `b` fails the first time that its pod's name is used, and `c` uses both."""
    root = "tasks" if shape == "dag" else "steps"
    uses = f"{{{{{root}.a.outputs.parameters.out}}}} {{{{{root}.b.outputs.parameters.out}}}}"
    a, b, c = step("a", "say", "A"), step("b", "once", "B"), step("c", "say", uses)
    body = dag(a, b | {"depends": "a"}, c | {"depends": "b"}) if shape == "dag" else steps(a, b, c)
    return workflow(body, pod(outputs=from_file()), pod("once", ONCE, outputs=from_file()), **spec)


@pytest.mark.parametrize("shape", ["dag", "steps"])
async def test_retry(jobs, shape):
    await jobs.create(failing_once(shape, onExit="say"))
    assert (await jobs.finished())["phase"] == "Failed"
    async with rewriting(jobs):
        await jobs.argo("retry", "wf")
    status = await jobs.finished()
    assert (status["phase"], text_of(nodes(status)["c"])) == ("Succeeded", "A B")
    assert started(jobs) == ["a", "b", "b", "c", "onExit", "onExit"]
    assert (await jobs.argo("list", "--status", "Succeeded", "-o", "name")).split() == ["wf"]


async def test_retry_a_loop_with_retries_in_a_nested_template(jobs):
    outcome = '[{"exit_code": {{inputs.parameters.text}}}, {}]'
    inner = dag(step("each", "flaky", "{{item}}", withItems=[0, 1]), name="inner")
    flaky = pod("flaky", outcome, retryStrategy={"limit": 1})
    await jobs.create(workflow(steps(step("in", "inner"), step("last")), inner, flaky))
    assert (await jobs.finished())["phase"] == "Failed"
    async with rewriting(jobs):
        await jobs.argo("retry", "wf")
    assert (await jobs.finished())["phase"] == "Succeeded"
    assert started(jobs) == ["each(0:0)(0)", "each(1:1)(0)", "each(1:1)(0)", "each(1:1)(1)", "last"]


async def test_retry_a_step_that_succeeded(jobs):
    await jobs.create(workflow(steps(step("a"), step("b"), step("c"))))
    await jobs.finished()
    async with rewriting(jobs):
        await jobs.argo("retry", "wf", "--restart-successful", "--node-field-selector=displayName=b")
    assert (await jobs.finished())["phase"] == "Succeeded"
    assert started(jobs) == ["a", "b", "b", "c", "c"]


async def test_retry_after_terminate(jobs):
    await jobs.create(workflow(dag(step("a", "long"), step("b", depends="a")), pod("long", [FOR_EVER, {}])))
    await jobs.until(showing("a", "Running"))
    await jobs.argo("terminate", "wf")
    await jobs.finished()
    async with rewriting(jobs):
        await jobs.argo("retry", "wf")
    assert phases(await jobs.finished()) == {"a": "Succeeded", "b": "Succeeded"}


@pytest.mark.parametrize("shape", ["dag", "steps"])
@pytest.mark.parametrize(("flags", "ran"), [([], ["a", "b", "c"]), (["--memoized"], ["b", "c"])])
async def test_resubmit(jobs, shape, flags, ran):
    await jobs.create(failing_once(shape))
    await jobs.finished()
    jobs.played.kubelet.starts.clear()
    jobs.played.kubelet.script = lambda pod, _, script=jobs.played.kubelet.script: script(pod, 1)
    name = (await jobs.argo("resubmit", "wf", "-o", "name", *flags)).strip()
    status = await jobs.finished(name)
    assert (status["phase"], text_of(nodes(status)["c"])) == ("Succeeded", "A B")
    assert started(jobs) == ran
    assert "Succeeded" in await jobs.argo("get", name)


def as_kubeflow_retries(job):
    """Failed DAG nodes run again; what else did not succeed goes."""
    kept = {}
    for key, node in job["status"]["nodes"].items():
        if node["phase"] in ("Failed", "Error") and node["type"] == "DAG":
            kept[key] = node | {"phase": "Running", "message": "", "finishedAt": None}
        elif node["phase"] in ("Succeeded", "Skipped"):
            kept[key] = dict(node)
    for node in kept.values():
        node["children"] = [each for each in node.get("children", ()) if each in kept]
    labels = job["metadata"]["labels"] | {"workflows.argoproj.io/phase": "Running"}
    del labels["workflows.argoproj.io/completed"]
    spec = {key: value for key, value in job["spec"].items() if (key, value) != ("activeDeadlineSeconds", 0)}
    status = job["status"] | {"phase": "Running", "message": "", "finishedAt": None, "nodes": kept}
    return job | {"metadata": job["metadata"] | {"labels": labels}, "spec": spec, "status": status}


async def delete_failed_pods(jobs):
    for each in await jobs.pods():
        if each["status"]["phase"] == "Failed":
            await jobs.cluster.delete(
                POD, jobs.namespace, each["metadata"]["name"], uid=each["metadata"]["uid"]
            )


@pytest.mark.parametrize("deleted", [False, True])
async def test_kubeflow_retries(jobs, deleted):
    await jobs.create(failing_once("dag"))
    await jobs.finished()
    await delete_failed_pods(jobs)
    again = as_kubeflow_retries(await jobs.get())
    if deleted:
        await jobs.argo("delete", "wf")
        await jobs.create(
            again | {"metadata": {key: again["metadata"][key] for key in ("name", "labels", "annotations")}}
        )
    else:
        async with rewriting(jobs):
            await jobs.cluster.update(WORKFLOW, again)
    status = await jobs.finished()
    assert (status["phase"], text_of(nodes(status)["c"])) == ("Succeeded", "A B")
    assert started(jobs) == ["a", "b", "b", "c"]


async def test_kubeflow_labels_terminates_and_retries(jobs):
    await jobs.create(workflow(dag(step("a", "long"), step("b", depends="a")), pod("long", [FOR_EVER, {}])))
    await jobs.until(showing("a", "Running"))
    await jobs.cluster.patch(
        WORKFLOW, jobs.namespace, "wf", {"metadata": {"labels": {"pipeline/runid": "7"}}}
    )
    await jobs.patch({"activeDeadlineSeconds": 0})
    assert (await jobs.finished())["phase"] == "Failed"
    assert (await jobs.get())["metadata"]["labels"]["pipeline/runid"] == "7"
    await delete_failed_pods(jobs)
    async with rewriting(jobs):
        await jobs.cluster.update(WORKFLOW, as_kubeflow_retries(await jobs.get()))
    assert phases(await jobs.finished()) == {"a": "Succeeded", "b": "Succeeded"}


async def test_metaflow_suspends_resumes_and_terminates(jobs):
    async def resend(**fields):
        """It sends the whole spec back as a merge patch, and indexes `finishedAt` first."""
        job = await jobs.get()
        assert job["status"]["finishedAt"] is None
        await jobs.patch(job["spec"] | fields)

    body = dag(step("a", "held"), step("b", "long", depends="a"))
    await jobs.create(
        workflow(body, held(), pod("long", FOR_EVER), name="flow") | {"kind": "WorkflowTemplate"}
    )
    await jobs.create(workflow() | {"spec": {"workflowTemplateRef": {"name": "flow"}}})
    await jobs.until(showing("a", "Running"))
    await resend(suspend=True)
    jobs.played.gates["gate"].set()
    assert "b" not in nodes((await jobs.until(showing("a", "Succeeded")))["status"])
    await resend(suspend=False)
    await jobs.until(showing("b", "Running"))
    await resend(shutdown="Terminate")
    assert phases(await jobs.finished()) == {"a": "Succeeded", "b": "Failed"}
