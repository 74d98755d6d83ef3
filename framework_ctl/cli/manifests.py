"""Finds and reads the objects in a user's files."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from framework_ctl.api import limits
from framework_ctl.api.documents import Document, Lines, Unreadable, read_documents
from framework_ctl.api.errors import Path, Problem
from framework_ctl.api.parsing import describe
from framework_ctl.api.resources import JSON
from framework_ctl.cli.errors import BadFiles, Finding

_SUFFIXES = (".yaml", ".yml", ".json")
_STDIN = "-"

Paths = Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class Manifest:
    raw: JSON
    file: str
    lines: Lines

    @property
    def kind(self) -> str:
        return str(self.raw.get("kind") or "")

    def line_of(self, path: Path) -> int:
        """The line of a field, or of the nearest thing around it that the file has."""
        line, members = self.lines
        for step in path:
            if not members or step not in members:
                break
            line, members = members[step]
        return line

    def finding(self, problem: Problem, warning: bool = False) -> Finding:
        return Finding(self.file, self.line_of(problem.path), problem, warning)


def load(paths: Paths) -> list[Manifest]:
    """The objects, of any kind, in files, in folders and on standard input (`-`). Raises `BadFiles`."""
    manifests, findings = read(paths)
    if findings:
        raise BadFiles(findings)
    return manifests


def read(paths: Paths) -> tuple[list[Manifest], list[Finding]]:
    """Like `load`, but goes on past a file that can't be read."""
    manifests: list[Manifest] = []
    findings: list[Finding] = []
    seen = set()

    def failed(error: OSError) -> None:
        cause = (error.strerror or str(error)).lower()
        findings.append(Finding(error.filename or "<stdin>", 0, Problem((), f"can't be read: {cause}")))

    for path in (os.fspath(each) for each in paths):
        folder = path != _STDIN and os.path.isdir(path)
        files = [path]
        if folder:
            files = []
            for root, folders, names in os.walk(path, onerror=failed):
                folders[:] = sorted(name for name in folders if not name.startswith("."))
                files += filter(_is_manifest, (os.path.join(root, name) for name in sorted(names)))
            if not files:
                findings.append(Finding(path, 0, Problem((), "this folder has no .yaml, .yml or .json file")))
        for file in files:
            if (real := os.path.realpath(file)) in seen:
                continue
            seen.add(real)
            name = "<stdin>" if file == _STDIN else file
            try:
                manifests += _objects(name, read_documents(_content(file)), named=not folder)
            except OSError as error:
                failed(error)
            except Unreadable as error:
                findings.append(Finding(name, error.line, error.problem))
    return manifests, findings


def _is_manifest(file: str) -> bool:
    return file.lower().endswith(_SUFFIXES) and os.path.basename(file)[0] != "." and os.path.isfile(file)


def _content(file: str) -> bytes:
    if file == _STDIN:
        data = sys.stdin.buffer.read(limits.MAX_FILE_BYTES + 1)
    else:
        with open(file, "rb") as stream:
            data = stream.read(limits.MAX_FILE_BYTES + 1)
    if len(data) > limits.MAX_FILE_BYTES:
        raise Unreadable(0, f"the file is larger than the limit of {limits.MAX_FILE_BYTES >> 20} MiB")
    return data


def _objects(file: str, documents: list[Document], named: bool) -> Iterator[Manifest]:
    """A folder may hold other YAML and JSON; a file that was asked for by name holds only objects."""
    for value, lines in documents:
        if not (isinstance(value, dict) and (named or "kind" in value or "apiVersion" in value)):
            if named:
                raise Unreadable(
                    lines[0], f"expected an object with apiVersion and kind, got {describe(value)}"
                )
        elif str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list):
            item_lines = (lines[1] or {})["items"][1] or {}
            items = [Document(item, item_lines[index]) for index, item in enumerate(value["items"])]
            yield from _objects(file, items, named=True)
        else:
            yield Manifest(value, file, lines)
