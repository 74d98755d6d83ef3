"""Reads YAML or JSON into plain values that remember their lines.

Values are built from libyaml's events, so that a limit stops the work as soon as it is passed.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from framework_ctl.api import limits
from framework_ctl.api.errors import Path, Problem
from framework_ctl.api.fields import scalar_text
from framework_ctl.api.scalars import resolve

# Where a value starts (for a mapping's value, where its key does), and the same for each of its members.
Lines = tuple[int, "dict[str | int, Lines] | None"]

_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", _TAG + "str", _TAG + "timestamp"}
_TYPED_TAGS = {_TAG + name for name in ("int", "float", "bool", "null")}
_MERGE = "<<"
_TOO_DEEP = f"nested more than the limit of {limits.MAX_NESTING} levels deep"
# JSON writes a character beyond U+FFFF as two escapes, which libyaml refuses.
_JSON_ESCAPE = re.compile(r"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", re.IGNORECASE)


class Document(NamedTuple):
    value: Any
    lines: Lines


class Unreadable(Exception):
    def __init__(self, line: int, message: str, path: Path = ()) -> None:
        super().__init__(message)
        self.line = line
        self.problem = Problem(path, message)


def read_documents(data: bytes) -> list[Document]:
    """A file's documents, without the empty ones. Raises `Unreadable`."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unreadable(line, "this is not UTF-8 text; save the file as UTF-8") from None
    # Files that were joined keep their byte-order marks.
    text = text.replace("\n\ufeff", "\n")
    if text.lstrip().startswith("{"):
        text = _JSON_ESCAPE.sub(lambda found: json.loads(f'"{found[1]}"') if found[1] else found[0], text)
    try:
        return _Builder().read(text)
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise Unreadable(line, f"the character U+{error.character:04X} is not allowed in YAML") from None


def _explain(error: yaml.MarkedYAMLError, text: str) -> Unreadable:
    rows = text.splitlines() or [""]
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(rows))
    # libyaml reads ahead, so its own limit may be met before ours.
    if "nesting depth" in str(error.problem):
        return Unreadable(line, _TOO_DEEP)
    row = rows[line - 1]
    indent = row[: len(row) - len(row.lstrip().lstrip("- \t"))]
    if "\t" in indent:
        return Unreadable(line, "a tab is used for indentation; YAML allows only spaces")
    if row.startswith("```"):
        return Unreadable(line, "this line is a Markdown code fence; remove it")
    message = f"invalid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    elif "mapping values" in message:
        message += "; check the indentation, and put a value that contains ': ' in quotes"
    for number in range(max(line - 1, 1), line + 1):
        if "\xa0" in rows[number - 1]:
            message += f"; line {number} has a no-break space, which YAML doesn't read as a space"
    return Unreadable(line, message)


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not been read yet."""

    value: Any
    line: int
    anchor: str | None
    # The builder's totals when it began.
    values: int
    characters: int
    height: int = 1
    members: dict[str | int, Lines] = field(default_factory=dict)
    # The key whose value comes next.
    key: str | None = None
    key_line: int = 0
    merging: bool = False
    merged: set[str] | None = None


class _Anchored(NamedTuple):
    value: Any
    lines: Lines
    height: int
    values: int
    characters: int


class _Builder:
    def __init__(self) -> None:
        self.documents: list[Document] = []
        self.stack: list[_Open] = []
        self.anchors: dict[str, _Anchored] = {}
        self.values = self.characters = self.line = 0
        self.aliased = False

    def read(self, text: str) -> list[Document]:
        handlers: dict[type, Any] = {
            yaml.ScalarEvent: self.scalar,
            yaml.AliasEvent: self.alias,
            yaml.MappingStartEvent: self.start,
            yaml.SequenceStartEvent: self.start,
            yaml.MappingEndEvent: self.end,
            yaml.SequenceEndEvent: self.end,
            yaml.DocumentEndEvent: lambda _: self.anchors.clear(),
        }
        parser: Any = yaml.CBaseLoader(text)
        for event in iter(parser.get_event, None):
            if handler := handlers.get(type(event)):
                self.line = event.start_mark.line + 1
                handler(event)
        if not self.aliased:
            return self.documents
        # Each use of an anchor gets its own copy, so that changing one leaves the others alone.
        return [Document(json.loads(json.dumps(value)), lines) for value, lines in self.documents]

    def refuse(self, message: str, line: int = 0) -> Unreadable:
        steps = (len(each.value) if isinstance(each.value, list) else each.key for each in self.stack[:20])
        return Unreadable(line or self.line, message, tuple(step for step in steps if step is not None))

    def count(self, values: int, characters: int, height: int) -> None:
        self.values += values
        self.characters += characters
        if len(self.stack) + height > limits.MAX_NESTING:
            raise Unreadable(self.line, _TOO_DEEP)
        if self.values > limits.MAX_VALUES:
            raise Unreadable(
                self.line, f"more than the limit of {limits.MAX_VALUES:,} values, with aliases expanded"
            )
        if self.characters > limits.MAX_EXPANDED_CHARACTERS:
            raise Unreadable(
                self.line, f"aliases expand past the limit of {limits.MAX_EXPANDED_CHARACTERS:,} characters"
            )

    def scalar(self, event: Any) -> None:
        value = text = event.value
        self.count(1, len(text), 0)
        plain = event.tag is None and event.implicit[0]
        if plain or event.tag in _TYPED_TAGS:
            try:
                value = resolve(text)
            except ValueError as error:
                raise self.refuse(str(error)) from None
        elif event.tag is not None and event.tag not in _TEXT_TAGS:
            tag = event.tag.replace(_TAG, "!!")
            raise self.refuse(
                f"the YAML tag {tag} is not supported; put a value that starts with ! in quotes"
            )
        if event.anchor:
            self.anchors[event.anchor] = _Anchored(value, (self.line, None), 0, 1, len(text))
        self.add(value, (self.line, None), 0, merge_key=plain and text == _MERGE)

    def alias(self, event: Any) -> None:
        if event.anchor not in self.anchors:
            raise self.refuse(
                f"the alias *{event.anchor} needs an anchor &{event.anchor} that ends before it in this "
                "document; put a value that starts with * in quotes"
            )
        value, lines, height, values, characters = self.anchors[event.anchor]
        self.count(values, characters, height)
        self.aliased = True
        self.add(value, (self.line, lines[1]), height)

    def start(self, event: Any) -> None:
        value: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
        opened = _Open(value, self.line, event.anchor, self.values, self.characters)
        self.count(1, 0, 1)
        self.stack.append(opened)

    def end(self, _: Any) -> None:
        done = self.stack.pop()
        lines = (done.line, done.members)
        if done.anchor:
            size = self.values - done.values, self.characters - done.characters
            self.anchors[done.anchor] = _Anchored(done.value, lines, done.height, *size)
        self.add(done.value, lines, done.height)

    def add(self, value: Any, lines: Lines, height: int, merge_key: bool = False) -> None:
        if not self.stack:
            if value is not None:
                self.documents.append(Document(value, lines))
            return
        parent = self.stack[-1]
        if height >= parent.height:
            parent.height = height + 1
        if isinstance(parent.value, list):
            parent.members[len(parent.value)] = lines
            parent.value.append(value)
        elif parent.key is None:
            self.set_key(parent, value, lines[0], merge_key)
        else:
            if parent.merging:
                self.merge(parent, value, lines)
            else:
                parent.value[parent.key] = value
                parent.members[parent.key] = (parent.key_line, lines[1])
            parent.key = None

    def set_key(self, parent: _Open, key: Any, line: int, merging: bool) -> None:
        if not isinstance(key, str):
            if key is None or isinstance(key, dict | list):
                raise self.refuse("a key must be text; put a value that starts with {{ in quotes", line)
            key = scalar_text(key)
        parent.key, parent.key_line, parent.merging = key, line, merging
        if key in parent.value:
            if not parent.merged or key not in parent.merged:
                raise self.refuse(f"repeated key; it is also on line {parent.members[key][0]}")
            parent.merged.remove(key)

    def merge(self, parent: _Open, value: Any, lines: Lines) -> None:
        several = isinstance(value, list)
        sources = zip(value, (lines[1] or {}).values(), strict=True) if several else [(value, lines)]
        merged = parent.merged = parent.merged or set()
        # Of several mappings under one `<<`, the first wins.
        for source, (_, members) in reversed(list(sources)):
            if not isinstance(source, dict) or members is None:
                raise self.refuse("a merge key takes a mapping or a list of mappings", parent.key_line)
            for key, member in source.items():
                if key not in parent.value or key in merged:
                    parent.value[key], parent.members[key] = member, members[key]
                    merged.add(key)
                elif parent.value[key] != member:
                    raise self.refuse(
                        f"this merge also sets {key!r} of line {parent.members[key][0]}, and kubectl, unlike "
                        "other YAML readers, would let the merge win; put << first in the mapping",
                        parent.key_line,
                    )
