"""What an unquoted YAML scalar means to kubectl and argo, whose YAML differs from PyYAML's.

`y` and `n` are booleans, `1e3` and `0o17` are numbers, and dates and `12:30` stay strings.
"""

import math
import re

Scalar = str | int | float | bool | None

_SPELLINGS = {True: ("y", "yes", "true", "on"), False: ("n", "no", "false", "off"), None: ("", "~", "null")}
_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in _SPELLINGS.items()
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"[-+]?(?:(?P<prefixed>0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+)|(?P<octal>0[0-7]+)|(?P<decimal>[0-9]+)"
    r"|(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
)
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_BASES = {"prefixed": 0, "octal": 8, "decimal": 10}
_LONGEST_NUMBER = 400


def resolve(text: str) -> Scalar:
    """Raises ValueError for a number that JSON can't hold."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or len(text) > _LONGEST_NUMBER:
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"{text} is a number that Kubernetes can't store; put it in quotes")
    number = _NUMBER.fullmatch(text.replace("_", ""))
    if not number:
        return text
    if number.lastgroup:
        whole = int(number[0], _BASES[number.lastgroup])
        if -(2**63) <= whole < 2**64:
            return whole
        if number.lastgroup == "prefixed":
            return text
    real = float(number[0])
    if math.isinf(real):
        return text
    # On its way through JSON, 1.0 becomes 1.
    return int(real) if real.is_integer() and abs(real) < 2**63 else real
