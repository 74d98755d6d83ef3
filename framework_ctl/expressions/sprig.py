"""The common functions of sprig. As there, the subject comes last, and a bad number reads as 0."""

import base64
import hashlib
import math
import posixpath
import random
import re
import string
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from functools import reduce
from typing import Any

from . import patterns
from .calls import Function, table
from .durations import SECOND, Duration
from .errors import ExpressionError
from .formats import go_format, to_json
from .functions import (
    BUILTINS,
    METHODS,
    RFC3339,
    as_float,
    join,
    now,
    parse_json,
    repeat,
    replace,
    split,
    unique,
    write_time,
)
from .operators import equal, quotient, shift, wrap
from .scanner import Context
from .scope import SEED
from .times import parse_time, zone


def _int(value: Any) -> int:
    try:
        if isinstance(value, str):
            text = re.sub(r"\.0+$", "", value[:80])
            value = int(text, 8 if re.match(r"[-+]?0[0-9]", text) else 0) if text == text.strip() else 0
        return int(value) if -(2**63) <= value < 2**63 else 0
    except ValueError, TypeError:
        return 0


def _float(value: Any) -> float:
    try:
        return float(value) if isinstance(value, bool) else as_float(value)
    except ValueError:
        return 0.0


def _decimal(operation: Callable[[Decimal, Decimal], Decimal]) -> tuple[str, Callable[..., float]]:
    return "a*", lambda *items: float(reduce(operation, (Decimal(repr(_float(item))) for item in items)))


def _round(value: Any, places: int, threshold: float = 0.5) -> float:
    scaled = _float(value) * math.pow(10, places)
    return (math.ceil if math.modf(scaled)[0] >= threshold else math.floor)(scaled) / math.pow(10, places)


def _until(context: Context, start: int, stop: int, step: int) -> list[int]:
    numbers = range(start, stop, step) if step else range(0)
    context.spend(len(numbers))
    return list(numbers)


def _texts(items: Any) -> list[str]:
    return [
        go_format(item)
        for item in (items if isinstance(items, list | tuple) else [items])
        if item is not None
    ]


def _indent(context: Context, width: int, text: str) -> str:
    padding = repeat(context, " ", width)
    return padding + replace(context, text, "\n", "\n" + padding)


def _find_all(context: Context, pattern: str, text: str, count: int) -> list[str]:
    found = [match[0].decode() for match in patterns.find_all(context, pattern, text)]
    return found if count < 0 else found[:count]


def _regex_split(context: Context, pattern: str, text: str, count: int) -> list[str]:
    data, parts, done, start = text.encode(), list[bytes](), 0, 0
    for match in patterns.find_all(context, pattern, text):
        if len(parts) == count - 1:
            break
        start = match.start()
        parts += [data[done:start]] * bool(match.end())
        done = match.end()
    parts += [data[done:]] * (start != len(data) or not data)
    return [part.decode() for part in parts] if count else []


def _regex_replace(context: Context, pattern: str, text: str, new: str, expand: bool = True) -> str:
    template = re.split(rb"\$(\$|\w+|\{\w+\})", new.encode()) if expand else [new.encode()]
    data, pieces, done = text.encode(), list[bytes](), 0
    for match in patterns.find_all(context, pattern, text):
        pieces.append(data[done : match.start()])
        for i, piece in enumerate(template):
            if i % 2 and piece != b"$":
                name = piece.strip(b"{}")
                try:
                    piece = match[int(name) if name.isdigit() else name] or b""
                except IndexError:
                    piece = b""
            context.reserve_text(len(piece) + 32)
            pieces.append(piece)
        done = match.end()
    return b"".join([*pieces, data[done:]]).decode()


def _moment(value: Any) -> datetime:
    if type(value) is int:
        return datetime.fromtimestamp(value, UTC)
    moment = parse_time(RFC3339, value) if isinstance(value, str) else value
    if not isinstance(moment, datetime):
        raise ValueError("expected a time, seconds since the epoch, or RFC 3339 text")
    return moment


def _date(context: Context, layout: str, value: Any, location: str = "") -> str:
    return write_time(context, _moment(value).astimezone(zone(location)), layout)


def _to_date(context: Context, layout: str, text: str) -> datetime:
    context.spend(4 * len(layout))
    if moment := parse_time(layout, text):
        return moment
    raise ValueError(f"{text!r} doesn't fit the layout {layout!r}")


def _random(context: Context) -> random.Random:
    if not isinstance(context.random, random.Random):
        seed = context.scope.get(SEED)
        if seed is None:
            raise ExpressionError("random values are not available here")
        context.random = random.Random(str(seed))
    return context.random


def _random_text(alphabet: str) -> tuple[str, Callable[..., str]]:
    def draw(context: Context, length: int) -> str:
        context.spend(max(length, 0))
        return "".join(_random(context).choices(alphabet, k=length))

    return "@i", draw


def _hash(name: str) -> tuple[str, Callable[..., str]]:
    return "s", lambda text: hashlib.new(name, text.encode()).hexdigest()


def _dig(*arguments: Any) -> Any:
    *keys, fallback, value = arguments
    for key in keys:
        if key not in value:
            return fallback
        value = value[key]
    return value


def _has(item: Any, items: Any) -> bool:
    return any(equal(item, other) for other in items or ())


SPRIG: dict[str, Function] = table(
    trim=("s", str.strip),
    trimAll=("ss", lambda characters, text: text.strip(characters)),
    trimPrefix=("ss", lambda prefix, text: text.removeprefix(prefix)),
    trimSuffix=("ss", lambda suffix, text: text.removesuffix(suffix)),
    upper=("s", str.upper),
    lower=("s", str.lower),
    title=("s", lambda text: re.sub(r"\b\w", lambda first: first[0].upper(), text)),
    repeat=("@is", lambda context, count, text: repeat(context, text, count)),
    substr=("iis", lambda start, stop, text: text[max(start, 0) : None if stop < 0 else stop]),
    trunc=("is", lambda length, text: text[length:] if length < 0 else text[:length]),
    nospace=("s", lambda text: "".join(text.split())),
    contains=("ss", lambda part, text: part in text),
    hasPrefix=("ss", lambda prefix, text: text.startswith(prefix)),
    hasSuffix=("ss", lambda suffix, text: text.endswith(suffix)),
    quote=("|a*", lambda *items: " ".join(to_json(text, escape_html=False) for text in _texts(items))),
    squote=("|a*", lambda *items: " ".join(f"'{text}'" for text in _texts(items))),
    cat=("|a*", lambda *items: " ".join(_texts(items))),
    indent=("@is", _indent),
    nindent=("@is", lambda context, width, text: "\n" + _indent(context, width, text)),
    replace=("@sss", lambda context, old, new, text: replace(context, text, old, new)),
    toString=("a", go_format),
    toStrings=("a", _texts),
    join=("@sa", lambda context, separator, items: join(context, _texts(items), separator)),
    splitList=("@ss", lambda context, separator, text: split(context, text, separator)),
    split=("@ss", lambda context, by, text: {f"_{i}": s for i, s in enumerate(split(context, text, by))}),
    sortAlpha=("a", lambda items: sorted(_texts(items))),
    base=("s", lambda path: posixpath.basename(path.rstrip("/")) or path[:1] or "."),
    dir=("s", lambda path: posixpath.normpath(posixpath.dirname(path))),
    ext=(
        "s",
        lambda path: "".join(name.rpartition(".")[1:]) if "." in (name := posixpath.basename(path)) else "",
    ),
    int=("a", _int),
    int64=("a", _int),
    atoi=("s", lambda text: int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text) else 0),
    float64=("a", _float),
    add=("|a*", lambda *items: wrap(sum(map(_int, items)))),
    add1=("a", lambda item: wrap(_int(item) + 1)),
    sub=("aa", lambda a, b: wrap(_int(a) - _int(b))),
    mul=("a*", lambda *items: reduce(lambda a, b: wrap(a * b), map(_int, items))),
    div=("aa", lambda a, b: wrap(quotient(_int(a), _int(b)))),
    mod=("aa", lambda a, b: _int(a) - _int(b) * quotient(_int(a), _int(b))),
    max=("a*", lambda *items: max(map(_int, items))),
    min=("a*", lambda *items: min(map(_int, items))),
    maxf=("a*", lambda *items: max(map(_float, items))),
    minf=("a*", lambda *items: min(map(_float, items))),
    addf=_decimal(Decimal.__add__),
    subf=_decimal(Decimal.__sub__),
    mulf=_decimal(Decimal.__mul__),
    divf=_decimal(lambda a, b: round(a / b, 16) if abs(a / b) < 10**11 else a / b),
    floor=("a", lambda item: float(math.floor(_float(item)))),
    ceil=("a", lambda item: float(math.ceil(_float(item)))),
    round=("ai|n", _round),
    until=("@i", lambda context, stop: _until(context, 0, stop, -1 if stop < 0 else 1)),
    untilStep=("@iii", _until),
    list=("|a*", lambda *items: list(items)),
    rest=("l", lambda items: items[1:]),
    initial=("l", lambda items: items[:-1]),
    append=("la", lambda items, item: [*items, item]),
    prepend=("la", lambda items, item: [item, *items]),
    uniq=("l", unique),
    without=("l|a*", lambda items, *unwanted: [item for item in items if not _has(item, unwanted)]),
    has=("aa", _has),
    compact=("l", lambda items: [item for item in items if item]),
    slice=("l|ii", lambda items, start=0, stop=None: items[start:stop]),
    chunk=("il", lambda size, items: [items[i : i + size] for i in range(0, len(items), size)]),
    dict=("|a*", lambda *flat: dict(zip(map(go_format, flat[::2]), (*flat[1::2], ""), strict=False))),
    get=("=ms", lambda entries, key: entries.get(key, "")),
    hasKey=("=ms", lambda entries, key: key in entries),
    set=("msa", lambda entries, key, value: {**entries, key: value}),
    pick=("m|s*", lambda entries, *keys: {key: entries[key] for key in keys if key in entries}),
    omit=("m|s*", lambda entries, *keys: {key: entries[key] for key in entries if key not in keys}),
    pluck=("s|m*", lambda key, *maps: [entries[key] for entries in maps if key in entries]),
    dig=("saa*", _dig),
    default=("=a|a", lambda fallback, value=None: value or fallback),
    empty=("=a", lambda value: not value),
    coalesce=("=|a*", lambda *items: next(filter(None, items), None)),
    ternary=("=aab", lambda yes, no, condition: yes if condition else no),
    toJson=("a", to_json),
    toRawJson=("a", lambda value: to_json(value, escape_html=False)),
    fromJson=("@s", parse_json),
    b32enc=("s", lambda text: base64.b32encode(text.encode()).decode()),
    b32dec=("s", lambda text: base64.b32decode(text).decode()),
    sha1sum=_hash("sha1"),
    sha256sum=_hash("sha256"),
    sha512sum=_hash("sha512"),
    regexMatch=("@ss", patterns.matches),
    regexFind=("@ss", lambda context, pattern, text: "".join(_find_all(context, pattern, text, 1))),
    regexFindAll=("@ssi", _find_all),
    regexSplit=("@ssi", _regex_split),
    regexReplaceAll=("@sss", _regex_replace),
    regexReplaceAllLiteral=(
        "@sss",
        lambda context, old, text, new: _regex_replace(context, old, text, new, False),
    ),
    now=("@", now),
    date=("@sa", _date),
    dateInZone=("@sas", _date),
    toDate=("@ss", _to_date),
    dateModify=("sa", lambda span, value: shift(_moment(value), Duration.parse(span).nanoseconds)),
    unixEpoch=("a", lambda value: str(METHODS["Unix"].run(_moment(value)))),
    duration=("a", lambda seconds: str(Duration(_int(seconds) * SECOND))),
    randAlpha=_random_text(string.ascii_letters),
    randNumeric=_random_text(string.digits),
    randAlphaNum=_random_text(string.ascii_letters + string.digits),
    randInt=("@ii", lambda context, low, high: _random(context).randrange(low, high)),
    uuidv4=("@", lambda context: str(uuid.UUID(int=_random(context).getrandbits(128), version=4))),
)
SPRIG |= {name: BUILTINS[name] for name in ("first", "last", "reverse", "concat", "keys", "values")}
SPRIG |= {
    "b64enc": BUILTINS["toBase64"],
    "b64dec": BUILTINS["fromBase64"],
    "toPrettyJson": BUILTINS["toJSON"],
}
SPRIG |= {f"must{name[0].upper()}{name[1:]}": SPRIG[name] for name in SPRIG if name.startswith("regex")}
SPRIG |= {"mustToJson": SPRIG["toJson"], "mustFromJson": SPRIG["fromJson"], "mustToDate": SPRIG["toDate"]}
