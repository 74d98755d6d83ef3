"""`framework-ctl install`: puts the resource definitions in a cluster."""

import argparse
import asyncio

from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from framework_ctl.api.crds import definitions
from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import CRD, FRAMEWORK, JSON
from framework_ctl.cli.crds import files
from framework_ctl.cli.errors import BadInput
from framework_ctl.cluster.protocol import Cluster

ESTABLISH_SECONDS = 60


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--crds-only", action="store_true", help="install only the resource definitions")
    parser.add_argument("--print", action="store_true", help="print the YAML and contact no cluster")
    parser.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, or ~/.kube/config")
    parser.add_argument("--context", metavar="NAME", help="default: the kubeconfig's current context")


def run(args: argparse.Namespace) -> int:
    if not args.crds_only:
        raise BadInput("only the resource definitions can be installed; add --crds-only")
    if args.print:
        print("---\n".join(files().values()), end="")
    else:
        asyncio.run(_connect_and_install(args.kubeconfig, args.context))
    return 0


async def _connect_and_install(kubeconfig: str | None, context: str | None) -> None:
    from framework_ctl.cluster.kubernetes import connect

    async with connect(kubeconfig, context) as cluster:
        for name, outcome in (await install_crds(cluster)).items():
            print(f"{name}: {outcome}")


async def install_crds(cluster: Cluster) -> dict[str, str]:
    """Returns what happened to each definition, once the server serves them all."""
    outcomes: dict[str, str] = {}
    retrying = AsyncRetrying(
        retry=retry_if_exception(_worth_retrying),
        wait=wait_random_exponential(0.1, 2),
        stop=stop_after_attempt(6),
        reraise=True,
    )
    for definition in definitions():
        outcomes[definition["metadata"]["name"]] = await retrying(_apply, cluster, definition)
    for name in outcomes:
        await _established(cluster, name)
    return outcomes


def _worth_retrying(error: BaseException) -> bool:
    return isinstance(error, ApiError) and (error.transient or error.status == 409)


async def _apply(cluster: Cluster, definition: JSON) -> str:
    name = definition["metadata"]["name"]
    try:
        existing = await cluster.get(CRD, "", name)
    except ApiError as error:
        if error.status != 404:
            raise
        await cluster.create(CRD, definition)
        return "created"
    if existing["metadata"].get("deletionTimestamp"):
        raise ApiError(409, "Conflict", f"{name} is being deleted; try again when it is gone")
    # The definitions of Argo's kinds are free-form, so whichever is there will do, and Argo may own it.
    if definition["spec"]["names"]["kind"] != FRAMEWORK.kind:
        return "already there, left as it is"
    updated = await cluster.update(CRD, existing | {"spec": definition["spec"]})
    if updated["metadata"]["generation"] == existing["metadata"]["generation"]:
        return "unchanged"
    if not any("status" in version.get("subresources", ()) for version in existing["spec"]["versions"]):
        return "updated; FrameworkController can't write status under this definition, so stop it"
    return "updated"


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
