"""Which program comes next: the paper's n-gram, and ours, which also heeds the session itself."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from shellgames.speculation.counts import DOUBT, Counts, Table, best, blend

START = "^"  # stands for the lines before a session's first
NAME_CHARS = 40
FOLLOWERS = 96
ENTRIES = 30_000
RECENT_NAMES = 64
# Each factor is what one more line of age leaves of a name's weight in the session's own counts.
RECENCY_DECAY = 0.8
HABIT_DECAY = 0.97
RECENCY_SHARE = 0.4
HABIT_DOUBT = 10


def program_name(line: str) -> str:
    """Return a line's first word."""
    words = line[: 4 * NAME_CHARS].split(None, 1)
    return words[0][:NAME_CHARS] if words else ""


class NGram:
    """Counts of names after the n - 1 names before them, and after every shorter context."""

    def __init__(self, order: int = 3, table: Table | None = None, entries: int = ENTRIES) -> None:
        self.order = order
        self.counts = Counts(FOLLOWERS, entries, table)

    def learn(self, before: Sequence[str], name: str) -> None:
        for context in self._contexts(before):
            self.counts.add(context, name)

    def train(self, sessions: Iterable[Sequence[str]]) -> None:
        """Learn whole sessions, each a sequence of names."""
        for names in sessions:
            for index, name in enumerate(names):
                self.learn(names[max(0, index - self.order) : index], name)

    def top(self, before: Sequence[str], k: int) -> list[str]:
        """Rank as a plain n-gram does: by the longest context, then by shorter ones."""
        rows = map(self.counts.after, reversed(self._contexts(before)))
        return [*dict.fromkeys(name for row in rows for name in best(row, k))][:k]

    def chances(self, before: Sequence[str]) -> dict[str, float]:
        """Interpolate between all contexts."""
        chances: dict[str, float] = {}
        for row in map(self.counts.after, self._contexts(before)):
            chances = blend(chances, row, DOUBT * len(row) if chances else 0)
        return chances

    def _contexts(self, before: Sequence[str]) -> list[str]:
        """Return the contexts that end here, the empty one first."""
        padded = [*[START] * self.order, *before[-self.order :]]
        return [" ".join(padded[len(padded) - length :]) for length in range(self.order)]


def next_names(ngram: NGram, before: Sequence[str]) -> dict[str, float]:
    """Return each name's chance. People repeat themselves, so the session's own lines count."""
    before = before[-RECENT_NAMES:]
    recent: dict[str, float] = defaultdict(float)
    habits: dict[str, float] = defaultdict(float)  # what followed the last name earlier on
    for age, index in enumerate(reversed(range(len(before)))):
        recent[before[index]] += RECENCY_DECAY**age
        if index and before[index - 1] == before[-1]:
            habits[before[index]] += HABIT_DECAY**age
    doubt = sum(recent.values()) * (1 - RECENCY_SHARE) / RECENCY_SHARE
    return blend(blend(ngram.chances(before), recent, doubt), habits, HABIT_DOUBT)
