"""Merging sorted runs in steps that are short enough to yield between."""

import bisect
from collections.abc import Iterator
from typing import Any

STEP_ITEMS = 1 << 14


def merge(runs: list[list[Any]]) -> Iterator[list[Any]]:
    """Yield the items of all runs in order, a batch at a time. The runs are used up.

    Each run offers a window of its first items. All that is no greater than the least of the
    windows' ends can go out, and `list.sort` merges it far faster than a heap would.
    """
    while runs := [run for run in runs if run]:
        window = max(STEP_ITEMS // len(runs), 64)
        limit = min(run[min(window, len(run)) - 1] for run in runs)
        batch: list[Any] = []
        for run in runs:
            if run[0] <= limit:
                count = bisect.bisect_right(run, limit, 0, min(window, len(run)))
                batch += run[:count]
                del run[:count]
        batch.sort()
        yield batch
