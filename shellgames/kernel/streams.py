"""Byte streams: what a file descriptor refers to."""

import asyncio
import errno
import os
import signal
import time
from collections.abc import Callable

from shellgames.kernel.stopping import current_process
from shellgames.memory.files import Files
from shellgames.memory.inode import Inode, LiveInode, os_error
from shellgames.memory.resource_limits import lowered_limit
from shellgames.memory.watcher import Provenance
from shellgames.posix.errors import Killed

CHUNK_BYTES = 1 << 16
LINE_BYTES = 16 << 20
PIPE_BYTES = 1 << 16


class Stream:
    """An open file, shared by every descriptor that holds it. Closed when the last lets go."""

    is_terminal = False
    inode: Inode | None = None  # set for what was opened by path
    path = ""  # likewise; absolute, as it was then

    def __init__(self) -> None:
        self._ahead = bytearray()  # read from the source, not yet by a program
        self._holders = 1

    async def read(self, size: int = CHUNK_BYTES) -> bytes:
        """Return up to `size` bytes as soon as there are any, and b"" at the end."""
        if not self._ahead:
            data = await self._receive()
            if len(data) <= size:
                return data
            self._ahead += data
        return self._take(size)

    async def read_exactly(self, size: int) -> bytes:
        """Return `size` bytes, or fewer only at the end."""
        data = bytearray()
        while len(data) < size and (more := await self.read(min(size - len(data), CHUNK_BYTES))):
            data += more
        return bytes(data)

    async def readline(self, delimiter: bytes = b"\n") -> bytes:
        """Return one line with its delimiter, and leave the rest for the next reader."""
        searched = 0
        while (end := self._ahead.find(delimiter, searched)) < 0:
            searched = len(self._ahead)
            if searched > LINE_BYTES:
                raise Killed
            data = await self._receive()
            if not data:
                return self._take(searched)
            self._ahead += data
        return self._take(end + 1)

    def unread(self, data: bytes) -> None:
        self._ahead[:0] = data

    async def write(self, data: bytes) -> None:
        """Write, and wait while the reader is behind."""
        self.write_now(data)

    def write_now(self, data: bytes) -> None:
        """Write without waiting. For short messages only."""
        raise os_error(errno.EBADF)

    @property
    def is_open(self) -> bool:
        return self._holders > 0

    def hold(self) -> "Stream":
        self._holders += 1
        return self

    def release(self) -> None:
        self._holders -= 1
        if self._holders == 0:
            self._close()

    async def _receive(self) -> bytes:
        raise os_error(errno.EBADF)

    def _close(self) -> None:
        pass

    def _take(self, size: int) -> bytes:
        data = bytes(self._ahead[:size])
        del self._ahead[:size]
        return data


class Buffer(Stream):
    """Gives `content` to readers, and collects what is written, up to `limit` bytes."""

    def __init__(self, content: bytes = b"", limit: int = LINE_BYTES) -> None:
        super().__init__()
        self.unread(content)
        self.written = bytearray()
        self._limit = limit

    def write_now(self, data: bytes) -> None:
        if len(self.written) + len(data) > self._limit:
            raise Killed
        self.written += data

    async def _receive(self) -> bytes:
        return b""


class Device(Stream):
    """A character device that reads from `source`, and drops writes unless it is `full`."""

    def __init__(self, source: Callable[[int], bytes] | None = None, *, full: bool = False) -> None:
        super().__init__()
        self._source = source
        self._full = full

    def write_now(self, data: bytes) -> None:
        if self._full:
            raise os_error(errno.ENOSPC)

    async def _receive(self) -> bytes:
        return self._source(CHUNK_BYTES) if self._source else b""


class FileStream(Stream):
    inode: Inode

    def __init__(self, files: Files, inode: Inode, flags: int) -> None:
        super().__init__()
        self.inode = inode
        self._files = files
        self._flags = flags
        self._offset = 0
        self._computed: bytes | None = None
        self._pinned = inode.is_file and not isinstance(inode, LiveInode)
        if self._pinned:
            files.tree.pin(inode.number)

    def tell(self) -> int:
        return self._offset - len(self._ahead)

    def seek(self, offset: int) -> None:
        self._ahead.clear()
        self._offset = offset

    async def write(self, data: bytes) -> None:
        self.write_now(data)
        await self._files.tree.watcher.room()

    def write_now(self, data: bytes) -> None:
        if self._flags & os.O_ACCMODE == os.O_RDONLY:
            raise os_error(errno.EBADF)
        self.inode = self._files.current(self.inode)
        appends = self._flags & os.O_APPEND
        offset = self._files.tree.localized(self.inode).size if appends else self.tell()
        largest = lowered_limit(self._files.resource_limits, "f") if self._pinned else None
        writer = self._writer()
        if largest is not None and offset + len(data) > largest:
            writer.write_at(self.inode, offset, data[: max(0, largest - offset)])
            raise Killed(signal.SIGXFSZ)
        writer.write_at(self.inode, offset, data)
        self.seek(offset + len(data))

    async def _receive(self) -> bytes:
        if self._flags & os.O_ACCMODE == os.O_WRONLY:
            raise os_error(errno.EBADF)
        inode = self.inode = self._files.current(self.inode)
        if inode.is_directory:
            raise os_error(errno.EISDIR)
        if self._pinned and not self._offset:
            self._files.tree.note_read(inode, time.time())
        if isinstance(inode, LiveInode):
            if self._computed is None:
                self._computed = self._files.content(inode)
            data = self._computed[self._offset : self._offset + CHUNK_BYTES]
        else:
            data = self._files.tree.read(inode, self._offset, CHUNK_BYTES)
        if not self._offset:
            self._files.tree.watcher.read(self._files.tree.localized(inode), data)
        self._offset += len(data)
        return data

    def _writer(self) -> Files:
        """A shell opens the file, but the program that writes says whose content it is."""
        process = current_process.get(None)
        return process.files if process and process.files.tree is self._files.tree else self._files

    def _close(self) -> None:
        if self._pinned:
            if self._files.provenance is Provenance.UPLOADED:
                self._files.tree.watcher.keep(self.inode.number)
            self._files.tree.unpin(self.inode.number)


class Pipe:
    """A bounded buffer between processes. A FIFO has several ends of each kind."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self.readers = 0
        self.writers = 0
        self.changed = asyncio.Event()
        self._keep: Callable[[bytes], None] | None = None
        self._recorded = bytearray()

    def record(self, keep: Callable[[bytes], None]) -> None:
        """Give `keep` what is in the pipe and what follows, once either side has closed."""
        if not self._keep:
            self._keep = keep
            self.passed(bytes(self.buffer))

    def passed(self, data: bytes = b"") -> None:
        if self._keep:
            self._recorded += data
            if len(self._recorded) > LINE_BYTES or not (self.readers and self.writers):
                keep, content = self._keep, bytes(self._recorded)
                self._keep, self._recorded = None, bytearray()
                keep(content)

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self.changed.clear()
            await self.changed.wait()


class PipeEnd(Stream):
    def __init__(self, pipe: Pipe, *, reads: bool = False, writes: bool = False) -> None:
        super().__init__()
        self._pipe, self._reads, self._writes = pipe, reads, writes
        self._count(1)

    def record(self, keep: Callable[[bytes], None]) -> None:
        self._pipe.record(keep)

    async def write(self, data: bytes) -> None:
        self.write_now(data)
        pipe = self._pipe
        if len(pipe.buffer) > PIPE_BYTES:
            await pipe.until(lambda: len(pipe.buffer) <= PIPE_BYTES or not pipe.readers)

    def write_now(self, data: bytes) -> None:
        if not self._writes:
            raise os_error(errno.EBADF)
        if not self._pipe.readers:
            if (writer := current_process.get(None)) and signal.SIGPIPE in writer.ignored_signals:
                raise os_error(errno.EPIPE)
            raise Killed(signal.SIGPIPE)
        self._pipe.buffer += data
        self._pipe.passed(data)
        self._pipe.changed.set()

    async def _receive(self) -> bytes:
        if not self._reads:
            raise os_error(errno.EBADF)
        pipe = self._pipe
        await pipe.until(lambda: pipe.buffer or not pipe.writers)
        data = bytes(pipe.buffer[:CHUNK_BYTES])
        del pipe.buffer[:CHUNK_BYTES]
        pipe.changed.set()
        return data

    def _close(self) -> None:
        self._count(-1)
        self._pipe.passed()

    def _count(self, step: int) -> None:
        self._pipe.readers += step * self._reads
        self._pipe.writers += step * self._writes
        self._pipe.changed.set()


def pipe() -> tuple[Stream, Stream]:
    """Return the reading and the writing end of a new pipe."""
    shared = Pipe()
    return PipeEnd(shared, reads=True), PipeEnd(shared, writes=True)
