"""JSON Schemas for editors. `python -m framework_ctl.cli.schemas FOLDER` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import core_schema

from framework_ctl.api.config import Config
from framework_ctl.api.fields import Kubernetes, member_type, scalar_text
from framework_ctl.api.framework import Framework
from framework_ctl.api.resources import JSON
from framework_ctl.api.workflow import Workflow
from framework_ctl.api.workflow_kinds import ClusterWorkflowTemplate, CronWorkflow, WorkflowTemplate
from framework_ctl.cli.embedded import TYPES_FILE

_KINDS: tuple[type[BaseModel], ...] = (
    Framework,
    Workflow,
    WorkflowTemplate,
    ClusterWorkflowTemplate,
    CronWorkflow,
)
_SCALARS: dict[str, JSON] = {
    "any": {},
    "str": {"type": "string"},
    "int": {"type": "integer"},
    "bool": {"type": "boolean"},
    "IntOrString": {"type": ["integer", "string"]},
    "Quantity": {"type": ["number", "string"]},
}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JSON:
        if schema["function"]["function"] is scalar_text:
            return {"type": ["string", "number", "boolean"]}
        return super().function_before_schema(schema)


class _Definitions:
    """The models' schemas as far as they are used, with Kubernetes' types where a model has plain JSON."""

    def __init__(self, *models: type[BaseModel]) -> None:
        roots, top = models_json_schema(
            [(each, "validation") for each in models], schema_generator=_Generator
        )
        self._models: JSON = top["$defs"]
        self._types: dict[str, dict[str, str]] = json.loads(TYPES_FILE.read_bytes())
        self.used: JSON = {}
        self.roots = [self._filled(roots[each, "validation"], each) for each in models]

    def _filled(self, schema: JSON, annotation: Any) -> JSON:
        if "anyOf" in schema:
            options = [
                each if each == {"type": "null"} else self._filled(each, annotation)
                for each in schema["anyOf"]
            ]
            return schema | {"anyOf": options}
        if isinstance(annotation, Kubernetes):
            if annotation.extra:
                return self._object(self._types[annotation.name] | dict(annotation.extra))
            return self._kubernetes(annotation.name)
        if "$ref" in schema and (name := schema["$ref"].rpartition("/")[2]) not in self.used:
            self.used[name] = {}
            self.used[name] = self._filled(self._models[name], annotation)
        schema = dict(schema)
        if "properties" in schema:
            schema["properties"] = {
                # What a controller wrote is not the editor's business.
                key: {}
                if key == "status" and annotation in _KINDS
                else self._filled(each, member_type(annotation, key))
                for key, each in schema["properties"].items()
            }
        for key in ("items", "additionalProperties"):
            if isinstance(schema.get(key), dict):
                schema[key] = self._filled(schema[key], member_type(annotation, 0))
        return schema

    def _object(self, fields: dict[str, str]) -> JSON:
        properties = {key: self._kubernetes(each) for key, each in fields.items()}
        return {"type": ["object", "null"], "additionalProperties": False, "properties": properties}

    def _kubernetes(self, kind: str) -> JSON:
        if kind in _SCALARS:
            return _SCALARS[kind]
        if kind.startswith("[]"):
            return {"type": "array", "items": self._kubernetes(kind[2:])}
        if kind.startswith("{}"):
            return {"type": "object", "additionalProperties": self._kubernetes(kind[2:])}
        if (name := f"kubernetes.{kind}") not in self.used:
            self.used[name] = {}
            self.used[name] = self._object(self._types[kind])
        return {"$ref": f"#/$defs/{name}"}


def files() -> dict[str, str]:
    """The text of each file, by its name."""
    jobs, config = _Definitions(*_KINDS), _Definitions(Config)
    # Other kinds pass, since a job's file may bring ConfigMaps and the like.
    by_kind = [
        {"if": {"required": ["kind"], "properties": {"kind": {"const": model.__name__}}}, "then": root}
        for model, root in zip(_KINDS, jobs.roots, strict=True)
    ]
    schemas: dict[str, JSON] = {
        "job.json": {
            "type": "object",
            "required": ["apiVersion", "kind"],
            "allOf": by_kind,
            "$defs": jobs.used,
        },
        "config.json": {"allOf": config.roots, "$defs": config.used},
    }
    return {name: _text(schema) for name, schema in schemas.items()}


def _text(schema: JSON) -> str:
    """One line for each definition."""
    head: JSON = {"$schema": GenerateJsonSchema.schema_dialect} | schema
    lines = [f"{json.dumps(name)}: {json.dumps(each)}" for name, each in sorted(head.pop("$defs").items())]
    return json.dumps(head)[:-1] + ', "$defs": {\n' + ",\n".join(lines) + "\n}}\n"


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    for file, text in files().items():
        (folder / file).write_text(text)
