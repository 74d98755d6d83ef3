"""Writes a Workflow's status in the forms that clients read, within the size that a server stores."""

import base64
import gzip
from typing import Any

import orjson

from framework_ctl.api.resources import JSON
from framework_ctl.workflows.errors import StatusTooLarge
from framework_ctl.workflows.job import WorkflowJob
from framework_ctl.workflows.record import TOO_LARGE, condition

# Argo's clients expect `compressedNodes` from this size.
COMPRESS_FROM = 2**20
# etcd stores 1.5 MiB. The rest is room for the server's own fields and for a client's edits.
MAX_BYTES = 1_450_000
_FINISHED = ("Succeeded", "Failed", "Error", "Skipped", "Omitted")
# The keys that lead from a Workflow to its templates.
_HOLDERS = ("spec", "status", "storedWorkflowTemplateSpec", "templates", "steps", "dag", "tasks", "inline")


def encode(job: WorkflowJob, raw: JSON) -> JSON:
    metadata = {key: value for key, value in raw["metadata"].items() if key != "managedFields"}
    metadata |= {
        "labels": job.meta.labels,
        "annotations": job.meta.annotations,
        "finalizers": job.meta.finalizers,
    }
    owners = raw["metadata"].get("managedFields")
    if owners and not any(owner.get("operation") == "Apply" for owner in owners):
        # Only server-side apply needs them, and once they are cleared the server stops working them out.
        metadata["managedFields"] = [{}]
    status = job.status.model_dump(mode="json", exclude_defaults=True)
    body = raw | {"metadata": metadata, "status": status}
    text = orjson.dumps(body)
    if b'"framework":' in text and not job.problem:
        body = _portable(body)
        status = body["status"]
    if len(text) < COMPRESS_FROM:
        return body
    nodes = status.pop("nodes", {})
    ending = condition(job.status, TOO_LARGE) is not None
    if ending:
        status.pop("outputs", None)
    room = MAX_BYTES - len(orjson.dumps(body))
    # What people read goes before what later steps read, which goes only once the Workflow is lost anyway.
    for dropped in [(), ("inputs", "message"), *[("inputs", "message", "outputs")] * ending]:
        kept = {key: _without(node, dropped, ending) for key, node in nodes.items()} if dropped else nodes
        packed = base64.b64encode(gzip.compress(orjson.dumps(kept), 4, mtime=0))
        if len(packed) <= room:
            status["compressedNodes"] = packed.decode()
            return body
    if not ending:
        raise StatusTooLarge(
            f"it outgrew {MAX_BYTES} bytes even when compressed; use fewer nodes or smaller outputs"
        )
    # With no node to account for them, the pods are swept.
    return body


def is_fragile(spec: object) -> bool:
    """Whether it has a `framework` that Argo's clients would drop. It may be any JSON at all."""
    left = [spec]
    while left:
        value = left.pop()
        if isinstance(value, list):
            left += value
        elif isinstance(value, dict):
            if _is_bare(value):
                return True
            left += (value[key] for key in _HOLDERS if key in value)
    return False


def _is_bare(template: JSON) -> bool:
    return template.get("framework") is not None and template.get("plugin") is None


def _portable(value: Any) -> Any:
    """Each `framework` becomes `plugin.framework`, which Argo's clients keep when they rewrite a Workflow."""
    if not isinstance(value, dict):
        return [_portable(each) for each in value] if isinstance(value, list) else value
    moved = value | {key: _portable(value[key]) for key in _HOLDERS if key in value}
    if stored := moved.get("storedTemplates"):
        moved["storedTemplates"] = {key: _portable(template) for key, template in stored.items()}
    if _is_bare(moved):
        moved["plugin"] = {"framework": moved.pop("framework")}
    return moved


def _without(node: JSON, fields: tuple[str, ...], always: bool) -> JSON:
    if not always and node["phase"] not in _FINISHED:
        return node
    return {key: value for key, value in node.items() if key not in fields}
