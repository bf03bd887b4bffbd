"""What was logged because of a visitor. The host's own entries are computed: see `timeline`."""

import copy
from collections.abc import Iterable
from typing import NamedTuple

from shellgames.memory.records import Delta, Record, Snapshot

PAGE_ENTRIES = 32  # in one record, so that a new entry saves little besides itself
PAGES_KEPT = 128
MESSAGE_CHARACTERS = 2048
PRIORITIES = ("emerg", "alert", "crit", "err", "warning", "notice", "info", "debug")
_NUMBERED = "kern user mail daemon auth syslog lpr news uucp cron authpriv ftp"
FACILITIES = {name: code for code, name in enumerate(_NUMBERED.split())}
FACILITIES |= {f"local{number}": 16 + number for number in range(8)}
ERROR, WARNING, NOTICE, INFO = 3, 4, 5, 6


class Entry(NamedTuple):
    time: float
    tag: str
    message: str
    pid: int = 0
    facility: str = "daemon"  # syslog's, or a log such as "access" that takes finished lines
    priority: int = INFO
    unit: str = ""  # with its suffix
    uid: int = 0
    shows_pid: bool = True  # in syslog's files; the journal always does
    host: str = ""  # once a visitor has renamed it


class Logbook:
    def __init__(self, snapshot: Snapshot) -> None:
        stored = (key for key in snapshot if key.startswith("log/"))
        self._pages: dict[int, tuple[Entry, ...]] = {
            number: tuple(Entry(*row) for row in snapshot[f"log/{number}"].value())
            for number in sorted(int(key.removeprefix("log/")) for key in stored)
        }
        self._unsaved: set[int] = set()
        self.revision = 0

    @property
    def entries(self) -> list[Entry]:
        """In the order in which they were added."""
        return [entry for page in self._pages.values() for entry in page]

    def add(self, entry: Entry) -> None:
        number = next(reversed(self._pages), 0)
        number += len(self._pages.get(number, ())) >= PAGE_ENTRIES
        entry = entry._replace(tag=entry.tag[:64], message=entry.message[:MESSAGE_CHARACTERS])
        self._pages[number] = (*self._pages.get(number, ()), entry)
        self._unsaved.add(number)
        if self._pages.pop(number - PAGES_KEPT, None):
            self._unsaved.add(number - PAGES_KEPT)
        self.revision += 1

    def retract(self, entries: Iterable[Entry]) -> None:
        """Take back recent entries, whatever their times."""
        unwanted = {(entry.pid, entry.message) for entry in entries}
        for number in [*self._pages][-2:]:
            kept = (
                each for each in self._pages[number] if (each.pid, each.message) not in unwanted
            )
            self._pages[number] = tuple(kept)
            self._unsaved.add(number)
        self.revision += 1

    def fork(self) -> "Logbook":
        twin = copy.copy(self)
        twin._pages, twin._unsaved = self._pages.copy(), set()
        return twin

    def take_changes(self) -> Delta:
        unsaved, self._unsaved = self._unsaved, set()
        pages = self._pages
        return {f"log/{n}": Record.of(pages[n]) if n in pages else None for n in unsaved}
