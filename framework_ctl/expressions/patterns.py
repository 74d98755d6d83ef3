"""Users' regular expressions. RE2 has Go's syntax and never backtracks."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

lazy import re2

from .errors import ExpressionError, shorten
from .limits import MAX_PATTERN, Budget
from .parsing import check_length


@lru_cache(maxsize=64)
def compile_pattern(pattern: str) -> Any:
    check_length(pattern, MAX_PATTERN)
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 2 << 20
    try:
        return re2.compile(encode(pattern), options)
    except re2.error as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise ExpressionError(f"invalid regular expression {shorten(pattern)!r}: {shorten(cause)}") from None


def encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _prepare(budget: Budget, pattern: str, text: str) -> Any:
    """At worst, compiling costs the size of the program, and matching costs that for each character."""
    compiled = compile_pattern(pattern)
    budget.spend(8 + compiled.programsize * (len(text) + 100) // 200)
    return compiled


def matches(budget: Budget, pattern: str, text: str) -> bool:
    return _prepare(budget, pattern, text).search(encode(text)) is not None


def find_all(budget: Budget, pattern: str, text: str) -> Iterator[Any]:
    """Matches in the UTF-8 of the text. As in Go, an empty one right after another doesn't count."""
    data, end = encode(text), -1
    for match in _prepare(budget, pattern, text).finditer(data):
        start, stop = match.span()
        budget.spend(10 + (len(data) - start) // 1000)  # each search may read to the end
        inside_character = stop < len(data) and data[stop] & 0xC0 == 0x80
        if stop != end and not inside_character:
            yield match
        end = stop
