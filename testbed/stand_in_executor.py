"""Writes the WorkflowTaskResult that a step's executor would, for pods that the stand-in kubelet runs."""

import json
from contextlib import suppress

from framework_ctl.api import executor_layout as layout
from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, TASK_RESULT, WORKFLOW
from framework_ctl.cluster.protocol import Cluster


def main_container(pod: JSON) -> JSON:
    return next((each for each in pod["spec"]["containers"] if each["name"] == "main"), {})


def orders_of(pod: JSON) -> JSON:
    env = main_container(pod).get("env", ())
    return json.loads(
        "".join(each["value"] for each in env if each["name"].startswith(layout.ORDERS)) or "{}"
    )


def task_result(pod: JSON, *, complete: bool = True) -> JSON | None:
    """Stdout and every output file hold the container's `args`, joined by spaces."""
    orders = orders_of(pod)
    if "result" not in orders or len(set(orders.get("onlyIf", ()))) > 1:
        return None
    target, text = orders["result"], " ".join(main_container(pod).get("args", ())).replace("$$", "$")
    outputs: JSON = {"parameters": [{"name": name, "value": text} for name, *_ in orders["parameters"]]}
    if orders["outputs"]:
        outputs["artifacts"] = orders["outputs"]
    if orders["captureResult"]:
        outputs["result"] = text
    labels = target["labels"] | {
        "workflows.argoproj.io/workflow": target["workflow"],
        "workflows.argoproj.io/report-outputs-completed": str(complete).lower(),
    }
    owner = {"apiVersion": WORKFLOW.api_version, "kind": WORKFLOW.kind}
    return {
        "apiVersion": TASK_RESULT.api_version,
        "kind": TASK_RESULT.kind,
        "metadata": {
            "name": target["name"],
            "namespace": target["namespace"],
            "labels": labels,
            "annotations": target["annotations"]
            | ({layout.REPORTER: pod["metadata"]["uid"]} if target.get("signed") else {}),
            "ownerReferences": [owner | {"name": target["workflow"], "uid": target["workflowUID"]}],
        },
        "outputs": outputs,
    }


async def write_result(cluster: Cluster, result: JSON) -> None:
    try:
        await cluster.create(TASK_RESULT, result)
    except ApiError as error:
        if error.status != 409:
            raise
        with suppress(ApiError):
            await cluster.patch(
                TASK_RESULT, result["metadata"]["namespace"], result["metadata"]["name"], result
            )


async def report(cluster: Cluster, pod: JSON, _outcome: object) -> None:
    """For the stand-in kubelet's `before_end`. A pod annotated `testbed/silent` reports nothing."""
    if "testbed/silent" not in pod["metadata"].get("annotations", {}) and (result := task_result(pod)):
        await write_result(cluster, result)
