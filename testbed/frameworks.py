"""Short ways to write and read Frameworks in tests."""

import json
import re
from typing import Any

from framework_ctl.api.framework_status import FrameworkStatus
from framework_ctl.api.resources import FRAMEWORK, JSON
from testbed.kubelet import ANNOTATION

FOREVER = {"seconds": 1e9}
# A line as OpenPAI's collector takes it apart: klog's header, a message that names the trigger, and JSON.
_SNAPSHOT = re.compile(
    r"^\w\d{4} \S*\s+\d+\s+[^ \]]+\] .*(On[A-Z]\w+).*: ObjectSnapshot: (.+\})$", re.MULTILINE
)


def retries(count: int, fancy: bool = False) -> JSON:
    return {"maxRetryCount": count, "fancyRetryPolicy": fancy}


def role(
    name: str = "a", tasks: int = 1, outcome: Any = None, *, failed: int = 1, succeeded: int = -1, **task: Any
) -> JSON:
    """`outcome` is what the stand-in kubelet does with each pod: one `Outcome`, or one for each start."""
    pod = {
        "metadata": {"annotations": {ANNOTATION: json.dumps(outcome or {})}},
        "spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox"}]},
    }
    return {
        "name": name,
        "taskNumber": tasks,
        "frameworkAttemptCompletionPolicy": {
            "minFailedTaskCount": failed,
            "minSucceededTaskCount": succeeded,
        },
        "task": {"pod": pod} | task,
    }


def after(role: JSON, **needed: str) -> JSON:
    return role | {"dependsOn": [{"name": name, "status": status} for name, status in needed.items()]}


def framework(*roles: JSON, name: str = "job", **spec: Any) -> JSON:
    return {
        "apiVersion": FRAMEWORK.api_version,
        "kind": FRAMEWORK.kind,
        "metadata": {"name": name},
        "spec": {"taskRoles": list(roles or [role()])} | spec,
    }


def tasks(status: JSON) -> list[JSON]:
    if not status:
        return []
    roles = FrameworkStatus.model_validate(status).attempt_status.task_role_statuses
    return [task.model_dump() for each in roles for task in each.task_statuses]


def code(status: JSON) -> int:
    """The completion code of a Framework or a task."""
    return status["attemptStatus"]["completionStatus"]["code"]


def conditions(status: JSON) -> dict[str, bool]:
    return {each["type"]: each["status"] == "True" for each in status.get("conditions", ())}


def snapshots(log: str) -> dict[str, list[JSON]]:
    """The objects in a controller's log, by trigger."""
    found: dict[str, list[JSON]] = {}
    for trigger, text in _SNAPSHOT.findall(log):
        found.setdefault(trigger, []).append(json.loads(text))
    return found


def counts(status: JSON) -> tuple[int, int]:
    """The total and accountable retries of a Framework or a task."""
    retried = status["retryPolicyStatus"]
    return retried["totalRetriedCount"], retried["accountableRetriedCount"]
