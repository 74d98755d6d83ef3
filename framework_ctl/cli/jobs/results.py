"""What a job and its steps have put out."""

from framework_ctl.api.resources import JSON
from framework_ctl.cli.jobs.view import JobView
from framework_ctl.cli.jobs.workflow_view import WorkflowView


def stored_outputs(job: JobView, row_id: str = "") -> JSON:
    """Of a step; or of the job, which has the entrypoint's and the global ones. A Framework has none."""
    if not isinstance(job, WorkflowView):
        return {}
    node = job.status.nodes.get(row_id or job.name)
    own = (node.outputs if node else None) or {}
    shared = {} if row_id else job.status.outputs or {}
    return own | {
        key: [*(shared.get(key) or ()), *(own.get(key) or ())] for key in ("parameters", "artifacts")
    }


def values(parameters: JSON | None) -> dict[str, str]:
    """The parameters of a node's inputs or outputs, by name."""
    listed = (parameters or {}).get("parameters") or ()
    return {each["name"]: each["value"] for each in listed if each.get("value") is not None}


def outputs_of(job: JobView, row_id: str = "") -> dict[str, str]:
    """The output parameters, and `result` unless a parameter has that name."""
    outputs = stored_outputs(job, row_id)
    result = outputs.get("result")
    return ({} if result is None else {"result": result}) | values(outputs)
