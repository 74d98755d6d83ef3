"""Tags in text that is parsed as JSON or YAML once they are substituted."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple
lazy from hashlib import sha256

import yaml

from .errors import ExpressionError
from .parsing import cached
from .scanner import Tag, scan

# Characters that YAML refuses or folds in a quoted string, and JSON doesn't escape.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


class _Quoted(NamedTuple):
    """A tag inside a double-quoted string."""

    tag: Tag


def substitute(text: str, value: Callable[[Tag], str]) -> str:
    return "".join(
        [
            part
            if isinstance(part, str)
            else value(part)
            if isinstance(part, Tag)
            else _escape(value(part.tag))
            for part in _plan(text)
        ]
    )


def _escape(text: str) -> str:
    return _UNPRINTABLE.sub(lambda char: f"\\u{ord(char[0]):04x}", json.dumps(text, ensure_ascii=False)[1:-1])


@cached
def _plan(text: str) -> list[str | Tag | _Quoted]:
    """Put a word in each tag's place, and let YAML's scanner say what kind of string each word is in."""
    parts = scan(text)
    if all(isinstance(part, str) for part in parts):
        return [text]
    word = "tag" + _digest(text)
    skeleton = "".join(part if isinstance(part, str) else f"{word}{i}x" for i, part in enumerate(parts))
    # A tag that has a line to itself may stand for whole entries; as a comment it upsets no scanner.
    skeleton = re.sub(rf"(?m)^( *)({word}\d+x *\r?)$", rf"\1#{word}#\2", skeleton)
    if skeleton.lstrip().startswith(("{", "[")):  # JSON may be indented with tabs
        skeleton = re.sub(r"(?m)^[ \t]+", lambda indent: " " * len(indent[0]), skeleton)
    holes = re.compile(rf"(?:#{word}#)?{word}(\d+)x")
    plan: list[str | Tag | _Quoted] = []

    def add(piece: str, literal: Callable[[str], str], wrap: Callable[[Tag], str | Tag | _Quoted]) -> None:
        for i, chunk in enumerate(holes.split(piece)):
            part = parts[int(chunk)] if i % 2 else literal(chunk)
            plan.append(wrap(part) if isinstance(part, Tag) else part)

    def add_unquoted(piece: str) -> None:
        for i, chunk in enumerate(re.split(r"(?<!\S)(#[^\n]*)", piece)):
            in_comment = i % 2 and not chunk.startswith(f"#{word}#")
            add(chunk, str, (lambda _: "") if in_comment else (lambda tag: tag))

    done = 0
    for token in _strings(skeleton):
        start, end = token.start_mark.index, token.end_mark.index
        add_unquoted(skeleton[done:start])
        if token.style == '"' or word not in token.value:
            add(skeleton[start:end], str, _Quoted if token.style == '"' else lambda _: "")
        else:  # only the double-quoted style can hold any text
            plan.append('"')
            add(token.value, _escape, _Quoted)
            plan.append('"' if token.style == "'" else '"\n')
        done = end
    add_unquoted(skeleton[done:])
    return plan


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def _strings(skeleton: str) -> list[Any]:
    try:
        tokens = yaml.scan(skeleton, yaml.SafeLoader)
        return [token for token in tokens if isinstance(token, yaml.ScalarToken) and token.style]
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ExpressionError(f"not valid JSON or YAML{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise ExpressionError(f"not valid JSON or YAML: {error}") from None
