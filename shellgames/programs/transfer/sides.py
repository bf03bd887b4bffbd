"""The two sides of a transfer: this machine's files, and another's over SFTP version 3."""

import contextlib
import errno
import os
import stat
import struct
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import NamedTuple

from shellgames.kernel.streams import CHUNK_BYTES, Stream
from shellgames.memory.inode import os_error
from shellgames.memory.keys import packed
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.network.ssh_client import logged_in
from shellgames.programs.network.ssh_config import SshConfig

_INIT, _OPEN, _CLOSE, _READ, _WRITE, _SETSTAT, _OPENDIR, _READDIR = 1, 3, 4, 5, 6, 9, 11, 12
_REMOVE, _MKDIR, _RMDIR, _REALPATH, _STAT, _STATUS, _EXTENDED = 13, 14, 15, 16, 17, 101, 200
_READING, _REPLACING = 1, 2 | 8 | 16
_MODE, _TIMES = 4, 8
_ATTRIBUTES = struct.Struct(">IQ5I")  # our server always sends them all
_ERRNOS = {2: errno.ENOENT, 3: errno.EACCES}


class Attributes(NamedTuple):
    mode: int
    size: int
    times: tuple[int, int]


class Side(ABC):
    """Every method fails with `OSError`."""

    is_local = False

    async def is_directory(self, path: str) -> bool:
        return bool((found := await self.probe(path)) and stat.S_ISDIR(found.mode))

    async def probe(self, path: str) -> Attributes | None:
        try:
            return await self.stat(path)
        except ConnectionError:
            raise
        except OSError:
            return None

    @abstractmethod
    async def stat(self, path: str) -> Attributes: ...
    @abstractmethod
    async def names(self, path: str) -> list[str]: ...
    @abstractmethod
    async def make_directory(self, path: str) -> None: ...
    @abstractmethod
    async def set_attributes(self, path: str, mode: int, times: tuple[int, int] | None) -> None: ...
    @abstractmethod
    async def open(self, path: str, mode: int | None = None) -> Stream:
        """Open a file to read, or with `mode` to replace, for the caller to `close`."""

    async def close(self, file: Stream) -> None:
        file.release()


class LocalSide(Side):
    is_local = True

    def __init__(self, call: Call) -> None:
        self._process, self._files = call.process, call.files

    async def stat(self, path: str) -> Attributes:
        inode = self._files.stat(path)
        return Attributes(inode.mode, inode.size, (int(inode.atime), int(inode.mtime)))

    async def names(self, path: str) -> list[str]:
        return self._files.list(path)

    async def make_directory(self, path: str) -> None:
        self._files.make_directory(path)

    async def set_attributes(self, path: str, mode: int, times: tuple[int, int] | None) -> None:
        self._files.chmod(path, mode)
        if times:
            self._files.set_times(path, *times)

    async def open(self, path: str, mode: int | None = None) -> Stream:
        flags = os.O_RDONLY if mode is None else os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        return await self._process.open(path, flags, mode or 0)


class RemoteSide(Side):
    def __init__(self, server: Stream) -> None:
        self._server = server

    async def ask(self, kind: int, *fields: bytes, number: int = 0) -> bytes:
        """Return the reply after its type and id. For the end of a file, that is empty."""
        await self._server.write(packed(struct.pack(">BI", kind, number) + b"".join(fields)))
        reply = await self._exactly(int.from_bytes(await self._exactly(4)))
        if reply[0] != _STATUS:
            return reply[5:]
        if (code := int.from_bytes(reply[5:9])) > 1:
            raise os_error(_ERRNOS[code]) if code in _ERRNOS else OSError(errno.EIO, "Failure")
        return b""

    async def _exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (piece := await self._server.read(size - len(data))):
                raise os_error(errno.ECONNRESET)
            data += piece
        return data

    async def stat(self, path: str) -> Attributes:
        _, size, _, _, mode, *times = _ATTRIBUTES.unpack(await self.ask(_STAT, _path(path)))
        return Attributes(mode, size, (times[0], times[1]))

    async def real_path(self, path: str) -> str:
        return decode(_split((await self.ask(_REALPATH, _path(path)))[4:])[0])

    async def long_names(self, path: str) -> dict[str, str]:
        handle, found = await self.ask(_OPENDIR, _path(path)), {}
        while rest := (await self.ask(_READDIR, handle))[4:]:
            while rest:
                name, rest = _split(rest)
                long_name, rest = _split(rest)
                found[decode(name)], rest = decode(long_name), rest[_ATTRIBUTES.size :]
        await self.ask(_CLOSE, handle)
        return found

    async def names(self, path: str) -> list[str]:
        return [name for name in await self.long_names(path) if name not in (".", "..")]

    async def make_directory(self, path: str) -> None:
        await self.ask(_MKDIR, _path(path), _numbers(_MODE, 0o777))

    async def remove_directory(self, path: str) -> None:
        await self.ask(_RMDIR, _path(path))

    async def remove(self, path: str) -> None:
        await self.ask(_REMOVE, _path(path))

    async def rename(self, old: str, new: str) -> None:
        await self.ask(_EXTENDED, *map(_path, ("posix-rename@openssh.com", old, new)))

    async def set_attributes(self, path: str, mode: int, times: tuple[int, int] | None) -> None:
        present = _MODE | _TIMES * bool(times)
        await self.ask(_SETSTAT, _path(path), _numbers(present, mode, *times or ()))

    async def open(self, path: str, mode: int | None = None) -> Stream:
        how = _numbers(_READING, 0) if mode is None else _numbers(_REPLACING, _MODE, mode)
        return _RemoteFile(self, await self.ask(_OPEN, _path(path), how))

    async def close(self, file: Stream) -> None:
        assert isinstance(file, _RemoteFile)
        await self.ask(_CLOSE, file.handle)


class _RemoteFile(Stream):
    def __init__(self, side: RemoteSide, handle: bytes) -> None:
        super().__init__()
        self.handle, self._side, self._offset = handle, side, 0

    async def write(self, data: bytes) -> None:
        await self._side.ask(_WRITE, self.handle, self._offset.to_bytes(8), packed(data))
        self._offset += len(data)

    async def _receive(self) -> bytes:
        place = self._offset.to_bytes(8), _numbers(CHUNK_BYTES)
        data = (await self._side.ask(_READ, self.handle, *place))[4:]
        self._offset += len(data)
        return data


@contextlib.asynccontextmanager
async def remote_side(call: Call, config: SshConfig) -> AsyncIterator[RemoteSide]:
    async with logged_in(call, config) as hop:
        server = await hop.start(call, "sftp", subsystem=True)
        try:
            side = RemoteSide(server)
            await side.ask(_INIT, number=3)
            yield side
        finally:
            server.release()


def _path(path: str) -> bytes:
    if len(data := encode(path)) > 4096:
        raise os_error(errno.ENAMETOOLONG)
    return packed(data)


def _numbers(*numbers: int) -> bytes:
    return b"".join((number % (1 << 32)).to_bytes(4) for number in numbers)


def _split(data: bytes) -> tuple[bytes, bytes]:
    end = 4 + int.from_bytes(data[:4])
    return data[4:end], data[end:]
