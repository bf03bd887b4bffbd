"""Where sed's lines come from and go to."""

import contextlib
import errno
import os
import posixpath
import secrets
import string
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator

from shellgames.kernel.streams import FileStream, Stream
from shellgames.posix.errors import Failure
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.text.inputs import BULK_BYTES, blocks, complaint, is_directory

MISSING_INPUT, IO_FAILURE = 2, 4


class Sink:
    """An output that owes a line's missing newline until more is written."""

    def __init__(self, stream: Stream, end: str, name: str = "stdout") -> None:
        self.stream = stream
        self.size = 0
        self._end = end
        self._name = name
        self._pieces: list[str] = []
        self._owed = ""

    def line(self, text: str, *, ended: bool = True) -> None:
        if self._owed or not ended:
            self.text(text + self._end if ended else text)
            self._owed = "" if ended else self._end
        else:
            self._pieces.append(text + self._end)
            self.size += len(text) + 1

    def text(self, text: str) -> None:
        self._pieces.append(self._owed + text)
        self.size += len(text) + 1
        self._owed = ""

    async def flush(self) -> None:
        if self._pieces:
            text, self._pieces, self.size = "".join(self._pieces), [], 0
            try:
                await self.stream.write(encode(text))
            except OSError as error:
                message = complaint("couldn't flush {bare}", self._name, error.errno)
                raise Failure(message, IO_FAILURE) from None


class Source:
    """The lines of some files, one after another: first `lines`, and then those of `block`."""

    def __init__(self, call: Call, paths: list[str], end: str) -> None:
        self.lines: deque[str] = deque()
        self.block = ""
        self.ended = True  # whether the last of `lines` had its newline
        self.name = "-"
        self._call = call
        self._paths = deque(paths)
        self._end = end
        self._offset = call.stdin.tell() if isinstance(call.stdin, FileStream) else 0
        self._blocks: AsyncGenerator[bytes, None] | None = None

    async def fill(self) -> bool:
        """Make sure that there is a line, and return False if there is none left."""
        while not (self.lines or self.block) and (self._blocks or self._paths):
            if self._blocks is None:
                self.name = self._paths.popleft()
                self._blocks = self._read(self.name)
            self.block = self._call.decode(await anext(self._blocks, b""))
            if not self.block:
                self._blocks = None
        return bool(self.lines or self.block)

    def split(self) -> None:
        if not self.lines and self.block:
            self.ended = self.block.endswith(self._end)
            self.lines.extend(self.block.removesuffix(self._end).split(self._end))
            self.block = ""

    async def close(self) -> None:
        """Let go of the file at once, since a writer may be waiting at a pipe's other end."""
        if self._blocks:
            await self._blocks.aclose()
        if self._blocks and self.name == "-" and isinstance(stdin := self._call.stdin, FileStream):
            left = "".join(line + self._end for line in self.lines) + self.block
            unread = len(encode(left)) - (bool(self.lines) and not self.ended)
            stdin.seek(self._offset - unread)  # for its next reader

    async def _read(self, path: str) -> AsyncGenerator[bytes, None]:
        call = self._call
        await call.checkpoint()
        try:
            async with call.reading(path) as stream:
                if is_directory(stream):
                    raise Failure(complaint("read error on {bare}", path, errno.EISDIR), IO_FAILURE)
                async for block in blocks(call, stream, encode(self._end), BULK_BYTES):
                    self._offset += len(block) * (path == "-")
                    yield block
        except OSError as error:
            report_unreadable(call, path, error.errno)


def report_unreadable(call: Call, path: str, code: int | None) -> None:
    call.warn(complaint("can't read {bare}", path, code))
    call.status = MISSING_INPUT


@contextlib.asynccontextmanager
async def replacing(call: Call, path: str, backup: str) -> AsyncIterator[Stream]:
    """Give a temporary file, which takes the place of `path` if the block succeeds."""
    files, original = call.files, call.files.stat(path)
    if not original.is_file:
        raise Failure(f"couldn't edit {path}: not a regular file", IO_FAILURE)
    letters = (secrets.choice(string.ascii_letters + string.digits) for _ in range(6))
    temporary = f"{posixpath.dirname(path) or '.'}/sed{''.join(letters)}"
    try:
        stream = await call.process.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        message = complaint("couldn't open temporary file {bare}", temporary, error.errno)
        raise Failure(message, IO_FAILURE) from None
    try:
        yield stream
        with contextlib.suppress(PermissionError):
            files.chown(temporary, original.uid, original.gid)
        files.chmod(temporary, original.permissions)
        if backup:
            _rename(call, path, backup.replace("*", path) if "*" in backup else path + backup)
        _rename(call, temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            files.unlink(temporary)
        raise
    finally:
        stream.release()


def _rename(call: Call, source: str, target: str) -> None:
    try:
        call.files.rename(source, target)
    except OSError as error:
        raise Failure(complaint("cannot rename {bare}", source, error.errno), IO_FAILURE) from None
