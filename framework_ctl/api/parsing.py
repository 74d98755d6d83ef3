"""Turns plain JSON into a model, or into problems in plain words."""

import re
from collections.abc import Iterable
from functools import reduce
from itertools import islice
from typing import Any
lazy from difflib import get_close_matches

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from framework_ctl.api.errors import InvalidObject, Path, Problem
from framework_ctl.api.fields import member_type, wire_fields

# More than anyone reads at once; each costs a search for a suggestion.
MAX_PROBLEMS = 100
_MAX_CANDIDATES = 300
# Where people put a secret itself by mistake. Problems reach logs and Events, so they don't quote these.
_SENSITIVE = re.compile("secret|password|token|creds|auth|headers|^env$", re.IGNORECASE)

_EXPECTED = {
    "string_type": "a string",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
}
_MESSAGES = {
    "missing": "this field is required",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be at most {le}",
    "too_short": "must have at least {min_length} item(s)",
    "too_long": "must have at most {max_length} item(s)",
    "string_too_short": "must have at least {min_length} character(s)",
    "string_too_long": "must have at most {max_length} characters",
    "string_pattern_mismatch": "must match the pattern {pattern}",
    "recursion_loop": "is nested too deeply",
    "value_error": "{error}",
}


def parse[M: BaseModel](model: type[M], raw: Any, at: Path = ()) -> M:
    """Raises `InvalidObject`, with paths that start with `at`. Only the names on the wire are accepted."""
    try:
        return model.model_validate(raw, by_name=False)
    except ValidationError as error:
        # A value that fits no member of a union gets one error from each.
        by_path: dict[Path, list[ErrorDetails]] = {}
        for detail in error.errors(include_url=False)[:MAX_PROBLEMS]:
            by_path.setdefault(_path(raw, detail), []).append(detail)
        problems = [Problem(at + path, _message(model, path, details)) for path, details in by_path.items()]
        raise InvalidObject(problems) from None


def defaults[M: BaseModel](model: type[M]) -> M:
    """Like `model()`, but builds no validators. Not for a model with an `empty()` field, which needs them."""
    nested: dict[str, Any] = {
        name: defaults(factory)
        for name, field in model.model_fields.items()
        if isinstance(factory := field.default_factory, type) and issubclass(factory, BaseModel)
    }
    return model.model_construct(set(), **nested)


def dump(model: BaseModel) -> dict[str, Any]:
    """The fields that were set, as they are on the wire."""
    return model.model_dump(exclude_unset=True)


def suggest(word: str, known: Iterable[str]) -> str:
    """A clause to end a message with, naming the known word that was probably meant; or nothing."""
    by_lower = {name.lower(): name for name in islice(known, _MAX_CANDIDATES)}
    close = get_close_matches(word[:200].lower(), by_lower, n=1, cutoff=0.7)
    return f"; did you mean {by_lower[close[0]]!r}?" if close else ""


def unknown_field(name: str, known: Iterable[str]) -> str:
    return f"unknown field{suggest(name, known)}"


def wrong_type(expected: str, value: Any, *, quote: bool = True) -> str:
    hidden = None if quote else {str: "a string", int: "a number", float: "a number"}.get(type(value))
    message = f"expected {expected}, got {hidden or describe(value)}"
    if expected == "a string" and isinstance(value, int | float):
        return f"{message}; put it in quotes"
    if expected == "a string" and isinstance(value, dict) and any(str(key)[:1] == "{" for key in value):
        return f"{message}; put a value that starts with {{{{ in quotes"
    return message


def describe(value: Any) -> str:
    match value:
        case None:
            return "nothing"
        case bool():
            return f"the boolean {str(value).lower()}"
        case str():
            return f"the string {value if len(value) <= 60 else value[:57] + '...'!r}"
        case dict():
            return "a mapping"
        case list():
            return "a list"
    return f"the number {value}"


def _path(raw: Any, detail: ErrorDetails) -> Path:
    """An error's location without the steps, such as a union's member, that the input doesn't have."""
    path = []
    for part in detail["loc"]:
        if (isinstance(raw, dict) and part in raw) or (isinstance(raw, list) and isinstance(part, int)):
            raw = raw[part]  # type: ignore[index]
            path.append(part)
    if detail["type"] == "missing" and tuple(path) != detail["loc"]:
        path.append(detail["loc"][-1])
    return tuple(path)


def _message(model: type[BaseModel], path: Path, details: list[ErrorDetails]) -> str:
    detail = next((each for each in details if each["type"] not in _EXPECTED), None)
    if detail is None:
        expected = dict.fromkeys(_EXPECTED[each["type"]] for each in details)
        quote = not any(_SENSITIVE.search(str(part)) for part in path)
        return wrong_type(" or ".join(expected), details[0]["input"], quote=quote)
    kind, context = detail["type"], detail.get("ctx", {})
    if kind == "extra_forbidden":
        return unknown_field(str(path[-1]), wire_fields(reduce(member_type, path[:-1], model)))
    if kind in ("literal_error", "enum"):
        choices = context["expected"].split("'")[1::2]
        return wrong_type(context["expected"], detail["input"]) + suggest(str(detail["input"]), choices)
    return _MESSAGES[kind].format(**context) if kind in _MESSAGES else detail["msg"]
