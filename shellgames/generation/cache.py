"""Checked answers, by a digest of everything that decided them."""

import contextlib
from typing import Protocol

from cachetools import LRUCache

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
        self._values: LRUCache[str, bytes] = LRUCache(
            limit_bytes, getsizeof=lambda value: len(value) + ENTRY_BYTES
        )

    async def get(self, key: str) -> bytes | None:
        return self._values.get(key)

    def put(self, key: str, value: bytes) -> None:
        with contextlib.suppress(ValueError):  # it is larger than the whole cache
            self._values.setdefault(key, value)  # the first stands: somebody may have seen it
