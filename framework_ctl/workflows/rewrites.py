"""What a client does to a Workflow's status: retry it, resume it, or go on after its pods were lost."""

from collections.abc import Collection, Mapping
from typing import Any

from framework_ctl.api.parsing import suggest
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow import NodeStatus, NodeType
from framework_ctl.workflows import names
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.graph import UNSUCCESSFUL, Cursor, is_finished
from framework_ctl.workflows.job import WorkflowJob
from framework_ctl.workflows.lineage import Lineage, is_hook
from framework_ctl.workflows.scopes import with_published
from states.workflow import GROUP, WORKFLOW, Phase, PhaseTrigger

_GROUPS = (NodeType.STEPS, NodeType.STEP_GROUP, NodeType.DAG, NodeType.TASK_GROUP, NodeType.RETRY)


class NotSupplied(StepError):
    """A suspended step's output has neither a value nor a default."""


def _with_status(job: WorkflowJob, **fields: Any) -> WorkflowJob:
    return job._replace(status=job.status.model_copy(update=fields))


def _moved(node: NodeStatus, trigger: PhaseTrigger, **fields: Any) -> NodeStatus:
    GROUP.fire(cursor := Cursor(node.phase), trigger, node.id)
    return node.model_copy(update={"phase": cursor.state, **fields})


def _afresh(node: NodeStatus, now: str) -> NodeStatus:
    """A new pod node, in the old one's place in the graph."""
    declared = [
        {key: value for key, value in each.items() if key != "value" or "valueFrom" not in each}
        for each in (node.outputs or {}).get("parameters", ())
    ]
    kept = {"id", "name", "display_name", "type", "template_name", "template_ref", "template_scope"}
    kept |= {"boundary_id", "node_flag", "inputs", "children", "outbound_nodes", "memoization_status"}
    return NodeStatus(
        phase=Phase.PENDING,
        started_at=now,
        finished_at=None,
        outputs={"parameters": declared} if declared else None,
        **{field: getattr(node, field) for field in kept},
    )


def retried(job: WorkflowJob, now: str) -> WorkflowJob:
    """As `argo retry`: what failed is removed with all that came after it, and what held it runs again.

    A failure after which something succeeded stays. Raises IllegalMove if the Workflow has not finished.
    """
    WORKFLOW.fire(Cursor(job.state), PhaseTrigger.RETRY, job.meta.name)
    lineage = Lineage(job.status.nodes)
    reopened, doomed = _failures(lineage, job.meta.name)
    removed = lineage.reach(doomed)
    # A step group that is left empty begins again when its turn comes.
    removed |= lineage.reach(
        node
        for node in reopened
        if node.type == NodeType.STEP_GROUP and removed.issuperset(node.children or ())
    )
    again = {node.id for node in reopened}
    daemons = _daemons(lineage, again)
    nodes = {}
    for node in job.status.nodes.values():
        if node.id in removed:
            continue
        if node.id in again or (node.id in daemons and node.type == NodeType.RETRY):
            fresh = {"started_at": now, "finished_at": None, "outputs": None, "outbound_nodes": None}
            node = _moved(node, PhaseTrigger.RETRY, message="", **fresh)
        elif node.id in daemons:
            node = _afresh(node, now)
        if node.children and not removed.isdisjoint(node.children):
            node = node.model_copy(
                update={"children": [each for each in node.children if each not in removed] or None}
            )
        nodes[node.id] = node
    dropped = (names.COMPLETED_LABEL, names.ARCHIVING_LABEL)
    labels = {key: value for key, value in job.meta.labels.items() if key not in dropped}
    conditions = [each for each in job.status.conditions if each.get("type") != "Completed"]
    return _with_status(
        job._replace(meta=job.meta.model_copy(update={"labels": labels})),
        phase="",
        message="",
        started_at=now,
        finished_at=None,
        nodes=nodes,
        conditions=[*conditions, {"type": "Completed", "status": "False"}],
    )


def _daemons(lineage: Lineage, reopened: Collection[str]) -> set[str]:
    """The daemons that the steps which run again will need: their pods, and their Retry nodes."""
    found = set()
    for node in lineage.nodes.values():
        if node.phase != Phase.SUCCEEDED or node.boundary_id not in reopened or is_hook(node):
            continue
        if node.type == NodeType.RETRY:
            for last in lineage.members(node.id)[-1:]:
                found |= {node.id, last.id} if last.pod_ip else set()
        elif node.pod_ip and not node.node_flag:
            found.add(node.id)
    return found


def _failures(lineage: Lineage, root: str) -> tuple[list[NodeStatus], list[NodeStatus]]:
    """The groups to reopen, and the nodes to remove."""
    reopened: list[NodeStatus] = []
    doomed = [node for node in lineage.members() if node.name == f"{root}.onExit"]
    pending = [node for node in lineage.members() if node not in doomed]
    while pending:
        node = pending.pop()
        members = lineage.members(node.id)
        if node.phase not in (*UNSUCCESSFUL, Phase.OMITTED):
            continue
        if node.type not in _GROUPS or node.phase == Phase.OMITTED:
            doomed += [] if node.id in lineage.survived else [node]
        elif node.type == NodeType.RETRY and members and members[-1].type not in _GROUPS:
            # The step gets all of its retries again.
            if members[-1].id not in lineage.survived:
                reopened.append(node)
                doomed += lineage.after(node)
        else:
            reopened.append(node)
            pending += members[-1:] if node.type == NodeType.RETRY else members
            doomed += (
                each for each in lineage.after(node) if is_hook(each) and each.name.endswith(".onExit")
            )
    return reopened, doomed


def continued(job: WorkflowJob, lost: Collection[str], now: str) -> WorkflowJob:
    """The unfinished steps among `lost` run again, at no cost to their retries. Their pods must go."""
    nodes = dict(job.status.nodes)
    for node in (nodes[each] for each in lost if each in nodes):
        if not is_finished(node) and not (node.attempt and node.attempt.verdict):
            nodes[node.id] = _afresh(node, now)
    return _with_status(job, nodes=nodes)


def resumed(
    job: WorkflowJob, now: str, values: Mapping[str, str] | None = None, only: str = ""
) -> WorkflowJob:
    """As `argo resume`: each suspended step, or the one with the ID `only`, succeeds.

    Its outputs take their `values`, or else their defaults. Raises StepError.
    """
    nodes, published, values = dict(job.status.nodes), job.status.outputs, values or {}
    waiting = [node for node in nodes.values() if is_suspended(node) and only in ("", node.id)]
    wanted = [each["name"] for node in waiting for each in _parameters(node) if _is_open(each)]
    for name in values:
        if name not in wanted:
            raise StepError(f"no suspended step waits for an output {name!r}{suggest(name, wanted)}")
    for node in waiting:
        outputs = node.outputs
        if outputs and (parameters := _parameters(node)):
            outputs = outputs | {"parameters": [_supplied(node, each, values) for each in parameters]}
        nodes[node.id] = _moved(node, PhaseTrigger.RESUME, finished_at=now, outputs=outputs)
        published = with_published(published, outputs)
    return _with_status(job, nodes=nodes, outputs=published)


def is_suspended(node: NodeStatus) -> bool:
    return node.type == NodeType.SUSPEND and node.phase == Phase.RUNNING


def _parameters(node: NodeStatus) -> list[JSON]:
    return (node.outputs or {}).get("parameters") or []


def _is_open(parameter: JSON) -> bool:
    return "supplied" in (parameter.get("valueFrom") or ())


def _supplied(node: NodeStatus, parameter: JSON, values: Mapping[str, str]) -> JSON:
    if not _is_open(parameter):
        return parameter
    name = parameter["name"]
    if (value := values.get(name, parameter["valueFrom"].get("default"))) is None:
        raise NotSupplied(f"the step {node.display_name} needs a value for its output {name}")
    # Argo's forms take an output's choices from the input of the same name.
    for each in (parameter, *(node.inputs or {}).get("parameters", ())):
        if name in values and each["name"] == name and value not in each.get("enum", [value]):
            raise StepError(f"the output {name} of {node.display_name} must be one of {each['enum']}")
    return {key: each for key, each in parameter.items() if key != "valueFrom"} | {"value": value}
