"""Several controllers in one cluster: ours with each other, with Argo, and with FrameworkController."""

import asyncio
import json
from datetime import UTC, datetime

import pytest

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import LEASE
from framework_ctl.cluster.kubernetes import connect
from framework_ctl.controller import rivals
from framework_ctl.controller.scope import Scope
from framework_ctl.local.tasks import alongside
from framework_ctl.workflows.names import INSTANCE_LABEL
from testbed.frameworks import framework
from testbed.objects import manifest
from testbed.workflows import workflow

WORKFLOWS = frozenset(["Workflow"])


def test_shards_run_only_their_own_jobs(operator):
    a, b = operator.plane.create_namespace(), operator.plane.create_namespace()
    labelled = workflow() | {"metadata": {"name": "blue", "labels": {INSTANCE_LABEL: "blue"}}}
    for namespace in (a, b):
        operator.submit(namespace, framework(), workflow(), labelled)
    operator.submit(b, workflow(name="more"))
    home = "--lease-namespace=default"
    shards = [
        operator.start(home, "-n", a),
        operator.start(home, "-n", b, "--kinds=Workflow"),
        operator.start(home, instanceID="blue"),
    ]

    def started(shard):
        count = shard.ready().metrics().total
        edges = "framework_ctl_transitions_total"
        return count(edges, machine="framework", trigger="created"), count(edges, machine="workflow")

    expected = [(1, 1), (0, 2), (0, 2)]
    shards[0].process.wait_until(lambda: list(map(started, shards)) == expected, "each ran its own", 60)
    assert "status" not in operator.listed(b, "frameworks")[0]


def test_two_instances_never_both_run_frameworks(operator, capsys):
    namespace = operator.plane.create_namespace()
    usual = operator.start("-n", namespace, leaseDurationSec=12).ready()
    standby = operator.start("-n", namespace)
    other = operator.start("-n", namespace, instanceID="blue", kinds=["Framework", "Workflow"])
    other.process.wait_for_line(f"waiting: framework-ctl (Lease {namespace}/framework-ctl) runs")
    standby.process.wait_for_line("standing by")
    assert standby.get("/readyz") == standby.get("/healthz") == (200, "standing by\n")
    assert usual.get("/readyz") == (200, "leading\n")
    assert [other.metrics().total(f"framework_ctl_{name}") for name in ("leader", "rivals")] == [0, 1]
    assert operator.install("-n", "newcomer") == 1
    assert f"{namespace}/framework-ctl" in capsys.readouterr().err
    standby.stop()
    usual.stop()
    assert other.ready().metrics().total("framework_ctl_rivals") == 0


@pytest.fixture
def deploy(operator):
    """Nothing runs a workload here: the object is all that shows."""

    def make(kind, image, *args):
        labels = {"app": "peer"}
        pod = {"containers": [{"name": "main", "image": image, "args": list(args)}]}
        spec = {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        operator.submit(
            home, {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "peer"}, "spec": spec}
        )
        return home

    home = operator.plane.create_namespace()
    yield make
    operator.plane.kubectl("-n", home, "delete", "deployments,statefulsets,leases", "--all")


def test_beside_argo_only_frameworks_are_run_until_it_stops(operator, deploy, capsys):
    home, jobs = (
        deploy("Deployment", "example:5000/workflow-controller:v4"),
        operator.plane.create_namespace(),
    )
    assert operator.install("-n", "beside") == 1
    assert f"Argo (Deployment {home}/peer) runs CronWorkflows, Workflows in all" in capsys.readouterr().err
    assert "beside" not in operator.plane.kubectl("get", "namespaces")
    assert operator.install("-n", "beside", "--kinds=Framework") == 0

    operator.submit(jobs, workflow())
    waiting = operator.start("-n", jobs)
    waiting.process.wait_for_line("waiting: Argo")
    assert "status" not in operator.listed(jobs, "workflows")[0]
    operator.plane.kubectl("-n", home, "scale", "deployment", "peer", "--replicas=0")
    waiting.ready().process.wait_until(lambda: operator.listed(jobs, "pods"), "it took over")


def test_a_running_frameworkcontroller_is_not_taken_over(operator, deploy, capsys):
    def definition(operation):
        patch = [operation | {"path": "/spec/versions/0/subresources"}]
        kubectl("patch", "crd", rivals.FRAMEWORK_DEFINITION, "--type=json", "--patch", json.dumps(patch))

    kubectl, home = operator.plane.kubectl, deploy("StatefulSet", "example/frameworkcontroller")
    definition({"op": "remove"})
    try:
        assert operator.install("--crds-only", "--take-over") == 1
        assert f"FrameworkController (StatefulSet {home}/peer)" in capsys.readouterr().err
        assert operator.install("-n", "pipelines", "--kinds=Workflow,CronWorkflow") == 0
        kubectl("-n", home, "scale", "statefulset", "peer", "--replicas=0")
        waiting = operator.start("-n", home)
        waiting.process.wait_for_line("--take-over")
        assert operator.install("--crds-only", "--take-over") == 0
        waiting.ready()
    finally:
        definition({"op": "add", "value": {"status": {}}})


async def found(cluster, scope, ignored=()):
    return [
        each.scope for each in await rivals.Rivals(cluster, scope, "default", ignored, lambda _: False).find()
    ]


async def test_argos_scope_is_read_from_its_settings(operator, deploy):
    home = deploy("Deployment", "workflow-controller", "--configmap", "mine", "--namespaced")
    operator.plane.kubectl("-n", home, "create", "configmap", "mine", "--from-literal=config=instanceID: x")
    async with connect(str(operator.plane.kubeconfig)) as cluster:
        assert [scope[1:] for scope in await found(cluster, Scope(WORKFLOWS, "", "x"))] == [(home, "x")]
        assert await found(cluster, Scope(WORKFLOWS, "", "x"), [f"{home}/*"]) == []
        assert await found(cluster, Scope(WORKFLOWS, "elsewhere", "x")) == []
        assert await found(cluster, Scope(WORKFLOWS)) == []


async def test_a_lease_counts_while_it_is_renewed_and_then_stops_the_work(operator, deploy, monkeypatch):
    def renewed():
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return {"holderIdentity": "argo", "leaseDurationSeconds": 3, "renewTime": now}

    async def renew():
        await working.wait()
        while True:
            await cluster.patch(LEASE, home, "workflow-controller", {"spec": renewed()})
            await asyncio.sleep(0.1)

    async def work():
        working.set()
        await asyncio.Future()

    monkeypatch.setattr(rivals, "_WORKING_SECONDS", 0.1)
    home, working = deploy("Deployment", "unrelated"), asyncio.Event()
    async with connect(str(operator.plane.kubeconfig)) as cluster, alongside(renew()):
        await cluster.create(LEASE, manifest(LEASE, home, "workflow-controller", spec=renewed()))
        with pytest.raises(ApiError, match=f"stopped: Argo .Lease {home}/workflow-controller"):
            await rivals.Rivals(cluster, Scope(WORKFLOWS), home, (), lambda _: False).guard(work)
        assert working.is_set()
