"""The lines that the arrow keys and Ctrl-R bring back."""

from collections.abc import Sequence
from dataclasses import dataclass

HISTORY_LINES = 500
HISTORY_CHARACTERS = 1 << 18
EDITABLE_CHARACTERS = 1 << 14  # a longer line can only grow and shrink at its end


class History:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._size = 0

    def add(self, line: str) -> None:
        if line.strip() and len(line) <= EDITABLE_CHARACTERS:
            self.lines.append(line)
            self._size += len(line)
            while len(self.lines) > HISTORY_LINES or self._size > HISTORY_CHARACTERS:
                self._size -= len(self.lines.pop(0))

    def replace(self, lines: Sequence[str]) -> None:
        self.lines, self._size = [], 0
        for line in lines[-HISTORY_LINES:]:
            self.add(line)


@dataclass
class Search:
    """An incremental search, which stands at `offset` in `lines[index]`."""

    lines: list[str]
    index: int
    offset: int
    query: str = ""
    failed: bool = False

    @property
    def prompt(self) -> str:
        return f"({'failed ' * self.failed}reverse-i-search)`{self.query}': "

    def find(self, query: str, *, further: bool = False) -> None:
        """Go back to the nearest match. With `further`, the one that we stand at won't do."""
        self.query = query
        here = self.lines[self.index]
        for index in range(self.index, -1, -1):
            line = self.lines[index]
            if index == self.index:
                offset = line.rfind(query, 0, max(0, self.offset + len(query) - further))
            else:
                offset = -1 if further and line == here else line.rfind(query)
            if offset >= 0:
                self.index, self.offset, self.failed = index, offset, False
                return
        self.failed = True
