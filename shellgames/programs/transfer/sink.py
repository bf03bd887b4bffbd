"""`scp -t`: files arrive."""

import contextlib
import os
import re
from typing import NamedTuple

from shellgames.kernel.streams import CHUNK_BYTES, FileStream, Stream
from shellgames.memory.watcher import Provenance
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.files.common import join
from shellgames.programs.transfer.peer import Broken, Peer

RECORD_BYTES = 2048
_TIMES = re.compile(r"T(\d{1,10}) \d+ (\d{1,10}) \d+", re.ASCII)
_ENTRY = re.compile(r"[CD]([0-7]{4}) (\d{1,18}) ([^\0]*)", re.ASCII)


class _Entry(NamedTuple):
    path: str
    mode: int
    times: tuple[int, int] | None  # of access and of modification


class Sink:
    def __init__(self, call: Call, peer: Peer, flags: str) -> None:
        self._call, self._peer, self._flags = call, peer, flags
        self._files = call.files
        self._files.provenance = Provenance.UPLOADED
        self._entered: list[_Entry] = []
        self._times: tuple[int, int] | None = None  # for the next entry

    async def run(self, paths: list[str]) -> None:
        if len(paths) != 1:
            raise Broken("ambiguous target")
        target = paths[0]
        if "d" in self._flags and not self._files.is_directory(target):
            reason = "Not a directory" if self._files.probe(target) else "No such file or directory"
            raise Broken(f"{target}: {reason}")
        await self._peer.acknowledge()
        while line := await self._call.stdin.readline():
            if not line.endswith(b"\n"):
                raise Broken("protocol error: lost connection")
            if not await self._take(decode(line[:-1][:RECORD_BYTES]), target):
                break

    async def _take(self, record: str, target: str) -> bool:
        """Act on one record, and say whether more may follow."""
        await self._call.checkpoint()
        match record[:1]:
            case "":
                raise Broken("protocol error: unexpected <newline>")
            case "\1" | "\2":
                self._peer.failed = True
                return record[0] == "\1"
            case "E":
                await self._peer.acknowledge()
                if not self._entered:
                    return False
                with contextlib.suppress(OSError):
                    self._finish(self._entered.pop())
            case "T":
                if not (times := _TIMES.fullmatch(record)):
                    raise Broken("protocol error: mtime.sec not present")
                self._times = int(times[2]), int(times[1])
                await self._peer.acknowledge()
            case "C" | "D":
                await self._receive(record, self._entered[-1].path if self._entered else target)
            case _:
                raise Broken(record)
        return True

    async def _receive(self, record: str, target: str) -> None:
        if not (parts := _ENTRY.fullmatch(record)):
            raise Broken("protocol error: bad mode")
        name = parts[3]
        if name in ("", ".", "..") or "/" in name:
            raise Broken(f"error: unexpected filename: {name}")
        path = join(target, name) if self._files.is_directory(target) else target
        entry, self._times = _Entry(path, int(parts[1], 8), self._times), None
        try:
            if record[0] == "D":
                self._enter(entry)
            else:
                await self._receive_file(entry, int(parts[2]))
        except OSError as error:
            await self._peer.complain(f"{path}: {error.strerror}")
        else:
            await self._peer.acknowledge()

    def _enter(self, entry: _Entry) -> None:
        if "r" not in self._flags:
            raise Broken("protocol error: received directory without -r")
        if not self._files.is_directory(entry.path):
            self._files.make_directory(entry.path, entry.mode | 0o700)
        self._entered.append(entry)

    async def _receive_file(self, entry: _Entry, size: int) -> None:
        process = self._call.process
        file = await process.open(entry.path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, entry.mode)
        try:
            await self._peer.acknowledge()
            failure = await self._copy(file, size)
        finally:
            file.release()
        await self._peer.agrees()
        if failure:
            raise failure
        if file.inode and file.inode.is_file:
            self._finish(entry)

    async def _copy(self, file: Stream, size: int) -> OSError | None:
        """Go on if the disk fills up: the rest is captured, and must not be taken for records."""
        failure, offset = None, 0
        while offset < size:
            if not (chunk := await self._call.stdin.read(min(size - offset, CHUNK_BYTES))):
                raise Broken("Broken pipe")
            offset += len(chunk)
            try:
                await file.write(chunk)
            except OSError as error:
                failure = failure or error
                if isinstance(file, FileStream):
                    file.seek(offset)
            await self._call.checkpoint()
        return failure

    def _finish(self, entry: _Entry) -> None:
        if "p" in self._flags:
            self._files.chmod(entry.path, entry.mode)
        if entry.times:
            self._files.set_times(entry.path, *entry.times)
