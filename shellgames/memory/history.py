"""The pruned history: the earlier commands that the model still needs to know of."""

from dataclasses import dataclass, field

from shellgames.memory.records import Delta, Record, Snapshot

HISTORY_LINES = 32


@dataclass
class History:
    lines: tuple[str, ...] = ()
    _unsaved: bool = field(default=False, compare=False)

    def remember(self, line: str) -> None:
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
