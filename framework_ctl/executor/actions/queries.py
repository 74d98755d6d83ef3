"""Reads an output parameter from an object, with jq or with kubectl's JSONPath templates."""

import json
import re
from collections.abc import Iterator
from typing import Any

lazy import jq
lazy import jsonpath

from framework_ctl.api.resources import JSON

_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_ACTION = re.compile(rf"""\{{((?:{_QUOTED}|[^{{}}"'])*)\}}""")
# kubectl allows almost anything in a name, with `\.` for a dot. Standard JSONPath wants it in quotes.
_STEP = re.compile(rf"""{_QUOTED}|\[\]|\b\d+\.\d+\b(?=\s*\))|(\.\.?)((?:\\.|[^\s.\[\]()=!<>,*'"])+)""")


def query(obj: JSON, source: JSON) -> str:
    """Raises ValueError."""
    if program := source.get("jqFilter"):
        return "\n".join(map(_text, jq.all(program, obj))).strip()
    # Text and actions alternate.
    pieces = _ACTION.split(source.get("jsonPath", ""))
    if any("{" in text for text in pieces[::2]):
        raise ValueError("its jsonPath has a { that is not closed")
    return "".join(_render(_nest(enumerate(pieces), inside=False), obj, obj))


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def _nest(pieces: Iterator[tuple[int, str]], *, inside: bool) -> list[Any]:
    """Each part is text, or a path with the parts to repeat for what it finds (None: print that)."""
    parts: list[Any] = []
    for index, piece in pieces:
        action = piece.strip()
        if index % 2 == 0:
            parts.append(piece)
        elif action == "end" and inside:
            return parts
        elif re.fullmatch(_QUOTED, action):
            parts.append(action[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape"))
        elif action.startswith("range "):
            parts.append((action.removeprefix("range ").strip(), _nest(pieces, inside=True)))
        else:
            parts.append((action, None))
    if inside:
        raise ValueError("its jsonPath has a {range} with no {end}")
    return parts


def _render(parts: list[Any], root: JSON, current: Any) -> Iterator[str]:
    for part in parts:
        if isinstance(part, str):
            yield part
            continue
        path, body = part
        found = _find(path.lstrip("$@"), root if path.startswith("$") else current)
        if body is None:
            yield " ".join(map(_text, found))
        else:
            for each in found:
                yield from _render(body, root, each)


def _find(path: str, value: Any) -> list[Any]:
    def quoted(step: re.Match[str]) -> str:
        if not step[2]:
            return "[0]" if step[0] == "[]" else step[0].replace("\\.", ".")
        name = json.dumps(re.sub(r"\\(.)", r"\1", step[2]))
        return f"{'..' if step[1] == '..' else ''}[{name}]"

    if path in ("", "."):
        return [value]
    if not path.startswith((".", "[")):
        raise ValueError(f"its jsonPath has {{{path}}}, which is no path: start it with a dot")
    try:
        standard = jsonpath.compile("$" + _STEP.sub(quoted, path))
        return standard.findall(value) if isinstance(value, dict | list) else []
    except jsonpath.JSONPathError as error:
        raise ValueError(f"invalid jsonPath {{{path}}}: {error.args[0]}") from None
