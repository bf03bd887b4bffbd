"""Counts over time, in as many bars as a chart can show."""

import math
from collections import Counter
from typing import NamedTuple

FEWEST_BARS, MOST_BARS = 30, 120
# Each is a multiple of the one before, so that bars can be joined. After these they double.
_WIDTHS_S = (10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86400, 7 * 86400)


class Bar(NamedTuple):
    start: int
    total: int


class Activity:
    """Several series, which share their bars' times."""

    def __init__(self, *series: str) -> None:
        self.width_s = _WIDTHS_S[0]
        self.first, self.last = math.inf, -math.inf
        self._counts = {name: Counter[int]() for name in series}

    def cover(self, time: float) -> None:
        self.first, self.last = min(self.first, time), max(self.last, time)
        while self.last // self.width_s - self.first // self.width_s >= MOST_BARS:
            self._widen()

    def add(self, name: str, time: float) -> None:
        """Count something at a time that is covered."""
        self._counts[name][int(time - time % self.width_s)] += 1

    def bars(self) -> dict[str, list[Bar]]:
        if self.first > self.last:
            return {}
        earliest = max(0, min(self.first, self.last - (FEWEST_BARS - 1) * self.width_s))
        first = int(earliest - earliest % self.width_s)
        starts = range(first, int(self.last) + 1, self.width_s)
        return {
            name: [Bar(start, counts[start]) for start in starts]
            for name, counts in self._counts.items()
        }

    def _widen(self) -> None:
        self.width_s = next((each for each in _WIDTHS_S if each > self.width_s), 2 * self.width_s)
        for name, counts in self._counts.items():
            self._counts[name] = joined = Counter[int]()
            for start, count in counts.items():
                joined[start - start % self.width_s] += count
