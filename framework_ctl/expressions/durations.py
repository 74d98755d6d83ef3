"""Go durations, such as `1h30m` and `250ms`."""

import re
from dataclasses import dataclass

from .errors import ExpressionError, shorten

SECOND = 10**9
_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6}
_UNITS |= {"s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND}
_NUMBER = r"(?=\.?[0-9])([0-9]{0,30}+)(?:\.([0-9]{0,30}+))?"
_PART = re.compile(f"{_NUMBER}({'|'.join(_UNITS)})")
_DURATION = re.compile(f"[-+]?(?:{_PART.pattern})+")
_BARE = re.compile(f"[-+]?{_NUMBER}")


@dataclass(frozen=True, slots=True, order=True)
class Duration:
    nanoseconds: int

    @classmethod
    def parse(cls, text: str) -> Duration:
        if text in ("0", "+0", "-0"):
            return cls(0)
        if len(text) > 256 or not _DURATION.fullmatch(text):
            raise ExpressionError(
                f"invalid duration {shorten(text)!r}: write it like 1h30m (units: ns, us, ms, s, m, h)"
            )
        total = sum(
            int(whole + fraction) * _UNITS[unit] // 10 ** len(fraction)
            for whole, fraction, unit in _PART.findall(text)
        )
        if total >= 2**63:
            raise ExpressionError(f"invalid duration {text!r}: longer than 292 years")
        return cls(-total if text[0] == "-" else total)

    def __str__(self) -> str:
        sign, size = "-" * (self.nanoseconds < 0), abs(self.nanoseconds)
        if 0 < size < SECOND:
            unit = "ns" if size < 10**3 else "µs" if size < 10**6 else "ms"
            return sign + _decimal(size, _UNITS[unit]) + unit
        minutes, rest = divmod(size, 60 * SECOND)
        hours = f"{minutes // 60}h" if minutes >= 60 else ""
        return sign + hours + (f"{minutes % 60}m" if minutes else "") + _decimal(rest, SECOND) + "s"


def _decimal(size: int, unit: int) -> str:
    return f"{size // unit}.{str(unit + size % unit)[1:]}".rstrip("0").rstrip(".")


def parse_duration(text: str) -> float:
    """Seconds, from a Go duration or a bare number of seconds."""
    text = text.strip()
    return Duration.parse(text + "s" if _BARE.fullmatch(text) else text).nanoseconds / SECOND
