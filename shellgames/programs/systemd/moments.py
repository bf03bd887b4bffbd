"""Times and spans as systemd's tools read and write them."""

import calendar
import contextlib
import time

from shellgames.memory.decoy import DAY_S, HOUR_S
from shellgames.timeline.schedules import MONTH_S, YEAR_S, span_s

_FORMS = ("%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d", "%Y-%m-%dT%H:%M:%S")
_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}


def parse_moment(text: str) -> float | None:
    now, text = time.time(), text.strip().removesuffix(" UTC")
    if text == "now" or text in _DAYS:
        return now if text == "now" else (now // DAY_S + _DAYS[text]) * DAY_S
    if text.startswith(("-", "+", "@")) or text.endswith(" ago"):
        span = span_s(text.lstrip("-+@").removesuffix(" ago"))
        return (
            span if span is None or text[0] == "@" else now + span * (1 if text[0] == "+" else -1)
        )
    today = time.strftime("%Y-%m-%d ", time.gmtime(now))
    for form in _FORMS:
        for whole in (text, today + text, text[4:]):  # the last skips a weekday
            with contextlib.suppress(ValueError):
                return calendar.timegm(time.strptime(whole, form))
    return None


def timestamp(moment: float) -> str:
    return time.strftime("%a %Y-%m-%d %H:%M:%S UTC", time.gmtime(min(moment, 2**35)))


def _counted(count: float, unit: str) -> str:
    return f"{int(count)} {unit}{'s' * (int(count) != 1)}"


def relative(moment: float) -> str:
    """Word how far off a moment is: "3 days ago", "5min left"."""
    ahead_s = moment - time.time()
    span = abs(ahead_s)
    days, hours, minutes = int(span // DAY_S), int(span // HOUR_S), int(span // 60)
    forms = (
        (
            YEAR_S,
            f"{_counted(span // YEAR_S, 'year')} {_counted(span % YEAR_S // MONTH_S, 'month')}",
        ),
        (
            MONTH_S,
            f"{_counted(span // MONTH_S, 'month')} {_counted(span % MONTH_S // DAY_S, 'day')}",
        ),
        (7 * DAY_S, f"{_counted(days // 7, 'week')} {_counted(days % 7, 'day')}"),
        (2 * DAY_S, f"{days} days"),
        (25 * HOUR_S, f"1 day {hours - 24}h"),
        (6 * HOUR_S, f"{hours}h"),
        (HOUR_S, f"{hours}h {minutes % 60}min"),
        (300, f"{minutes}min"),
        (60, f"{minutes}min {int(span % 60)}s"),
        (1, f"{int(span)}s"),
        (0, f"{int(span * 1000)}ms"),
    )
    words = next(text for least, text in forms if span >= least)
    return f"{words} {'left' if ahead_s > 0 else 'ago'}"


def duration(span: float) -> str:
    """Word a span to the millisecond: "1h 2min 3.456s"."""
    if span < 1:
        return f"{max(0, int(span * 1000))}ms"
    parts = []
    for size, unit in (
        (MONTH_S, "month"),
        (7 * DAY_S, "w"),
        (DAY_S, "d"),
        (HOUR_S, "h"),
        (60, "min"),
    ):
        count, span = divmod(span, size)
        parts += [f"{int(count)}{unit}"] * bool(count)
    return " ".join([*parts, f"{span:.3f}s"])
