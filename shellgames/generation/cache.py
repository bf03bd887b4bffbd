"""Checked answers, by a digest of everything that decided them."""

from typing import Protocol

SESSION_BYTES = 1 << 20
FARM_BYTES = 64 << 20
ENTRY_BYTES = 200  # what a key and its slot take


class Cache(Protocol):
    """A cache that is broken or out of reach is an empty one: neither method raises."""

    async def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None: ...


class MemoryCache:
    """Drops what was used longest ago."""

    def __init__(self, limit_bytes: int = SESSION_BYTES) -> None:
        self._values: dict[str, bytes] = {}
        self._room = limit_bytes

    async def get(self, key: str) -> bytes | None:
        if (value := self._values.pop(key, None)) is not None:
            self._values[key] = value
        return value

    def put(self, key: str, value: bytes) -> None:
        if key in self._values:
            return  # the first answer stands, since somebody may have seen it
        self._values[key] = value
        self._room -= len(value) + ENTRY_BYTES
        while self._room < 0:
            self._room += len(self._values.pop(next(iter(self._values)))) + ENTRY_BYTES
