"""The builtins of expr-lang, and the functions that Argo adds."""

import base64
import math
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import reduce
from typing import Any

from .calls import Function, table
from .durations import Duration
from .errors import ExpressionError, shorten
from .formats import from_json, go_format, to_json, type_name
from .operators import NUMBERS, between, binary, boolean, equal, position, shift, wrap
from .scanner import Context
from .scope import NOW
from .times import format_time, parse_time, zone
lazy from .paths import query

RFC3339 = "2006-01-02T15:04:05Z07:00"
_LAYOUTS = ("2006-01-02", "15:04:05", "2006-01-02 15:04:05", RFC3339, "02 Jan 06 15:04 MST")
_DIGITS = re.compile(r"[-+]?[0-9]{1,30}")


def as_int(value: Any) -> int:
    numeric = type(value) in NUMBERS or (isinstance(value, str) and _DIGITS.fullmatch(value))
    if numeric and -(2**63) <= int(value) < 2**63:
        return int(value)
    raise ValueError(f"{shorten(go_format(value), 60)!r} is not a 64-bit integer")


def as_float(value: Any) -> float:
    if type(value) in NUMBERS or (isinstance(value, str) and value == value.strip() and "_" not in value):
        return float(value)
    raise ValueError(f"{shorten(go_format(value), 60)!r} is not a number")


def round_half_away(number: float) -> float:
    fraction, whole = math.modf(number)
    return whole + math.copysign(abs(fraction) >= 0.5, number)


def split(context: Context, text: str, separator: str, count: int = -1) -> list[str]:
    context.spend(text.count(separator) if count < 0 else min(count, len(text)))
    if not count:
        return []
    if separator:
        return text.split(separator, count - 1 if count > 0 else -1)
    return [*text[: count - 1], text[count - 1 :]] if 0 < count < len(text) else list(text)


def _split_after(context: Context, text: str, separator: str, count: int = -1) -> list[str]:
    parts = split(context, text, separator, count)
    return [part + separator for part in parts[:-1]] + parts[-1:]


def replace(context: Context, text: str, old: str, new: str, count: int = -1) -> str:
    context.reserve_text(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new, count)


def repeat(context: Context, text: str, count: int) -> str:
    if count < 0:
        raise ValueError("the count is negative")
    context.reserve_text(len(text) * count)
    return text * count


def join(context: Context, parts: list[str], separator: str = "") -> str:
    context.reserve_text(len(parts) * len(separator))
    return separator.join(parts)


def now(context: Context) -> datetime:
    seconds = context.scope.get(NOW)
    if seconds is None:
        raise ExpressionError("the current time is not available here")
    return datetime.fromtimestamp(as_float(seconds), UTC)


def _date(context: Context, text: str, layout: str = "", location: str = "") -> datetime:
    context.spend(100 + 4 * len(layout))
    for candidate in (layout,) if layout else _LAYOUTS:
        if moment := parse_time(candidate, text, zone(location)):
            return moment
    raise ValueError(f"invalid date {text!r}")


def write_time(context: Context, moment: datetime, layout: str) -> str:
    context.spend(2 * len(layout))
    return format_time(moment, layout)


def _flatten(items: Any) -> Iterator[Any]:
    for item in items:
        yield from _flatten(item) if isinstance(item, list) else (item,)


def _numbers(items: Any) -> list[Any]:
    numbers = list(_flatten(items))
    for number in numbers:
        if type(number) not in NUMBERS:
            raise TypeError(f"expected numbers, but got {type_name(number)}")
    return numbers


def _mean(numbers: list[Any]) -> float:
    # In order, as Go adds them: `sum` would correct for rounding.
    return reduce(float.__add__, map(float, numbers), 0.0) / max(len(numbers), 1)


def _median(*items: Any) -> float:
    numbers = sorted(_numbers(items))
    return _mean(numbers[(len(numbers) - 1) // 2 : len(numbers) // 2 + 1])


def unique(items: list[Any]) -> list[Any]:
    seen: dict[object, Any] = {}
    for item in items:
        seen.setdefault(to_json([item]), item)
    return list(seen.values())


def _get(value: Any, key: Any) -> Any:
    if isinstance(value, list):
        return value[position(key)] if -len(value) <= position(key) < len(value) else None
    return value.get(key) if isinstance(value, dict) else None


def _descending(order: object) -> bool:
    if order not in ("asc", "desc"):
        raise ValueError("the order must be 'asc' or 'desc'")
    return order == "desc"


def parse_json(context: Context, text: str) -> Any:
    context.spend(len(text) // 16)
    return from_json(text)


def _jsonpath(context: Context, text: str, path: str) -> Any:
    return query(context, parse_json(context, text), path)


def _unix(moment: datetime, unit: int) -> int:
    return between(moment, datetime.fromtimestamp(0, UTC)).nanoseconds // unit


BUILTINS: dict[str, Function] = table(
    len=("=a", len),
    type=("=a", type_name),
    abs=("n", lambda number: wrap(abs(number))),
    ceil=("n", lambda number: float(math.ceil(number))),
    floor=("n", lambda number: float(math.floor(number))),
    round=("n", round_half_away),
    int=("a", as_int),
    asInt=("a", as_int),
    float=("a", as_float),
    asFloat=("a", as_float),
    string=("a", go_format),
    trim=("s|s", str.strip),
    trimPrefix=("s|s", lambda text, prefix=" ": text.removeprefix(prefix)),
    trimSuffix=("s|s", lambda text, suffix=" ": text.removesuffix(suffix)),
    upper=("s", str.upper),
    lower=("s", str.lower),
    split=("@ss|i", split),
    splitAfter=("@ss|i", _split_after),
    replace=("@sss|i", replace),
    repeat=("@si", repeat),
    join=("@l|s", join),
    indexOf=("ss", str.find),
    lastIndexOf=("ss", str.rfind),
    hasPrefix=("ss", str.startswith),
    hasSuffix=("ss", str.endswith),
    max=("a*", lambda *items: max(_numbers(items), default=None)),
    min=("a*", lambda *items: min(_numbers(items), default=None)),
    mean=("a*", lambda *items: _mean(_numbers(items))),
    median=("a*", _median),
    toJSON=("a", lambda value: to_json(value, indent="  ")),
    toJson=("a", to_json),
    fromJSON=("@s", parse_json),
    jsonpath=("@ss", _jsonpath),
    toBase64=("s", lambda text: base64.b64encode(text.encode()).decode()),
    fromBase64=("s", lambda text: base64.b64decode(re.sub("[\r\n]", "", text), validate=True).decode()),
    now=("@", now),
    duration=("s", Duration.parse),
    date=("@s|ss", _date),
    timezone=("s", lambda name: str(zone(name))),
    first=("=a", lambda items: _get(items, 0)),
    last=("=a", lambda items: _get(items, -1)),
    get=("=aa", _get),
    take=("li", lambda items, count: items[: max(count, 0)]),
    keys=("m", lambda entries: sorted(entries, key=go_format)),
    values=("m", lambda entries: [entries[key] for key in sorted(entries, key=go_format)]),
    toPairs=("m", lambda entries: [[key, entries[key]] for key in sorted(entries, key=go_format)]),
    fromPairs=("l", dict),
    reverse=("l", lambda items: items[::-1]),
    uniq=("l", unique),
    concat=("l*", lambda *lists: [item for items in lists for item in items]),
    flatten=("l", lambda items: list(_flatten(items))),
    sort=("l|s", lambda items, order="asc": sorted(items, reverse=_descending(order))),
    bitand=("ii", lambda a, b: a & b),
    bitor=("ii", lambda a, b: a | b),
    bitxor=("ii", lambda a, b: a ^ b),
    bitnand=("ii", lambda a, b: a & ~b),
    bitnot=("i", lambda a: ~a),
    bitshl=("ii", lambda a, b: wrap(a << min(b, 64))),
    bitshr=("ii", lambda a, b: a >> b),
    bitushr=("ii", lambda a, b: wrap(a % 2**64 >> b)),
)

# Of times and durations; the receiver is the first argument.
METHODS: dict[str, Function] = table(
    Hours=("d", lambda span: span.nanoseconds / 3600e9),
    Minutes=("d", lambda span: span.nanoseconds / 60e9),
    Seconds=("d", lambda span: span.nanoseconds / 1e9),
    Milliseconds=("d", lambda span: int(span.nanoseconds / 1e6)),
    String=("a", go_format),
    Year=("t", lambda moment: moment.year),
    Month=("t", lambda moment: moment.month),
    Day=("t", lambda moment: moment.day),
    Hour=("t", lambda moment: moment.hour),
    Minute=("t", lambda moment: moment.minute),
    Second=("t", lambda moment: moment.second),
    YearDay=("t", lambda moment: moment.timetuple().tm_yday),
    Unix=("t", lambda moment: _unix(moment, 10**9)),
    UnixMilli=("t", lambda moment: _unix(moment, 10**6)),
    UnixNano=("t", lambda moment: wrap(_unix(moment, 1))),
    Format=("@ts", write_time),
    Add=("td", lambda moment, span: shift(moment, span.nanoseconds)),
    Sub=("tt", between),
    Before=("tt", lambda moment, other: moment < other),
    After=("tt", lambda moment, other: moment > other),
    Equal=("tt", equal),
    UTC=("t", lambda moment: moment.astimezone(UTC)),
    In=("ts", lambda moment, name: moment.astimezone(zone(name))),
)

Each = Callable[..., Any]  # a predicate: (index, element, accumulator) -> value


def _hits(items: list[Any], test: Each, backwards: bool = False) -> Iterator[int]:
    return (i for i in range(len(items))[:: -1 if backwards else 1] if boolean(test(i, items[i])))


def _mapped(items: list[Any], each: Each = lambda _, item: item) -> list[Any]:
    return [each(i, item) for i, item in enumerate(items)]


def _group(items: list[Any], each: Each) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for key, item in zip(_mapped(items, each), items, strict=True):
        groups.setdefault(key, []).append(item)
    return groups


def _sort_by(context: Context, items: list[Any], each: Each, order: str = "asc") -> list[Any]:
    keys = _mapped(items, each)
    context.weigh(keys)
    return [items[i] for i in sorted(range(len(items)), key=keys.__getitem__, reverse=_descending(order))]


def _reduce(items: list[Any], each: Each, *initial: Any) -> Any:
    if not (items or initial):
        raise ValueError("the array is empty, and there is no initial value")
    total = (initial or items)[0]
    for i in range(0 if initial else 1, len(items)):
        total = each(i, items[i], total)
    return total


def _sum(context: Context, items: list[Any], *each: Each) -> Any:
    context.spend(len(items))
    return reduce(lambda a, b: binary(context, "+", a, b), _mapped(items, *each), 0)


def _count(context: Context, items: list[Any], *each: Each) -> int:
    context.spend(len(items))
    return sum(map(boolean, _mapped(items, *each)))


# The second argument of these is a predicate, which pays for each of its own runs.
LOOPS: dict[str, Function] = table(
    all=("=la", lambda items, test: all(boolean(test(*pair)) for pair in enumerate(items))),
    any=("=la", lambda items, test: next(_hits(items, test), None) is not None),
    none=("=la", lambda items, test: next(_hits(items, test), None) is None),
    one=("=la", lambda items, test: len(list(_hits(items, test))) == 1),
    filter=("=la", lambda items, test: [items[i] for i in _hits(items, test)]),
    map=("=la", _mapped),
    find=("=la", lambda items, test: next((items[i] for i in _hits(items, test)), None)),
    findLast=("=la", lambda items, test: next((items[i] for i in _hits(items, test, True)), None)),
    findIndex=("=la", lambda items, test: next(_hits(items, test), None)),
    findLastIndex=("=la", lambda items, test: next(_hits(items, test, True), None)),
    count=("@=l|a", _count),
    sum=("@=l|a", _sum),
    groupBy=("=la", _group),
    sortBy=("@=la|s", _sort_by),
    reduce=("=la|a", _reduce),
)
