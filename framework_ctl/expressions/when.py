"""`when`, in govaluate's dialect: bare words are strings, numbers are floats, a tag is one operand."""

import operator
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from . import parsing, patterns
from .errors import ExpressionError, shorten
from .floats import divide, power, remainder
from .formats import go_format, type_name
from .limits import Budget
from .scanner import HOLE, Context, Tag, fill, only_tag, punch
from .scope import Reference, Scope

_LETTER, _PIECE = r"[^\W\d]", rf"(?:[\w.]|{HOLE})"
# A hyphen joins words, since text can't be subtracted; between numbers and tags it is a minus.
_TEXT = rf"{_LETTER}(?:{_PIECE}|-(?={_PIECE}))*"
_WORD = rf"\d{{4}}-\d\d-\d\d(?!{_PIECE})|(?:[\d.]|{HOLE})+(?:-?{_TEXT})?|{_TEXT}"
_GRAMMAR = rf"""
?start: choice
?choice: either (CHOICE either)*
?either: both (OR both)*
?both: comparison (AND comparison)*
?comparison: bits ((COMPARE | IN) bits)*
?bits: shift (BITS shift)*
?shift: sum (SHIFT sum)*
?sum: product ((PLUS | MINUS) product)*
?product: power (TIMES power)*
?power: unary (POWER unary)*
?unary: (NOT | MINUS) unary -> prefix
    | WORD -> word | QUOTED -> quoted | "(" choice ")" | "(" choice ("," choice)+ ")" -> array
CHOICE: /\?\??|:/
OR.2: "||"
AND.2: "&&"
COMPARE.2: /[=!][=~]|[<>]=|<(?!<)|>(?!>)/
IN.3: /(in|IN)\b(?![-.\x00])/
BITS: /[&|^]/
SHIFT: /<<|>>/
PLUS: "+"
MINUS.2: "-"
TIMES: /[*\/%]/
POWER.2: "**"
NOT: /[!~]/
WORD: /{_WORD}/
QUOTED: /'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\[(?:[^\]\\]|\\.)*\]/s
%ignore /\s+/
"""
_NUMBER = re.compile(r"-?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+][0-9]++)?")
_HEX = re.compile(r"0x[0-9a-fA-F]{1,16}")
_ONE_STRING = re.compile(r"""(['"])[^'"\\]*\1""")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)

_Run = Callable[[Budget, list[str]], Any]  # takes the values of the tags


class _Condition(NamedTuple):
    run: _Run
    skeleton: str
    tags: list[Tag]


def holds(source: str, scope: Scope) -> tuple[bool, str]:
    """Whether the condition is true, and its text with the values shown. An empty one is true."""
    context, shown = Context(scope), source
    try:
        if tag := only_tag(source):
            shown = tag.text(context)
            if shown in ("true", "false"):
                return shown == "true", shown
        if not shown.strip():
            return True, shown
        condition = _from_value(shown) if tag else _from_source(source)
        values = [tag.text(context) for tag in condition.tags]
        shown = fill(condition.skeleton, str, values.__getitem__)
        result = condition.run(context, values)
        if not isinstance(result, bool):
            raise ExpressionError(f"the result is {_show(result)}, not true or false")
    except (ExpressionError, RecursionError) as error:
        raise parsing.explain(error, f"Invalid 'when' expression '{shorten(shown)}'") from None
    return result, shown


def check(source: str) -> list[Reference]:
    """Raise on bad syntax, here or in an expression tag. Gives the variables that are read."""
    try:
        tags = _from_source(source).tags if source.strip() else []
        return list(dict.fromkeys(reference for tag in tags for reference in tag.references()))
    except (ExpressionError, RecursionError) as error:
        raise parsing.explain(error, f"Invalid 'when' expression '{shorten(source)}'") from None


def _build(source: str, expand: bool) -> _Condition:
    skeleton, tags = punch(source, expand=expand)
    return _Condition(_compile(parsing.parse(_GRAMMAR, skeleton)), skeleton, tags)


_from_source = parsing.cached(lambda source: _build(source, expand=True))
_from_value = parsing.cached(lambda source: _build(source, expand=False))


def _operand(text: str) -> object:
    text = text.strip()
    if text in ("true", "false"):
        return text == "true"
    if _NUMBER.fullmatch(text):
        return float(text)
    if _HEX.fullmatch(text):
        return float(int(text, 16))
    return text[1:-1] if _ONE_STRING.fullmatch(text) else text


def _compile(node: parsing.Node) -> _Run:
    if node.data in ("word", "quoted"):
        return _literal(str(node.children[0]), quoted=node.data == "quoted")
    if node.data == "array":
        items = [_compile(child) for child in node.children]
        return lambda budget, values: [item(budget, values) for item in items]
    if node.data == "prefix":
        sign, inner = str(node.children[0]), _compile(node.children[1])
        return lambda budget, values: _prefix(sign, inner(budget, values))
    first, *operands = map(_compile, node.children[::2])
    rest = list(zip([symbol.lower() for symbol in node.children[1::2]], operands, strict=True))

    def chain(budget: Budget, values: list[str]) -> Any:
        left = first(budget, values)
        for symbol, right in rest:
            if symbol in ("&&", "||"):
                if _boolean(symbol, left) == (symbol == "&&"):
                    left = _boolean(symbol, right(budget, values))
            elif symbol == "?":
                left = right(budget, values) if _boolean(symbol, left) else None
            elif symbol in (":", "??"):
                left = right(budget, values) if left is None else left
            else:
                left = _binary(budget, symbol, left, right(budget, values))
        return left

    return chain


def _literal(token: str, quoted: bool) -> _Run:
    def run(_: object, values: list[str]) -> object:
        if quoted:
            return fill(token[1:-1], lambda piece: _ESCAPE.sub(r"\1", piece), values.__getitem__)
        return _operand(fill(token, str, values.__getitem__))

    if "\0" in token:
        return run
    constant = run(None, [])
    return lambda budget, values: constant


def _show(value: object) -> str:
    return f"the {type_name(value).replace('float', 'number')} {shorten(go_format(value), 60)!r}"


def _boolean(symbol: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ExpressionError(f"{symbol} needs true or false, not {_show(value)}")
    return value


def _prefix(symbol: str, value: object) -> object:
    if symbol == "!":
        return not _boolean(symbol, value)
    if not isinstance(value, float):
        raise ExpressionError(f"{symbol} needs a number, not {_show(value)}")
    return -value if symbol == "-" else float(~_bits(value))


def _bits(number: float) -> int:
    if not abs(number) < 2**63:
        raise ExpressionError(f"{go_format(number)} is too large for a bit operation")
    return int(number)


_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "%": remainder,
    "**": power,
    "&": lambda a, b: _bits(a) & _bits(b),
    "|": lambda a, b: _bits(a) | _bits(b),
    "^": lambda a, b: _bits(a) ^ _bits(b),
    "<<": lambda a, b: (_bits(a) << min(_bits(b) % 2**64, 64)) % 2**64,
    ">>": lambda a, b: _bits(a) % 2**64 >> min(_bits(b) % 2**64, 64),
}


def _instant(value: object) -> object:
    """Text that is an ISO 8601 date or time compares as that instant."""
    if isinstance(value, str) and _DATE.match(value):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return value
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return value


def _equal(left: object, right: object) -> bool:
    return type(left) is type(right) and _instant(left) == _instant(right)


def _binary(budget: Budget, symbol: str, left: Any, right: Any) -> object:
    if symbol in ("==", "!="):
        return _equal(left, right) == (symbol == "==")
    if symbol == "in":
        return any(_equal(left, item) for item in (right if isinstance(right, list) else [right]))
    if type(left) is float and type(right) is float:
        if symbol in _ORDER:
            return _ORDER[symbol](left, right)
        if symbol in _ARITHMETIC:
            return float(_ARITHMETIC[symbol](left, right))
    elif symbol == "+" and str in (type(left), type(right)):
        text = go_format(left) + go_format(right)
        budget.reserve_text(len(text))
        return text
    elif type(left) is str and type(right) is str:
        if symbol in ("=~", "!~"):
            return patterns.matches(budget, right, left) == (symbol == "=~")
        if symbol in _ORDER:
            instants: tuple[Any, Any] = _instant(left), _instant(right)
            return _ORDER[symbol](*(instants if type(instants[0]) is type(instants[1]) else (left, right)))
    raise ExpressionError(
        f"{symbol} can't be used on {_show(left)} and {_show(right)} (quotes make an operand a string)"
    )
