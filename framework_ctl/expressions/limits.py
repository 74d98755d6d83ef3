"""Bounds on what one text may cost."""

from .errors import LimitExceeded

MAX_SOURCE = 64 * 1024  # characters in one expression or `when`
MAX_DEPENDS = 1024 * 1024  # characters in one `depends`
MAX_NESTING = 100  # levels of syntax, and of lists and maps in a value
MAX_STEPS = 1_000_000  # a step is one operation, one element or CHARS_PER_STEP characters
CHARS_PER_STEP = 32
MAX_TEXT = 16 * 1024 * 1024  # characters in one computed or rendered string
MAX_PATTERN = 8 * 1024  # characters in one regular expression or JSONPath


def check_text(length: int) -> None:
    if length > MAX_TEXT:
        raise LimitExceeded(f"the result is longer than the limit of {MAX_TEXT:,} characters")


def too_deep() -> LimitExceeded:
    return LimitExceeded(f"nested more deeply than the limit of {MAX_NESTING} levels")


class Budget:
    """The steps left to one evaluation. Work is paid for before it is done."""

    __slots__ = ("steps",)

    def __init__(self) -> None:
        self.steps = MAX_STEPS

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise LimitExceeded(f"evaluation takes more than the limit of {MAX_STEPS:,} steps")

    def reserve_text(self, length: int) -> None:
        check_text(length)
        self.spend(max(length, 0) // CHARS_PER_STEP)

    def weigh(self, value: object, depth: int = 0) -> None:
        """Pay for one pass over all of a value. A part that is shared counts every time it occurs."""
        if isinstance(value, str):
            self.spend(len(value) // CHARS_PER_STEP)
        elif isinstance(value, list | dict):
            if depth >= MAX_NESTING:
                raise too_deep()
            self.spend(len(value) + 1)
            for part in (*value, *value.values()) if isinstance(value, dict) else value:
                kind = type(part)
                if kind is not int and (kind is not str or len(part) >= CHARS_PER_STEP):
                    self.weigh(part, depth + 1)
