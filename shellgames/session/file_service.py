"""The file operations behind SFTP, on the session's tree and with the visitor's rights."""

import errno
import itertools
import os
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from shellgames.events import FileTaken
from shellgames.kernel.disks import mount_of, space
from shellgames.kernel.process import Process
from shellgames.kernel.streams import FileStream, Stream
from shellgames.memory.inode import BLOCK_BYTES, Inode, os_error
from shellgames.memory.lookup import NAME_BYTES
from shellgames.memory.watcher import Provenance
from shellgames.session.capturing import REFUSED_BYTES

OPEN_HANDLES = 1021  # a process's 1,024 descriptors, less the standard three
OPEN_DIRECTORIES = 32  # each holds a copy of its entries
NAMES_PER_REPLY = 100
HALF_YEAR_S = 365 * 86400 // 2


class Attributes(NamedTuple):
    """What SFTP knows of a file. In a request, None leaves an attribute as it is."""

    size: int | None = None
    owner: tuple[int, int] | None = None
    mode: int | None = None
    times: tuple[int, int] | None = None  # of access and of modification


class Name(NamedTuple):
    name: str
    long_name: str
    attributes: Attributes


@dataclass
class _OpenFile:
    path: str
    stream: Stream
    arrived: bool  # made or written
    taken: bool = False
    refused_bytes: int = 0


@dataclass
class _OpenDirectory:
    entries: Iterator[tuple[str, Inode]]


class FileService:
    """Each method whose name starts with `_do_` is an operation."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._files = process.files
        self._accounts = process.memory.accounts
        self._handles: dict[int, _OpenFile | _OpenDirectory] = {}
        self._files.provenance = Provenance.UPLOADED

    async def perform(self, operation: str, arguments: tuple[Any, ...]) -> Any:
        """Return the operation's result, or fail with `OSError`."""
        budget = self._process.budget
        budget.left_s = self._process.context.limits.cpu_seconds  # a request is like a line
        await budget.checkpoint()
        return await getattr(self, f"_do_{operation}")(*arguments)

    def close(self) -> None:
        """Close what is open, so that an upload that broke off is captured too."""
        for handle in [*self._handles]:
            self._release(handle)

    async def _do_open(self, path: str, flags: int, attributes: Attributes) -> int:
        handle = self._free_handle()
        found = self._files.probe(path)
        if found and stat.S_ISFIFO(found.mode):  # it would wait for ever for the other end
            raise os_error(errno.ENXIO, path)
        mode = 0o666 if attributes.mode is None else stat.S_IMODE(attributes.mode)
        real_path = self._files.real_path(path)
        stream = await self._process.open(path, flags, mode)
        self._handles[handle] = _OpenFile(real_path, stream, arrived=found is None)
        return handle

    async def _do_close(self, handle: int) -> None:
        if handle not in self._handles:
            raise os_error(errno.ENOENT)
        file = self._handles[handle]
        self._release(handle)
        if isinstance(file, _OpenFile) and file.refused_bytes:
            raise os_error(errno.ENOSPC)

    async def _do_read(self, handle: int, offset: int, size: int) -> bytes:
        data = await self._read(handle, offset, size)
        if not (file := self._file(handle)).taken:
            file.taken = True
            self._process.emit(FileTaken(file.path))
        return data

    async def _read(self, handle: int, offset: int, size: int) -> bytes:
        stream = self._seek(handle, offset).stream
        data = b""
        while len(data) < size and (chunk := await stream.read(size - len(data))):
            data += chunk
        return data

    async def _do_write(self, handle: int, offset: int, data: bytes) -> None:
        file = self._seek(handle, offset)
        try:
            await file.stream.write(data)
        except OSError as error:
            # A client stops at the first error. Told only at the close, it sends the whole file.
            file.refused_bytes += len(data) if error.errno == errno.ENOSPC else 0
            if error.errno != errno.ENOSPC or file.refused_bytes > REFUSED_BYTES // 2:
                raise
        file.arrived = True

    async def _do_copy(self, source: int, start: int, size: int, target: int, offset: int) -> None:
        """Copy `size` bytes, or with 0 all that there are."""
        if self._file(source).path == self._file(target).path:
            raise os_error(errno.EIO)
        left = size or self._inode(self._file(source)).size - start
        while left > 0 and (data := await self._read(source, start, min(left, 1 << 16))):
            await self._do_write(target, offset, data)
            start, offset, left = start + len(data), offset + len(data), left - len(data)
            await self._process.budget.checkpoint()

    async def _do_sync(self, handle: int) -> None:
        self._file(handle)

    async def _do_stat(self, path: str) -> Attributes:
        return _attributes(self._files.stat(path))

    async def _do_lstat(self, path: str) -> Attributes:
        return _attributes(self._files.lstat(path))

    async def _do_fstat(self, handle: int) -> Attributes:
        return _attributes(self._inode(self._file(handle)))

    async def _do_setstat(self, path: str, changes: Attributes, follow: bool = True) -> None:
        if changes.size is not None:
            inode = self._files.generated().open(path, os.O_WRONLY)  # this is no upload
            if not inode.is_file:
                raise os_error(errno.EINVAL, path)
            self._files.resize(inode, changes.size)
        if changes.mode is not None:
            self._files.chmod(path, changes.mode)
        if changes.times:
            self._files.set_times(path, *changes.times, follow=follow)
        if changes.owner:
            self._files.chown(path, *changes.owner, follow=follow)

    async def _do_lsetstat(self, path: str, changes: Attributes) -> None:
        if changes.size is not None:
            raise os_error(errno.EINVAL, path)
        if changes.mode is not None and self._files.lstat(path).is_symlink:
            raise os_error(errno.EOPNOTSUPP, path)
        await self._do_setstat(path, changes, follow=False)

    async def _do_fsetstat(self, handle: int, changes: Attributes) -> None:
        file = self._file(handle)
        if changes.size is not None:  # not by path: the file may have been made read-only
            inode = self._inode(file)
            if not (file.arrived and inode.is_file):
                await self._do_setstat(file.path, Attributes(changes.size))
            elif changes.size != inode.size:
                self._files.resize(inode, changes.size)
        await self._do_setstat(file.path, changes._replace(size=None))

    async def _do_opendir(self, path: str) -> int:
        handle = self._free_handle()
        directories = sum(isinstance(each, _OpenDirectory) for each in self._handles.values())
        if directories >= OPEN_DIRECTORIES:
            raise os_error(errno.EMFILE)
        entries = self._files.scan(path)
        dots = {name: self._files.stat(f"{path}/{name}") for name in (".", "..")}
        self._handles[handle] = _OpenDirectory(iter((dots | entries).items()))
        return handle

    async def _do_readdir(self, handle: int) -> list[Name]:
        directory = self._handles.get(handle)
        if not isinstance(directory, _OpenDirectory):
            raise os_error(errno.EIO)
        return [
            Name(name, self._long_name(name, inode), _attributes(inode))
            for name, inode in itertools.islice(directory.entries, NAMES_PER_REPLY)
        ]

    async def _do_remove(self, path: str) -> None:
        self._files.unlink(path)

    async def _do_mkdir(self, path: str, attributes: Attributes) -> None:
        self._files.make_directory(path, 0o777 if attributes.mode is None else attributes.mode)

    async def _do_rmdir(self, path: str) -> None:
        self._files.remove_directory(path)

    async def _do_realpath(self, path: str) -> str:
        return self._files.real_path(path or ".")

    async def _do_expand(self, path: str) -> str:
        if path.startswith("~"):
            name, _, rest = path[1:].partition("/")
            path = f"{await self._do_home(name)}/{rest}"
        return await self._do_realpath(path)

    async def _do_home(self, name: str) -> str:
        if not (user := self._accounts.user(name or self._process.login.user)):
            raise os_error(errno.ENOENT)
        return user.home

    async def _do_rename(self, source: str, path: str) -> None:
        if self._files.probe(path, follow=False):
            raise os_error(errno.EEXIST, path)
        self._files.rename(source, path)

    async def _do_replace(self, source: str, path: str) -> None:
        self._files.rename(source, path)

    async def _do_readlink(self, path: str) -> str:
        return self._files.read_link(path)

    async def _do_symlink(self, target: str, path: str) -> None:
        self._files.symlink(target, path)

    async def _do_link(self, source: str, path: str) -> None:
        self._files.link(source, path)

    async def _do_statvfs(self, path: str) -> tuple[int, ...]:
        """Return the fields of `struct statvfs`, in its order."""
        self._files.stat(path)
        machine, tree = self._process.memory.machine, self._process.memory.tree
        room = space(machine, tree, mount_of(machine, self._files.real_path(path)))
        kilobytes = room.total_kb, max(0, room.total_kb - room.used_kb), room.available_kb
        blocks = (size * 1024 // BLOCK_BYTES for size in kilobytes)
        free_inodes = max(0, room.inodes - room.used_inodes)
        inodes = room.inodes, free_inodes, free_inodes
        identity = machine.decoy.number("file system", 1 << 60, 1 << 63)
        return BLOCK_BYTES, BLOCK_BYTES, *blocks, *inodes, identity, 0, NAME_BYTES

    async def _do_fstatvfs(self, handle: int) -> tuple[int, ...]:
        return await self._do_statvfs(self._file(handle).path)

    async def _do_names(self, uids: list[int], gids: list[int]) -> tuple[list[str], list[str]]:
        users = {user.uid: user.name for user in reversed(self._accounts.users())}
        groups = {group.gid: group.name for group in reversed(self._accounts.groups())}
        return [users.get(uid, "") for uid in uids], [groups.get(gid, "") for gid in gids]

    def _free_handle(self) -> int:
        if len(self._handles) >= OPEN_HANDLES:
            raise os_error(errno.EMFILE)
        return next(handle for handle in itertools.count() if handle not in self._handles)

    def _file(self, handle: int) -> _OpenFile:
        file = self._handles.get(handle)
        if not isinstance(file, _OpenFile):
            raise os_error(errno.EIO)
        return file

    def _seek(self, handle: int, offset: int) -> _OpenFile:
        file = self._file(handle)
        if offset >= 1 << 63:
            raise os_error(errno.EINVAL)
        if isinstance(file.stream, FileStream) and file.stream.tell() != offset:
            file.stream.seek(offset)
        return file

    def _inode(self, file: _OpenFile) -> Inode:
        assert file.stream.inode is not None, "only a process's own descriptors have none"
        return self._process.memory.tree.localized(self._files.current(file.stream.inode))

    def _release(self, handle: int) -> None:
        file = self._handles.pop(handle)
        if isinstance(file, _OpenFile):
            file.stream.release()

    def _long_name(self, name: str, inode: Inode) -> str:
        recent = 0 <= time.time() - inode.mtime < HALF_YEAR_S
        moment = time.gmtime(inode.mtime % (1 << 32))
        date = time.strftime("%b %e %H:%M" if recent else "%b %e  %Y", moment)
        user, group = self._accounts.user_name(inode.uid), self._accounts.group_name(inode.gid)
        mode = stat.filemode(inode.mode)
        return f"{mode}  {inode.links:3} {user:8} {group:8} {inode.size:8} {date} {name}"


def _attributes(inode: Inode) -> Attributes:
    times = int(inode.atime), int(inode.mtime)
    return Attributes(inode.size, (inode.uid, inode.gid), inode.mode, times)
