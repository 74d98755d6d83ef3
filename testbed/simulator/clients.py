"""How Argo's and Kubeflow's clients rewrite a Workflow. None means that the client refuses."""

from collections.abc import Callable
from functools import partial

from framework_ctl.api.config import Config
from framework_ctl.api.resources import JSON
from framework_ctl.workflows import rewrites
from framework_ctl.workflows.job import WorkflowJob
from framework_ctl.workflows.kind import Workflows
from testbed.simulator.check_workflows import WITH_CHILD, nodes_of, phase_of

_FAILED = ("Failed", "Error")


def _without(fields: JSON, *keys: str) -> JSON:
    return {key: value for key, value in fields.items() if key not in keys}


def _with_nodes(job: JSON, nodes: dict[str, JSON], **status: object) -> JSON:
    return job | {"status": job["status"] | status | {"nodes": nodes}}


def _templates(job: JSON) -> list[JSON]:
    spec = job["status"].get("storedWorkflowTemplateSpec", job["spec"])
    return [*spec.get("templates", ()), *job["status"].get("storedTemplates", {}).values()]


def _rewritten(job: JSON, rewrite: Callable[[WorkflowJob, str], WorkflowJob], now: str) -> JSON:
    kind = Workflows(Config())
    return kind.encode(rewrite(kind.parse(job), now), job)


def _revived(job: JSON) -> JSON:
    """A stop, or a deadline that stands for one, is lifted."""
    zero = ["activeDeadlineSeconds"] * (job["spec"].get("activeDeadlineSeconds") == 0)
    return job | {"spec": _without(job["spec"], "shutdown", *zero)}


def erased(job: JSON) -> JSON:
    """A client writes back only the fields that it knows."""
    nodes = {key: _without(node, "attempt") for key, node in nodes_of(job).items()}
    return _with_nodes(job, nodes) if nodes else job


def is_waiting(node: JSON) -> bool:
    return (node["type"], node["phase"]) == ("Suspend", "Running")


def resumed(job: JSON, now: str) -> JSON:
    return erased(_rewritten(job, partial(rewrites.resumed, values={}), now))


def answered(job: JSON, now: str, phase: str) -> JSON:
    """As `argo node set --phase`, on the suspended steps."""
    end = {"phase": phase, "finishedAt": now}
    return erased(_with_nodes(job, {k: n | end if is_waiting(n) else n for k, n in nodes_of(job).items()}))


def retried(job: JSON, now: str) -> JSON | None:
    if phase_of(job) in _FAILED:
        return _revived(_rewritten(job, rewrites.retried, now))
    if phase_of(job) != "Succeeded":
        return None
    # As `argo retry --restart-successful` on the first steps. A root with no steps is itself removed.
    name, root = job["metadata"]["name"], nodes_of(job)[job["metadata"]["name"]]
    fresh = {"phase": "Running", "startedAt": now, "finishedAt": None}
    kept = {name: _without(root, "children", "outboundNodes", "outputs") | fresh}
    return _revived(
        _with_nodes(job, {} if root["type"] in (*WITH_CHILD, "Skipped") else kept, **fresh | {"phase": ""})
    )


def restarted(job: JSON, now: str) -> JSON | None:
    """As Kubeflow Pipelines: failed DAGs run again, and all else that did not succeed is removed."""
    if phase_of(job) not in _FAILED or any("steps" in each for each in _templates(job)):
        return None
    nodes = {}
    for key, node in nodes_of(job).items():
        if node["phase"] in _FAILED and node["type"] == "DAG":
            nodes[key] = node | {"phase": "Running", "message": "", "finishedAt": None}
        elif node["phase"] in ("Succeeded", "Skipped") and ".onExit" not in node["name"]:
            nodes[key] = node
    # Its compiler puts no retries around a DAG, so no node is left without its boundary.
    if any(node.get("boundaryID", key) not in nodes or "nodeFlag" in node for key, node in nodes.items()):
        return None
    nodes = {k: n | {"children": [c for c in n.get("children", ()) if c in nodes]} for k, n in nodes.items()}
    return _revived(_with_nodes(job, nodes, phase="Running", message="", finishedAt=None))


def resubmitted(job: JSON, now: str) -> JSON | None:
    """As `argo resubmit --memoized`, under the same name: the pods that succeeded are not run again."""
    if phase_of(job) not in _FAILED:
        return None
    nodes = {}
    for key, node in nodes_of(job).items():
        if node["name"].startswith(f"{job['metadata']['name']}.onExit"):
            continue
        if node["type"] == "Pod" and node["phase"] not in _FAILED:
            reused = {"type": "Skipped", "phase": "Skipped", "message": f"original pod: {key}"}
            nodes[key] = node | reused | {"startedAt": now, "finishedAt": now}
        elif node["type"] == "Pod":
            nodes[key] = node | {"phase": "Pending", "message": "", "startedAt": None, "finishedAt": None}
        else:
            nodes[key] = node | {"phase": "Pending", "message": "", "startedAt": now, "finishedAt": now}
    metadata = {"name": job["metadata"]["name"], "annotations": job["metadata"].get("annotations", {})}
    return _revived(job) | {"metadata": metadata, "status": {"nodes": nodes}}
