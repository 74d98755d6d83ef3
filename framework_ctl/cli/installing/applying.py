"""Puts objects in a cluster. All that could refuse them is checked before the first is written."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence

from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CRD, FRAMEWORK, JSON, Resource
from framework_ctl.cli.errors import Refused
from framework_ctl.cli.installing.objects import MANAGED_BY
from framework_ctl.cluster.protocol import Cluster, find
from framework_ctl.controller.informer import key_of
from framework_ctl.controller.rivals import ADVICE, FRAMEWORK_DEFINITION, Rivals, is_frameworkcontrollers
from framework_ctl.controller.scope import Scope

ESTABLISH_SECONDS = 60


def _resource(obj: JSON) -> Resource:
    return Resource(obj["apiVersion"], obj["kind"], f"{obj['kind'].lower()}s", "namespace" in obj["metadata"])


def _title(obj: JSON) -> str:
    name = "/".join(filter(None, key_of(obj)))
    return name if obj["kind"] == CRD.kind else f"{obj['kind']} {name}"


async def check_rivals(cluster: Cluster, scope: Scope, home: str, name: str, ignored: Sequence[str]) -> None:
    """The pods of the installation that is being renewed are no rivals."""
    own_pod = re.compile(rf"{re.escape(name)}-[a-z0-9]+-[a-z0-9]+_.*")

    def is_ours(lease: JSON) -> bool:
        return key_of(lease)[0] == home and bool(own_pod.fullmatch(lease["spec"].get("holderIdentity", "")))

    if rivals := await Rivals(cluster, scope, home, ignored, is_ours).find():
        raise Refused(f"nothing was installed: {rivals[0]}; {ADVICE}")


async def check_definition(cluster: Cluster, take_over: bool, ignored: Sequence[str]) -> None:
    """FrameworkController can't write a status under our definition, and may run where it can't be seen."""
    definition = await find(cluster, CRD, "", FRAMEWORK_DEFINITION)
    if not (definition and is_frameworkcontrollers(definition)):
        return
    if not take_over:
        raise Refused(
            "nothing was installed: Frameworks are defined by FrameworkController; stop it and add "
            "--take-over, or leave them to it with --kinds Workflow,CronWorkflow"
        )
    await check_rivals(cluster, Scope(frozenset([FRAMEWORK.kind])), "default", "", ignored)


async def check_names(cluster: Cluster, objects: Sequence[JSON]) -> None:
    namespaces = {obj["metadata"]["name"] for obj in objects if obj["kind"] == "Namespace"}
    for obj in objects:
        labels = obj["metadata"].get("labels", {})
        if MANAGED_BY not in labels:
            continue
        existing = await find(cluster, _resource(obj), *key_of(obj))
        if existing and existing["metadata"].get("labels", {}).get(MANAGED_BY) != labels[MANAGED_BY]:
            raise Refused(f"nothing was installed: {_title(obj)} belongs to another; choose another --name")
        if not existing and (namespace := key_of(obj)[0]) and namespace not in namespaces:
            namespaces.add(namespace)
            if not await _has_namespace(cluster, namespace):
                raise Refused(f"nothing was installed: there is no namespace {namespace}")


async def _has_namespace(cluster: Cluster, name: str) -> bool:
    """Whoever may only look inside it is taken to know."""
    try:
        return bool(await find(cluster, Resource("v1", "Namespace", "namespaces", False), "", name))
    except ApiError as error:
        if error.status != 403:
            raise
        return True


async def apply(cluster: Cluster, objects: Sequence[JSON], frameworks: bool) -> AsyncIterator[str]:
    """Says what happened to each. `frameworks` is whether Framework's definition is ours to update."""
    retrying = AsyncRetrying(
        retry=retry_if_exception(_worth_retrying),
        wait=wait_random_exponential(0.1, 2),
        stop=stop_after_attempt(6),
        reraise=True,
    )
    for obj in objects:
        outcome: str = await retrying(_apply, cluster, obj, frameworks)
        if obj["kind"] == CRD.kind:
            await _established(cluster, obj["metadata"]["name"])
        yield f"{_title(obj)}: {outcome}"


def _worth_retrying(error: BaseException) -> bool:
    return isinstance(error, ApiError) and (error.transient or error.status == 409)


async def _apply(cluster: Cluster, obj: JSON, frameworks: bool) -> str:
    resource, (namespace, name) = _resource(obj), key_of(obj)
    if not (existing := await find(cluster, resource, namespace, name)):
        await cluster.create(resource, obj)
        return "created"
    if existing["metadata"].get("deletionTimestamp"):
        raise ApiError(409, "Conflict", f"{_title(obj)} is being deleted; try again when it is gone")
    if frameworks and name == FRAMEWORK_DEFINITION:
        updated = await cluster.update(resource, existing | {"spec": obj["spec"]})
    elif MANAGED_BY in obj["metadata"].get("labels", ()):
        updated = await cluster.patch(resource, namespace, name, obj)
    else:
        # A namespace; or a definition of Argo's kinds, where whichever is there will do, and Argo may own it.
        return "already there, left as it is"
    field = "generation" if "generation" in updated["metadata"] else "resourceVersion"
    return "unchanged" if updated["metadata"][field] == existing["metadata"][field] else "updated"


async def _established(cluster: Cluster, name: str) -> None:
    deadline = asyncio.get_running_loop().time() + ESTABLISH_SECONDS
    while True:
        conditions = (await cluster.get(CRD, "", name)).get("status", {}).get("conditions") or ()
        if any(each["type"] == "Established" and each["status"] == "True" for each in conditions):
            return
        if asyncio.get_running_loop().time() > deadline:
            causes = "".join(f": {each.get('message')}" for each in conditions if each["status"] == "False")
            raise ApiError(408, "Timeout", f"{name} is not served after {ESTABLISH_SECONDS} seconds{causes}")
        await asyncio.sleep(0.05)
