"""What a visitor has made of each database server. An untouched server stores nothing."""

import zlib
from typing import NamedTuple

from shellgames.memory.records import Delta, Record, Snapshot

_PREFIX = "database/"


class Stored(NamedTuple):
    """One server's state. It is replaced, never changed in place: forks share it."""

    fields: str = ""  # JSON
    content: bytes = b""


class Databases:
    def __init__(self, snapshot: Snapshot) -> None:
        self._packed = {key: record for key, record in snapshot.items() if key.startswith(_PREFIX)}
        self._states: dict[str, Stored] = {}
        self._unsaved: set[str] = set()

    def get(self, service: str) -> Stored | None:
        if record := self._packed.pop(_PREFIX + service, None):
            self._states[service] = Stored(record.value(), zlib.decompress(record.content))
        return self._states.get(service)

    def put(self, service: str, state: Stored) -> None:
        self._packed.pop(_PREFIX + service, None)
        self._states[service] = state
        self._unsaved.add(service)

    def fork(self) -> "Databases":
        twin = Databases(self._packed)
        twin._states = self._states.copy()
        return twin

    def take_changes(self) -> Delta:
        changed, self._unsaved = {name: self._states[name] for name in self._unsaved}, set()
        return {
            _PREFIX + name: Record.of(state.fields, zlib.compress(state.content, 1))
            for name, state in changed.items()
        }
