"""Values as Go prints them."""

import json
import math
from datetime import UTC, datetime
from json.encoder import encode_basestring
from typing import Any
lazy from decimal import Decimal

from .durations import Duration
from .errors import ExpressionError
from .limits import MAX_NESTING, too_deep
lazy from .times import format_time

_HTML = {char: f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}
_TYPES = {type(None): "nil", bool: "bool", int: "int", float: "float", str: "string", list: "array"}
_TYPES |= {dict: "map", datetime: "time.Time", Duration: "time.Duration"}
_STRFTIME = {"B": "January", "b": "Jan", "m": "01", "A": "Monday", "a": "Mon", "d": "02", "H": "15"}
_STRFTIME |= {"I": "03", "M": "04", "S": "05", "Y": "2006", "y": "06", "p": "PM", "Z": "MST", "z": "-0700"}
_STRFTIME |= {"L": ".000", "RFC3339": "2006-01-02T15:04:05Z07:00"}


def type_name(value: object) -> str:
    return _TYPES.get(type(value)) or type(value).__name__


def to_text(value: object) -> str:
    """A result as an expression tag shows it: a string as it is, anything else as JSON."""
    if isinstance(value, str):
        return value
    if value is None:
        raise ExpressionError("the result is nil; give a fallback with ??")
    return (
        _layout(value, "2006-01-02T15:04:05.999999999Z07:00") if type(value) is datetime else to_json(value)
    )


def to_json(value: object, *, indent: str = "", escape_html: bool = True) -> str:
    """What Go's json.Marshal writes: sorted keys, no spaces, whole floats without a point."""
    text = _json(value, indent, 0)
    if escape_html:
        for char, escape in _HTML.items():
            text = text.replace(char, escape)
    return text


def _json(value: object, indent: str, depth: int) -> str:
    if isinstance(value, str):
        return encode_basestring(value)
    if value is None:
        return "null"
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ExpressionError(f"{go_format(value)} has no JSON form")
        return _float(value, -6, 21).replace("e-0", "e-")
    if isinstance(value, int):
        return go_format(value)
    if isinstance(value, Duration):
        return str(value.nanoseconds)
    if isinstance(value, datetime):
        return f'"{to_text(value)}"'
    if depth >= MAX_NESTING:
        raise too_deep()
    if isinstance(value, list | tuple):
        ends, parts = "[]", [_json(part, indent, depth + 1) for part in value]
    elif isinstance(value, dict):
        named, colon = {go_format(key): part for key, part in value.items()}, ": " if indent else ":"
        ends = "{}"
        parts = [
            encode_basestring(key) + colon + _json(named[key], indent, depth + 1) for key in sorted(named)
        ]
    else:
        raise ExpressionError(f"{type_name(value)} has no JSON form")
    if not (indent and parts):
        return ends[0] + ",".join(parts) + ends[1]
    outer = "\n" + indent * depth
    return ends[0] + outer + indent + f",{outer}{indent}".join(parts) + outer + ends[1]


def from_json(text: str, *, floats: bool = True) -> Any:
    """Strict JSON. Numbers are floats as in Go, except for whole ones that a float would round."""

    def whole(digits: str) -> int | float:
        number = int(digits)
        return float(number) if floats and abs(number) <= 2**53 else number

    def refuse(word: str) -> None:
        raise ValueError(f"{word} is not a JSON value")

    try:
        return json.loads(text, parse_int=whole, parse_constant=refuse)
    except ValueError as error:
        raise ExpressionError(f"invalid JSON: {error}") from None
    except RecursionError:
        raise too_deep() from None


def go_format(value: object, depth: int = 0) -> str:
    """What Go's `%v` prints."""
    if isinstance(value, str):
        return value
    if value is None:
        return "<nil>"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        if math.isfinite(value):
            return _float(value, -4, 6)
        return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
    if isinstance(value, datetime):
        return _layout(value, "2006-01-02 15:04:05.999999999 -0700 MST")
    if depth >= MAX_NESTING:
        raise too_deep()
    if isinstance(value, list):
        return "[" + " ".join([go_format(part, depth + 1) for part in value]) + "]"
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: (0, key) if isinstance(key, int | float) else (1, str(key)))
        return "map[" + " ".join([f"{go_format(k)}:{go_format(value[k], depth + 1)}" for k in keys]) + "]"
    return str(value)


def _float(value: float, low: int, high: int) -> str:
    """The shortest digits; with an exponent unless it lies in range(low, high)."""
    if 1e-4 <= abs(value) < 1e6 or not value:
        return repr(value).removesuffix(".0")
    number = Decimal(repr(value)).normalize()
    if low <= number.adjusted() < high:
        return f"{number:f}"
    return f"{number:e}".partition("e")[0] + f"e{number.adjusted():+03d}"


def _layout(moment: datetime, layout: str) -> str:
    return format_time(moment, layout)


def timestamp_field(seconds: float, field: str) -> str | None:
    """The value of `workflow.creationTimestamp.<field>`, in UTC; None for an unknown field."""
    if field == "s":
        return str(int(seconds))
    layout = _STRFTIME.get(field)
    return _layout(datetime.fromtimestamp(seconds, UTC), layout) if layout else None
