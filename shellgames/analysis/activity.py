"""Counts over time, in as many bars as a chart can show."""

from typing import NamedTuple

FEWEST_BARS, MOST_BARS = 30, 120
_WIDTHS_S = (10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86400, 7 * 86400)  # and then doubling


class Bar(NamedTuple):
    start: int
    total: int


def bar_starts(first: float, last: float) -> range:
    width = _WIDTHS_S[0]
    while last // width - first // width >= MOST_BARS:
        width = next((each for each in _WIDTHS_S if each > width), 2 * width)
    earliest = max(0, min(first, last - (FEWEST_BARS - 1) * width))
    return range(int(earliest - earliest % width), int(last) + 1, width)
