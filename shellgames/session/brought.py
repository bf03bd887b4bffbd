"""One file that visitors wrote to, and which of its bytes are not captured yet."""

import time
from collections.abc import Hashable
from dataclasses import dataclass, field

from shellgames.memory.pages import PAGE_BYTES, Pages
from shellgames.memory.watcher import Author
from shellgames.session.ranges import Ranges

PROMPT_CAPTURES = 3  # of one growing file; later ones wait for a pause
SHORTEST_PAUSE_S = 0.2
PAUSES_AT_MOST = 8  # a file that never rests is captured after this many
REPEATED_BYTES = 64 << 20  # a file with more holes and repetitions is captured without them


@dataclass(eq=False)
class BroughtFile:
    number: int
    path: str
    uploaded: bool = False
    captures: int = 0  # since it was last emptied
    authors: dict[Hashable, Author] = field(default_factory=dict)  # by connection, the latest last
    uncaptured: Ranges = field(default_factory=Ranges)
    undrafted: Ranges = field(default_factory=Ranges)
    draft: str = ""  # its name at the gateway
    named_in_draft: set[Hashable] = field(default_factory=set)  # connections
    intended: Pages | None = None  # what it would hold if the disk had refused nothing
    refused_bytes: int = 0
    first_change: float = 0.0  # of those that are not captured
    last_change: float = 0.0

    def add(self, author: Author, start: int, stop: int) -> None:
        self.last_change = time.monotonic()
        if not self.authors:
            self.first_change = self.last_change
        self.authors.pop(author.connection, None)
        self.authors[author.connection] = author
        self.uncaptured.add(start, stop)
        self.undrafted.add(start, stop)

    def reset(self) -> None:
        self.captures += 1
        self.authors, self.named_in_draft, self.draft = {}, set(), ""
        self.uncaptured, self.undrafted = Ranges(), Ranges()

    def has_rested(self, now: float, *, is_open: bool) -> bool:
        """The pause doubles with each capture, so that a slow appender causes only a few."""
        doublings = self.captures - (0 if is_open else PROMPT_CAPTURES)
        pause_s = 2.0**doublings if doublings >= 0 else SHORTEST_PAUSE_S
        overdue = now - self.first_change >= PAUSES_AT_MOST * pause_s
        return now - self.last_change >= pause_s or overdue

    def is_flood(self, data: bytes | Pages, largest: int) -> bool:
        """Say whether the content is far more than anybody sent, as after `yes > f`."""
        if isinstance(data, bytes) or (self.uploaded and data.size <= largest):
            return False
        return data.size - data.stored > REPEATED_BYTES


def distinct_pages(data: Pages, ranges: Ranges) -> dict[bytes, bool]:
    """Return the pages that the ranges touch, each once, and whether the file repeats each."""
    return {page: repeated for each in ranges for page, repeated in data.distinct(*each)}


def pieces(data: bytes | Pages, ranges: Ranges) -> list[tuple[int, bytes]]:
    """Cut at the edges of pages, so that no whole page is copied."""
    found = []
    for start, stop in ranges:
        while start < (end := min(stop, len(data), (start // PAGE_BYTES + 1) * PAGE_BYTES)):
            found.append((start, data[start:end]))
            start = end
    return found
