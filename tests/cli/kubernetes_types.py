"""Derives lint's table of Kubernetes types from the `kubernetes` package. Run it to rewrite the table."""

import json
import re
from typing import get_args

from kubernetes.client import models

from framework_ctl.api import fields
from framework_ctl.cli.embedded import TYPES_FILE

# The client calls quantities strings, though numbers are allowed too.
QUANTITIES = {"limits", "requests", "overhead", "sizeLimit", "divisor", "capacity", "allocatedResources"}
PLAIN = {"str": "str", "int": "int", "bool": "bool", "datetime": "str", "object": "IntOrString"}


def render():
    types = {}

    def spell(kind, key):
        if inner := re.fullmatch(r"List\[(.*)]", kind):
            return "[]" + spell(inner[1], key)
        if inner := re.fullmatch(r"Dict\[str, (.*)]", kind):
            return "{}" + spell(inner[1], key)
        if key == "fieldsV1":
            return "any"
        if kind in PLAIN:
            return "Quantity" if key in QUANTITIES else PLAIN[kind]
        name, model = kind.removeprefix("V1"), getattr(models, kind)
        if name not in types:
            types[name] = {}
            for attribute, wire_name in model.attribute_map.items():
                types[name][wire_name] = spell(model.openapi_types[attribute], wire_name)
        return name

    for annotation in vars(fields).values():
        for mark in get_args(annotation):
            if isinstance(mark, fields.Kubernetes):
                spell("V1" + mark.name, "")
    rows = (f"{json.dumps(name)}: {json.dumps(types[name])}" for name in sorted(types))
    return "{\n" + ",\n".join(rows) + "\n}\n"


if __name__ == "__main__":
    TYPES_FILE.write_text(render())
