"""Goes on with a job after a failure, or after the process that ran it was killed."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable

import orjson
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from framework_ctl.api.config import Config
from framework_ctl.api.errors import ApiError
from framework_ctl.api.framework_status import TaskAttemptStatus, TaskStatus
from framework_ctl.api.resources import FRAMEWORK, JSON, POD, TASK_RESULT, Resource
from framework_ctl.api.times import stamp
from framework_ctl.cli.errors import Refused
from framework_ctl.cli.jobs.bundle import endings, started_anew
from framework_ctl.cli.jobs.conflicts import until_written
from framework_ctl.cli.jobs.following import reread
from framework_ctl.cli.jobs.view import JobView, view_of
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.frameworks.children import TASK_ATTEMPT, TASK_UID
from framework_ctl.frameworks.kind import Frameworks
from framework_ctl.workflows import names
from framework_ctl.workflows.job import WorkflowJob
from framework_ctl.workflows.kind import Workflows
from framework_ctl.workflows.rewrites import continued, retried
from states.attempt import LIVE
from states.attempt import AttemptState as S
from states.attempt import AttemptTrigger as T
from states.node import NODE


def rewritten(
    job: JobView, rewrite: Callable[[WorkflowJob, str], WorkflowJob], without: Collection[str] = ()
) -> JSON:
    """A Workflow with its status rewritten, and without some fields of its spec."""
    kind = Workflows(Config())
    spec = {key: value for key, value in job.spec.items() if key not in without}
    return kind.encode(rewrite(kind.parse(job.raw), stamp(time.time())), job.raw | {"spec": spec})


def require_retryable(job: JobView) -> None:
    if job.phase == "Succeeded":
        raise Refused(f"{job.title} has succeeded; `submit --from {job.title}` runs a copy of it")
    if job.deleted or (job.attended and not job.finished):
        raise Refused(f"{job.title} is {job.phase}; only a job that failed or was cut off can be retried")


@until_written
async def retry(cluster: Cluster, job: JobView) -> JobView:
    """Retries a job that has ended without success."""
    require_retryable(job := await reread(cluster, job))
    if job.resource == FRAMEWORK:
        return await _replace(cluster, job)
    body = rewritten(job, retried, without=endings(job))
    await _delete_stale(cluster, view_of(body), await _listed(cluster, POD, job))
    return view_of(await cluster.update(job.resource, body))


async def _replace(cluster: Cluster, job: JobView) -> JobView:
    """Nothing of a completed Framework ever runs again, so a new one takes its name."""
    new = started_anew(job)
    await cluster.delete(FRAMEWORK, job.namespace, job.name, uid=job.uid)
    retrying = AsyncRetrying(
        retry=retry_if_exception(lambda e: isinstance(e, ApiError) and (e.transient or e.status == 409)),
        wait=wait_random_exponential(0.05, 3),
        stop=stop_after_attempt(10),
        reraise=True,
    )
    try:
        return view_of(await retrying(cluster.create, FRAMEWORK, new))
    except (ApiError, asyncio.CancelledError) as error:
        saved = orjson.dumps(new).decode()
        raise Refused(f"{job.title} was deleted and not created again ({error!r}); it was: {saved}") from None


async def recover(cluster: Cluster, job: JobView) -> None:
    """Has what was cut off by the end of a local run start again. No controller may be at work."""
    pods = await _listed(cluster, POD, job)
    lost = [pod for pod in pods if pod["status"].get("reason") == "RunInterrupted"]
    if not lost:
        return
    if job.resource == FRAMEWORK:
        await _recover_tasks(cluster, job, lost)
        return
    for framework in await _listed(cluster, FRAMEWORK, job):
        await _recover_tasks(cluster, view_of(framework), [pod for pod in lost if _is_task(pod)])
    lost = [pod for pod in lost if not _is_task(pod)]
    nodes = {pod["metadata"]["annotations"].get(names.NODE_ID) for pod in lost}
    body = rewritten(job, lambda workflow, now: continued(workflow, nodes, now))
    # The status goes first: until its pod is gone, a step is still seen to have been cut off.
    await _delete_stale(cluster, view_of(await cluster.update(job.resource, body)), lost)


def _is_task(pod: JSON) -> bool:
    return TASK_UID in pod["metadata"]["annotations"]


async def _recover_tasks(cluster: Cluster, job: JobView, lost: list[JSON]) -> None:
    kind = Frameworks(Config())
    if not (status := (framework := kind.parse(job.raw)).status):
        return
    marks = {
        (each[TASK_UID], each[TASK_ATTEMPT]) for each in (pod["metadata"]["annotations"] for pod in lost)
    }
    replaced = set()
    for role in status.attempt_status.task_role_statuses:
        for task in role.task_statuses:
            cut_off = (task.instance_uid, str(task.attempt_status.id)) in marks
            if cut_off and task.state in (S.CREATION_PENDING, *LIVE):
                _next_attempt(task, stamp(time.time()))
                replaced.add(task.attempt_status.pod_name)
    await cluster.update(FRAMEWORK, kind.encode(framework, job.raw), "status")
    # The next attempts' pods have the same names.
    for pod in lost:
        if pod["metadata"]["name"] in replaced:
            await _remove(cluster, POD, pod["metadata"])


def _next_attempt(task: TaskStatus, now: str) -> None:
    """The retry is not accountable."""
    name = task.attempt_status.pod_name
    for trigger in [T.CREATED] * (task.state == S.CREATION_PENDING) + [T.LOST, T.CEASED, T.RETRY]:
        NODE.fire(task, trigger, name)
    task.transition_time = now
    task.retry_policy_status.total_retried_count += 1
    task.attempt_status = TaskAttemptStatus(id=task.attempt_status.id + 1, start_time=now, pod_name=name)


async def _listed(cluster: Cluster, resource: Resource, job: JobView) -> list[JSON]:
    pages = cluster.list(resource, job.namespace, f"{job.pod_label}={job.name}")
    return [each async for page in pages for each in page.items]


async def _delete_stale(cluster: Cluster, workflow: JobView, pods: Iterable[JSON]) -> None:
    """Deletes the pods and the results of the steps that are to start anew."""
    nodes = Workflows(Config()).parse(workflow.raw).status.nodes

    def stale(node_id: str) -> bool:
        return node_id not in nodes or (nodes[node_id].phase == "Pending" and not nodes[node_id].attempt)

    pods = [pod for pod in pods if stale(pod["metadata"].get("annotations", {}).get(names.NODE_ID, ""))]
    owners = {pod["metadata"].get("annotations", {}).get(names.NODE_ID) for pod in pods}
    results = [
        each for each in await _listed(cluster, TASK_RESULT, workflow) if each["metadata"]["name"] in owners
    ]
    for resource, objects in ((TASK_RESULT, results), (POD, pods)):
        for metadata in (each["metadata"] for each in objects):
            await _remove(cluster, resource, metadata)


async def _remove(cluster: Cluster, resource: Resource, metadata: JSON) -> None:
    key, uid = (resource, metadata["namespace"], metadata["name"]), metadata["uid"]
    try:
        if names.FINALIZER in (finalizers := metadata.get("finalizers", ())):
            kept = [each for each in finalizers if each != names.FINALIZER]
            await cluster.patch(*key, {"metadata": {"uid": uid, "finalizers": kept}})
        await cluster.delete(*key, uid=uid, grace_seconds=0)
    except ApiError as error:
        if error.status != 404:
            raise
