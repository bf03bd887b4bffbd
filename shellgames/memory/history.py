"""The `paper` profile's pruned history: earlier commands that its model still needs to know of."""

from dataclasses import dataclass, field

from shellgames.memory.records import Delta, Record, Snapshot

HISTORY_LINES = 32
LINE_CHARS = 400


@dataclass
class History:
    """Holds commands whose changes are nowhere else in memory, such as a new alias."""

    lines: tuple[str, ...] = ()
    _unsaved: bool = field(default=False, compare=False)

    def remember(self, line: str) -> None:
        line = line[:LINE_CHARS]
        if self.lines[-1:] != (line,):
            self.lines = (*self.lines, line)[-HISTORY_LINES:]
            self._unsaved = True

    def fork(self) -> "History":
        return History(self.lines)

    def take_changes(self) -> Delta:
        unsaved, self._unsaved = self._unsaved, False
        return {"history": Record.of(self.lines)} if unsaved else {}

    @classmethod
    def restore(cls, snapshot: Snapshot) -> "History":
        return cls(tuple(snapshot["history"].value())) if "history" in snapshot else cls()
