"""Everything that can be checked about a user's objects before they run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import orjson

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.errors import InvalidObject, Problem
from framework_ctl.api.fields import Kubernetes
from framework_ctl.api.limits import MAX_OBJECT_BYTES
from framework_ctl.api.names import MAX_NAME_LENGTH, check_metadata
from framework_ctl.api.parsing import MAX_PROBLEMS, parse, suggest, unknown_field
from framework_ctl.api.resources import FRAMEWORK, JSON, WORKFLOW
from framework_ctl.cli.embedded import Miscased, Tagged, check_embedded
from framework_ctl.cli.errors import Finding
from framework_ctl.cli.manifests import Manifest
lazy from framework_ctl.api.framework import FrameworkSpec
lazy from framework_ctl.api.workflow_kinds import CronWorkflowSpec
lazy from framework_ctl.api.workflow_spec import WorkflowSpec
lazy from framework_ctl.cli.framework_checks import errors, warnings
lazy from framework_ctl.workflows.validation import review
lazy from framework_ctl.workflows.validation.frameworks import bodies

_TEMPLATE_KINDS = ("WorkflowTemplate", "ClusterWorkflowTemplate")
_API_VERSIONS = {
    FRAMEWORK.kind: FRAMEWORK.api_version,
    **dict.fromkeys((WORKFLOW.kind, "CronWorkflow", *_TEMPLATE_KINDS), WORKFLOW.api_version),
}
_ARGO_INTERNAL = ("WorkflowTaskResult", "WorkflowTaskSet", "WorkflowEventBinding", "WorkflowArtifactGCTask")
_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status")
# A scheduled workflow's name is its CronWorkflow's and a time.
_MAX_CRON_NAME_LENGTH = 52


def is_ours(manifest: Manifest) -> bool:
    return manifest.kind in _API_VERSIONS and manifest.raw.get("apiVersion") == _API_VERSIONS[manifest.kind]


def check(manifests: Sequence[Manifest], *, running: bool = False) -> list[Finding]:
    """Errors and warnings. Other kinds pass. With `running`, a missing name or value is an error."""
    findings: list[Finding] = []
    workflows: list[tuple[Manifest, ObjectMeta | None, Any]] = []
    for manifest in manifests:
        if not is_ours(manifest):
            findings += map(manifest.finding, _mistaken_identity(manifest.raw))
            continue
        findings += map(manifest.finding, _check_size(manifest.raw))
        problems: list[Problem] = []
        metadata = _parsed(ObjectMeta, manifest.raw, "metadata", problems)
        if metadata:
            findings += _check_metadata(manifest, metadata, running)
        model = _spec_model(manifest.kind)
        if (spec := _parsed(model, manifest.raw, "spec", problems)) and manifest.kind != FRAMEWORK.kind:
            workflows.append((manifest, metadata, spec))
        problems += islice(_check_object(manifest, model, spec), MAX_PROBLEMS)
        for problem in problems:
            # FrameworkController's own examples, and NNI, have such keys in their pods.
            tolerated = manifest.kind == FRAMEWORK.kind and isinstance(problem, Miscased)
            if tolerated:
                problem = Problem(problem.path, f"Kubernetes ignores this {problem.message}")
            findings.append(manifest.finding(problem, warning=tolerated))
        if spec and manifest.kind == FRAMEWORK.kind and all(isinstance(each, Miscased) for each in problems):
            findings += _check_framework(manifest, spec)
    if workflows:
        findings += _check_workflows(workflows, running)
    return findings


def _spec_model(kind: str) -> Any:
    """Only the models of the kinds that are there get imported, for a quick start."""
    if kind == FRAMEWORK.kind:
        return FrameworkSpec
    return CronWorkflowSpec if kind == "CronWorkflow" else WorkflowSpec


def _parsed(model: Any, raw: JSON, key: str, problems: list[Problem]) -> Any:
    if raw.get(key) is None:
        problems.append(Problem((key,), "this field is required"))
        return None
    try:
        return parse(model, raw[key], (key,))
    except InvalidObject as error:
        problems += error.problems
        return None


def _mistaken_identity(raw: JSON) -> Iterator[Problem]:
    """An object that was meant to be one of ours must not be passed over."""
    kind, version = str(raw.get("kind") or ""), str(raw.get("apiVersion") or "")
    for key, value in (("kind", kind), ("apiVersion", version)):
        if not value:
            near = [name for name in raw if name not in _TOP_LEVEL and suggest(name, [key])]
            yield (
                Problem((near[0],), unknown_field(near[0], [key]))
                if near
                else Problem((key,), "this field is required")
            )
            return
    if kind in _API_VERSIONS:
        wanted = _API_VERSIONS[kind]
        if "/" not in version or suggest(version.partition("/")[0], [wanted.partition("/")[0]]):
            yield Problem(("apiVersion",), f"a {kind} has the apiVersion {wanted}, not {version!r}")
    elif kind not in _ARGO_INTERNAL:
        hint = suggest(kind, [name for name, wanted in _API_VERSIONS.items() if wanted == version])
        if hint or version == FRAMEWORK.api_version or not (kind.isascii() and kind.isalnum()):
            yield Problem(("kind",), f"unknown kind {kind!r}{hint}")


def _check_size(raw: JSON) -> Iterator[Problem]:
    """A status in the file is never sent."""
    with suppress(orjson.JSONEncodeError):  # A value that is not JSON has a check of its own.
        if (size := len(orjson.dumps({key: raw[key] for key in raw if key != "status"}))) > MAX_OBJECT_BYTES:
            yield Problem((), f"this {raw['kind']} is {size} bytes as JSON; the limit is {MAX_OBJECT_BYTES}")


def _check_metadata(manifest: Manifest, metadata: ObjectMeta, running: bool) -> Iterator[Finding]:
    limit = _MAX_CRON_NAME_LENGTH if manifest.kind == "CronWorkflow" else MAX_NAME_LENGTH
    problems = check_metadata(metadata, dots=manifest.kind != FRAMEWORK.kind, max_length=limit)
    for problem in islice(problems, MAX_PROBLEMS):
        # Submitting a workflow can give it a name and set its labels.
        open_to_change = manifest.kind == WORKFLOW.kind and problem.path[1:2] in ((), ("labels",))
        yield manifest.finding(problem, warning=open_to_change and not running)


def _check_object(manifest: Manifest, model: Any, spec: Any) -> Iterator[Problem]:
    raw = manifest.raw
    yield from (Problem((key,), unknown_field(key, _TOP_LEVEL)) for key in raw if key not in _TOP_LEVEL)
    yield from check_embedded(model, raw.get("spec"), ("spec",))
    if spec and manifest.kind == FRAMEWORK.kind:
        yield from _check_roles(raw["spec"], ("spec",))
    elif spec:
        for body, path in bodies(spec, ("spec",)):
            yield from (each for each in _check_roles(body, path) if not isinstance(each, Tagged))


def _check_roles(spec: Any, path: tuple[str | int, ...]) -> Iterator[Problem]:
    """What is malformed around the pods is for the models to say."""
    roles = spec.get("taskRoles") if isinstance(spec, dict) else None
    for index, role in enumerate(roles if isinstance(roles, list) else ()):
        match role:
            case {"task": {"pod": dict(pod)}}:
                yield from _check_pod(pod, (*path, "taskRoles", index, "task", "pod"))


def _check_pod(pod: JSON, path: tuple[str | int, ...]) -> list[Problem]:
    problems = list(islice(check_embedded(Kubernetes("PodTemplateSpec"), pod, path), MAX_PROBLEMS))
    if len(problems) == MAX_PROBLEMS or not all(isinstance(each, Miscased | Tagged) for each in problems):
        return problems
    spec = pod.get("spec") or {}
    if not spec.get("containers"):
        return [*problems, Problem((*path, "spec"), "needs at least one container")]
    return problems + [
        Problem((*path, "spec", section, index), f"needs {words}")
        for section in ("initContainers", "containers")
        for index, container in enumerate(spec.get(section) or ())
        for key, words in (("name", "a name"), ("image", "an image"))
        if not container.get(key)
    ]


def _check_framework(manifest: Manifest, spec: Any) -> Iterator[Finding]:
    yield from map(manifest.finding, islice(errors(spec), MAX_PROBLEMS))
    yield from (manifest.finding(each, warning=True) for each in islice(warnings(spec), MAX_PROBLEMS))


def _check_workflows(
    parsed: list[tuple[Manifest, ObjectMeta | None, Any]], running: bool
) -> Iterator[Finding]:
    templates: dict[tuple[str, bool], WorkflowSpec] = {
        (metadata.name, manifest.kind == "ClusterWorkflowTemplate"): spec
        for manifest, metadata, spec in parsed
        if metadata and manifest.kind in _TEMPLATE_KINDS
    }
    for manifest, metadata, spec in parsed:
        report = review(
            spec,
            lambda name, cluster_scope: templates.get((name, cluster_scope)),
            metadata,
            "library" if manifest.kind in _TEMPLATE_KINDS else "run" if running else "draft",
        )
        yield from map(manifest.finding, report.errors + report.unsupported)
        yield from (manifest.finding(problem, warning=True) for problem in report.warnings)
