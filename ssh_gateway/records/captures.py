"""The files that visitors bring, each kept once under its SHA-256."""

import asyncio
import hashlib
import posixpath
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shellgames.events import Event, FileDownloaded, FileUploaded
from shellgames.memory.inode import BLOCK_BYTES
from shellgames.session.protocol import Captured
from ssh_gateway.records.disk import FailureReporter, create_whole, sizes_by_age

DIRECTORY = "captures"


class Captures:
    """When the room is used up, new files are logged and not kept: a flood erases no evidence."""

    def __init__(self, data_dir: Path, quota_mb: float) -> None:
        self.used_bytes = 0
        self._directory = data_dir / DIRECTORY
        self._quota_bytes = quota_mb * (1 << 20)
        self._failures = FailureReporter(f"files in {self._directory}")
        self._worker = ThreadPoolExecutor(1, "captures")
        self._worker.submit(self._measure)

    def keep(self, file: Captured) -> asyncio.Future[Event]:
        """Keep a file off the event loop, and give the event that tells of it."""
        return asyncio.wrap_future(self._worker.submit(self._keep, file))

    def close(self) -> None:
        """Wait for the writes so far. A session that is slow to end may still bring more."""
        self._worker.submit(lambda: None).result()

    def _measure(self) -> None:
        self.used_bytes = sum(map(_room_for, sizes_by_age(self._directory).values()))

    def _keep(self, file: Captured) -> Event:
        digest = hashlib.sha256(file.content).hexdigest()
        path = self._directory / digest
        duplicate = path.exists()
        outfile = f"{DIRECTORY}/{digest}" if duplicate or self._add(path, file.content) else ""
        if file.uploaded:
            name = posixpath.basename(file.path)
            return FileUploaded(name, file.path, outfile, digest, duplicate)
        return FileDownloaded(file.path, outfile, digest, duplicate, file.url)

    def _add(self, path: Path, content: bytes) -> bool:
        if self.used_bytes + _room_for(len(content)) > self._quota_bytes:
            self._failures.report("gateway.captures_mb is used up; raise it, or remove files")
            return False
        try:
            self.used_bytes += create_whole(path, content) * _room_for(len(content))
        except OSError as error:
            self._failures.report(error)
            return False
        self._failures.recovered()
        return True


def _room_for(size: int) -> int:
    return max(size, BLOCK_BYTES)
