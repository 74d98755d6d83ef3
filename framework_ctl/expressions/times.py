"""Times written and read with Go's layouts, which spell out the moment `2006-01-02 15:04:05 -0700`."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
lazy from zoneinfo import ZoneInfo

from .errors import ExpressionError, shorten

_MONTHS = ("January", "February", "March", "April", "May", "June", "July", "August", "September")
MONTHS = (*_MONTHS, "October", "November", "December")
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_FIELD = re.compile(
    r"(January|Jan(?![a-z])|Monday|Mon(?![a-z])|MST|2006|002|0[1-6]|15|__2|_2(?!006)|[1-5]|PM|pm"
    r"|[-Z]07(?::00:00|0000|:00|00)?|[.,](?:0{1,9}|9{1,9})(?![0-9]))"
)
# Each numeric field: what it holds, and how it is padded.
_NUMBERS = {
    "2006": ("year", "04"),
    "06": ("short_year", "02"),
    "01": ("month", "02"),
    "1": ("month", ""),
    "02": ("day", "02"),
    "_2": ("day", "2"),
    "2": ("day", ""),
    "002": ("year_day", "03"),
    "__2": ("year_day", "3"),
    "15": ("hour", "02"),
    "03": ("clock_hour", "02"),
    "3": ("clock_hour", ""),
    "04": ("minute", "02"),
    "4": ("minute", ""),
    "05": ("second", "02"),
    "5": ("second", ""),
}
_NAMES = {"January": MONTHS, "Jan": tuple(name[:3] for name in MONTHS)}
_NAMES |= {"Monday": DAYS, "Mon": tuple(name[:3] for name in DAYS)}


def zone(name: str) -> tzinfo:
    """A zone by its IANA name. `Local` is UTC, so that results are the same on every machine."""
    if name in ("", "UTC", "Local"):
        return UTC
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError, TypeError, ImportError:
        raise ExpressionError(f"unknown time zone {shorten(name)!r}") from None


def format_time(moment: datetime, layout: str) -> str:
    return _FIELD.sub(lambda field: _write(moment, field[0]), layout)


def _write(moment: datetime, field: str) -> str:
    if field in _NUMBERS:
        part, padding = _NUMBERS[field]
        derived = {"short_year": moment.year % 100, "clock_hour": moment.hour % 12 or 12}
        if part == "year_day":
            return format(moment.timetuple().tm_yday, padding)
        return format(derived[part] if part in derived else getattr(moment, part), padding)
    if field in _NAMES:
        return _NAMES[field][moment.month - 1 if field[0] == "J" else moment.weekday()]
    if field in ("PM", "pm"):
        return field if moment.hour >= 12 else {"PM": "AM", "pm": "am"}[field]
    if field[0] in ".,":
        digits = f"{moment.microsecond:06}000"[: len(field) - 1]
        digits = digits.rstrip("0") if field[1] == "9" else digits
        return field[0] + digits if digits else ""
    if field == "MST":
        name = moment.tzname() or "UTC"
        return _write(moment, "-0700") if name.startswith(("UTC+", "UTC-")) else name
    offset = int((moment.utcoffset() or timedelta()).total_seconds())
    if field[0] == "Z" and not offset:
        return "Z"
    parts = [f"{part:02}" for part in (abs(offset) // 3600, abs(offset) // 60 % 60, abs(offset) % 60)]
    return "+-"[offset < 0] + (":" if ":" in field else "").join(parts[: len(field.replace(":", "")) // 2])


def _pattern(field: str) -> str:
    if field in _NUMBERS:
        part, padding = _NUMBERS[field]
        if part == "year_day":
            return " {0,2}[0-9]{1,3}"
        exact = padding.startswith("0") and field != "15"
        return f"[0-9]{{{int(padding)}}}" if exact else " ?" * (field == "_2") + "[0-9]{1,2}"
    if field in _NAMES:
        return f"(?i:{'|'.join(_NAMES[field])})"
    if field[0] in ".,":
        return "(?:[.,][0-9]+)?" if field[1] == "9" else f"[.,][0-9]{{{len(field) - 1}}}"
    if field[0] in "-Z":
        return "Z|" * (field[0] == "Z") + "[-+]" + re.sub("[07]", "[0-9]", field[1:])
    return {"PM": "[AP]M", "pm": "[ap]m", "MST": "[A-Z]{3,5}"}[field]


def parse_time(layout: str, text: str, location: tzinfo = UTC) -> datetime | None:
    """None when the text doesn't fit the layout."""
    found: dict[str, int] = {}
    pieces, position = _FIELD.split(layout), 0
    for i, piece in enumerate(pieces):
        if i % 2 == 0:
            if not text.startswith(piece, position):
                return None
            position += len(piece)
            continue
        # Seconds may have a fraction that the layout doesn't mention.
        fraction_follows = pieces[i + 1][:1] in (".", ",") or (
            not pieces[i + 1] and i + 2 < len(pieces) and pieces[i + 2][0] in ".,"
        )
        for field in (piece, ".9") if piece in ("05", "5") and not fraction_follows else (piece,):
            match = re.compile(_pattern(field), re.ASCII).match(text, position)
            if not match:
                return None
            position = match.end()
            found |= _read(field, match[0])
    return _assemble(found, location) if position == len(text) else None


def _read(field: str, text: str) -> dict[str, int]:
    if field in _NUMBERS:
        return {_NUMBERS[field][0]: int(text)}
    if field in ("January", "Jan"):
        return {"month": _NAMES[field].index(text.title()) + 1}
    if field in ("PM", "pm"):
        return {"afternoon": text[0] in "Pp"}
    if field[0] in ".,":
        return {"microsecond": int(text[1:7].ljust(6, "0"))}
    if field[0] in "-Z":
        digits = text[1:].replace(":", "").ljust(6, "0")
        seconds = int(digits[:2]) * 3600 + int(digits[2:4]) * 60 + int(digits[4:])
        return {"offset": -seconds if text[0] == "-" else seconds}
    return {}


def _assemble(found: dict[str, int], location: tzinfo) -> datetime | None:
    year = found.get("year", 1)
    if "short_year" in found:
        year = found["short_year"] + (1900 if found["short_year"] >= 69 else 2000)
    hour = found.get("hour", found.get("clock_hour", 0))
    if "afternoon" in found:
        hour = hour % 12 + 12 * found["afternoon"]
    minute, second, microsecond = (found.get(part, 0) for part in ("minute", "second", "microsecond"))
    try:
        location = timezone(timedelta(seconds=found["offset"])) if "offset" in found else location
        month, day = found.get("month", 1), found.get("day", 1)
        moment = datetime(year, month, day, hour, minute, second, microsecond, location)
        if "year_day" in found:
            return moment.replace(month=1, day=1) + timedelta(days=found["year_day"] - 1)
    except ValueError, OverflowError:
        return None
    return moment
