"""Sorted runs, and merging them in steps that are short enough to yield between."""

import bisect
import pickle
import zlib
from collections import deque
from collections.abc import Iterator
from typing import Any

STEP_ITEMS = 1 << 14
BLOCK_ITEMS = 512


class Run(list[Any]):
    """The list holds the first items. Where GNU sort spills to /tmp, the others are packed."""

    def __init__(self, items: list[Any] | tuple[()] = ()) -> None:
        super().__init__(items)
        self._packed: deque[bytes] = deque()

    def pack(self) -> int:
        """Return the bytes that the packed items take, a small part of what their objects did."""
        for start in range(BLOCK_ITEMS, len(self), BLOCK_ITEMS):
            self._packed.append(zlib.compress(pickle.dumps(self[start : start + BLOCK_ITEMS]), 1))
        del self[BLOCK_ITEMS:]
        return sum(map(len, self._packed))

    def refill(self) -> "Run":
        if not self and self._packed:
            self.extend(pickle.loads(zlib.decompress(self._packed.popleft())))
        return self

    def drain(self) -> Iterator[Any]:
        while self.refill():
            yield from self
            self.clear()


def merge(runs: list[Run]) -> Iterator[list[Any]]:
    """Yield the items of all runs in order, a batch at a time. The runs are used up.

    Each run offers a window of its first items. All that is no greater than the least of the
    windows' ends can go out, and `list.sort` merges it far faster than a heap would.
    """
    while runs := [run for run in runs if run or run.refill()]:
        window = max(STEP_ITEMS // len(runs), 64)
        limit = min(run[min(window, len(run)) - 1] for run in runs)
        givers = [run for run in runs if run[0] <= limit]
        if len(givers) == 1 < len(runs):  # as with input that was nearly in order
            window, limit = STEP_ITEMS, min(run[0] for run in runs if run is not givers[0])
        batch: list[Any] = []
        for run in givers:
            count = bisect.bisect_right(run, limit, 0, min(window, len(run)))
            batch += run[:count]
            del run[:count]
        batch.sort()
        yield batch
