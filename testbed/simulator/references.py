"""Template references: how they are drawn, and what they stand for. A Workflow's source has its name."""

from collections.abc import Iterator, Sequence
from random import Random

from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow_kinds import CLUSTER_WORKFLOW_TEMPLATE, WORKFLOW_TEMPLATE

# On the pods of a source that has been edited: how many times.
EDITION = "testbed/edition"


def calls_in(template: JSON) -> Iterator[JSON]:
    """Its steps or tasks."""
    yield from (call for group in template.get("steps", ()) for call in group)
    yield from template.get("dag", {}).get("tasks", ())


def _callers(template: JSON) -> list[JSON]:
    return [each for call in calls_in(template) for each in (call, *call.get("hooks", {}).values())]


def move_to_source(random: Random, job: JSON) -> JSON:
    """Moves the job's whole spec, or some of its templates, to the workflow template that is returned."""
    resource = random.choice([WORKFLOW_TEMPLATE, CLUSTER_WORKFLOW_TEMPLATE])
    name, spec = job["metadata"]["name"], job["spec"]
    reference = {"name": name, "clusterScope": not resource.namespaced}
    own = {each["name"]: each for each in spec["templates"]}
    moved: list[JSON] = []

    def move(template: str) -> None:
        moved.append(own.pop(template))
        for caller in _callers(moved[-1]):
            move(caller["template"])

    # A template comes after those that it calls.
    for template in reversed(spec["templates"]) if random.random() < 0.5 else ():
        for caller in _callers(template) if template["name"] in own else ():
            if random.random() < 0.7:
                caller["templateRef"] = reference | {"template": caller.pop("template")}
                move(caller["templateRef"]["template"])
    if moved:
        job["spec"], spec = spec | {"templates": list(own.values())}, {"templates": moved}
    else:
        job["spec"] = {"workflowTemplateRef": reference}
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": name},
        "spec": spec,
    }


def source_of(sources: Sequence[JSON], job: JSON) -> JSON | None:
    return next((each for each in sources if each["metadata"]["name"] == job["metadata"]["name"]), None)


def resolved(sources: Sequence[JSON], job: JSON) -> JSON:
    """The Workflow as if written in one piece. One that never found its source has no settings."""
    if not (source := source_of(sources, job)):
        return job
    found = "storedWorkflowTemplateSpec" in (job.get("status") or {})
    templates = [*job["spec"].get("templates", ()), *source["spec"]["templates"]]
    return job | {"spec": (source["spec"] if found else {}) | job["spec"] | {"templates": templates}}


def edition_of(obj: JSON) -> int:
    return int(obj["metadata"].get("annotations", {}).get(EDITION, 0))


def edited(source: JSON) -> JSON:
    """Its next edition, which shows on every pod that is made from it."""

    def marked(obj: JSON) -> JSON:
        meta, mark = obj.get("metadata", {}), {EDITION: str(edition_of(source) + 1)}
        return obj | {"metadata": meta | {"annotations": meta.get("annotations", {}) | mark}}

    return marked(source) | {
        "spec": source["spec"] | {"templates": [*map(marked, source["spec"]["templates"])]}
    }
