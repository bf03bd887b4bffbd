"""Bounding what a power cut loses, without making any visitor wait for the disk."""

import asyncio
import contextlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ssh_gateway.records.event_log import EventLog

SYNC_S = 1.0
STORE_JOURNAL = "store.db-wal"  # SQLite locks nothing in this file, so a second opening is safe


class Syncer:
    """Soon after any event, flushes the log, the store and the captures that the events name."""

    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._due: set[Path] = set()
        self._task: asyncio.Task[None] | None = None
        log.subscribe(self._note)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
        await self._sync()

    def _note(self, record: Mapping[str, Any]) -> None:
        self._due.add(self._log.path)
        if record.get("outfile"):
            self._due.add(self._log.path.parent / record["outfile"])
        self._task = self._task or asyncio.create_task(self._run())

    async def _run(self) -> None:
        while self._due:
            await asyncio.sleep(SYNC_S)
            await self._sync()
        self._task = None

    async def _sync(self) -> None:
        files, self._due = self._due | {self._log.path.with_name(STORE_JOURNAL)}, set()
        self._log.flush()
        await asyncio.to_thread(_flush, [*files, *{path.parent for path in files}])


def _flush(paths: Iterable[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):  # its writer reports a failing disk
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
