import asyncio
import subprocess
import sys

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import EVENT, WORKFLOW
from framework_ctl.controller.monitoring.custom import IDLE_SECONDS, CustomMetrics
from framework_ctl.controller.monitoring.metrics import Metrics
from framework_ctl.controller.monitoring.server import stalls
from framework_ctl.nodes.plan import Sample
from testbed import metrics
from testbed.frameworks import framework, retries, role
from testbed.workflows import pod, workflow
from testbed.world import in_world


def reader(registry):
    return lambda name, **labels: metrics.Metrics(generate_latest(registry).decode()).total(name, **labels)


@in_world
async def test_a_framework_is_counted(world):
    read = reader(Metrics(world.controller).registry)
    tasks = role(outcome=[{"exit_code": 1, "seconds": 20}, {"seconds": 20}], retryPolicy=retries(1))
    await world.run(framework(tasks, completedRetainSec=50))
    assert read("framework_ctl_transitions_total", machine="node", dest="AttemptRunning") == 2
    assert read("framework_ctl_retries_total", of="task") == read("framework_ctl_retries_total") == 1
    running = read("framework_ctl_state_seconds_sum", machine="node", source="AttemptRunning")
    assert running == pytest.approx(40, abs=2)
    assert read("framework_ctl_jobs", kind="Framework", finished="true") == 1
    assert read("framework_ctl_sync_seconds_count", kind="Framework", result="ok") > 0
    await asyncio.sleep(60)
    assert read("framework_ctl_ttl_deletions_total", kind="Framework") == 1
    assert read("framework_ctl_jobs") == read("framework_ctl_workers_busy") == 0


@in_world
async def test_a_ttl_deletion_counts_once_and_when_it_succeeds(world):
    async def refuse(verb, resource, send):
        if refusing and (verb, resource) == ("delete", WORKFLOW):
            raise ApiError(403, "Forbidden", "no")
        return await send()

    read, refusing, world.link.intercept = reader(Metrics(world.controller).registry), True, refuse
    flaky = pod("main", {"exit_code": 1, "seconds": 10}, retryStrategy={"limit": 2})
    await world.run(workflow(flaky, ttlStrategy={"secondsAfterCompletion": 1}))
    await asyncio.sleep(30)
    assert read("framework_ctl_ttl_deletions_total") == 0
    refusing = False
    await world.until(lambda: not world.names(WORKFLOW))
    await asyncio.sleep(1)
    assert read("framework_ctl_ttl_deletions_total", kind="Workflow") == 1
    assert read("framework_ctl_transitions_total", dest="Expired") == 1
    assert read("framework_ctl_retries_total", of="step") == 2
    assert read("framework_ctl_state_seconds_sum", machine="workflow", source="Running") >= 30
    assert read("framework_ctl_state_seconds_count", machine="workflow", source="New") == 1


def defines(*metrics):
    return {"prometheus": [{"help": "h"} | each for each in metrics]}


@in_world
async def test_a_workflows_own_metrics(world):
    read = reader(Metrics(world.controller).registry)
    status = [{"key": "status", "value": "{{status}}"}]
    measured = defines(
        {"name": "runs", "labels": status, "counter": {"value": "1"}},
        {"name": "took", "histogram": {"value": "{{duration}}", "buckets": [500, 10]}},
        {"name": "runs", "gauge": {"value": "7"}},
    )
    live = defines({"name": "age", "gauge": {"value": "{{workflow.duration}}", "realtime": True}})
    job = await world.submit(workflow(pod("main", {"seconds": 100}, metrics=measured), metrics=live))
    await asyncio.sleep(50)
    assert read("argo_workflows_age") == pytest.approx(50, abs=2)
    assert (await job.finished())["phase"] == "Succeeded"
    await asyncio.sleep(50)
    assert read("argo_workflows_age") == pytest.approx(100, abs=3)
    assert read("argo_workflows_runs", status="Succeeded") == read("argo_workflows_runs") == 1
    assert [read("argo_workflows_took_bucket", le=le) for le in ("10.0", "500.0", r"\+Inf")] == [0, 1, 1]
    [event] = world.store.objects(EVENT)
    assert event["message"] == "metric runs: it is already a counter, so it can't be a gauge"

    await world.submit(workflow(pod("main", {"seconds": 1000}), name="deleted", metrics=live))
    await asyncio.sleep(20)
    await world.delete(WORKFLOW, "deleted")
    await asyncio.sleep(100)
    assert read("argo_workflows_age") == pytest.approx(20, abs=2)


def sample(name, operation="Count", buckets=(), **labels):
    return Sample(name, 'a "help"\n', labels, operation, 1, buckets)


@pytest.mark.parametrize(
    ("clashing", "why"),
    [
        (sample("h", "Observe", (2,)), "other buckets"),
        (sample("h", "Observe", (1,), le="1"), "'le'"),
        (sample("h_count"), "share a name"),
        (sample("c", "Observe"), "share a name"),
        (sample("x", __name__="up"), "'__name__'"),
        (sample("x", big="x" * 3000), "characters"),
    ],
)
def test_a_clash_changes_nothing(clashing, why):
    custom = CustomMetrics(100, lambda: 0)
    assert not any(custom.record(each, "") for each in (sample("h", "Observe", (1,)), sample("c_sum")))
    before = list(custom.collect())
    assert why in custom.record(clashing, "")
    assert list(custom.collect()) == before


def test_series_are_bounded_and_idle_ones_make_room():
    now, registry = 0, CollectorRegistry()
    registry.register(custom := CustomMetrics(3, lambda: now))
    problems = [custom.record(sample("n", run=f'"\n{run}'), "") for run in range(4)]
    assert problems[:3] == [None] * 3
    assert "maxCustomSeries" in problems[3]
    now += IDLE_SECONDS
    assert "maxCustomSeries" in custom.record(sample("h", "Observe", (1,)), "")
    assert custom.record(sample("n", run='"\n0'), "") is custom.record(sample("n", run="new"), "") is None
    assert reader(registry)("argo_workflows_n") == 4
    assert reader(registry)("argo_workflows_n", run=".*1") == 0


@in_world
async def test_a_watch_that_hangs_is_noticed_and_a_quiet_one_is_not(world):
    async def watch(resource, *_):
        await asyncio.sleep(60)
        await (mended.wait() if resource == WORKFLOW else asyncio.sleep(0))
        return
        yield

    world.link.watch, mended = watch, asyncio.Event()
    await world.restart()
    await asyncio.sleep(170)
    assert stalls(world.controller) == []
    await asyncio.sleep(30)
    assert set(stalls(world.controller)) == {"the watch on workflows has not worked for 200 seconds"}
    mended.set()
    await asyncio.sleep(1)
    assert stalls(world.controller) == []


def test_prometheus_is_imported_only_to_serve_it():
    imports = "import sys, framework_ctl.cli.controller, framework_ctl.cli.run"
    subprocess.run(
        [sys.executable, "-c", f"{imports}; assert 'prometheus_client' not in sys.modules"], check=True
    )
