"""Finds the template that a step names. One from elsewhere is stored in the status on first use."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from framework_ctl.api.errors import InvalidObject
from framework_ctl.api.parsing import dump, parse
from framework_ctl.api.workflow import NodeType
from framework_ctl.api.workflow_kinds import CLUSTER_WORKFLOW_TEMPLATE, WORKFLOW_TEMPLATE
from framework_ctl.api.workflow_spec import LifecycleHook, RetryStrategy, Template, WorkflowSpec, WorkflowStep
from framework_ctl.expressions.scope import Scope
from framework_ctl.expressions.tags import render
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.job import WorkflowJob
from framework_ctl.workflows.lookups import Lookups
from framework_ctl.workflows.merge import strategic_merge
from framework_ctl.workflows.validation.unsupported import unsupported

# The fields that say what kind of template it is, and the kind of node that each runs as.
_BODIES = {
    "container": NodeType.POD,
    "script": NodeType.POD,
    "steps": NodeType.STEPS,
    "dag": NodeType.DAG,
    "container_set": NodeType.POD,
    "resource": NodeType.POD,
    "data": NodeType.POD,
    "http": NodeType.HTTP,
    "suspend": NodeType.SUSPEND,
    "framework": NodeType.PLUGIN,
    "plugin": NodeType.PLUGIN,
}
_BODY_KEYS = {Template.model_fields[body].alias for body in _BODIES}


class Resolved(NamedTuple):
    template: Template
    # Where the templates that it names are: `local/<workflow>`, `namespaced/<name>` or `cluster/<name>`.
    home: str


def _home(name: str, cluster_scope: bool) -> str:
    return f"{'cluster' if cluster_scope else 'namespaced'}/{name}"


class Library:
    """Raises NotYet until the server has shown a workflow template that is needed."""

    def __init__(self, job: WorkflowJob, lookups: Lookups) -> None:
        self._job = job
        self._lookups = lookups
        self._fetched: dict[str, WorkflowSpec] = {}
        self.stored = job.status.stored_templates
        self.local = f"local/{job.meta.name}"

    def fetch(self, name: str, cluster_scope: bool) -> WorkflowSpec:
        home = _home(name, cluster_scope)
        if home not in self._fetched:
            resource = CLUSTER_WORKFLOW_TEMPLATE if cluster_scope else WORKFLOW_TEMPLATE
            if (raw := self._lookups.own(resource, name)) is None:
                raise StepError(f"{resource.kind} {name} not found")
            try:
                self._fetched[home] = parse(WorkflowSpec, raw.get("spec"), ("spec",))
            except InvalidObject as error:
                raise StepError(f"{resource.kind} {name} is invalid: {error}") from error
        return self._fetched[home]

    def resolve(self, step: WorkflowStep, home: str, scope: Scope) -> Resolved:
        """The step's template, with `templateDefaults` filled in."""
        if step.inline:
            written = step.inline
        elif reference := step.template_ref:
            home = _home(render(reference.name, scope), reference.cluster_scope)
            written = self._named(home, render(reference.template, scope))
        else:
            written = self._named(home, render(step.template, scope))
        if defaults := self._job.spec.template_defaults:
            own = written
            written = self._job.once(("defaulted", id(own)), lambda: _with_defaults(own, defaults))
        return Resolved(written, home)

    def _named(self, home: str, name: str) -> Template:
        job = self._job
        if home == self.local:
            found = job.once("templates", lambda: {each.name: each for each in job.spec.templates}).get(name)
            if found is None:
                raise StepError(f"template {name} not found")
            return found
        key = f"{home}/{name}"
        if key not in self.stored:
            self._store([(home, name)])
        raw = self.stored[key]
        try:
            return job.once(("stored", key, id(raw)), lambda: (raw, parse(Template, raw)))[1]
        except InvalidObject as error:
            raise StepError(f"the stored template {key} is invalid: {error}") from error

    def store_all(self) -> None:
        """Stores all that the Workflow is known to need, so that later edits to it change nothing."""
        spec = self._job.spec
        callers = [
            *spec.hooks.values(),
            *(each for template in spec.templates for each in _callers(template)),
        ]
        self._store([need for need in _needs(callers, self.local) if need[0] != self.local])

    def _store(self, needs: list[tuple[str, str]]) -> None:
        stored = dict(self.stored)
        while needs:
            home, name = needs.pop()
            if f"{home}/{name}" in stored:
                continue
            scope, _, holder = home.partition("/")
            templates = self.fetch(holder, scope == "cluster").templates
            template = next((each for each in templates if each.name == name), None)
            if template is None:
                raise StepError(f"template {name} not found in {holder}")
            if problems := unsupported(template, (holder, name)):
                raise StepError(str(problems[0]))
            stored[f"{home}/{name}"] = dump(template)
            needs += _needs(_callers(template), home)
        if len(stored) != len(self.stored):
            self.stored = stored


def _callers(template: Template) -> Iterator[WorkflowStep | LifecycleHook]:
    steps = [step for group in template.steps for step in group]
    for step in [*steps, *(template.dag.tasks if template.dag else ())]:
        yield from _callers(step.inline) if step.inline else [step]
        yield from step.hooks.values()
        if step.on_exit:
            yield LifecycleHook(template=step.on_exit)


def _needs(callers: Iterable[WorkflowStep | LifecycleHook], home: str) -> Iterator[tuple[str, str]]:
    """Names with tags in them are known only when their step runs."""
    for caller in callers:
        reference = caller.template_ref
        need = (
            (_home(reference.name, reference.cluster_scope), reference.template)
            if reference
            else (home, caller.template)
        )
        if "{{" not in "".join(need):
            yield need


def _with_defaults(template: Template, defaults: Template) -> Template:
    own = dump(template)
    inherited = {key: value for key, value in dump(defaults).items() if key in own or key not in _BODY_KEYS}
    try:
        return parse(Template, strategic_merge(inherited, own))
    except (ValueError, InvalidObject) as error:
        raise StepError(f"templateDefaults can't be applied to {template.name}: {error}") from error


def node_type(template: Template) -> NodeType:
    for body, kind in _BODIES.items():
        if getattr(template, body) not in (None, []):
            return kind
    raise StepError(f"template {template.name} has nothing to run")


def retry_strategy(job: WorkflowJob, template: Template) -> RetryStrategy | None:
    return template.retry_strategy or job.spec.retry_strategy
