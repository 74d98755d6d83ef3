"""Expands `withItems`, `withParam` and `withSequence`, and gathers a loop's outputs."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from framework_ctl.api.limits import MAX_LOOP_ITEMS
from framework_ctl.api.workflow import NodeStatus
from framework_ctl.api.workflow_spec import Sequence, WorkflowStep
from framework_ctl.expressions.errors import shorten
from framework_ctl.expressions.formats import to_json
from framework_ctl.expressions.scope import Scope
from framework_ctl.expressions.tags import render, render_document, render_tree
from framework_ctl.workflows.errors import StepError
from framework_ctl.workflows.graph import outcome_of
from states.workflow import Phase


class Item(NamedTuple):
    # What follows the step's name in its node's, such as "(0:a)".
    suffix: str
    variables: dict[str, str]


def is_loop(step: WorkflowStep) -> bool:
    return bool(step.with_items or step.with_param or step.with_sequence)


def whole_number(value: int | str, scope: Scope, field: str) -> int:
    text = render(str(value), scope).strip()
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", text):
        raise StepError(f"{field} is {shorten(text)!r}, which is not a whole number")
    return int(text)


def expand(step: WorkflowStep, scope: Scope) -> list[Item]:
    if step.with_items:
        values = render_tree(step.with_items, scope)
    elif step.with_sequence:
        values = _sequence(step.with_sequence, scope)
    else:
        values = listed(render_document(step.with_param, scope))
    _check_size(len(values))
    return [_item(index, value) for index, value in enumerate(values)]


def listed(text: str) -> list[Any]:
    """The items of a `withParam` whose tags are filled in."""
    values = _from_json(text, otherwise=text) or []
    if not isinstance(values, list) or not text.strip():
        raise StepError(f"withParam value could not be parsed as a JSON list: {shorten(text.strip())}")
    return values


def _check_size(items: int) -> None:
    if items > MAX_LOOP_ITEMS:
        raise StepError(f"the loop has {items} items; the limit is {MAX_LOOP_ITEMS}")


def _sequence(sequence: Sequence, scope: Scope) -> list[str]:
    numbers = sequence.numbers(lambda value, field: whole_number(value, scope, f"withSequence.{field}"))
    _check_size(len(numbers))
    form = render(sequence.format, scope) or "%d"
    if not re.fullmatch(r"([^%]|%%)*%[-+0 #]*[0-9]{0,2}[dvxXo]([^%]|%%)*", form):
        raise StepError(f"withSequence.format {shorten(form)!r} needs exactly one of %d, %x, %X and %o")
    form = re.sub(r"(%%)|(%[-+0-9 #]*)v", lambda found: found[1] or found[2] + "d", form)
    return [form % number for number in numbers]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value, escape_html=False)


def _shown(value: Any) -> str:
    """As Argo shows an item in a node's name: JSON, without the outer quotes of a string."""
    text = to_json(value, escape_html=False)
    return text[1:-1] if isinstance(value, str) else text


def _item(index: int, value: Any) -> Item:
    variables = {"item": _text(value)}
    if isinstance(value, dict):
        variables |= {f"item.{key}": _text(member) for key, member in value.items()}
        shown = ",".join(sorted(f"{key}:{_shown(member)}" for key, member in value.items()))
    elif isinstance(value, list):
        shown = f"[{' '.join(map(_shown, value))}]"
    else:
        shown = _shown(value)
    return Item(f"({index}:{shown.replace('(', '').replace(')', '')})", variables)


def _from_json(text: str, otherwise: Any) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return otherwise


def aggregate(prefix: str, items: Iterable[NodeStatus], declared: Iterable[str]) -> dict[str, object]:
    """The outputs of the items that succeeded, as JSON lists in the loop's order."""
    ordered = sorted(items, key=lambda node: int(node.name[len(prefix) + 1 :].partition(":")[0]))
    outputs = [node.outputs or {} for node in ordered if outcome_of(node) == Phase.SUCCEEDED]
    rows = [
        {each["name"]: each.get("value", "") for each in output["parameters"]}
        for output in outputs
        if output.get("parameters")
    ]
    results = [_from_json(output["result"], output["result"]) for output in outputs if "result" in output]
    variables: dict[str, object] = {"outputs.result": to_json(results), "outputs.parameters": to_json(rows)}
    for name in {*declared, *(name for row in rows for name in row)}:
        texts = [row[name] for row in rows if name in row]
        parsed = [_from_json(text, text) for text in texts]
        structured = all(isinstance(each, list | dict) for each in parsed)
        variables[f"outputs.parameters.{name}"] = to_json(parsed if structured else texts)
    return variables
