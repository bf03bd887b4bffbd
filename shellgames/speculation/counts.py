"""Bounded counts of what followed what."""

from collections.abc import Mapping
from typing import TypeAlias

Table: TypeAlias = dict[str, dict[str, int]]  # context: follower: count

# Witten-Bell smoothing: how many observations each distinct follower must earn before a context
# is trusted as much as the shorter one behind it.
DOUBT = 3


class Counts:
    """Past its bounds it forgets a context's rarest follower, and the contexts longest unseen."""

    def __init__(self, followers: int, entries: int, table: Table | None = None) -> None:
        self.table = table or {}
        self._max_followers = followers
        self._max_entries = entries
        self._entries = sum(map(len, self.table.values()))

    def add(self, context: str, follower: str) -> None:
        row = self.table[context] = self.table.pop(context, {})
        if follower not in row:
            if len(row) >= self._max_followers:
                del row[min(row, key=row.__getitem__)]
            else:
                self._entries += 1
        row[follower] = row.get(follower, 0) + 1
        while self._entries > self._max_entries:
            self._entries -= len(self.table.pop(next(iter(self.table))))

    def after(self, context: str) -> Mapping[str, int]:
        return self.table.get(context, {})


def blend(prior: Mapping[str, float], seen: Mapping[str, float], doubt: float) -> dict[str, float]:
    """Move the chances in `prior` towards the counts in `seen`, which outweigh it past `doubt`."""
    if not seen:
        return dict(prior)
    total = sum(seen.values()) + doubt
    chances = {item: chance * doubt / total for item, chance in prior.items()}
    for item, count in seen.items():
        chances[item] = chances.get(item, 0) + count / total
    return chances


def best(chances: Mapping[str, float], k: int) -> list[str]:
    return sorted(chances, key=chances.__getitem__, reverse=True)[:k]
