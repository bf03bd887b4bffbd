"""One running sandbox, for one user of one session."""

import asyncio
import itertools
from collections.abc import Collection
from typing import Any, TypeAlias

from shellgames.memory.files import Files
from shellgames.memory.tree import Quota
from shellgames.sandbox.agent.frames import CHUNK_BYTES, FRAME_BYTES, Unpacker, pack
from shellgames.sandbox.agent.limits import Allowance
from shellgames.sandbox.drivers import Connection, Driver, SandboxError
from shellgames.sandbox.likeness import Likeness, OwnSoftware
from shellgames.sandbox.mirror import Mirror
from shellgames.sandbox.report import Entry, Report
from shellgames.sandbox.settings import SandboxSettings

Frame: TypeAlias = tuple[dict[str, Any], bytes]
Inbox: TypeAlias = asyncio.Queue[Frame]

PATIENCE_S = 60  # for a start, and for the files to go either way
INBOX_FRAMES = 100  # far more than an honest agent leaves unconfirmed
BROKEN: Frame = ({"kind": "broken"}, b"")
PERSONA_BYTES = 32 << 20  # room for the persona's own files, beside the visitor's quota
PERSONA_FILES = 20_000


async def start_agent(
    driver: Driver, settings: SandboxSettings, quota: Quota, likeness: Likeness
) -> Connection:
    allowance = Allowance(
        memory_bytes=settings.memory_mb << 20,
        cpu_seconds=settings.cpu_seconds,
        processes=settings.processes,
        quota_bytes=quota.bytes,
        files=quota.inodes + PERSONA_FILES,
    )
    setup = pack("setup", allowance=allowance._asdict(), **likeness.fields())
    if len(setup) > FRAME_BYTES:
        raise SandboxError("a visitor's machine takes too many bytes to describe")
    connection = await driver.start(quota.bytes + PERSONA_BYTES)
    try:
        async with asyncio.timeout(PATIENCE_S):
            await connection.send(setup)
            greeting = b""
            while len(greeting) < len(pack("ready")):
                greeting += await connection.receive()
    except BaseException as error:
        await connection.close()
        if isinstance(error, TimeoutError):
            raise SandboxError(f"it did not start within {PATIENCE_S} s") from None
        raise
    return connection


class Box:
    def __init__(self, connection: Connection, files: Files, software: OwnSoftware) -> None:
        self.software = software
        self.error: SandboxError | None = None
        self.inboxes: dict[int, Inbox] = {}  # of each program that is running
        self.ids = itertools.count()
        self._connection = connection
        self.files = files
        self._mirror = Mirror(files.tree, files.credentials, software.shown)
        self._one_sync = asyncio.Lock()
        self._report: Report | None = None
        self._reported = asyncio.Event()
        self._outgoing: asyncio.Queue[bytes] = asyncio.Queue()
        self._tasks = [*map(asyncio.create_task, [self._read(), self._write()])]

    def post(self, frames: bytes) -> None:
        self._outgoing.put_nowait(frames)

    async def send_files(self, named: Collection[str]) -> None:
        async with self._one_sync:
            frames = bytearray()
            try:
                for frame in self._mirror.differences(named):
                    frames += frame
                    if not frame or len(frames) > CHUNK_BYTES:
                        self.post(bytes(frames))
                        frames.clear()
                        await self._outgoing.join()
            finally:
                self.post(bytes(frames))  # the mirror counts them as sent

    async def fetch_files(self) -> list[Entry]:
        """Bring what the programs did into the session, and return what they made or changed."""
        async with self._one_sync:
            report = self._report = Report(self.files.tree.quota)
            self._reported.clear()
            self.post(pack("report"))
            try:
                async with asyncio.timeout(PATIENCE_S):
                    if not self.error:
                        await self._reported.wait()
            except TimeoutError:
                self._break(SandboxError("it stopped answering"))
            self._report = None
            if not self.error and (report.gone or report.entries):
                await report.apply(self.files, self._mirror)
                self._mirror.revision = -1
            return [] if self.error else report.entries

    async def close(self) -> None:
        self._break(SandboxError("it was closed"))
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._connection.close()

    async def _write(self) -> None:
        while True:
            data = await self._outgoing.get()
            try:
                if data and not self.error:
                    await self._connection.send(data)
            finally:
                self._outgoing.task_done()

    async def _read(self) -> None:
        unpacker = Unpacker()
        try:
            while True:
                for fields, payload in unpacker.feed(await self._connection.receive()):
                    self._dispatch(fields, payload)
                await asyncio.sleep(0)
        except SandboxError as error:
            self._break(SandboxError(str(error) or "it ended"))
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            self._break(SandboxError(f"it broke the protocol: {error!r}"))

    def _dispatch(self, fields: dict[str, Any], payload: bytes) -> None:
        if "id" in fields:
            if (inbox := self.inboxes.get(fields["id"])) is not None:
                if inbox.qsize() > INBOX_FRAMES:
                    raise ValueError("it sends more than was asked for")
                inbox.put_nowait((fields, payload))
        elif self._report is None:
            raise ValueError("it reports files unasked")
        elif fields["kind"] == "reported":
            self._reported.set()
        else:
            self._report.add(fields, payload)

    def _break(self, error: SandboxError) -> None:
        self.error = self.error or error
        self._reported.set()
        for inbox in self.inboxes.values():
            inbox.put_nowait(BROKEN)
