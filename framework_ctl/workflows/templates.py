"""Finds the template that a step names."""

from framework_ctl.api.parsing import dump, parse
from framework_ctl.api.workflow import NodeType
from framework_ctl.api.workflow_spec import RetryStrategy, Template, WorkflowStep
from framework_ctl.expressions.scope import Scope
from framework_ctl.expressions.tags import render
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.job import WorkflowJob
from framework_ctl.workflows.merge import strategic_merge

# The fields that say what kind of template it is, and the kind of node that each runs as.
_BODIES = {
    "container": NodeType.POD,
    "script": NodeType.POD,
    "steps": NodeType.STEPS,
    "dag": NodeType.DAG,
}


def resolve(job: WorkflowJob, step: WorkflowStep, scope: Scope) -> Template:
    """The step's template, with `templateDefaults` filled in."""
    written = step.inline
    if written is None:
        name = render(step.template, scope)
        written = job.once("templates", lambda: {each.name: each for each in job.spec.templates}).get(name)
        if written is None:
            raise StepError(f"template {name} not found")
    if job.spec.template_defaults is None:
        return written
    return job.once(("defaulted", id(written)), lambda: _with_defaults(written, job.spec.template_defaults))


def _with_defaults(template: Template, defaults: Template | None) -> Template:
    own = dump(template)
    inherited = {
        key: value for key, value in dump(defaults or template).items() if key in own or key not in _BODIES
    }
    return parse(Template, strategic_merge(inherited, own))


def node_type(template: Template) -> NodeType:
    for body, kind in _BODIES.items():
        if getattr(template, body) not in (None, []):
            return kind
    raise StepError(f"template {template.name} has nothing to run")


def retry_strategy(job: WorkflowJob, template: Template) -> RetryStrategy | None:
    return template.retry_strategy or job.spec.retry_strategy
