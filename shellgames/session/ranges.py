"""Sets of byte offsets, as ranges."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator


class Ranges:
    def __init__(self) -> None:
        self._edges: list[int] = []  # the start and the stop of each, in order

    def __len__(self) -> int:
        return len(self._edges) // 2

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self._edges[::2], self._edges[1::2], strict=True)

    @property
    def size(self) -> int:
        return sum(self._edges[1::2]) - sum(self._edges[::2])

    def add(self, start: int, stop: int) -> None:
        if start < stop:
            low, high = bisect_left(self._edges, start), bisect_right(self._edges, stop)
            self._edges[low:high] = [start] * (low % 2 == 0) + [stop] * (high % 2 == 0)

    def overlaps(self, start: int, stop: int) -> bool:
        low = bisect_right(self._edges, start)
        return start < stop and (low % 2 == 1 or low < bisect_left(self._edges, stop))
