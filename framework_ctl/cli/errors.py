"""What a command tells its user about bad input."""

from typing import NamedTuple

from framework_ctl.api.errors import Problem


class Finding(NamedTuple):
    file: str
    # 0 when it is about the whole file.
    line: int
    problem: Problem
    warning: bool = False

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return printable(f"{place}: {'warning' if self.warning else 'error'}: {self.problem}")


class BadInput(Exception):
    """Ends a command with exit code 2 and a one-line cause."""


class BadFiles(BadInput):
    """Ends a command with exit code 2 and a line for each finding."""

    def __init__(self, findings: list[Finding]) -> None:
        super().__init__("\n".join(map(str, findings)))
        self.findings = findings


class Refused(Exception):
    """Ends a command with exit code 1: the job is not in a state that allows it."""


def printable(text: str) -> str:
    """One line, in which a user's text can't send commands to the terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
