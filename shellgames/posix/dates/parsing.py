"""The free-form dates of `date -d`, and the fixed stamps of `touch -t`."""

import math
import re
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from shellgames.posix.dates.formatting import (
    EARLIEST_S,
    LATEST_S,
    MONTHS,
    WEEKDAYS,
    ExactInstant,
    calendar_time,
)
from shellgames.posix.dates.zones import TZ_CHARACTERS, zone_named

DATE_CHARACTERS = 1024
_MONTHS = {"sept": 9} | {
    name.lower()[:length]: number for number, name in enumerate(MONTHS, 1) for length in (3, 9)
}
_WEEKDAYS = {"tues": 1, "wednes": 2, "thur": 3, "thurs": 3} | {
    name.lower()[:length]: number for number, name in enumerate(WEEKDAYS) for length in (3, 9)
}
_ORDINALS = {"last": -1, "this": 0, "next": 1, "first": 1} | {
    name: number
    for number, name in enumerate(
        re.findall(r"\w+", "third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"),
        3,
    )
}
_UNITS = {
    "year": ("months", 12),
    "month": ("months", 1),
    "fortnight": ("days", 14),
    "week": ("days", 7),
    "day": ("days", 1),
    "hour": ("seconds", 3600),
    "minute": ("seconds", 60),
    "min": ("seconds", 60),
    "second": ("seconds", 1),
    "sec": ("seconds", 1),
}
_DAY_SHIFTS = {"tomorrow": 1, "yesterday": -1, "today": 0, "now": 0}
_ZONE_HOURS = {
    "utc": 0,
    "ut": 0,
    "gmt": 0,
    "z": 0,
    "wet": 0,
    "west": 1,
    "bst": 1,
    "cet": 1,
    "cest": 2,
    "met": 1,
    "mest": 2,
    "eet": 2,
    "eest": 3,
    "sast": 2,
    "msk": 3,
    "ist": 5.5,
    "sgt": 8,
    "kst": 9,
    "jst": 9,
    "nzst": 12,
    "nzdt": 13,
    "brt": -3,
    "ast": -4,
    "adt": -3,
    "est": -5,
    "edt": -4,
    "cst": -6,
    "cdt": -5,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
    "hst": -10,
    "akst": -9,
    "akdt": -8,
    **{letter: hours for hours, letter in enumerate("abcdefghiklm", 1)},
    **{letter: -hours for hours, letter in enumerate("nopqrstuvwxy", 1)},
}
_END = r"(?![a-z])"
_MONTH = rf"({'|'.join(_MONTHS)}){_END}\.?"
_UNIT = rf"({'|'.join(_UNITS)})s?{_END}"
_ORDINAL = "|".join(_ORDINALS)
_MERIDIAN = rf"([ap])\.?m{_END}\.?"
_OFFSET = r"([+-]\s*\d+(?::\d+)?)(?![\d:])"
_YEAR = rf"(\d+)(?![\d:])(?!\s*(?:{'|'.join(_UNITS)}|[ap]\.?m))"  # and not the start of more


def parse_date(text: str, now: float, zone: tzinfo = UTC) -> float | None:
    """Read a date as GNU's `parse_datetime` does. None if it is not one."""
    if len(text) > DATE_CHARACTERS:
        return None
    if own_zone := re.match(r'\s*TZ="([^"]*)"', text):
        zone, text = zone_named(own_zone[1][:TZ_CHARACTERS]), text[own_zone.end() :]
    text = " ".join(re.sub(r"\([^()]*\)", " ", text.lower()).split())
    try:
        if epoch := re.fullmatch(r"@ ?([+-]?[0-9]+(?:[.,][0-9]+)?)", text):
            instant = float(epoch[1].replace(",", "."))
        else:
            instant = _Reading(text).instant(now, zone)
    except (ValueError, OverflowError):
        return None
    if not EARLIEST_S <= instant <= LATEST_S:
        return None
    typed = re.search(r"[0-9][.,]([0-9]{4,9})", text)
    if typed and typed[1].startswith("999999") and not instant % 1:  # rounded into the next second
        instant = math.nextafter(instant, -math.inf)
    if isinstance(now, ExactInstant) and not typed and instant % 1 == now % 1:
        return ExactInstant.of(instant, now.nanoseconds)
    if typed and abs(instant % 1 - float(f"0.{typed[1]}")) < 1e-6:
        return ExactInstant.of(instant, int(typed[1].ljust(9, "0")))
    return instant


def parse_stamp(text: str, now: float, zone: tzinfo, *, year_last: bool = False) -> float | None:
    """Read `[[CC]YY]MMDDhhmm[.ss]`, or `MMDDhhmm[[CC]YY][.ss]` as `date` takes it."""
    year, rest = r"(?P<year>\d{4}|\d\d|)", r"(?P<rest>\d{8})"
    pattern = rest + year if year_last else year + rest
    match = re.fullmatch(pattern + r"(?:\.(?P<second>[0-5]\d|60))?", text, re.ASCII)
    if not match:
        return None
    month, day, hour, minute = map(int, re.findall("..", match["rest"]))
    try:
        full_year = _year(match["year"]) or calendar_time(now, zone).year
        moment = datetime(full_year, month, day, hour, minute, tzinfo=zone)
    except ValueError:
        return None
    return moment.timestamp() + int(match["second"] or 0)


def _year(digits: str | None) -> int | None:
    if not digits:
        return None
    year = int(digits)
    return year + (2000 if year < 69 else 1900) if len(digits) == 2 else year


class _Reading:
    """The items of a date, in any order. A `ValueError` means that it is not a date."""

    def __init__(self, text: str) -> None:
        self.year: int | None = None
        self.date: tuple[int, int] | None = None
        self.clock: tuple[int, int, float] | None = None
        self.weekday: tuple[int, int] | None = None  # which one, and how many weeks ahead
        self.offset_h: float | None = None
        self.relative: Counter[str] = Counter()
        self.fraction_s = 0.0
        position = 0
        while position < len(text):
            for pattern, take in _ITEMS:
                if match := pattern.match(text, position):
                    take(self, *match.groups(""))
                    position = match.end()
                    break
            else:
                raise ValueError(text)

    def instant(self, now: float, zone: tzinfo) -> float:
        today = calendar_time(now, zone)
        if self.offset_h is not None:
            zone = timezone(timedelta(hours=self.offset_h))
        keeps_time = self.relative and not (self.date or self.weekday)
        usual = (today.hour, today.minute, today.second + now % 1) if keeps_time else (0, 0, 0)
        hour, minute, second = self.clock or usual
        month, day = self.date or (today.month, today.day)
        year = today.year if self.year is None else self.year
        moment = datetime(year, month, day, hour, minute, int(second), tzinfo=zone)
        if moment.astimezone(UTC).astimezone(zone).hour != hour:
            raise ValueError("skipped by daylight saving time")
        if self.weekday and not self.date:
            weekday, weeks = self.weekday
            ahead = (weekday - moment.weekday()) % 7
            moment += timedelta(days=ahead + 7 * (weeks - (weeks > 0 and ahead > 0)))
        years, month = divmod(moment.month - 1 + self.relative["months"], 12)
        first = moment.replace(year=moment.year + years, month=month + 1, day=1)
        moment = first + timedelta(days=moment.day - 1 + self.relative["days"])
        return moment.timestamp() + second % 1 + self.relative["seconds"] + self.fraction_s

    def set_date(self, year: str, month: str, day: str) -> None:
        if self.date:
            raise ValueError("two dates")
        self.date = (_MONTHS.get(month) or int(month), int(day))
        self.year = _year(year)

    def set_clock(self, hour: str, minute: str, second: str, meridian: str, offset: str) -> None:
        if self.clock or (meridian and not 1 <= int(hour) <= 12):
            raise ValueError("two times, or no such hour")
        hours = int(hour) % 12 + 12 * (meridian == "p") if meridian else int(hour)
        self.clock = (hours, int(minute or 0), float(second.replace(",", ".") or 0))
        if offset:
            self.set_zone("utc", offset)

    def set_zone(self, name: str, offset: str) -> None:
        if self.offset_h is not None:
            raise ValueError("two zones")
        hours, colon, minutes = offset.lstrip("+- ").partition(":")
        if len(hours) > 2 and not colon:
            hours, minutes = hours[:-2], hours[-2:]
        shift = int(hours or 0) + int(minutes or 0) / 60
        self.offset_h = _ZONE_HOURS[name] + (-shift if offset.startswith("-") else shift)

    def set_weekday(self, ordinal: str, name: str) -> None:
        if self.weekday:
            raise ValueError("two weekdays")
        self.weekday = (_WEEKDAYS[name], _count(ordinal or "0"))

    def shift(self, count: str, fraction: str, unit: str, direction: str) -> None:
        field, size = _UNITS[unit]
        sign = -1 if direction == "ago" else 1
        if fraction and (field, size) != ("seconds", 1):
            raise ValueError("only seconds have fractions")
        self.relative[field] += sign * size * _count(count or "1")
        self.fraction_s += float(f"0.{fraction}") * sign * (-1 if count[:1] == "-" else 1)

    def take_number(self, digits: str) -> None:
        if self.date and self.year is None and not self.relative and (self.clock or digits[2:]):
            self.year = _year(digits)
        elif len(digits) > 4:
            self.set_date(digits[:-4], digits[-4:-2], digits[-2:])
        elif len(digits) > 2:
            self.set_clock(digits[:-2], digits[-2:], "", "", "")
        else:
            self.set_clock(digits, "", "", "", "")


def _count(word: str) -> int:
    return _ORDINALS[word] if word in _ORDINALS else int(word.replace(" ", ""))


_RULES: list[tuple[str, Callable[..., None]]] = [
    (r"(\d+)-(\d+)-(\d+)(?:t(?=\d))?", _Reading.set_date),
    (r"(\d{4,})/(\d+)/(\d+)", _Reading.set_date),
    (r"(\d+)/(\d+)(?:/(\d+))?", lambda r, month, day, year: r.set_date(year, month, day)),
    (
        rf"(\d+):(\d+)(?::(\d+(?:[.,]\d+)?))?(?: ?{_MERIDIAN}| ?{_OFFSET})?",
        _Reading.set_clock,
    ),
    (rf"(\d+) ?{_MERIDIAN}", lambda r, hour, half: r.set_clock(hour, "", "", half, "")),
    (
        rf"(\d+)[ -]?{_MONTH}(?:[ -]?{_YEAR})?",
        lambda r, day, month, year: r.set_date(year, month, day),
    ),
    (
        rf"{_MONTH}[ -]?(\d+)(?:(?: ?, ?|-){_YEAR})?",
        lambda r, month, day, year: r.set_date(year, month, day),
    ),
    (
        rf"(?:([+-]? ?\d+|{_ORDINAL})(?:[.,](\d+))? ?)?{_UNIT}(?: (ago|hence){_END})?",
        _Reading.shift,
    ),
    (rf"(?:(\d+|{_ORDINAL}) ?)?({'|'.join(_WEEKDAYS)}){_END}\.? ?,?", _Reading.set_weekday),
    (
        rf"({'|'.join(_DAY_SHIFTS)}){_END}",
        lambda r, word: r.shift(str(_DAY_SHIFTS[word]), "", "day", ""),
    ),
    (
        rf"({'|'.join(_ZONE_HOURS)}){_END}(?: ?{_OFFSET}(?! ?(?:{'|'.join(_UNITS)})))?",
        _Reading.set_zone,
    ),
    (r"(\d+)", _Reading.take_number),
    (r"[+-](?! ?\d)", lambda r: None),
]
_ITEMS = [(re.compile(f"(?:{pattern}) ?", re.ASCII), take) for pattern, take in _RULES]
