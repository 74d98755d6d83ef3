"""Short ways to write and read Workflows in tests. `stand_in_executor` says what their pods output."""

import json
from typing import Any

from framework_ctl.api.resources import JSON, WORKFLOW
from framework_ctl.api.workflow import WorkflowStatus
from testbed.frameworks import role
from testbed.kubelet import ANNOTATION


def pod(name: str = "say", outcome: Any = None, *, silent: bool = False, **fields: Any) -> JSON:
    """A template that outputs its input `text`. `outcome` is an `Outcome`, or its JSON with tags in it."""
    told = outcome if isinstance(outcome, str) else json.dumps(outcome or {})
    return {
        "name": name,
        "metadata": {"annotations": {ANNOTATION: told} | ({"testbed/silent": ""} if silent else {})},
        "inputs": {"parameters": [{"name": "text", "default": ""}]},
        "container": {"image": "busybox", "command": ["echo"], "args": ["{{inputs.parameters.text}}"]},
    } | fields


def gang(*roles: JSON, name: str = "gang", options: JSON | None = None, **fields: Any) -> JSON:
    """A `framework` template whose tasks output its input `text`."""
    listed = list(roles or [role()])
    for each in listed:
        each["task"]["pod"]["spec"]["containers"][0] |= pod()["container"]
    return {
        "name": name,
        "inputs": pod()["inputs"],
        "framework": {"taskRoles": listed} | (options or {}),
    } | fields


def from_file(name: str = "out", **fields: Any) -> JSON:
    """A template's `outputs`."""
    return {"parameters": [{"name": name, "valueFrom": {"path": "/tmp/out"}} | fields]}


def step(name: str, template: str = "say", text: str | None = None, **fields: Any) -> JSON:
    arguments = {} if text is None else {"arguments": {"parameters": [{"name": "text", "value": text}]}}
    return {"name": name, "template": template} | arguments | fields


def steps(*groups: JSON | list[JSON], name: str = "main", **fields: Any) -> JSON:
    return {"name": name, "steps": [each if isinstance(each, list) else [each] for each in groups]} | fields


def dag(*tasks: JSON, name: str = "main", options: JSON | None = None, **fields: Any) -> JSON:
    return {"name": name, "dag": {"tasks": list(tasks)} | (options or {})} | fields


def workflow(*templates: JSON, name: str = "wf", **spec: Any) -> JSON:
    """The first template is the entrypoint. `say` succeeds, `fail` fails and `slow` takes 100 seconds."""
    usual = [pod(), pod("fail", {"exit_code": 1}), pod("slow", {"seconds": 100})]
    given = {template["name"] for template in templates}
    listed = [*templates, *(each for each in usual if each["name"] not in given)]
    return {
        "apiVersion": WORKFLOW.api_version,
        "kind": WORKFLOW.kind,
        "metadata": {"name": name},
        "spec": {"entrypoint": listed[0]["name"], "templates": listed} | spec,
    }


def nodes(status: JSON) -> dict[str, JSON]:
    """By display name."""
    listed = WorkflowStatus.model_validate(status).nodes.values()
    return {node.display_name: node.model_dump(mode="json", exclude_defaults=True) for node in listed}


def phases(status: JSON, *kinds: str) -> dict[str, str]:
    """Of the nodes of these types: by default, those with a pod and those that were passed over."""
    wanted = kinds or ("Pod", "Skipped")
    return {name: node["phase"] for name, node in nodes(status).items() if node["type"] in wanted}


def text_of(node: JSON) -> str:
    return node["inputs"]["parameters"][0]["value"]
