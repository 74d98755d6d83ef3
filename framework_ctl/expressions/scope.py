"""Where variables come from."""

from collections.abc import Iterator
from typing import Final, NamedTuple, Protocol


class Scope(Protocol):
    """Variables by flat dotted name, such as `steps.a.outputs.result`. A plain dict is a Scope."""

    def get(self, name: str, /) -> object | None:
        """The value, normally a str; None when there is none. May raise ExpressionError."""

    def __iter__(self) -> Iterator[str]:
        """Every name. Used only when an expression takes a whole sub-tree as a value."""


# A variable that is declared but has no value: a plain tag fails on it, an expression sees nil.
ABSENT = sentinel("ABSENT")

NOW: Final = "now()"  # seconds since the epoch
SEED: Final = "seed()"  # any text or number; seeds the random functions


class Reference(NamedTuple):
    """A variable that a text reads."""

    name: str
    in_expression: bool = False
    prefix: bool = False  # the rest of the name is computed at run time
    optional: bool = False  # having no value is not an error
