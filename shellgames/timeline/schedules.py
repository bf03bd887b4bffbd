"""When something recurs: cron's five fields, and systemd's calendar events and time spans."""

import re
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shellgames.memory.decoy import DAY_S, HOUR_S

SEARCHED_DAYS = 366
MONTH_S, YEAR_S = 2_629_800, 31_557_600  # as systemd counts them
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CRON_FIELDS: dict[str, tuple[int, int, Sequence[str]]] = {
    "minute": (0, 59, ()),
    "hour": (0, 23, ()),
    "day-of-month": (1, 31, ()),
    "month": (1, 12, _MONTHS),
    "day-of-week": (0, 7, _WEEKDAYS),
}
_CALENDAR_NAMES = {
    "minutely": "*:*",
    "hourly": "*:00",
    "daily": "00:00",
    "weekly": "mon",
    "monthly": "*-*-01",
    "quarterly": "*-01,04,07,10-01",
    "semiannually": "*-01,07-01",
    "yearly": "*-01-01",
    "annually": "*-01-01",
}
_SPAN_UNITS = {
    name: size
    for size, names in (
        (1e-6, "us usec"),
        (1e-3, "ms msec"),
        (1, "s sec second seconds"),
        (60, "m min minute minutes"),
        (HOUR_S, "h hr hour hours"),
        (DAY_S, "d day days"),
        (7 * DAY_S, "w week weeks"),
        (MONTH_S, "M month months"),
        (YEAR_S, "y year years"),
    )
    for name in names.split()
} | {"": 1}
_RANGE = re.compile(r"(?:\*|(\w{1,9})(?:(?:-|\.\.)(\w{1,9}))?)(?:/([1-9]\d{0,8}))?", re.ASCII)
_SPAN = re.compile(r"(\d{1,12}(?:\.\d{1,9})?) *([a-zA-Z]*) *", re.ASCII)


class Schedule(NamedTuple):
    """Times are in UTC, which is the decoy's zone."""

    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[int, ...]
    months: tuple[int, ...]
    weekdays: tuple[int, ...]  # Sunday is 0 or 7
    seconds: tuple[int, ...] = (0,)
    either_day: bool = False  # cron's rule when both kinds of day are given

    def times_on(self, day: int) -> Iterator[int]:
        """Yield the moments of one day, counted from 1970, in order."""
        date = time.gmtime(day * DAY_S)
        weekday = date.tm_wday + 1
        fits = (date.tm_mday in self.days, bool({weekday, weekday % 7} & {*self.weekdays}))
        if date.tm_mon in self.months and (any(fits) if self.either_day else all(fits)):
            for hour in self.hours:
                for minute in self.minutes:
                    start = day * DAY_S + hour * HOUR_S + minute * 60
                    yield from (start + second for second in self.seconds)

    def after(self, moment: float) -> int | None:
        """Return the next moment, if there is one within a year."""
        today = int(moment) // DAY_S
        for day in range(today, today + SEARCHED_DAYS + 1):
            ahead = self._replace(hours=tuple(h for h in self.hours if _ends(day, h) > moment))
            if found := next((each for each in ahead.times_on(day) if each > moment), None):
                return found
        return None

    def before(self, moment: float) -> int | None:
        today = int(moment) // DAY_S
        for day in range(today, today - SEARCHED_DAYS - 1, -1):
            if found := max((each for each in self.times_on(day) if each <= moment), default=0):
                return found
        return None


def _ends(day: int, hour: int) -> int:
    return day * DAY_S + (hour + 1) * HOUR_S


def _values(text: str, low: int, high: int, names: Sequence[str] = ()) -> tuple[int, ...]:
    def number(word: str) -> int:
        value = names.index(word[:3]) + low if word[:3] in names else int(word)
        if not low <= value <= high:
            raise ValueError(word)
        return value

    values: set[int] = set()
    for part in {*text.lower().split(",")}:
        if not (match := _RANGE.fullmatch(part)):
            raise ValueError(part)
        first = number(match[1]) if match[1] else low
        last = number(match[2]) if match[2] else high if match[3] or not match[1] else first
        last = 7 if names is _WEEKDAYS and match[2] and not last and first else last
        values.update(range(first, last + 1, int(match[3] or 1)))
    return tuple(sorted(values))


def cron_schedule(fields: Sequence[str]) -> Schedule:
    """Read a crontab's five fields. A `ValueError` has cron's words for the first bad one."""
    read = []
    for index, (name, bounds) in enumerate(_CRON_FIELDS.items()):
        try:
            read.append(_values(fields[index].replace("..", "!"), *bounds))
        except (ValueError, IndexError):
            raise ValueError(f"bad {name}") from None
    minutes, hours, days, months, weekdays = read
    either = not (fields[2].startswith("*") or fields[4].startswith("*"))
    return Schedule(minutes, hours, days, months, weekdays, either_day=either)


def calendar_schedule(text: str) -> Schedule:
    """Read an `OnCalendar=` value, or raise `ValueError`. A year is taken as every year."""
    weekdays, date, clock = "*", ["*", "*"], ["0", "0"]
    for word in _CALENDAR_NAMES.get(text.lower(), text).removesuffix(" UTC").split():
        if word[0].isalpha():
            weekdays = word.rstrip(",")
        elif ":" in word:
            clock = word.split(":")
        else:
            date = word.split("-")[-2:]
    (month, day), (hour, minute, second) = date, [*clock, "0"][:3]
    return Schedule(
        _values(minute, 0, 59),
        _values(hour, 0, 23),
        _values(day, 1, 31),
        _values(month, 1, 12),
        _values(weekdays, 0, 7, _WEEKDAYS),
        _values(second, 0, 59),
    )


def span_s(text: str) -> float | None:
    """Read a time span, such as "1h 30min"."""
    parts = [*_SPAN.finditer(text[:64])]
    if "".join(part[0] for part in parts) != text or any(p[2] not in _SPAN_UNITS for p in parts):
        return None
    total_s = sum(float(part[1]) * _SPAN_UNITS[part[2]] for part in parts)
    return min(total_s, 100 * YEAR_S) if parts else None
