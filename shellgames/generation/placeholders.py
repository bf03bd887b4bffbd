"""Fixed values that stand in a prompt for those of one decoy host at one moment.

Equal questions on different hosts then make equal prompts, and share one cached answer. The true
values are filled in each time that the answer is served.
"""

import re
import time
import zlib
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

HOST_NAME = "vmhost47"
ADDRESS = "10.213.77.41"
VISITOR = "198.51.100.73"
BOOTED = datetime(2025, 5, 26, 7, 41, 9, tzinfo=UTC).timestamp()
STARTED_AT_BOOT = BOOTED + 7
NOW = datetime(2025, 6, 18, 14, 32, 10, tzinfo=UTC).timestamp()
PIDS_PER_SERVICE = 10
DAY_S = 86_400
SYSTEMD_TIME = "%a %Y-%m-%d %H:%M:%S"

_DAY = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_CLOCK = r"\d\d:\d\d:\d\d"
# A longer form comes before any that is a part of it.
_TIME_FORMATS = {
    SYSTEMD_TIME: rf"{_DAY} 2025-\d\d-\d\d {_CLOCK}",
    "%a %b %e %H:%M:%S %Y": rf"{_DAY} (?:May|Jun) [ \d]\d {_CLOCK} 2025",
    "%a %b %e %H:%M:%S UTC %Y": rf"{_DAY} (?:May|Jun) [ \d]\d {_CLOCK} UTC 2025",
    "%Y-%m-%d %H:%M:%S": rf"2025-\d\d-\d\d {_CLOCK}",
    "%Y-%m-%dT%H:%M:%S": rf"2025-\d\d-\d\dT{_CLOCK}",
    "%Y/%m/%d %H:%M:%S": rf"2025/\d\d/\d\d {_CLOCK}",
    "%d/%b/%Y:%H:%M:%S": rf"\d\d/(?:May|Jun)/2025:{_CLOCK}",
    "%Y-%m-%d %H:%M": r"2025-\d\d-\d\d \d\d:\d\d",
    "%Y-%m-%d": r"2025-\d\d-\d\d",
    "%b %d %H:%M:%S": rf"(?:May|Jun) [ \d]\d {_CLOCK}",
}
_TIME = re.compile("|".join(f"({pattern})" for pattern in _TIME_FORMATS.values()))
_AGO = re.compile(rf"({_TIME_FORMATS[SYSTEMD_TIME].replace('2025', '[0-9]{4}')}) UTC; [\w ]+ ago")
_SPANS = (
    *((" year", 31_557_600), (" month", 2_629_800), (" week", 7 * DAY_S), (" day", DAY_S)),
    *(("h", 3600), ("min", 60), ("s", 1)),
)
_ONE_UNIT = ((300, 3600), (6 * 3600, DAY_S), (2 * DAY_S, 7 * DAY_S))


def first_pid(service: str) -> int:
    return 31_000 + zlib.crc32(service.encode("utf-8", "replace")) % 900 * PIDS_PER_SERVICE


def restarted_at(service: str) -> float:
    """Return the placeholder for when a visitor started this service: some minutes ago."""
    return NOW - 120 - first_pid(service) // PIDS_PER_SERVICE % 900


def stamp(seconds: float, form: str = SYSTEMD_TIME) -> str:
    return time.strftime(form, time.gmtime(seconds))


class Placeholders:
    """`words` and `moments` go from placeholder to truth. `supplied` is the visitor's own text."""

    def __init__(
        self, words: Mapping[str, str], moments: Mapping[float, float], supplied: str
    ) -> None:
        # A visitor who types a placeholder must not see it turn into something else.
        self._words = {word: true for word, true in words.items() if word not in supplied}
        self._true = words
        self._moments = dict(moments)
        self._supplied = supplied

    def shown(self, word: str) -> str:
        """Return what a prompt says for this placeholder."""
        return word if word in self._words else self._true[word]

    def mask(self, text: str, placeholders: Iterable[str]) -> str:
        """Put these placeholders in the place of their true values."""
        return _replace(
            text, {self._words[word]: word for word in placeholders if word in self._words}
        )

    def fill(self, text: str) -> str:
        self._moments[NOW] = time.time()
        text = _TIME.sub(self._true_time, _replace(text, self._words))
        if (clock := stamp(NOW, "%T")) not in self._supplied:
            text = text.replace(clock, stamp(self._moments[NOW], "%T"))  # with no date, as in `top`
        return _AGO.sub(self._true_age, text)

    def _true_time(self, match: re.Match[str]) -> str:
        form = [*_TIME_FORMATS][(match.lastindex or 1) - 1]
        seconds = _parse(match[0], form)
        if seconds is None or match[0] in self._supplied:
            return match[0]
        if "%H" not in form:
            seconds += NOW % DAY_S  # or today could turn into yesterday
        if seconds in self._moments:
            return stamp(self._moments[seconds], form)
        if not BOOTED - DAY_S < seconds < NOW + DAY_S:
            return match[0]
        anchor = min(BOOTED, NOW, key=lambda each: abs(each - seconds))
        return stamp(self._moments[anchor] + seconds - anchor, form)

    def _true_age(self, match: re.Match[str]) -> str:
        seconds = _parse(match[1], SYSTEMD_TIME)
        if seconds is None or match[0] in self._supplied:
            return match[0]
        return f"{match[1]} UTC; {_span(int(self._moments[NOW] - seconds))} ago"


def _replace(text: str, words: Mapping[str, str]) -> str:
    present = [re.escape(word) for word in words if word and word in text]
    if not present:
        return text
    return re.sub(rf"(?<![\w.-])(?:{'|'.join(present)})(?![\w-])", lambda m: words[m[0]], text)


def _parse(text: str, form: str) -> float | None:
    if "%Y" not in form:
        text, form = f"2025 {text}", f"%Y {form}"
    try:
        return datetime.strptime(text, form.replace("%e", "%d")).replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None


def _span(seconds: int) -> str:
    """Word a length of time by its largest unit or two, as systemd does."""
    parts: list[str] = []
    is_rounded = any(low <= seconds < high for low, high in _ONE_UNIT)
    for unit, length in _SPANS:
        count, seconds = divmod(max(seconds, 0), length)
        if count or parts:
            parts.append(f"{count}{unit}{'s' * (unit[0] == ' ' and count != 1)}")
    return " ".join(parts[: 1 if is_rounded else 2]) or "1s"
