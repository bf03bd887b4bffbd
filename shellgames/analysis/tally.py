"""Counting what visitors choose, in bounded memory."""

import heapq
import sys
from collections.abc import Hashable
from dataclasses import dataclass

TALLY_BYTES = 20 << 20
ROW_BYTES = 230  # besides its key and detail
RECENT_PAIRS = 100_000


@dataclass(slots=True)
class Row:
    key: str
    count: int
    marked: int  # how many of them stood out, such as the logins that succeeded
    last: float
    session: str  # one that had it, and a marked one if there is any
    detail: str


class Tally:
    """When it is full, the rarer half is forgotten. Its figures are lower bounds from then on."""

    def __init__(self, room_bytes: int = TALLY_BYTES) -> None:
        self.total = 0
        self.is_exact = True
        self._rows: dict[str, Row] = {}
        self._room_bytes = room_bytes
        self._used_bytes = 0
        self._most_rows = 0

    @property
    def distinct(self) -> int:
        return max(self._most_rows, len(self._rows))

    def add(
        self, key: str, time: float, session: str, *, marked: bool = False, detail: str = ""
    ) -> None:
        self.total += 1
        if row := self._rows.get(key):
            if marked and not row.marked:
                row.session = session
            row.count += 1
            row.marked += marked
            row.last = max(row.last, time)
            return
        if self._used_bytes > self._room_bytes:
            self._forget_the_rare()
        self._rows[key] = row = Row(key, 1, int(marked), time, session, detail)
        self._used_bytes += _size(row)

    def top(self, count: int) -> list[Row]:
        return heapq.nlargest(count, self._rows.values(), key=_rank)

    def _forget_the_rare(self) -> None:
        self.is_exact, self._most_rows = False, self.distinct
        kept = sorted(self._rows.values(), key=_rank)[len(self._rows) // 2 :]
        self._rows = {row.key: row for row in kept}
        self._used_bytes = sum(map(_size, kept))


class OncePerSession:
    """One `wget URL` is in several events. Only recent sessions are remembered."""

    def __init__(self) -> None:
        self._recent: set[int] = set()
        self._older: set[int] = set()

    def is_new(self, session: str, thing: Hashable) -> bool:
        pair = hash((session, thing))
        if pair in self._recent or pair in self._older:
            return False
        if len(self._recent) >= RECENT_PAIRS:
            self._recent, self._older = set(), self._recent
        self._recent.add(pair)
        return True


def _rank(row: Row) -> tuple[int, int, float]:
    return row.count, row.marked, row.last


def _size(row: Row) -> int:
    return ROW_BYTES + sys.getsizeof(row.key) + sys.getsizeof(row.detail)
