"""Turns what is in a user's files into objects that are ready to be created."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from framework_ctl.api.errors import ApiError, Problem
from framework_ctl.api.parsing import suggest
from framework_ctl.api.resources import CLAIM, CONFIG_MAP, JSON, SECRET, WORKFLOW, Resource
from framework_ctl.cli.checks import check
from framework_ctl.cli.errors import BadFiles, BadInput, Finding, Refused
from framework_ctl.cli.jobs.view import KINDS, JobView
from framework_ctl.cli.manifests import Manifest
from framework_ctl.cluster.protocol import Cluster
from framework_ctl.local.admission import admit, data_of
from framework_ctl.workflows import names

WORKFLOW_TEMPLATE = Resource(WORKFLOW.api_version, "WorkflowTemplate", "workflowtemplates")
CLUSTER_TEMPLATE = Resource(
    WORKFLOW.api_version, "ClusterWorkflowTemplate", "clusterworkflowtemplates", False
)
SUPPORTING = (CONFIG_MAP, SECRET, CLAIM, WORKFLOW_TEMPLATE, CLUSTER_TEMPLATE)
_NO_JOBS = {
    "CronWorkflow": "; create a CronWorkflow on a cluster with `kubectl apply` or `argo cron create`",
    "WorkflowTemplate": "; to run a template, use `submit FILE --from workflowtemplate/NAME`",
}
_RESOURCES = {(each.api_version, each.kind): each for each in (*KINDS.values(), *SUPPORTING)}
_OF_A_RUN = (names.PHASE_LABEL, names.COMPLETED_LABEL, names.ARCHIVING_LABEL, names.RUN)


@dataclass
class Bundle:
    # What the jobs use: ConfigMaps, Secrets, claims and templates.
    supporting: list[JSON] = field(default_factory=list)
    jobs: list[JSON] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)


def resource_of(raw: JSON) -> Resource:
    return _RESOURCES[raw["apiVersion"], raw["kind"]]


def as_new(raw: JSON) -> JSON:
    """An object without what a server and a controller have added to it."""
    given = raw["metadata"]
    metadata = {key: given[key] for key in ("name", "generateName", "namespace") if given.get(key)}
    for section in ("labels", "annotations"):
        if kept := {key: value for key, value in (given.get(section) or {}).items() if key not in _OF_A_RUN}:
            metadata[section] = kept
    return {key: value for key, value in raw.items() if key != "status"} | {"metadata": metadata}


def endings(job: JobView) -> list[str]:
    """The fields of the spec that would end the job again at once."""
    if job.resource != WORKFLOW:
        return ["executionType"] * job.stopping
    return ["shutdown"] + ["activeDeadlineSeconds"] * (job.spec.get("activeDeadlineSeconds") == 0)


def started_anew(job: JobView) -> JSON:
    return as_new(job.raw) | {
        "spec": {key: value for key, value in job.spec.items() if key not in endings(job)}
    }


def copy_of(job: JobView) -> JSON:
    """The same job, to be given a new name."""
    raw = started_anew(job)
    metadata = {key: value for key, value in raw["metadata"].items() if key != "name"}
    return raw | {"metadata": {"generateName": f"{job.name[:57]}-"} | metadata}


def prepare(
    manifests: Sequence[Manifest],
    *,
    parameters: Mapping[str, str] | None = None,
    entrypoint: str = "",
    namespace: str = "",
    default_namespace: str = "default",
) -> Bundle:
    """Raises `BadInput`. An object in another namespace than `namespace`, if that is given, is an error."""
    manifests = _overridden(manifests, parameters or {}, entrypoint)
    findings = check(manifests, running=True)
    _refuse(findings)
    bundle, taken = Bundle(), set()
    for manifest in manifests:
        if not (resource := _RESOURCES.get((str(manifest.raw["apiVersion"]), manifest.kind))):
            why = f"this {manifest.kind} is passed over: only jobs, templates, ConfigMaps, Secrets and claims"
            findings.append(manifest.finding(Problem((), f"{why} are created"), warning=True))
            continue
        if problem := _unfit(resource, manifest.raw, namespace or default_namespace):
            findings.append(manifest.finding(problem))
            continue
        metadata = (raw := as_new(manifest.raw))["metadata"]
        if resource.namespaced and namespace not in (
            "",
            metadata.setdefault("namespace", namespace or default_namespace),
        ):
            why = f"{metadata['namespace']!r} is not the namespace that was asked for, {namespace!r}"
            findings.append(manifest.finding(Problem(("metadata", "namespace"), why)))
        if (key := (resource, metadata.get("namespace"), metadata.get("name"))) in taken and key[2]:
            findings.append(
                manifest.finding(Problem(("metadata", "name"), f"another {resource.kind} has this name"))
            )
        taken.add(key)
        (bundle.jobs if resource.kind in KINDS else bundle.supporting).append(raw)
    _refuse(findings)
    if not bundle.jobs:
        kinds = {manifest.kind for manifest in manifests}
        hint = "".join(advice for kind, advice in _NO_JOBS.items() if kind in kinds)
        raise BadInput(f"there is no Framework or Workflow to run{hint}")
    bundle.warnings = findings
    return bundle


def _unfit(resource: Resource, raw: JSON, namespace: str) -> Problem | None:
    """What the API server would refuse, found before anything is created."""
    if not isinstance(metadata := raw.get("metadata"), dict):
        return Problem(("metadata",), "this field is required")
    named = {"name": "generated" if metadata.get("generateName") else "", "namespace": namespace}
    try:
        admit(
            resource,
            raw | {"metadata": named | {key: value for key, value in metadata.items() if value}},
            None,
        )
    except ApiError as error:
        return Problem((), error.message)
    return None


def _refuse(findings: list[Finding]) -> None:
    if not all(finding.warning for finding in findings):
        raise BadFiles(sorted(findings, key=lambda each: (each.file, each.line)))


def _overridden(
    manifests: Sequence[Manifest], parameters: Mapping[str, str], entrypoint: str
) -> list[Manifest]:
    if not parameters and not entrypoint:
        return list(manifests)
    if not any(manifest.kind == WORKFLOW.kind for manifest in manifests):
        raise BadInput("parameters and an entrypoint are for Workflows, and there is none")
    known: set[str] = set()
    changed = []
    for manifest in manifests:
        if manifest.kind == WORKFLOW.kind and isinstance(spec := manifest.raw.get("spec"), dict):
            spec = spec | ({"entrypoint": entrypoint} if entrypoint else {})
            # The template that it refers to declares its parameters, and may be out of sight.
            own = set(parameters) if spec.get("workflowTemplateRef") else _parameter_names(spec)
            known |= own
            spec = _with_values(spec, {name: value for name, value in parameters.items() if name in own})
            manifest = replace(manifest, raw=manifest.raw | {"spec": spec})
        changed.append(manifest)
    for name in parameters.keys() - known:
        _refuse(check(manifests))
        hint = suggest(name, known) or (f"; there are {', '.join(sorted(known))}" if known else "")
        raise BadInput(f"there is no parameter {name!r}{hint}")
    return changed


def _named(holder: Any, key: str) -> dict[str, JSON]:
    """The entries of a list by their names. What is malformed is for the checks to report."""
    entries = holder.get(key) if isinstance(holder, dict) else None
    listed = entries if isinstance(entries, list) else ()
    return {str(each.get("name")): each for each in listed if isinstance(each, dict)}


def _parameter_names(spec: JSON) -> set[str]:
    """Those that the spec declares or reads, and the inputs of its entrypoint."""
    entry = _named(spec, "templates").get(str(spec.get("entrypoint")), {})
    read = re.findall(r"workflow\.parameters(?:\.|\[\\?['\"])([\w-]+)", orjson.dumps(spec).decode())
    return {*_named(spec.get("arguments"), "parameters"), *_named(entry.get("inputs"), "parameters"), *read}


def _with_values(spec: JSON, values: Mapping[str, str]) -> JSON:
    arguments = spec.get("arguments") or {}
    declared = _named(arguments, "parameters")
    if (
        not values
        or not isinstance(arguments, dict)
        or len(declared) != len(arguments.get("parameters") or ())
    ):
        return spec
    for name, value in values.items():
        kept = {key: each for key, each in declared.get(name, {}).items() if key != "valueFrom"}
        declared[name] = kept | {"name": name, "value": value}
    return spec | {"arguments": arguments | {"parameters": list(declared.values())}}


async def create(cluster: Cluster, bundle: Bundle) -> list[JSON]:
    """Returns the jobs as they were stored. Nothing that the cluster already has is changed."""
    for raw in bundle.supporting:
        resource, metadata = resource_of(raw), raw["metadata"]
        try:
            await cluster.create(resource, raw)
        except ApiError as error:
            if error.status != 409:
                raise
            existing = await cluster.get(resource, metadata.get("namespace", ""), metadata["name"])
            if resource != CLAIM and _content(resource, existing) != _content(resource, raw):
                raise Refused(f"{error}, with other content; change it with `kubectl apply`") from None
    created: list[JSON] = []
    for raw in bundle.jobs:
        try:
            created.append(await cluster.create(resource_of(raw), raw))
        except ApiError as error:
            if not created:
                raise
            before = ", ".join(each["metadata"]["name"] for each in created)
            raise Refused(f"{error}; these were created before it: {before}") from None
    return created


def _content(resource: Resource, raw: JSON) -> object:
    if resource not in (CONFIG_MAP, SECRET):
        return raw.get("spec")
    admit(resource, admitted := dict(raw), None)
    return data_of(resource, admitted)
