"""The controller's process with an installation's rights, on jobs that use all that it may ask for."""

import asyncio
import functools
import json
import re
import urllib.parse

import pytest

from framework_ctl.cluster.kubernetes import connect
from testbed.control_plane import ROOT
from testbed.crons import cron
from testbed.frameworks import framework, retries, role
from testbed.kubelet import Kubelet
from testbed.operating import http_get
from testbed.processes import free_ports
from testbed.programs import install
from testbed.stand_in_executor import report
from testbed.workflows import from_file, pod, step, steps, workflow

ARGO = "argoproj.io/v1alpha1"
SECRET = "hunter2-canary"


def demanding_jobs(namespace):
    def template(kind):
        return {
            "apiVersion": ARGO,
            "kind": kind,
            "metadata": {"name": namespace},
            "spec": {"templates": [pod()]},
        }

    def call(name, **options):
        return {"name": name, "templateRef": {"name": namespace, "template": "say", **options}}

    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    memoize = {"key": "{{inputs.parameters.text}}", "cache": {"configMap": {"name": "memo"}}}
    pipeline = workflow(
        steps(step("a", "out", "a"), step("b", "out", "b"), [call("c"), call("d", clusterScope=True)]),
        pod("out", outputs=from_file(), memoize=memoize),
        volumeClaimTemplates=[{"metadata": {"name": "work"}, "spec": claim}],
        podDisruptionBudget={"minAvailable": 1},
        podGC={"strategy": "OnWorkflowCompletion"},
        ttlStrategy={"secondsAfterSuccess": 0},
    )
    flaky = role(outcome=[{"exit_code": 1}, {}], retryPolicy=retries(1))
    gangs = (
        framework(flaky, name=name.lower(), completedRetainSec=0, service=True, podGroup={"provider": name})
        for name in ("Volcano", "SchedulerPlugins")
    )
    periodic = cron(
        "@every 1s", successfulJobsHistoryLimit=0, stopStrategy={"expression": "cronworkflow.succeeded >= 1"}
    )
    return [template("WorkflowTemplate"), template("ClusterWorkflowTemplate"), pipeline, *gangs, periodic]


async def until(operator, controller, namespace, condition):
    async with connect(str(operator.plane.kubeconfig)) as cluster:
        before_end = functools.partial(report, cluster)
        async with Kubelet(cluster, namespace=namespace, bind=True, before_end=before_end):
            await asyncio.to_thread(controller.process.wait_until, condition, "the jobs were over", 90)


async def run_demanding_jobs(operator, controller, namespace):
    def all_gone():
        left = operator.listed(namespace, "frameworks,workflows,cronworkflows,persistentvolumeclaims")
        return [each.get("status", {}).get("phase") for each in left] == ["Stopped"]

    operator.submit(namespace, *demanding_jobs(namespace))
    await until(operator, controller, namespace, all_gone)


@pytest.mark.parametrize("namespaced", [False, True])
async def test_the_rights_are_enough_and_no_more(operator, namespaced):
    home, other = operator.plane.create_namespace(), operator.plane.create_namespace()
    assert await asyncio.to_thread(operator.install, "-n", home, *["--namespaced"] * namespaced) == 0
    scope = ["-n", home] if namespaced else [f"--lease-namespace={home}"]
    controller = operator.start(*scope, kubeconfig=operator.account(home)).ready()
    await run_demanding_jobs(operator, controller, home if namespaced else other)
    metrics = controller.metrics()
    assert metrics.total("framework_ctl_transitions_total", machine="framework", dest="Expired") == 2
    refused = {
        labels["resource"]
        for labels, _ in metrics.samples("framework_ctl_api_request_seconds_count")
        if labels["code"] == "403"
    }
    # It looks for other controllers everywhere before it settles for its own namespace.
    assert refused == ({"deployments", "statefulsets"} if namespaced else set()), controller.process.output()
    assert "forbidden" not in controller.process.output()

    def may(verb, resource, namespace=home, subresource=""):
        asked = {"verb": verb, "resource": resource, "namespace": namespace, "subresource": subresource}
        spec = {"user": f"system:serviceaccount:{home}:framework-ctl", "resourceAttributes": asked}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return operator.plane.request("POST", path, {"spec": spec})["status"]["allowed"]

    assert may("create", "pods", other) != namespaced
    assert not any(
        [may("get", "secrets"), may("create", "pods", home, "exec"), may("get", "pods", home, "log")]
    )


async def test_no_secret_reaches_a_log_an_event_or_a_status(operator):
    namespace = operator.plane.create_namespace()
    env = [
        {"name": "TYPED", "value": SECRET},
        {"name": "STORED", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}},
    ]
    jobs = []
    # One that fails, one that the server refuses, and one that it can't read.
    for name, fields in {"fails": {}, "refused": {"imagePullPolicy": "?"}, "unread": {"ports": "?"}}.items():
        task, main = role(outcome={"exit_code": 1}, retryPolicy=retries(1)), pod("main", {"exit_code": 1})
        for container in (task["task"]["pod"]["spec"]["containers"][0], main["container"]):
            container |= {"env": env, "args": [f"--password={SECRET}"], **fields}
        jobs += [framework(task, name=name), workflow(main, name=name)]
    # The secret itself, where the name of a Secret belongs.
    misplaced = {"s3": {"bucket": "b", "secretKeySecret": SECRET}}
    jobs.append(workflow(pod("main", archiveLocation=misplaced), name="misplaced"))
    jobs.append(workflow(name="repository", artifactRepositoryRef={"configMap": "store", "key": "s3"}))
    store = {"kind": "ConfigMap", "metadata": {"name": "store"}, "data": {"s3": json.dumps(misplaced)}}
    login = {"kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": SECRET}}
    operator.submit(namespace, *({"apiVersion": "v1"} | each for each in (store, login)), *jobs)
    controller = operator.start("-n", namespace, "--log-level=debug", "--log-format=json").ready()

    def told():
        return len({event["involvedObject"]["uid"] for event in operator.listed(namespace, "events")}) == len(
            jobs
        )

    await until(operator, controller, namespace, told)
    statuses = json.dumps([job["status"] for job in operator.listed(namespace, "frameworks,workflows")])
    events, log = json.dumps(operator.listed(namespace, "events")), controller.process.output()
    for text in (statuses, events, log):
        assert "secretKeySecret: expected a mapping" in text
    for text in (statuses, events, log, controller.get("/metrics")[1]):
        assert SECRET not in text and operator.plane.token not in text
    entries = [json.loads(line) for line in log.splitlines()]
    about = {"kind": "Workflow", "namespace": namespace, "name": "fails", "state": "Failed"}
    assert any(about.items() <= entry.items() for entry in entries)


async def test_every_query_of_the_dashboard_finds_data(operator):
    plane, [port] = operator.plane, free_ports(1)
    namespace = plane.create_namespace()
    controller = operator.start("-n", namespace).ready()
    scrape = {
        "job_name": "ctl",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [controller.address]}],
    }
    flags = [
        f"--config.file={operator.file({'scrape_configs': [scrape]})}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    prometheus = plane.processes.start("prometheus", [install("prometheus 2.*") / "prometheus", *flags])
    dashboard = json.loads((ROOT / "deploy/dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]

    def finds(query):
        query = query.replace("$job", "ctl").replace("$__rate_interval", "5m")
        status, text = http_get(f"http://127.0.0.1:{port}/api/v1/query?query={urllib.parse.quote(query)}")
        assert status == 200, (query, text)
        series = json.loads(text)["data"]["result"]
        # Prometheus takes a label that no series has for an empty one.
        labels = {name for names in re.findall(r"by \((.*?)\)", query) for name in names.split(", ")} - {"le"}
        return series and labels <= series[0]["metric"].keys()

    try:
        await run_demanding_jobs(operator, controller, namespace)
        prometheus.wait_for_line("Server is ready")
        prometheus.wait_until(lambda: all(map(finds, queries)), "every query found data", 60)
    finally:
        prometheus.stop()
    offered = re.findall(r"# TYPE (framework_ctl_\w+)", controller.get("/metrics")[1])
    manual = (ROOT / "docs/operating.md").read_text()
    assert [name for name in offered if name not in "".join(queries)] == []
    assert [name for name in offered if f"`{name.removeprefix('framework_ctl_')}`" not in manual] == []
