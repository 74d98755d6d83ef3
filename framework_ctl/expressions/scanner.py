"""Finds the tags in a text, and gives each its value."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .errors import AbsentOutput, ExpressionError, Unresolved, shorten
from .formats import to_text
from .limits import Budget, check_text
from .parsing import cached, check_length
from .scope import ABSENT, Reference, Scope
lazy from .expr import references, tag_text

_ROOTS = "inputs|outputs|steps|tasks|workflow|item|pod|node|lastRetry|cronworkflow|resourcesDuration"
# Variables of metrics. Other template languages use such words too, so with no value they stay.
_METRIC_WORDS = ("status", "duration", "exitCode")
_NAME = rf"(?:{_ROOTS})\.(?:[^{{}}]++|\{{\{{[^{{}}]*+\}}\}})*+|(?:item|retries|{'|'.join(_METRIC_WORDS)})\s*+"
_TAG = re.compile(rf"\{{\{{(?:=|\s*+({_NAME})\}}\}})")
_IN_EXPRESSION = re.compile(
    r"""[{}]|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|`[^`]*+`?|//(?:(?!\}\}).)*+|/\*(?s:.*?)(?:\*/|\Z)"""
)

# Where a tag stood, in a text that goes to a parser.
HOLE = r"\x00[0-9]+\x00"


class Context(Budget):
    """The state of one evaluation or rendering."""

    __slots__ = ("keep_unresolved", "locals", "random", "scope")

    def __init__(self, scope: Scope, keep_unresolved: bool = False) -> None:
        super().__init__()
        self.scope = scope
        self.keep_unresolved = keep_unresolved
        self.locals: dict[str, object] = {}
        self.random: object = None


class Tag(NamedTuple):
    raw: str
    body: str  # the variable's name, or the expression
    is_expression: bool

    def text(self, context: Context) -> str:
        if self.is_expression:
            return tag_text(self.body, context)
        name = self.body
        if "{{" in name:
            name = join([part if isinstance(part, str) else part.text(context) for part in scan(name)])
        value = context.scope.get(name)
        if type(value) is str:
            return value
        if value is ABSENT:
            raise AbsentOutput(name)
        if value is not None:
            return to_text(value)
        if name in _METRIC_WORDS:
            return self.raw
        raise Unresolved(name)

    def references(self) -> Iterator[Reference]:
        if self.is_expression:
            yield from references(self.body)
        elif "{{" in self.body:
            yield Reference(self.body.partition("{{")[0].rpartition(".")[0], prefix=True)
            for tag in tags_in(self.body):
                yield from tag.references()
        else:
            yield Reference(self.body, optional=self.body in _METRIC_WORDS)


@cached
def scan(text: str) -> tuple[str | Tag, ...]:
    """The literal pieces and the tags, in order. Braces that aren't ours are literal."""
    parts: list[str | Tag] = []
    done = 0
    while found := _TAG.search(text, done):
        parts.append(text[done : found.start()])
        if found[1]:
            done = found.end()
            parts.append(Tag(found[0], found[1].rstrip(), False))
        else:
            done = _expression_end(text, found.end())
            parts.append(Tag(text[found.start() : done], text[found.end() : done - 2], True))
    parts.append(text[done:])
    return tuple(part for part in parts if part)


def _expression_end(text: str, start: int) -> int:
    depth = 0
    for token in _IN_EXPRESSION.finditer(text, start):
        if token[0] == "{":
            depth += 1
        elif token[0] == "}":
            if depth:
                depth -= 1
            elif text.startswith("}}", token.start()):
                return token.start() + 2
    raise ExpressionError(
        f"the tag {shorten(text[start - 3 :], 60)!r} is never closed: check its braces and quotes"
    )


def tags_in(text: str) -> list[Tag]:
    return [part for part in scan(text) if isinstance(part, Tag)] if "{{" in text else []


def only_tag(text: str) -> Tag | None:
    """The tag, if the text is one tag and white space."""
    parts = scan(text.strip())
    return parts[0] if len(parts) == 1 and isinstance(parts[0], Tag) else None


def join(pieces: list[str]) -> str:
    check_text(sum(map(len, pieces)))
    return "".join(pieces)


def punch(source: str, *, expand: bool = True) -> tuple[str, list[Tag]]:
    """The source with a numbered hole for each tag, so that values never meet a parser."""
    check_length(source)
    if "\0" in source:
        raise ExpressionError("unexpected NUL character")
    tags: list[Tag] = []
    pieces = []
    for part in scan(source) if expand else (source,):
        if isinstance(part, Tag):
            pieces.append(f"\0{len(tags)}\0")
            tags.append(part)
        else:
            pieces.append(part)
    return "".join(pieces), tags


def fill(token: str, literal: Callable[[str], str], value: Callable[[int], str]) -> str:
    """A token's text: its own pieces passed through `literal`, and each hole's value as it is."""
    return join([value(int(piece)) if i % 2 else literal(piece) for i, piece in enumerate(token.split("\0"))])
