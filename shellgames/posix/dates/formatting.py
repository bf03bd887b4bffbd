"""GNU's `strftime`, with its flags, widths and extra conversions, in the C locale."""

import math
import operator
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

EARLIEST_S, LATEST_S = -62_135_424_000, 253_402_128_000  # what `datetime` holds in every zone
FIELD_CHARACTERS = 1024
TEMPLATE_CHARACTERS = 4096
MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August"),
    *("September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_DIRECTIVE = re.compile(r"%([-_0^#+]*)([0-9]{0,9})[EO]?(:{1,3}(?=z))?(.?)", re.DOTALL)
_COMPOSITES = {
    "c": "%a %b %e %H:%M:%S %Y",
    "D": "%m/%d/%y",
    "F": "%Y-%m-%d",
    "r": "%I:%M:%S %p",
    "R": "%H:%M",
    "T": "%H:%M:%S",
    "x": "%m/%d/%y",
    "X": "%H:%M:%S",
}
_WORDS: dict[str, Callable[[datetime], str]] = {
    "a": lambda t: WEEKDAYS[t.weekday()][:3],
    "A": lambda t: WEEKDAYS[t.weekday()],
    "b": lambda t: MONTHS[t.month - 1][:3],
    "h": lambda t: MONTHS[t.month - 1][:3],
    "B": lambda t: MONTHS[t.month - 1],
    "p": lambda t: "AM" if t.hour < 12 else "PM",
    "P": lambda t: "am" if t.hour < 12 else "pm",
    "Z": lambda t: t.tzname() or "",
    "n": lambda t: "\n",
    "t": lambda t: "\t",
    "%": lambda t: "%",
}
_NUMBERS: dict[str, tuple[int, str, Callable[[datetime], int]]] = {  # width, padding, value
    "C": (2, "0", lambda t: t.year // 100),
    "d": (2, "0", lambda t: t.day),
    "e": (2, "_", lambda t: t.day),
    "g": (2, "0", lambda t: t.isocalendar().year % 100),
    "G": (4, "0", lambda t: t.isocalendar().year),
    "H": (2, "0", lambda t: t.hour),
    "I": (2, "0", lambda t: t.hour % 12 or 12),
    "j": (3, "0", lambda t: t.timetuple().tm_yday),
    "k": (2, "_", lambda t: t.hour),
    "l": (2, "_", lambda t: t.hour % 12 or 12),
    "m": (2, "0", lambda t: t.month),
    "M": (2, "0", lambda t: t.minute),
    "q": (1, "0", lambda t: (t.month + 2) // 3),
    "s": (1, "0", lambda t: int(t.timestamp())),
    "S": (2, "0", lambda t: t.second),
    "u": (1, "0", lambda t: t.isoweekday()),
    "U": (2, "0", lambda t: (t.timetuple().tm_yday + 6 - t.isoweekday() % 7) // 7),
    "V": (2, "0", lambda t: t.isocalendar().week),
    "w": (1, "0", lambda t: t.isoweekday() % 7),
    "W": (2, "0", lambda t: (t.timetuple().tm_yday + 6 - t.weekday()) // 7),
    "y": (2, "0", lambda t: t.year % 100),
    "Y": (4, "0", lambda t: t.year),
}


def calendar_time(instant: float, zone: tzinfo) -> datetime:
    """Return the whole second of an instant, held within the years 1 to 9999."""
    return datetime.fromtimestamp(min(max(math.floor(instant), EARLIEST_S), LATEST_S), zone)


class ExactInstant(float):
    """An instant that was typed with more digits than a float holds. Arithmetic loses them."""

    nanoseconds = 0

    @classmethod
    def of(cls, instant: float, nanoseconds: int) -> "ExactInstant":
        exact = cls(instant)
        exact.nanoseconds = nanoseconds
        return exact

    def _order(self, other: object, compare: Callable[[Any, Any], bool]) -> bool:
        if isinstance(other, ExactInstant) and float(self) == float(other):
            return compare(self.nanoseconds, other.nanoseconds)
        return compare(float(self), float(other) if isinstance(other, float) else other)

    def __eq__(self, other: object) -> bool:
        return self._order(other, operator.eq)

    def __lt__(self, other: float) -> bool:
        return self._order(other, operator.lt)

    def __le__(self, other: float) -> bool:
        return self._order(other, operator.le)

    def __gt__(self, other: float) -> bool:
        return self._order(other, operator.gt)

    def __ge__(self, other: float) -> bool:
        return self._order(other, operator.ge)

    def __neg__(self) -> float:
        """Only for sorting backwards."""
        return ExactInstant.of(-float(self), -self.nanoseconds)

    __hash__ = float.__hash__


def nanoseconds(instant: float) -> str:
    """Return nine digits. A float is too coarse for all of them, so typed fractions stay round."""
    if isinstance(instant, ExactInstant):
        return f"{instant.nanoseconds:09}"
    fraction = instant % 1
    digits = 3 if round(instant, 3) == instant else 9
    return f"{min(int(round(fraction, digits) * 1e9 + 0.5), 999_999_999):09}"


def strftime(template: str, instant: float, zone: tzinfo = UTC) -> str:
    moment = calendar_time(instant, zone)
    return _DIRECTIVE.sub(
        lambda match: _convert(match, instant, moment), template[:TEMPLATE_CHARACTERS]
    )


def _convert(match: re.Match[str], instant: float, moment: datetime) -> str:
    flags, digits, colons, letter = match.groups("")
    width = min(int(digits or 0), FIELD_CHARACTERS)
    padding = next((flag for flag in reversed(flags) if flag in "-_0+"), "")
    if letter in _NUMBERS:
        usual_width, usual_padding, value = _NUMBERS[letter]
        sign = "+" if padding == "+" and letter in "CGY" and width > usual_width else ""
        return _pad(f"{sign}{value(moment)}", width or usual_width, padding or usual_padding)
    if letter == "N":
        return nanoseconds(instant)[: width or 9].ljust(width, "0")
    if letter == "z":
        return _offset(moment.utcoffset() or timedelta(), len(colons), width, padding or "0")
    if letter in _COMPOSITES:
        text = strftime(_COMPOSITES[letter], instant, moment.tzinfo or UTC)
    elif letter in _WORDS:
        text = _WORDS[letter](moment)
    else:
        return match[0].rjust(width)
    if "#" in flags and letter in "pZ":
        text = text.lower()
    elif ("^" in flags and letter != "P") or ("#" in flags and letter in "aAbBh"):
        text = text.upper()
    return _pad(text, width, padding or ("0" if letter == "F" else "_"))


def _pad(text: str, width: int, padding: str) -> str:
    if padding == "-":
        return text
    return text.rjust(width) if padding == "_" else text.zfill(width)


def _offset(offset: timedelta, colons: int, width: int, padding: str) -> str:
    total = int(offset.total_seconds())
    sign = "-" if total < 0 else "+"
    hours, minutes, seconds = abs(total) // 3600, abs(total) // 60 % 60, abs(total) % 60
    if colons == 0:
        return _pad(f"{sign}{hours * 100 + minutes}", width or 5, padding)
    count = colons if colons < 3 else 2 if seconds else 1 if minutes else 0
    rest = "".join(f":{part:02}" for part in (minutes, seconds)[:count])
    return _pad(f"{sign}{hours}{rest}", width or 3 + len(rest), padding)
