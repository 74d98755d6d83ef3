"""Shared by the three grammars: lazy lark parsers, readable syntax errors and bounded caches."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

lazy from lark import Lark, Tree, UnexpectedCharacters, UnexpectedToken

from .errors import ExpressionError, LimitExceeded, shorten
from .limits import MAX_NESTING, MAX_SOURCE, too_deep

Node = Any  # a lark Tree or Token


def cached[T](build: Callable[[str], T]) -> Callable[[str], T]:
    """Remember results for many short texts and a few long ones, which bounds the memory held."""
    short, medium, long = (lru_cache(maxsize=size)(build) for size in (4096, 256, 16))

    def lookup(text: str) -> T:
        length = len(text)
        return short(text) if length <= 512 else medium(text) if length <= 8192 else long(text)

    return lookup


@cache
def _parser(grammar: str) -> Lark:
    return Lark(grammar, parser="lalr")


def check_length(text: str, limit: int = MAX_SOURCE) -> None:
    if len(text) > limit:
        raise LimitExceeded(f"{shorten(text, 40)!r} is longer than the limit of {limit:,} characters")


def parse(grammar: str, text: str) -> Node:
    """The syntax tree, which is shallow enough to walk by recursion."""
    try:
        tree = _parser(grammar).parse(text)
    except UnexpectedCharacters as error:
        raise _unexpected(text, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise ExpressionError("unexpected end") from None
        raise _unexpected(text, error.token.start_pos or 0) from None
    level: list[Node] = [tree]
    for _ in range(MAX_NESTING + 1):
        level = [child for node in level if isinstance(node, Tree) for child in node.children]
        if not level:
            return tree
    raise too_deep()


def _unexpected(text: str, position: int) -> ExpressionError:
    rest = text[position : position + 200]
    # Tags stand in the parsed text as a number between two NULs.
    shown = shorten("{{...}}".join(rest.split("\0")[::2]), 30)
    if rest[:1] in "'\"`" and rest[0] not in text[position + 1 :]:
        return ExpressionError(f"unclosed string {shown}")
    return ExpressionError(f"unexpected {shown!r}")


def explain(error: ExpressionError | RecursionError, context: str) -> ExpressionError:
    """The error with the text that it arose in. Errors about one variable already say enough."""
    if isinstance(error, RecursionError):
        error = too_deep()
    if type(error) in (ExpressionError, LimitExceeded):
        return type(error)(f"{context}: {error}")
    return error
