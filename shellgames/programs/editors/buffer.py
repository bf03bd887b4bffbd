"""The text that an editor holds, with its cursor and its undo history. A place is an offset."""

import re
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from shellgames.posix.errors import Killed
from shellgames.posix.patterns import Match, Pattern
from shellgames.posix.widths import display_width
from shellgames.programs.call import Call

TEXT_CHARACTERS = 8 << 20  # every edit copies the text, in one step that cannot yield
LINE_CHARACTERS = 20_000  # the columns of a longer line's rest are not worked out
TAB_COLUMNS = 8
EDIT_BYTES = 200  # what the history spends on an edit, besides its text
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_UNPRINTABLE = re.compile(r"[\x80-\x9f\ud800-\udfff]")


class Edit(NamedTuple):
    start: int
    removed: str
    inserted: str


@dataclass(eq=False)
class Change:
    """What one undo takes back."""

    label: str
    number: int
    cursor: int
    edits: list[Edit] = field(default_factory=list)
    made: float = field(default_factory=time.monotonic)

    @property
    def age_s(self) -> int:
        return int(time.monotonic() - self.made)


class Buffer:
    def __init__(self, call: Call, text: str = "") -> None:
        if len(text) > TEXT_CHARACTERS:
            raise Killed
        self.text = text
        self.cursor = 0
        self.marks: dict[str, int] = {}
        self.label = ""  # of the next change
        self._call = call
        self._done: list[Change] = []
        self._undone: list[Change] = []
        self._open: Change | None = None
        self._saved: Change | None = None
        self._changes = self._history_bytes = 0

    @property
    def modified(self) -> bool:
        return (self._done[-1] if self._done else None) is not self._saved

    def mark_saved(self) -> None:
        self._saved = self._done[-1] if self._done else None
        self.end_change()

    def end_change(self) -> None:
        self._open = None

    def replace(self, start: int, end: int, text: str = "") -> None:
        """Leave the cursor after `text`."""
        if start != end or text:
            if self._open is None:
                self._changes += 1
                self._open = Change(self.label, self._changes, self.cursor)
                self._done.append(self._open)
                self._undone.clear()
            self._history_bytes += EDIT_BYTES + end - start + len(text)
            self._call.require_memory(self._history_bytes)
            self._open.edits.append(Edit(start, self.text[start:end], text))
            self._splice(start, end, text)
        self.cursor = start + len(text)

    def insert(self, text: str) -> None:
        self.replace(self.cursor, self.cursor, text)

    async def undo(self) -> Change | None:
        if not self._done:
            return None
        self.end_change()
        self._undone.append(change := self._done.pop())
        for start, removed, inserted in reversed(change.edits):
            self._splice(start, start + len(inserted), removed)
            await self._call.checkpoint()
        self.cursor = change.cursor
        return change

    async def redo(self) -> Change | None:
        if not self._undone:
            return None
        self._done.append(change := self._undone.pop())
        for start, removed, inserted in change.edits:
            self._splice(start, start + len(removed), inserted)
            await self._call.checkpoint()
        self.cursor = change.edits[0].start
        return change

    def _splice(self, start: int, end: int, text: str) -> None:
        growth = len(text) - (end - start)
        if len(self.text) + growth > TEXT_CHARACTERS:
            raise Killed
        self.text = f"{self.text[:start]}{text}{self.text[end:]}"
        for name, place in self.marks.items():
            self.marks[name] = place + growth if place >= end else min(place, start)

    def line_start(self, place: int) -> int:
        return self.text.rfind("\n", 0, place) + 1

    def line_end(self, place: int) -> int:
        end = self.text.find("\n", place)
        return len(self.text) if end < 0 else end

    def line_at(self, place: int) -> str:
        return self.text[self.line_start(place) : self.line_end(place)]

    def row_of(self, place: int) -> int:
        return self.text.count("\n", 0, place)

    def start_of_row(self, row: int) -> int:
        """Return where a line starts, counting from 0, or else where the last one does."""
        low, high, before = 0, self.line_start(len(self.text)), 0
        while low < high:  # by halves, since a loop over a million lines would hold others up
            middle = (low + high) // 2
            if (rows := before + self.text.count("\n", low, middle)) < row:
                low, before = middle + 1, rows + (self.text[middle] == "\n")
            else:
                high = middle
        return low

    def lines_from(self, row: int, count: int) -> list[str]:
        lines, start = list[str](), self.start_of_row(row)
        while len(lines) < count and start <= len(self.text):
            end = self.line_end(start)
            lines.append(self.text[start : min(end, start + LINE_CHARACTERS)])
            start = end + 1
        return lines

    def column_of(self, place: int) -> int:
        return display_width(drawn(self.text[self.line_start(place) : place]))

    def at_column(self, start: int, column: int) -> int:
        """Return the last place of the line at `start` that is not right of a screen column."""
        used = 0
        for index, character in enumerate(self.line_at(start)[:LINE_CHARACTERS]):
            is_tab = character == "\t"
            used += TAB_COLUMNS - used % TAB_COLUMNS if is_tab else display_width(drawn(character))
            if used > column:
                return start + index
        return self.line_end(start)

    async def find(self, pattern: Pattern, start: int, *, backward: bool = False) -> "Match | None":
        """Return the first match from `start` on, or the last before it, going round the end."""
        if not backward:
            return pattern.search(self.text, start) or pattern.search(self.text)
        before = last = None
        for last in pattern.matches(self.text):
            if last.start() < start:
                before = last
            elif before:
                break
            await self._call.checkpoint()
        return before or last


def drawn(line: str) -> str:
    """Return a line as it is shown, with no tab or control character left."""
    line = _CONTROL.sub(lambda found: "^" + chr(ord(found[0]) ^ 64), line[:LINE_CHARACTERS])
    return _UNPRINTABLE.sub("\ufffd", line).expandtabs(TAB_COLUMNS)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
