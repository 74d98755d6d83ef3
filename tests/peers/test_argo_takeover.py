"""Workflows that Argo's controller started finish under ours, on our CRDs and on both sets of Argo's."""

import os
from collections import Counter
from pathlib import Path

import pytest

from framework_ctl.cluster.kubernetes import connect
from testbed import peers
from testbed.argo.jobs import Jobs
from testbed.argo.pods import HOLD_PENDING, HOLD_RUNNING, Pods
from testbed.argo.programs import crds_only_argo_needs, our_controller
from testbed.control_plane import ControlPlane
from testbed.corpus.files import plain
from testbed.workflows import dag, from_file, nodes, pod, step, steps, text_of, workflow

# A gate `between` opens while no controller runs, and `after` once ours does.
TEMPLATES = [
    pod(outputs=from_file()),
    pod("pending", outputs=from_file(), metadata={"annotations": {HOLD_PENDING: "after"}}),
    pod("running", outputs=from_file(), metadata={"annotations": {HOLD_RUNNING: "after"}}),
    pod("unseen", outputs=from_file(), metadata={"annotations": {HOLD_RUNNING: "between"}}),
    pod("daemon", daemon=True),
]
MUTEX = {"mutexes": [{"name": "only"}]}
SEMAPHORE = {"semaphores": [{"configMapKeyRef": {"name": "limits", "key": "steps"}}]}


def out(name, root="steps"):
    return f"{{{{{root}.{name}.outputs.parameters.out}}}}"


def job(name, body, *more, **spec):
    return workflow(body, *more, *TEMPLATES, name=name, **spec)


def scenarios():
    """Each Workflow, the phases at which Argo leaves it, and the text that its step `last` must get."""
    for kind, phase in (("pending", "Pending"), ("running", "Running"), ("unseen", "Running")):
        uses = f"{out('a')} {out('b')} {{{{steps.b.outputs.result}}}}"
        yield (
            job(kind, steps(step("a", text="A"), step("b", kind, "B"), step("last", text=uses))),
            {"b": phase},
            "A B B",
        )

    tasks = step("each", "running", "{{item}}", withItems=["x", "y"]), step("skipped", when="a == b")
    last = step("last", text=out("each", "tasks"), depends="each && skipped")
    yield job("loop", dag(*tasks, last)), {"each(0:x)": "Running", "each(1:y)": "Running"}, '["x","y"]'

    told = {
        "testbed/outcome": '{"exit_code": {{=retries == "2" ? 0 : 1}}}',
        HOLD_RUNNING: "attempt-{{retries}}",
    }
    flaky = pod("flaky", outputs=from_file(), retryStrategy={"limit": 2}, metadata={"annotations": told})
    body = steps(step("a", "flaky", "A"), step("last", text=out("a")))
    yield job("retries", body, flaky), {"a(0)": "Failed", "a(1)": "Running"}, "A"

    body = steps(
        step("server", "daemon"), step("a", "running"), step("last", text="{{=steps.server.ip != ''}}")
    )
    yield job("daemon", body), {"server": "Running", "a": "Running"}, "true"

    body = steps(step("a", "running", "A"), step("last", text=out("a")))
    yield job("holder", body, synchronization=MUTEX), {"a": "Running"}, "A"
    yield job("waiter", body, synchronization=MUTEX), {}, "A"

    limited = TEMPLATES[2] | {"name": "limited", "synchronization": SEMAPHORE}
    body = steps(
        [step("a", "limited", "A"), step("b", "limited", "B")], step("last", text=out("a") + out("b"))
    )
    yield job("semaphore", body, limited), {"a": "Running", "b": "Pending"}, "AB"

    def borrowed(name, template, text):
        ref = {"templateRef": {"name": "library", "template": template}}
        return {key: value for key, value in step(name, text=text, **ref).items() if key != "template"}

    body = steps(borrowed("a", "running", "A"), borrowed("last", "say", out("a")))
    yield workflow(body, name="reference"), {"a": "Running"}, "A"
    yield (
        workflow(name="whole") | {"spec": {"workflowTemplateRef": {"name": "library"}}},
        {"a": "Running"},
        "A",
    )

    handler = steps(step("a", "running", "{{workflow.status}}"), step("last", text=out("a")), name="handler")
    yield job("handler", steps(step("work")), handler, onExit="handler"), {"a": "Running"}, "Succeeded"

    # Its nodes take more than 1 MiB, so Argo compresses them.
    big = step("big", text="{{=sprig.repeat(30000, 'x')}}", withSequence={"count": "20"})
    body = steps(big, step("a", "running", "A"), step("last", text=out("a")))
    yield job("compressed", body), {"a": "Running"}, "A"


def reached(wanted):
    if not wanted:
        return lambda status: status.get("phase") == "Pending"
    return lambda status: (
        wanted.items() <= {name: node["phase"] for name, node in nodes(status).items()}.items()
    )


def definitions(variant):
    if variant == "ours":
        return crds_only_argo_needs()
    source = os.environ.get("PEER_ARGO_SOURCE") or pytest.skip("PEER_ARGO_SOURCE does not name Argo's source")
    found = sorted(Path(source, "manifests/base/crds", variant).glob("argoproj.io_*.yaml"))
    assert found
    return found


@pytest.mark.timeout(400)
@pytest.mark.parametrize("variant", ["ours", "minimal", "full"])
async def test_takeover(variant):
    try:
        peers.peer_path("PEER_ARGO_CONTROLLER")
    except peers.PeerMissing as error:
        pytest.skip(str(error))
    cases = {each["metadata"]["name"]: (each, wanted, text) for each, wanted, text in scenarios()}
    with ControlPlane(definitions(variant)) as plane:
        async with connect(str(plane.kubeconfig)) as cluster:
            jobs, played = Jobs(cluster, "default"), Pods(cluster)
            await jobs.create(plain("ConfigMap", "limits", data={"steps": "1"}))
            library = job("library", steps(step("a", "running", "A"), step("last", text=out("a"))))
            await jobs.create(library | {"kind": "WorkflowTemplate"})
            played.gates["attempt-0"].set()
            async with played.kubelet:
                with peers.argo_controller(plane):
                    for name, (each, wanted, _) in cases.items():
                        await jobs.create(each)
                        if name == "holder":
                            await jobs.until(reached(wanted), name)
                    for name, (_, wanted, _) in cases.items():
                        await jobs.until(reached(wanted), name)
                assert "compressedNodes" in (await jobs.get("compressed"))["status"]
                played.gates["between"].set()
                await jobs.until_pods(lambda pods: phases_of(pods, "unseen[1].b") == ["Succeeded"])
                with our_controller(plane) as ours:
                    await jobs.finished("unseen")
                    # What waited for a lock under Argo still waits.
                    assert (await jobs.get("waiter"))["status"]["phase"] == "Pending"
                    assert not phases_of(await jobs.pods(), "semaphore[0].b")
                    for gate in ("after", "attempt-1", "attempt-2"):
                        played.gates[gate].set()
                    # And a Workflow of our own, from start to end.
                    await jobs.create(cases["loop"][0] | {"metadata": {"name": "fresh"}})
                    cases["fresh"] = cases["loop"]
                    ends = {name: await jobs.finished(name) for name in cases}
                    assert "Traceback" not in ours.output()
                left = await jobs.pods()
    assert {name: status["phase"] for name, status in ends.items()} == dict.fromkeys(cases, "Succeeded")
    assert {name: text_of(nodes(status)["last"]) for name, status in ends.items()} == {
        name: text for name, (_, _, text) in cases.items()
    }
    ran = Counter(start.annotations["workflows.argoproj.io/node-name"] for start in played.kubelet.starts)
    assert ran == Counter(
        node["name"] for end in ends.values() for node in nodes(end).values() if node["type"] == "Pod"
    )
    assert "Running" not in {each["status"]["phase"] for each in left}


def phases_of(pods, node):
    return [
        each["status"]["phase"]
        for each in pods
        if each["metadata"]["annotations"]["workflows.argoproj.io/node-name"] == node
    ]
