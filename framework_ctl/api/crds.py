"""The CustomResourceDefinitions, generated from the models."""

from framework_ctl.api.framework import FrameworkSpec
from framework_ctl.api.names import DNS_LABEL, MAX_NAME_LENGTH
from framework_ctl.api.resources import CRD, FRAMEWORK, JSON, TASK_RESULT, WORKFLOW, Resource
from framework_ctl.api.workflow_kinds import CLUSTER_WORKFLOW_TEMPLATE, CRON_WORKFLOW, WORKFLOW_TEMPLATE

_OPEN = {"x-kubernetes-preserve-unknown-fields": True}
# Atomic, so that managedFields holds one entry for it, and not one for each field of each task or node.
_FREE_FORM = {"type": "object", "x-kubernetes-map-type": "atomic", **_OPEN}
# What a model's JSON schema has and a CRD's must not. A default there would be written into users' objects.
_DROPPED = {"title", "default", "$defs"}


def definitions() -> list[JSON]:
    both = {"spec": _FREE_FORM, "status": _FREE_FORM}
    text = {"type": "string"}
    return [
        framework_definition(),
        _definition(
            WORKFLOW,
            both,
            short_names=("wf",),
            columns=(
                _column("Status", ".status.phase"),
                _column("Age", ".status.startedAt", "date"),
                _column("Message", ".status.message"),
            ),
        ),
        _definition(TASK_RESULT, {"phase": text, "message": text, "outputs": _FREE_FORM, "progress": text}),
        _definition(WORKFLOW_TEMPLATE, {"spec": _FREE_FORM}, short_names=("wftmpl",)),
        _definition(CLUSTER_WORKFLOW_TEMPLATE, {"spec": _FREE_FORM}, short_names=("clusterwftmpl", "cwft")),
        _definition(CRON_WORKFLOW, both, short_names=("cwf", "cronwf")),
    ]


def framework_definition() -> JSON:
    schema = FrameworkSpec.model_json_schema()
    name = {"type": "string", "pattern": f"^{DNS_LABEL}$", "maxLength": MAX_NAME_LENGTH}
    return _definition(
        FRAMEWORK,
        {
            "metadata": {"type": "object", "properties": {"name": name}},
            "spec": _structural(schema, schema["$defs"]),
            "status": {**_FREE_FORM, "nullable": True},
        },
        columns=(
            _column("State", ".status.state"),
            _column("Result", ".status.attemptStatus.completionStatus.phrase"),
            _column("Attempt", ".status.attemptStatus.id", "integer"),
            _column("Age", ".metadata.creationTimestamp", "date"),
            {**_column("Execution", ".spec.executionType"), "priority": 1},
            {**_column("Code", ".status.attemptStatus.completionStatus.code", "integer"), "priority": 1},
            {**_column("Message", ".status.attemptStatus.message"), "priority": 1},
        ),
    )


def _column(name: str, path: str, kind: str = "string") -> JSON:
    return {"name": name, "type": kind, "jsonPath": path}


def _definition(
    resource: Resource, properties: JSON, short_names: tuple[str, ...] = (), columns: tuple[JSON, ...] = ()
) -> JSON:
    group, version_name = resource.api_version.split("/")
    header = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    schema = {
        "type": "object",
        "required": ["metadata", "spec"] if "spec" in properties else ["metadata"],
        "properties": header | properties,
    }
    version: JSON = {"name": version_name, "served": True, "storage": True}
    if resource.status_subresource:
        version["subresources"] = {"status": {}}
    if columns:
        version["additionalPrinterColumns"] = list(columns)
    names: JSON = {
        "kind": resource.kind,
        "listKind": f"{resource.kind}List",
        "plural": resource.plural,
        "singular": resource.kind.lower(),
    }
    if short_names:
        names["shortNames"] = list(short_names)
    return {
        "apiVersion": CRD.api_version,
        "kind": CRD.kind,
        "metadata": {"name": f"{resource.plural}.{group}"},
        "spec": {
            "group": group,
            "names": names,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def _structural(schema: JSON, named: JSON) -> JSON:
    """A model's JSON schema in the form that an API server takes: no references and no unions."""
    result = {key: value for key, value in schema.items() if key not in _DROPPED}
    if "$ref" in result:
        return _structural(named[result.pop("$ref").rpartition("/")[2]] | result, named)
    if "anyOf" in result:
        # The server drops a null, which leaves the default.
        (only,) = (option for option in result.pop("anyOf") if option.get("type") != "null")
        return _structural(only | result, named)
    if "items" in result:
        result["items"] = _structural(result["items"], named)
    if "properties" in result:
        result["properties"] = {key: _structural(each, named) for key, each in result["properties"].items()}
    if result["type"] == "object":
        # A schema can't refuse an unknown field, only drop it or keep it. Kept, the controller refuses it.
        del result["additionalProperties"]
        result |= _OPEN
    return result
