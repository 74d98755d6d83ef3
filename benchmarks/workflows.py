"""Workflows of each shape. The same files run on a cluster and locally."""

from benchmarks.kubelet import REPORTS
from benchmarks.rows import Job
from framework_ctl.api.resources import JSON, WORKFLOW

SEMAPHORE = {"name": "limits", "key": "places"}


def _step(name: str, template: str, text: str, **fields: object) -> JSON:
    return {
        "name": name,
        "template": template,
        "arguments": {"parameters": [{"name": "text", "value": text}]},
    } | fields


def _body(job: Job) -> JSON:
    last = job.tasks - 1
    if job.shape == "chain":
        texts = ["42", *(f"{{{{steps.s{index}.outputs.result}}}}" for index in range(last))]
        return {
            "steps": [[_step(f"s{n}", "read" if n < last else "plain", text)] for n, text in enumerate(texts)]
        }
    if job.shape == "plain-chain":
        return {"steps": [[_step(f"s{index}", "plain", "42")] for index in range(job.tasks)]}
    if job.shape == "fan":
        return {
            "steps": [
                [_step("fan", "plain", "{{item}}", withSequence={"count": last})],
                [_step("join", "plain", "42")],
            ]
        }
    # Layers of ten, each of which depends on the whole layer before.
    layers = [range(start, min(start + 10, job.tasks)) for start in range(0, job.tasks, 10)]
    tasks = [
        _step(f"t{index}", "plain", "42", dependencies=[f"t{each}" for each in before])
        for before, layer in zip([range(0), *layers], layers, strict=False)
        for index in layer
    ]
    return {"dag": {"tasks": tasks}}


def workflow(name: str, job: Job) -> JSON:
    plain = {
        "name": "plain",
        "inputs": {"parameters": [{"name": "text"}]},
        "container": {"image": job.image, "command": ["echo", "{{inputs.parameters.text}}"]},
    }
    read = plain | {"name": "read", "metadata": {"annotations": {REPORTS: ""}}}
    spec: JSON = {"entrypoint": "main", "templates": [{"name": "main"} | _body(job), plain, read]}
    if job.locked:
        spec["synchronization"] = {"semaphores": [{"configMapKeyRef": SEMAPHORE}]}
    return {
        "apiVersion": WORKFLOW.api_version,
        "kind": WORKFLOW.kind,
        "metadata": {"name": name},
        "spec": spec,
    }
