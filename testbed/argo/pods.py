"""Plays the pods of either controller: each ends as scripted, and reports in its own executor's format."""

import asyncio
import json
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from framework_ctl.api.resources import JSON, POD, TASK_RESULT, Resource
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.workflows import names
from testbed.kubelet import Kubelet, Outcome, Script, annotated
from testbed.stand_in_executor import main_container, orders_of, task_result, write_result

# On a pod, the name of a gate. The pod stays Pending, or Running, until that gate is opened.
HOLD_PENDING = "testbed/hold-pending"
HOLD_RUNNING = "testbed/hold-running"

# The executor's init container fails, so nothing else starts or reports.
INIT_FAILS = Outcome(exit_code=1, reason="InitError")

# Is given the pod and an output parameter's name, or "" for stdout.
Says = Callable[[JSON, str], str]


def echoes(pod: JSON, _output: str) -> str:
    return " ".join(main_container(pod).get("args", ()))


def is_argos(pod: JSON) -> bool:
    return names.RUN not in pod["metadata"].get("annotations", {})


def _environment(pod: JSON) -> dict[str, str]:
    listed = [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]
    return {each["name"]: each.get("value", "") for container in listed for each in container.get("env", ())}


def is_daemon(pod: JSON) -> bool:
    if is_argos(pod):
        return bool(json.loads(_environment(pod).get("ARGO_TEMPLATE", "{}")).get("daemon"))
    return "daemon" in pod["metadata"]["annotations"].get(names.TRAITS, "")


def _argo_result(pod: JSON, says: Says | None) -> JSON:
    """What `argoexec wait` writes as it starts, or with `says` at the end."""
    meta, environment = pod["metadata"], _environment(pod)
    labels = {key: meta["labels"][key] for key in (names.WORKFLOW_LABEL,)}
    owner = {key: meta["ownerReferences"][0][key] for key in ("apiVersion", "kind", "name", "uid")}
    result: JSON = {
        "apiVersion": TASK_RESULT.api_version,
        "kind": TASK_RESULT.kind,
        "metadata": {
            "name": meta["annotations"][names.NODE_ID],
            "namespace": meta["namespace"],
            "labels": labels | {names.REPORTED_LABEL: str(says is not None).lower()},
            "ownerReferences": [owner],
        },
    }
    if says is None:
        return result
    template = json.loads(environment["ARGO_TEMPLATE"])
    outputs = template.get("outputs") or {}
    for parameter in outputs.get("parameters", ()):
        if "valueFrom" in parameter:
            parameter["value"] = says(pod, parameter["name"])
    archive = template.get("archiveLocation") or {}
    folder = archive.get("s3", {}).get("key", "")
    for artifact in outputs.get("artifacts", ()):
        if not any(
            isinstance(each, dict) and {"key", "blob", "url"} & each.keys() for each in artifact.values()
        ):
            suffix = "" if "none" in artifact.get("archive", ()) else ".tgz"
            artifact["s3"] = {"key": f"{folder}/{artifact['name']}{suffix}"}
    if archive.get("archiveLogs"):
        outputs.setdefault("artifacts", []).append({"name": "main-logs", "s3": {"key": f"{folder}/main.log"}})
    if environment.get("ARGO_INCLUDE_SCRIPT_OUTPUT") == "true":
        outputs["result"] = says(pod, "")
    return result | ({"outputs": outputs} if outputs else {})


def _our_result(pod: JSON, says: Says) -> JSON | None:
    if result := task_result(pod):
        outputs = result["outputs"]
        asked = orders_of(pod).get("action", {}).get("parameters", ())
        outputs["parameters"] += [{"name": each["name"]} for each in asked]
        for parameter in outputs["parameters"]:
            parameter["value"] = says(pod, parameter["name"])
        if "result" in outputs:
            outputs["result"] = says(pod, "")
        if logs := orders_of(pod).get("logs"):
            outputs["artifacts"] = [*outputs.get("artifacts", ()), {"name": "main-logs"} | logs]
    return result


class Pods:
    """Run `kubelet` in an `async with` block. A daemon runs until it is stopped."""

    def __init__(
        self, cluster: Cluster, script: Script = annotated, says: Says = echoes, namespace: str = ""
    ) -> None:
        self.gates: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._cluster = cluster
        self._script = script
        self._says = says
        self._pods: dict[tuple[str, str], JSON] = {}
        through: Any = self
        self.kubelet = Kubelet(
            through, self._outcome, namespace=namespace, bind=True, before_end=self._report
        )

    def __getattr__(self, verb: str) -> Any:
        """The kubelet's requests go through this object."""
        return getattr(self._cluster, verb)

    def _outcome(self, pod: JSON, earlier: int) -> Outcome:
        self._pods[pod["metadata"]["namespace"], pod["metadata"]["name"]] = pod
        if is_daemon(pod):
            return Outcome(seconds=math.inf)
        outcome = self._script(pod, earlier)
        held = HOLD_RUNNING in pod["metadata"].get("annotations", {})
        return outcome._replace(seconds=outcome.seconds or 0.01) if held else outcome

    async def _pass(self, pod: JSON, hold: str) -> None:
        if gate := pod["metadata"].get("annotations", {}).get(hold):
            await self.gates[gate].wait()

    async def patch(
        self, resource: Resource, namespace: str, name: str, patch: JSON, subresource: str
    ) -> JSON:
        pod = self._pods[namespace, name]
        await self._pass(pod, HOLD_PENDING)
        status = patch["status"]
        for container in status.get("containerStatuses", ()):
            if container["state"].get("terminated", {}).get("reason") == INIT_FAILS.reason:
                status["initContainerStatuses"][0]["state"] = container["state"]
                container["state"] = {"waiting": {"reason": "PodInitializing"}}
        # The stand-in kubelet gives every container the same end, and Argo's `wait` has its own.
        for container in status.get("containerStatuses", ()):
            if container["name"] == "wait" and "terminated" in container["state"]:
                ended = container["state"]["terminated"] | {"exitCode": 0, "reason": "Completed"}
                container["state"] = {"terminated": ended}
        return await self._cluster.patch(POD, namespace, name, patch, subresource)

    async def _report(self, pod: JSON, outcome: Outcome) -> None:
        annotations = pod["metadata"].get("annotations", {})
        if names.NODE_ID not in annotations or outcome == INIT_FAILS:
            return
        await self._pass(pod, HOLD_PENDING)
        if is_argos(pod) and HOLD_RUNNING in annotations:
            await write_result(self._cluster, _argo_result(pod, None))
        await self._pass(pod, HOLD_RUNNING)
        if result := _argo_result(pod, self._says) if is_argos(pod) else _our_result(pod, self._says):
            await write_result(self._cluster, result)
