"""Works out what a step needs from the executor."""

import re
from collections.abc import Iterator
from typing import Any

import orjson

from framework_ctl.api.parsing import dump
from framework_ctl.api.resources import JSON, WORKFLOW, owner_reference
from framework_ctl.api.workflow_spec import Template
from framework_ctl.expressions.tags import references, render_document, render_tree
from framework_ctl.workflows import names
from framework_ctl.workflows.artifacts import archive_location, completed, inside, location_of, placed
from framework_ctl.workflows.executor_pod import Duties, OutputFile
from framework_ctl.workflows.run import Frame

_RESULT_READ = re.compile(
    r"""(?:steps|tasks)(?:\??\.([\w-]+)|\[['"]([\w-]+)['"]\])\??\.outputs\W{1,3}result"""
)


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from strings_in(member)


def duties_of(frame: Frame, metadata: JSON, spec: JSON, labels: dict[str, str]) -> Duties:
    run, template, node = frame.run, frame.template, frame.node
    repository = run.job.repository(run.config)
    outputs = [render_tree(dump(each), frame.scope) for each in template.outputs.artifacts]
    written = dump(template.archive_location) if template.archive_location else {}
    choices = (repository.get("archiveLogs") or None, written.get("archiveLogs"), run.job.spec.archive_logs)
    logs = next((choice for choice in choices if choice is not None), False) and not (
        template.http or template.data
    )
    folder = archive_location(repository, written, frame.scope) if outputs or logs else {}
    return Duties(
        workflow=run.job.meta.name,
        workflow_uid=run.job.meta.uid,
        node_id=node.id,
        labels=labels,
        annotations={names.RUN: run.run_number},
        # What is memoized may later be read by any Workflow.
        capture_result=bool(template.memoize) or _is_result_read(frame),
        parameters=[
            OutputFile(each["name"], each["valueFrom"]["path"], each["valueFrom"].get("default"))
            for each in (node.outputs or {}).get("parameters", ())
            if "path" in each.get("valueFrom", ())
        ],
        progress=names.PROGRESS in metadata["annotations"]
        or b"ARGO_PROGRESS_FILE" in orjson.dumps([spec, metadata]),
        input_artifacts=[
            completed(each, repository)
            for each in (node.inputs or {}).get("artifacts", ())
            if location_of(each) and each.get("path")
        ],
        output_artifacts=[placed(each, folder, repository) for each in outputs],
        log_location=inside(folder, "main.log") if logs else None,
    )


def _is_result_read(frame: Frame) -> bool:
    def results_read(caller: Template) -> set[str]:
        return {
            name
            for text in strings_in(dump(caller))
            for found in _RESULT_READ.findall(text)
            for name in found
        }

    if (boundary := frame.call.boundary) is None:
        return False
    read = frame.run.job.once(("results", id(boundary.template)), lambda: results_read(boundary.template))
    return bool(frame.call.step.name) and frame.call.step.name in read


def action_of(frame: Frame) -> JSON | None:
    """What the executor does in place of a user's command: the template's `http`, `resource` or `data`."""
    run, template, scope = frame.run, frame.template, frame.scope
    # Expressions travel as written, with the values of their tags beside them, so each stays one operand.
    sources = {
        each.name: each.value_from.expression for each in template.outputs.parameters if each.value_from
    }
    expressions = list(sources.values())
    action: JSON
    if template.http:
        written = dump(template.http)
        condition = written.pop("successCondition", "")
        action = {"http": render_tree(written, scope) | {"successCondition": condition}}
        expressions.append(condition)
    elif template.resource:
        meta, written = run.job.meta, dump(template.resource)
        manifest = render_document(written.pop("manifest", ""), scope)
        owner = owner_reference(WORKFLOW, meta.name, meta.uid)
        action = {"resource": render_tree(written, scope) | {"manifest": manifest}, "owner": owner}
    elif template.data:
        written = dump(template.data)
        paths = render_tree(written.get("source", {}).get("artifactPaths", {}), scope)
        action = {
            "data": written | {"source": {"artifactPaths": completed(paths, run.job.repository(run.config))}}
        }
        expressions += [step.expression for step in template.data.transformation]
    else:
        return None
    # The output parameters that the action is to fill in.
    wanted = [
        each | {"valueFrom": each.get("valueFrom", {}) | {"expression": sources.get(each["name"], "")}}
        for each in (frame.node.outputs or {}).get("parameters", ())
        if "value" not in each
    ]
    read = (reference.name for source in expressions for reference in references(source))
    variables = {name: value for name in read if isinstance(value := scope.get(name), str)}
    return action | {"parameters": wanted, "variables": variables}
