"""What can be asked of a job, on any cluster."""

from collections.abc import Mapping
from functools import partial

from framework_ctl.api.parsing import parse, suggest
from framework_ctl.api.resources import FRAMEWORK, JSON
from framework_ctl.cli.errors import BadInput, Refused
from framework_ctl.cli.jobs.conflicts import until_written
from framework_ctl.cli.jobs.following import reread
from framework_ctl.cli.jobs.view import JobView, view_of
from framework_ctl.cluster.protocol import Cluster
lazy from framework_ctl.api.framework import FrameworkSpec
lazy from framework_ctl.cli.jobs.retrying import rewritten
lazy from framework_ctl.workflows.errors import StepError
lazy from framework_ctl.workflows.rewrites import NotSupplied, resumed


def _require_unfinished(job: JobView) -> None:
    if job.finished or job.deleted:
        raise Refused(f"{job.title} has already ended: {job.phase}")


async def _patch(cluster: Cluster, job: JobView, spec: JSON) -> JobView:
    _require_unfinished(job)
    body = {"metadata": {"uid": job.uid}, "spec": spec}
    return view_of(await cluster.patch(job.resource, job.namespace, job.name, body))


async def stop(cluster: Cluster, job: JobView) -> JobView:
    if job.resource == FRAMEWORK:
        return await _patch(cluster, job, {"executionType": "Stop"})
    return await _patch(cluster, job, {"shutdown": job.spec.get("shutdown") or "Stop"})


async def terminate(cluster: Cluster, job: JobView) -> JobView:
    if job.resource == FRAMEWORK:
        return await stop(cluster, job)
    return await _patch(cluster, job, {"shutdown": "Terminate"})


async def suspend(cluster: Cluster, job: JobView) -> JobView:
    return await _patch(cluster, job, {"suspend": True})


@until_written
async def resume(cluster: Cluster, job: JobView, values: Mapping[str, str] | None = None) -> JobView:
    """`values` are for the outputs of suspended steps."""
    _require_unfinished(job := await reread(cluster, job))
    if not job.hold:
        raise Refused(f"{job.title} is not suspended")
    if job.resource == FRAMEWORK:
        if values:
            raise Refused(f"{job.title} has no steps whose outputs could be supplied")
        start = {"executionType": "Start"} if job.spec.get("executionType") == "Create" else {}
        return await _patch(cluster, job, {"suspend": None, **start})
    try:
        body = rewritten(job, partial(resumed, values=values), without=["suspend"])
    except StepError as error:
        advice = "; give it with -p NAME=VALUE" if isinstance(error, NotSupplied) else ""
        raise Refused(f"{job.title}: {error}{advice}") from None
    return view_of(await cluster.update(job.resource, body))


async def scale(cluster: Cluster, job: JobView, counts: Mapping[str, int]) -> JobView:
    """Sets the number of tasks in roles, by their names."""
    if job.resource != FRAMEWORK:
        raise BadInput(f"{job.title} has no roles; only a Framework can be scaled")
    _require_unfinished(job)
    roles = list(job.spec.get("taskRoles") or ())
    places = {role["name"]: index for index, role in enumerate(roles)}
    operations: list[JSON] = [{"op": "test", "path": "/metadata/uid", "value": job.uid}]
    for name, count in counts.items():
        if (index := places.get(name)) is None:
            hint = suggest(name, places) or f"; it has {', '.join(places)}"
            raise BadInput(f"{job.title} has no role {name!r}{hint}")
        roles[index] = roles[index] | {"taskNumber": count}
        operations += [
            {"op": "test", "path": f"/spec/taskRoles/{index}/name", "value": name},
            {"op": "add", "path": f"/spec/taskRoles/{index}/taskNumber", "value": count},
        ]
    parse(FrameworkSpec, job.spec | {"taskRoles": roles}, ("spec",))
    return view_of(await cluster.patch(job.resource, job.namespace, job.name, operations))


async def delete(cluster: Cluster, job: JobView) -> JobView:
    await cluster.delete(job.resource, job.namespace, job.name, uid=job.uid)
    return view_of(job.raw, deleted=True)
