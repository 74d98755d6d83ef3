"""How a job is written as each kind of object, and how its end is read."""

import json
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.rows import Job
from benchmarks.workflows import workflow
from framework_ctl.api.resources import FRAMEWORK, JSON, POD, WORKFLOW, Resource
from testbed.kubelet import ANNOTATION


class Kind(NamedTuple):
    resource: Resource
    # The objects that stand for a named job, each with a name of its own.
    objects: Callable[[str, Job], list[JSON]]
    # True once an object has succeeded, False once it has failed, and None until then.
    succeeded: Callable[[JSON], bool | None]


def _pod(job: Job) -> JSON:
    container: JSON = {"name": "main", "image": job.image, "command": ["true"]}
    if job.variables:
        container["env"] = [{"name": f"V{index}", "value": "x" * 75} for index in range(job.variables)]
    pod: JSON = {"metadata": {}, "spec": {"restartPolicy": "Never", "containers": [container]}}
    if job.seconds or job.failures:
        outcomes = [{"exit_code": code, "seconds": job.seconds} for code in [1] * job.failures + [0]]
        pod["metadata"] = {"annotations": {ANNOTATION: json.dumps(outcomes)}}
    return pod


def _framework(name: str, job: Job) -> list[JSON]:
    role = {
        "name": "worker",
        "taskNumber": job.tasks,
        "frameworkAttemptCompletionPolicy": {"minFailedTaskCount": 1, "minSucceededTaskCount": -1},
        "task": {"retryPolicy": {"fancyRetryPolicy": False, "maxRetryCount": job.failures}, "pod": _pod(job)},
    }
    retry = {"fancyRetryPolicy": False, "maxRetryCount": 0}
    spec = {"executionType": "Start", "retryPolicy": retry, "taskRoles": [role]}
    return [{"metadata": {"name": name}, "spec": spec}]


def _framework_succeeded(obj: JSON) -> bool | None:
    status = obj.get("status") or {}
    if status.get("state") != "Completed":
        return None
    return bool(status["attemptStatus"]["completionStatus"]["type"]["name"] == "Succeeded")


def _job(name: str, job: Job) -> list[JSON]:
    spec = {"completions": job.tasks, "parallelism": job.tasks, "backoffLimit": 0, "template": _pod(job)}
    return [{"metadata": {"name": name}, "spec": spec}]


def _job_succeeded(obj: JSON) -> bool | None:
    met = {each["type"] for each in obj["status"].get("conditions", ()) if each["status"] == "True"}
    return True if "Complete" in met else False if "Failed" in met else None


def _pods(name: str, job: Job) -> list[JSON]:
    pod = _pod(job)
    return [pod | {"metadata": pod["metadata"] | {"name": f"{name}-{index}"}} for index in range(job.tasks)]


FRAMEWORKS = Kind(FRAMEWORK, _framework, _framework_succeeded)
WORKFLOWS = Kind(
    WORKFLOW,
    lambda name, job: [workflow(name, job)],
    lambda obj: {"Succeeded": True, "Failed": False, "Error": False}.get(
        (obj.get("status") or {}).get("phase")
    ),
)
JOBS = Kind(Resource("batch/v1", "Job", "jobs", status_subresource=True), _job, _job_succeeded)
PODS = Kind(POD, _pods, lambda pod: {"Succeeded": True, "Failed": False}.get(pod["status"]["phase"]))
