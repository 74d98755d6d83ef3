"""Writes the WorkflowTaskResult that a step's executor would."""

import json
from collections.abc import Mapping
from contextlib import suppress

from framework_ctl.api import executor_layout as layout
from framework_ctl.api.errors import ApiError
from framework_ctl.api.resources import JSON, TASK_RESULT, WORKFLOW
from framework_ctl.cluster.protocol import Cluster


def main_container(pod: JSON) -> JSON:
    return next((each for each in pod["spec"]["containers"] if each["name"] == "main"), {})


def orders_of(pod: JSON) -> JSON:
    env = main_container(pod).get("env", ())
    text = "".join(each["value"] for each in env if each["name"].startswith(layout.ORDERS))
    orders: JSON = json.loads(text or "{}")
    return orders


def reports(orders: JSON) -> bool:
    return "result" in orders and len(set(orders.get("onlyIf", ()))) <= 1


def result_for(pod: JSON, result: str, parameters: Mapping[str, str], *, complete: bool = True) -> JSON:
    """Every output artifact is said to have been saved."""
    target = (orders := orders_of(pod))["result"]
    outputs: JSON = {"parameters": [{"name": name, "value": value} for name, value in parameters.items()]}
    if orders["outputs"]:
        outputs["artifacts"] = orders["outputs"]
    if orders["captureResult"] or "action" in orders:
        outputs["result"] = result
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
