"""The operators of expr-lang, with Go's types: 64-bit integers, and no implicit conversions."""

import operator
from datetime import UTC, datetime, timedelta
from typing import Any

from . import patterns
from .durations import Duration
from .errors import ExpressionError
from .floats import divide, power
from .formats import type_name
from .limits import Budget, check_text

NUMBERS = (int, float)
ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": divide, "**": power, "^": power}
_TEXT = {"contains": str.__contains__, "startsWith": str.startswith, "endsWith": str.endswith}


def wrap(number: Any) -> Any:
    return (number + 2**63) % 2**64 - 2**63 if type(number) is int else number


def quotient(left: int, right: int) -> int:
    """Integer division, towards zero."""
    if not right:
        raise ExpressionError("integer divide by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ExpressionError(f"expected true or false, but got {type_name(value)}")
    return value


def equal(left: Any, right: Any) -> bool:
    if type(left) is not type(right):
        return type(left) in NUMBERS and type(right) in NUMBERS and left == right
    if type(left) is list:
        return len(left) == len(right) and all(map(equal, left, right, strict=True))
    if type(left) is dict:
        return left.keys() == right.keys() and all(equal(left[key], right[key]) for key in left)
    return bool(left == right)


def between(later: datetime, earlier: datetime) -> Duration:
    gap = later.replace(tzinfo=None) - earlier.replace(tzinfo=None)
    gap -= (later.utcoffset() or timedelta()) - (earlier.utcoffset() or timedelta())
    return Duration(gap // timedelta(microseconds=1) * 1000)


def shift(moment: datetime, nanoseconds: int) -> datetime:
    try:
        return (moment.astimezone(UTC) + timedelta(microseconds=nanoseconds // 1000)).astimezone(
            moment.tzinfo
        )
    except OverflowError:
        raise ExpressionError("the time is out of range") from None


def binary(budget: Budget, symbol: str, left: Any, right: Any) -> Any:
    kinds = type(left), type(right)
    if kinds[0] in NUMBERS and kinds[1] in NUMBERS:
        if symbol in _ARITHMETIC:
            return wrap(_ARITHMETIC[symbol](left, right))
        if symbol in ORDER:
            return ORDER[symbol](left, right)
        if kinds == (int, int) and symbol == "%":
            return left - right * quotient(left, right)
        if kinds == (int, int) and symbol == "..":
            budget.spend(max(right - left, 0))
            return list(range(left, right + 1))
    budget.weigh(left)
    if symbol == "in" and kinds[1] is dict:
        return kinds[0] not in (list, dict) and left in right
    budget.weigh(right)
    if symbol in ("==", "!="):
        return equal(left, right) == (symbol == "==")
    if symbol == "in" and (right is None or kinds[1] is list):
        return any(equal(left, item) for item in right or ())
    if symbol in ORDER and kinds[0] is kinds[1] and kinds[0] in (str, datetime, Duration):
        return ORDER[symbol](left, right)
    if kinds == (str, str) and symbol == "+":
        check_text(len(left) + len(right))
        return left + right
    if (symbol in _TEXT or symbol == "matches") and {*kinds} <= {str, type(None)}:
        if left is None or right is None:
            return False
        return _TEXT[symbol](left, right) if symbol in _TEXT else patterns.matches(budget, right, left)
    if kinds == (datetime, datetime) and symbol == "-":
        return between(left, right)
    if kinds == (datetime, Duration) and symbol in ("+", "-"):
        return shift(left, right.nanoseconds * (1 if symbol == "+" else -1))
    if kinds == (Duration, datetime) and symbol == "+":
        return shift(right, left.nanoseconds)
    if kinds == (Duration, Duration) and symbol in ("+", "-"):
        return Duration(wrap(_ARITHMETIC[symbol](left.nanoseconds, right.nanoseconds)))
    if {*kinds} == {Duration, int} and symbol == "*":
        return Duration(wrap(getattr(left, "nanoseconds", left) * getattr(right, "nanoseconds", right)))
    hint = "; asInt() and asFloat() turn text into a number" if str in kinds and {*kinds} & {*NUMBERS} else ""
    raise ExpressionError(f"invalid operation: {type_name(left)} {symbol} {type_name(right)}{hint}")


def position(value: Any) -> int:
    if type(value) is int or (type(value) is float and abs(value) < 2**63):
        return int(value)
    raise ExpressionError(f"an index must be a number, not {type_name(value)}")


def member(value: Any, key: Any) -> Any:
    if isinstance(value, dict) and not isinstance(key, list | dict):
        return value.get(key)
    if isinstance(value, list) and type(key) in NUMBERS:
        if not -len(value) <= position(key) < len(value):
            raise ExpressionError(f"index out of range: {position(key)} (array length is {len(value)})")
        return value[position(key)]
    shown = repr(key[:60]) if isinstance(key, str) else type_name(key)
    raise ExpressionError(f"cannot fetch {shown} from {type_name(value)}")


def cut(budget: Budget, value: Any, start: Any, stop: Any) -> Any:
    if not isinstance(value, str | list):
        raise ExpressionError(f"cannot slice {type_name(value)}")
    part = value[position(start) : None if stop is None else position(stop)]
    budget.weigh(part)
    return part
