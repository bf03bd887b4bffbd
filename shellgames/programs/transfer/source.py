"""`scp -f`: files leave."""

from shellgames.events import FileTaken
from shellgames.kernel.streams import CHUNK_BYTES
from shellgames.memory.inode import Inode
from shellgames.programs.call import Call
from shellgames.programs.files.common import base_name, join
from shellgames.programs.transfer.peer import Peer


class Source:
    def __init__(self, call: Call, peer: Peer, flags: str) -> None:
        self._call, self._peer, self._flags = call, peer, flags
        self._to_send: list[str | None] = []  # a stack, in which None ends a directory

    async def run(self, paths: list[str]) -> None:
        await self._peer.agrees()
        self._to_send += reversed(paths)
        while self._to_send:
            if (path := self._to_send.pop()) is None:
                await self._call.write("E\n")
                await self._peer.agrees()
                continue
            try:
                await self._send(path)
            except OSError as error:
                await self._peer.complain(f"{path}: {error.strerror}")

    async def _send(self, path: str) -> None:
        inode = self._call.files.stat(path)
        if inode.is_file:
            await self._send_file(path)
        elif inode.is_directory and "r" in self._flags:
            names = self._call.files.list(path)
            if await self._announce(path, inode):
                self._to_send += [None, *(join(path, name) for name in reversed(names))]
        else:
            await self._peer.complain(f"{path}: not a regular file")

    async def _send_file(self, path: str) -> None:
        file = await self._call.process.open(path)
        try:
            inode = self._call.files.stat(path)  # opening may have invented its content
            left = inode.size
            if not await self._announce(path, inode):
                return
            self._call.process.emit(FileTaken(self._call.files.real_path(path)))
            while left:  # the size has been promised, even if the file shrinks meanwhile
                size = min(left, CHUNK_BYTES)
                chunk = await file.read(size) or bytes(size)
                left -= len(chunk)
                await self._call.write(chunk)
        finally:
            file.release()
        await self._peer.acknowledge()
        await self._peer.agrees()

    async def _announce(self, path: str, inode: Inode) -> bool:
        if "p" in self._flags:
            await self._call.write(f"T{int(inode.mtime)} 0 {int(inode.atime)} 0\n")
            if not await self._peer.agrees():
                return False
        kind, size = ("D", 0) if inode.is_directory else ("C", inode.size)
        name = base_name(path).replace("\n", "\\^J")
        await self._call.write(f"{kind}{inode.permissions:04o} {size} {name}\n")
        return await self._peer.agrees()
