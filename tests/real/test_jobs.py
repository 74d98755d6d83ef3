import asyncio
import base64
import json
import random
import signal

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CONFIG_MAP, FRAMEWORK, POD, TASK_RESULT
from framework_ctl.workflows.encoding import MAX_BYTES
from testbed.frameworks import FOREVER, code, counts, framework, retries, role
from testbed.objects import eventually
from testbed.workflows import from_file, nodes, pod, step, steps, text_of, workflow


def table(text):
    return [line.split() for line in text.splitlines()]


async def test_frameworks_with_kubectl(site):
    await site.controller()
    await site.apply(framework(role("a", 2), name="short"), framework(role("a", 2, FOREVER), name="long"))
    await site.kubectl(
        "wait", "--timeout=120s", "--for=jsonpath={.status.state}=Completed", "framework/short"
    )
    await site.kubectl(
        "wait", "--timeout=120s", "--for=jsonpath={.status.state}=AttemptRunning", "framework/long"
    )
    head, long, short = table(await site.kubectl("get", "frameworks"))
    assert head[:3] == ["NAME", "STATE", "RESULT"]
    assert "MESSAGE" in await site.kubectl("get", "frameworks", "-o", "wide")
    assert (long[:2], short[:3]) == (["long", "AttemptRunning"], ["short", "Completed", "Succeeded"])

    await site.kubectl("patch", "framework/long", "--type=merge", "-p", '{"spec": {"executionType": "Stop"}}')
    assert code(await site.finished(framework(name="long"))) == -210
    assert await site.list(POD) == await site.list(CONFIG_MAP) == []

    await site.apply(framework(role("a", 1, FOREVER), name="doomed"))
    await site.until(lambda: "doomed-a-0" in site.started)
    await site.kubectl("delete", "frameworks", "--all")
    await site.emptied(FRAMEWORK, POD, CONFIG_MAP)
    assert len(site.started) == len(set(site.started))


async def test_workflows_with_kubectl(site):
    await site.controller()
    text = 'a "b"\né'
    main = steps(step("a", "give", text), step("b", text="{{steps.a.outputs.parameters.out}}"))
    passing = workflow(main, pod("give", outputs=from_file()), name="passing")
    endless = workflow(pod("main", FOREVER), name="endless", onExit="say")
    await site.apply(passing, endless)
    await site.kubectl("wait", "--timeout=120s", "--for=condition=Completed", "workflow/passing")
    assert text_of(nodes(await site.finished(passing))["b"]) == text
    await site.until(lambda: "endless" in site.started)
    rows = [row[:2] for row in table(await site.kubectl("get", "wf"))]
    assert rows == [["NAME", "STATUS"], ["endless", "Running"], ["passing", "Succeeded"]]

    await site.kubectl("patch", "wf/endless", "--type=merge", "-p", '{"spec": {"shutdown": "Stop"}}')
    status = await site.finished(endless)
    assert (status["phase"], nodes(status)["endless.onExit"]["phase"]) == ("Failed", "Succeeded")

    await site.apply(workflow(pod("main", FOREVER), name="doomed"))
    await site.until(lambda: "doomed" in site.started)
    await site.kubectl("delete", "wf", "--all")
    await site.emptied(POD, TASK_RESULT)
    assert len(site.started) == len(set(site.started)) == 5


@pytest.mark.parametrize("job", [framework(), workflow(pod())], ids=["Framework", "Workflow"])
async def test_a_one_task_job_takes_at_most_five_status_writes(site, job):
    """A status that nothing waits for is written after a while all the same, so a stall adds a write."""
    await site.controller()

    def writes():
        return site.plane.request_count(resource=job["kind"].lower() + "s", verb="PUT|PATCH")

    costs = []
    for index in range(3):
        before = writes()
        await site.run(job | {"metadata": {"name": f"job{index}"}})
        costs.append(writes() - before)
    assert 2 <= min(costs) <= 5


async def test_a_malformed_object_stops_no_other(site):
    bad_spec = workflow(pod(), name="bad-spec", parallelism="many")
    bad_status = workflow(pod(), name="bad-status") | {"status": {"nodes": {"a": 1}}}
    twins = framework(role("a"), role("a"), name="twins")
    bad_pod = framework(role("a", pod={"spec": {"containers": 3}}), name="bad-pod")
    for job in (bad_spec, bad_status, twins, bad_pod):
        await site.submit(job)
    await site.controller()
    assert code(await site.run(framework())) == 0
    assert (await site.run(workflow(pod())))["phase"] == "Succeeded"
    assert "spec.parallelism" in (await site.finished(bad_spec))["message"]
    assert "status.nodes.a" in (await site.finished(bad_status))["message"]
    assert "containers: expected a list of mappings" in json.dumps(await site.finished(bad_pod))

    async def explained():
        return "two task roles are named 'a'" in await site.kubectl("describe", "framework/twins")

    await eventually(explained)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
async def test_a_clean_shutdown_leaves_jobs_running(site, number):
    first = await site.controller()
    job = await site.submit(framework(role("a", 3, FOREVER)))
    await site.until(lambda: len(site.started) == 3)
    first.send_signal(number)
    assert await asyncio.to_thread(first.wait, 60) == 0
    assert first.output().endswith("controller stopped\n")
    await site.controller()
    await site.kubectl(
        "wait", "--timeout=120s", "--for=jsonpath={.status.state}=AttemptRunning", "framework/job"
    )
    assert (counts((await site.get(job))["status"]), len(site.started)) == ((0, 0), 3)


async def test_jobs_that_retry_for_ever_starve_no_other(site):
    """There are more of them than workers."""
    await site.controller(workerNumber=1)
    failing = {"exit_code": 1}
    await site.submit(framework(role("a", 1, failing, retryPolicy=retries(-1)), name="task"))
    await site.submit(framework(role("a", 1, failing), name="whole", retryPolicy=retries(-1)))
    await site.submit(workflow(pod("main", failing, retryStrategy={"retryPolicy": "Always"}), name="step"))
    await site.until(
        lambda: all(
            sum(name.startswith(job) for name in site.started) > 2 for job in ("task", "whole", "step")
        )
    )
    small = [await site.submit(job) for job in (framework(), workflow(pod()))]
    before = len(site.started)
    for job in small:
        await site.finished(job)
    assert max(site.started.index(name) for name in ("job-a-0", "wf")) - before < 50


@pytest.mark.parametrize("kind", ["Framework", "Workflow"])
async def test_a_very_large_job_starves_no_other(site, kind):
    """Requests are the scarce thing."""
    size, pending = 5000, {"pending_seconds": 1e9}
    if kind == "Framework":
        large, small = framework(role("a", size, pending), name="large"), framework()
    else:
        loop = steps(step("a", "wait", withSequence={"count": size}))
        large, small = workflow(loop, pod("wait", pending), name="large"), workflow(pod())
    controller = await site.controller("--no-leader-elect", kubeClientQps=40, kubeClientBurst=1)
    await site.submit(large)
    await eventually(lambda: site.list(POD), 120)
    await site.run(small)
    controller.stop()
    assert 0 < len(await site.list(POD)) < size / 2


def noise(size):
    return base64.b64encode(random.Random(size).randbytes(size * 3 // 4)).decode()


async def test_what_the_server_cannot_store_is_refused_clearly(site):
    await site.controller()
    with pytest.raises(ApiError, match="too large") as refusal:
        await site.submit(framework(description=noise(1600 * 1024), name="huge"))
    assert not refusal.value.transient

    # Each of these fits, and would not with its status.
    items = [noise(20_000 + index) for index in range(45)]
    wide = await site.submit(workflow(steps(step("a", text="{{item}}", withItems=items)), name="wide"))
    full = await site.submit(framework(role("a", 2000), description=noise(1536 * 1024 - 3000), name="full"))
    assert code(await site.run(framework())) == 0
    status = await site.finished(wide)
    assert status["phase"] == "Error"
    assert f"outgrew {MAX_BYTES} bytes" in status["message"]

    async def explained():
        return "too large" in await site.kubectl("get", "events", "--field-selector=involvedObject.name=full")

    await eventually(explained, 20)
    assert code(await site.finished(full)) == -260
    assert not any(name.startswith(full["metadata"]["name"]) for name in site.started)
