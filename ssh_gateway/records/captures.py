"""The files that visitors bring, each kept once under its SHA-256.

Threads only hash and write. The books are kept on the event loop, and each caller waits for one
file at a time, so a large file or a thousand small ones hold up nobody else's.
"""

import asyncio
import contextlib
import errno
import hashlib
import logging
import os
import posixpath
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from shellgames.events import Event, FileDownloaded, FileUploaded
from shellgames.memory.inode import BLOCK_BYTES
from shellgames.session.protocol import Brought, Captured, Drafted
from shellgames.token_bucket import TokenBucket
from ssh_gateway.records.capture_quota import CaptureQuota
from ssh_gateway.records.disk import FailureReporter, create_whole, sizes_by_age
from ssh_gateway.records.drafts import Draft, Facts, left_over
from ssh_gateway.records.event_log import EventLog

DIRECTORY = "captures"
THREADS = 4
WAITING_BYTES = 256 << 20  # held in memory while the disk is full
RETRY_S = 1.0
REFUSAL_REPORTS_PER_S = 1 / 600
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_Result = TypeVar("_Result")

logger = logging.getLogger(__name__)


class Captures:
    """Past a source's share, its new files are logged and not kept."""

    def __init__(self, data_dir: Path, quota_mb: float, log: EventLog) -> None:
        self._directory = data_dir / DIRECTORY
        self._quota = CaptureQuota(self._directory, quota_mb * (1 << 20))
        self._refusals = TokenBucket(1, REFUSAL_REPORTS_PER_S)
        self._log = log
        self._failures = FailureReporter(f"files in {self._directory}")
        self._threads = ThreadPoolExecutor(THREADS, "captures")
        self._drafts: dict[str, Draft] = {}
        self._waiting: deque[tuple[Captured, dict[str, Any], str]] = deque()
        self._waiting_bytes = 0
        self._retrying: asyncio.Task[None] | None = None

    @property
    def used_bytes(self) -> int:
        return self._quota.used_bytes

    async def start(self) -> None:
        """Make captures of the drafts that a killed gateway left."""
        sizes = await self._run(sizes_by_age, self._directory)
        self._quota.found({name: _room_for(size) for name, size in sizes.items()})
        for draft in await self._run(left_over, self._directory):
            self._quota.reopen(draft.content.name, draft.size, draft.facts.source)
            await self._end_draft(draft, keep=True)

    async def take(self, message: Brought, origin: dict[str, Any], source: str) -> None:
        """Return once it is on disk and logged. `origin` holds the fields of its event."""
        if isinstance(message, Drafted):
            await self._extend_draft(message, origin, source)
            return
        draft = self._drafts.pop(message.draft, None)
        if isinstance(message, Captured):
            if draft:  # its room goes to the capture
                self._quota.release(draft.size, source)
                draft.size = -1
            if not await self._keep(message, origin, source):
                await self._keep_later(message, origin, source)
        if draft:
            await self._end_draft(draft, keep=not isinstance(message, Captured) and message.keep)

    async def close(self) -> None:
        """A session that is slow to end may still bring more."""
        if self._retrying:
            self._retrying.cancel()
        while self._waiting:
            await self._keep(*self._waiting.popleft(), can_wait=False)
        self._waiting_bytes, self._retrying = 0, None

    async def _run(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    async def _admit(self, size: int, source: str) -> bool:
        if not (admitted := await self._quota.reserve(size, source)) and self._refusals.take():
            logger.error(
                "Cannot keep a file of %s: its share of gateway.captures_mb is used up; "
                "raise that, or remove files from %s",
                *(source, self._directory),
            )
        return admitted

    async def _keep(
        self, file: Captured, origin: dict[str, Any], source: str, *, can_wait: bool = True
    ) -> bool:
        """Return False, with nothing logged, if it should wait for room on the disk."""
        path, duplicate = await self._run(self._find, file.parts)
        kept, room = duplicate, _room_for(file.size)
        if not duplicate and await self._admit(room, source):
            created = False
            try:
                created = await self._run(create_whole, path, file.parts)
                kept, duplicate = True, not created
                self._failures.recovered()
            except OSError as error:
                self._failures.report(error)
                if can_wait and error.errno in _DISK_FULL:
                    return False
            finally:
                if created:
                    self._quota.kept(path.name, room, source)
                else:
                    self._quota.release(room, source)
        self._log.write(_event(file, path.name, file.size, kept, duplicate), origin, source)
        return True

    def _find(self, parts: list[bytes]) -> tuple[Path, bool]:
        digest = hashlib.sha256()
        for part in parts:
            digest.update(part)
        path = self._directory / digest.hexdigest()
        return path, path.exists()

    async def _keep_later(self, file: Captured, origin: dict[str, Any], source: str) -> None:
        if self._waiting_bytes + _room_for(file.size) > WAITING_BYTES:
            await self._keep(file, origin, source, can_wait=False)
            return
        self._waiting.append((file, origin, source))
        self._waiting_bytes += _room_for(file.size)
        self._retrying = self._retrying or asyncio.create_task(self._retry())

    async def _retry(self) -> None:
        while self._waiting:
            await asyncio.sleep(RETRY_S)
            while self._waiting and await self._keep(*self._waiting[0]):
                self._waiting_bytes -= _room_for(self._waiting.popleft()[0].size)
        self._retrying = None

    async def _extend_draft(self, more: Drafted, origin: dict[str, Any], source: str) -> None:
        if not (draft := self._drafts.get(more.draft)):
            facts = Facts(more.path, more.uploaded, source)
            draft = self._drafts[more.draft] = Draft(self._directory, more.draft, facts)
        if all(each["session"] != origin["session"] for each in draft.facts.origins):
            draft.facts.origins.append(origin)
        size = max([draft.size, *(offset + len(data) for offset, data in more.pieces)])
        if draft.is_cut or not await self._admit(size - draft.size, draft.facts.source):
            draft.is_cut = True
            return
        draft.size = size
        try:
            await self._run(draft.write, more.pieces)
        except OSError as error:
            self._failures.report(error)
            draft.is_cut = True

    async def _end_draft(self, draft: Draft, *, keep: bool) -> None:
        facts, unused = draft.facts, max(0, draft.size)
        try:
            if keep and draft.content.exists():
                digest, size = await self._run(draft.digest)
                duplicate = (self._directory / digest).exists()
                if not duplicate:
                    await self._run(os.link, draft.content, self._directory / digest)
                    self._quota.kept(digest, unused, facts.source)
                    unused = 0
                file = Captured(0, facts.path, [], facts.uploaded, partial=draft.is_cut)
                for origin in facts.origins:
                    self._log.write(
                        _event(file, digest, size, True, duplicate), origin, facts.source
                    )
                    duplicate = True
        except OSError as error:  # the draft stays, for the next start
            self._failures.report(error)
            return
        self._log.flush()
        self._quota.release(unused, facts.source)
        with contextlib.suppress(OSError):
            await self._run(draft.remove)


def _event(file: Captured, digest: str, size: int, kept: bool, duplicate: bool) -> Event:
    outfile, partial = f"{DIRECTORY}/{digest}" if kept else "", file.partial or None
    if file.uploaded:
        name = posixpath.basename(file.path)
        return FileUploaded(name, file.path, outfile, digest, duplicate, size, partial)
    return FileDownloaded(file.path, outfile, digest, duplicate, file.url, size, partial)


def _room_for(size: int) -> int:
    return max(size, BLOCK_BYTES)
