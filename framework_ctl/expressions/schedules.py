"""Cron schedules, in the dialect of robfig/cron that Argo reads. Ticks are whole seconds since the epoch."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple

lazy from cronsim import CronSim, CronSimError

from .durations import SECOND, Duration
from .errors import ExpressionError, shorten, suggestion
from .parsing import check_length
from .times import zone

MAX_SCHEDULE = 1024  # characters in one schedule
MAX_SCHEDULES = 100

_NAMED = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_FIELDS = ("minute", "hour", "day-of-month", "month", "day-of-week")
_ZONE = re.compile(r"(?:CRON_)?TZ=(\S*)\s+")
# The library also knows L, W, # and a weekday 7. `argo cron` would fail on an object that used them.
_TERM = re.compile(r"(\*|(?:[0-9]+|[A-Z]{3})(?:-(?:[0-9]+|[A-Z]{3}))?)(?:/([0-9]+))?")


class Calendar(NamedTuple):
    """Five fields, as the library reads them. A time that a clock change skips or repeats ticks once."""

    fields: str
    zone: tzinfo

    def after(self, moment: int, origin: int) -> float:
        ticks = (tick.timestamp() for tick in CronSim(self.fields, datetime.fromtimestamp(moment, self.zone)))
        # From inside a repeated hour, the library first gives that hour's earlier ticks.
        return next((tick for tick in ticks if tick > moment), math.inf)


class Interval(NamedTuple):
    """Counted from a fixed origin, so that a restart doesn't shift it."""

    seconds: int

    def after(self, moment: int, origin: int) -> float:
        return origin + ((moment - origin) // self.seconds + 1) * self.seconds


Schedule = Calendar | Interval


class Timetable(NamedTuple):
    """The ticks of several schedules together."""

    schedules: Sequence[Schedule]
    origin: int

    def after(self, moment: int) -> float:
        """The first tick that is later; infinity if there is none."""
        return min((each.after(moment, self.origin) for each in self.schedules), default=math.inf)

    def latest(self, after: int, until: int) -> int | None:
        """The last tick in that span, however many there are."""
        if (first := self.after(after)) > until:
            return None
        later = range(int(first), until)
        if self.after(later.start) > until:
            return later.start
        return later.start + bisect_right(later, float(until), key=self.after)


def parse_schedule(text: str, timezone: str = "") -> Schedule | None:
    """None for a date that never comes, such as 30 February, which people write on purpose."""
    check_length(text, MAX_SCHEDULE)
    rest = text.strip()
    try:
        if prefix := _ZONE.match(rest):
            if timezone:
                raise ExpressionError("it names a time zone, and so does `timezone`; keep one")
            timezone, rest = prefix[1], rest[prefix.end() :]
        location = zone(timezone)
        if rest.startswith("@every "):
            return Interval(max(1, Duration.parse(rest[7:].strip()).nanoseconds // SECOND))
        if rest.startswith("@") and rest not in _NAMED:
            raise ExpressionError(f"unknown name{suggestion(rest, [*_NAMED, '@every 1h'])}")
        return _calendar(_NAMED.get(rest, rest).upper().replace("?", "*").split(), location)
    except ExpressionError as error:
        raise ExpressionError(f"invalid schedule {shorten(text)!r}: {error}") from None


def _calendar(fields: list[str], location: tzinfo) -> Calendar | None:
    if len(fields) != len(_FIELDS):
        raise ExpressionError(f"expected 5 fields ({', '.join(_FIELDS)}), got {len(fields)}")
    *date, weekday = (_field(name, text) for name, text in zip(_FIELDS, fields, strict=True))
    start = datetime.fromtimestamp(0, location)
    try:
        # With a weekday as an alternative, the library checks the fields but not that the date exists.
        CronSim(" ".join([*date, weekday.replace("*", "0")]), start)
    except CronSimError as error:
        raise ExpressionError(str(error).lower()) from None
    calendar = Calendar(" ".join([*date, weekday]), location)
    try:
        CronSim(calendar.fields, start)
    except CronSimError:
        return None
    return calendar


def _field(name: str, text: str) -> str:
    """Either day field may match unless one is a bare `*`. The library takes `*/2` for one too."""
    terms = []
    for written in filter(None, text.split(",")):
        if not (term := _TERM.fullmatch(written)):
            raise ExpressionError(f"bad {name}")
        span, step = term[1], int(term[2] or 1)
        if name == "day-of-week" and re.search(r"\b0*7\b", span):
            raise ExpressionError("bad day-of-week: Sunday is 0")
        if span == "*" and step == 1:
            written = "*"
        elif name == "day-of-month" and span == "*":
            written = f"1-31/{step}"
        elif name == "day-of-week" and term[2] and "-" not in span:
            written = f"{span.replace('*', '0')}-6/{step}"
        terms.append(written)
    if not terms:
        raise ExpressionError(f"bad {name}")
    return ",".join(sorted(terms, key=lambda each: each != "*"))
