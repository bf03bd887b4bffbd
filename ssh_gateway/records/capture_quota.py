"""Each source's share of the room for captures.

No capture is ever deleted to make room, so the largest holder pays by being refused: a source adds
a file only while it holds no more than would be left. One source thus gets about half of the room,
the next half of the rest, and a newcomer whatever fits.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from shellgames.shares import Holdings

NETWORK_FACTOR = 3  # a network gets three quarters at most
PAUSE_FACTOR = 10  # between two listings of the directory, times what the last one took


class CaptureQuota:
    def __init__(self, directory: Path, room: float) -> None:
        self.used_bytes = 0
        self._directory, self._room = directory, room
        self._held = Holdings()  # since the start
        self._files: dict[str, tuple[str | None, int]] = {}  # each one's source and size
        self._next_listing = 0.0

    def found(self, sizes: Mapping[str, int]) -> None:
        """Count the files of earlier runs, which are nobody's."""
        self._files.update((name, (None, size)) for name, size in sizes.items())
        self.used_bytes += sum(sizes.values())

    async def reserve(self, size: int, source: str) -> bool:
        """Follow it with `release`, or with `kept`."""
        if not self._admits(size, source):
            await self._notice_removals()
            if not self._admits(size, source):
                return False
        self._hold(size, source)
        return True

    def release(self, size: int, source: str | None) -> None:
        self.used_bytes -= size
        if source:
            self._held.add(source, -size)

    def kept(self, name: str, size: int, source: str) -> None:
        """The reserved room is now this file's, until the operator removes it."""
        self._forget([name])
        self._files[name] = source, size

    def reopen(self, name: str, size: int, source: str) -> None:
        """Turn a file that was `found` into a reservation."""
        self._forget([name])
        self._hold(size, source)

    def _hold(self, size: int, source: str) -> None:
        self.used_bytes += size
        self._held.add(source, size)

    def _admits(self, size: int, source: str) -> bool:
        left, held = self._room - self.used_bytes - size, self._held
        return held.of(source) <= left and held.of_network(source) <= NETWORK_FACTOR * left

    async def _notice_removals(self) -> None:
        if (began := time.monotonic()) < self._next_listing:
            return
        self._next_listing, known = float("inf"), set(self._files)
        try:
            self._forget(await asyncio.to_thread(self._missing, known))
        finally:
            self._next_listing = began + PAUSE_FACTOR * (time.monotonic() - began)

    def _missing(self, names: set[str]) -> set[str]:
        with contextlib.suppress(FileNotFoundError):
            names.difference_update(os.listdir(self._directory))
        return names

    def _forget(self, names: Iterable[str]) -> None:
        for name in names:
            source, size = self._files.pop(name, (None, 0))
            self.release(size, source)
