"""What this package raises: ExpressionError and nothing else."""

from collections.abc import Iterable
lazy from difflib import get_close_matches


class ExpressionError(Exception):
    """A tag, expression, condition or duration is invalid, or can't be evaluated."""

    explained = False  # the message already quotes the expression


class LimitExceeded(ExpressionError):
    """One of the bounds in `limits` was passed."""


class Unresolved(ExpressionError):
    """A variable has no value."""

    def __init__(self, name: str) -> None:
        super().__init__(f"failed to resolve {{{{{shorten(name, 300)}}}}}")
        self.name = name


class AbsentOutput(ExpressionError):
    """A plain tag names an output of a step that was skipped or omitted."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"unable to substitute {{{{{name}}}}}: the step was skipped or omitted, "
            "and its output has no default"
        )
        self.name = name


def shorten(text: str, length: int = 120) -> str:
    return text if len(text) <= length else text[:length] + "..."


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, if any is near."""
    return "".join(f"; did you mean {near}?" for near in get_close_matches(name[:64], list(known), 1))
