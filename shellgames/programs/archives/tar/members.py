"""Reading the members of an archive from a stream, and how one is listed."""

import re
import stat
import tarfile
from collections.abc import AsyncIterator
from tarfile import BLOCKSIZE, TarInfo

from shellgames.kernel.streams import CHUNK_BYTES, Stream
from shellgames.posix.dates import local_zone, strftime
from shellgames.posix.errors import Killed
from shellgames.posix.text import decode, encode
from shellgames.programs.archives.tar.request import Request, fatal
from shellgames.programs.call import Call
from shellgames.programs.files.ls.rows import backslashed

EXTENSION_BYTES = 1 << 16  # of a long name or a pax header
FILE_TYPES = {
    tarfile.DIRTYPE: stat.S_IFDIR,
    tarfile.SYMTYPE: stat.S_IFLNK,
    tarfile.FIFOTYPE: stat.S_IFIFO,
    tarfile.CHRTYPE: stat.S_IFCHR,
    tarfile.BLKTYPE: stat.S_IFBLK,
}
_LONG_FIELDS = {tarfile.GNUTYPE_LONGNAME: "name", tarfile.GNUTYPE_LONGLINK: "linkname"}
_PAX_FIELD = re.compile(r"^[0-9]+ (path|linkpath)=(.*)$", re.MULTILINE)


def header_of(member: TarInfo) -> bytes:
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")


def shown_name(member: TarInfo) -> str:
    return member.name + "/" * (member.isdir() and not member.name.endswith("/"))


class Reader:
    def __init__(self, call: Call, chunks: AsyncIterator[bytes]) -> None:
        self._call, self._chunks = call, chunks
        self._buffer = bytearray()
        self._unread = 0  # of the current member's content
        self._padding = 0
        self.offset = 0
        self.end = 0  # where the last whole member ends

    async def members(self) -> AsyncIterator[TarInfo]:
        overrides: dict[str, str] = {}
        skipping = False
        while len(block := await self._read(BLOCKSIZE)) == BLOCKSIZE and block.strip(b"\0"):
            try:
                member = TarInfo.frombuf(block, "utf-8", "surrogateescape")
            except (tarfile.HeaderError, ValueError):
                if self.offset == BLOCKSIZE:
                    self._call.fail("This does not look like a tar archive")
                if not skipping:
                    self._call.fail("Skipping to next header")
                skipping = True
                continue
            has_content = member.type not in FILE_TYPES and not member.islnk()
            self._unread, skipping = max(0, member.size) * has_content, False
            self._padding = -self._unread % BLOCKSIZE
            if member.type in (*_LONG_FIELDS, tarfile.XHDTYPE, tarfile.XGLTYPE):
                overrides |= await self._extension(member)
            else:
                member.name = overrides.pop("name", member.name)
                member.linkname = overrides.pop("linkname", member.linkname)
                yield member
            async for _ in self.content():
                pass
            await self._read(self._padding)
            self.end = self.offset
        if self.offset < BLOCKSIZE:
            self._call.fail("This does not look like a tar archive")
        async for _ in self._chunks:  # a compressed archive's checksum comes last
            pass

    async def content(self, *, extracting: bool = False) -> AsyncIterator[bytes]:
        while self._unread:
            wanted = min(self._unread, CHUNK_BYTES)
            piece = await self._read(wanted)
            if len(piece) < wanted:
                if extracting:
                    self._call.warn("Unexpected EOF in archive")
                raise fatal(self._call, "Unexpected EOF in archive")
            self._unread -= wanted
            yield piece

    async def _extension(self, member: TarInfo) -> dict[str, str]:
        if member.size > EXTENSION_BYTES:
            raise Killed
        text = decode(b"".join([piece async for piece in self.content()]))
        if member.type in _LONG_FIELDS:
            return {_LONG_FIELDS[member.type]: text.partition("\0")[0]}
        return {key.replace("path", "name"): value for key, value in _PAX_FIELD.findall(text)}

    async def _read(self, size: int) -> bytes:
        await self._call.checkpoint()
        while len(self._buffer) < size and (chunk := await anext(self._chunks, b"")):
            self._buffer += chunk
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        self.offset += len(data)
        return data


class Announcer:
    """Prints members as -t and -v do, and says once what is taken off the front of names."""

    def __init__(self, request: Request, stream: Stream) -> None:
        self._call, self._verbosity, self._stream = request.call, request.verbosity, stream
        self._width = 19  # of owner, group and size together; it only ever grows
        self._removed: set[tuple[str, str]] = set()

    def safe_name(self, name: str, role: str = "member names") -> str:
        if "P" in self._call.options:
            return name
        dots = [match.end() for match in re.finditer(r"(?:^|(?<=/))\.\.(?=/|$)", name)]
        rest = name[max(dots, default=0) :].lstrip("/")
        prefix = name[: len(name) - len(rest)]
        if prefix and (prefix, role) not in self._removed:
            self._removed.add((prefix, role))
            self._call.warn(f"Removing leading `{prefix}' from {role}")
        return rest or "."

    async def announce(self, member: TarInfo, name: str) -> None:
        if self._verbosity:
            line = backslashed(name, "")
            line = self._details(member, line) if self._verbosity > 1 else line
            await self._stream.write(encode(f"{line}\n"))

    def _details(self, member: TarInfo, name: str) -> str:
        options = self._call.options
        mode = stat.filemode(FILE_TYPES.get(member.type, stat.S_IFREG) | member.mode & 0o7777)
        names = ("", "") if "numeric-owner" in options else (member.uname, member.gname)
        owner = f"{names[0] or member.uid}/{names[1] or member.gid}"
        is_device = member.ischr() or member.isblk()
        size = f"{member.devmajor},{member.devminor}" if is_device else str(member.size)
        self._width = max(self._width, len(owner) + 1 + len(size))
        template = "%F %T" if "full-time" in options else "%F %R"
        when = strftime(template, member.mtime, local_zone(self._call.environ))
        if member.issym() or member.islnk():
            name += f" {'->' if member.issym() else 'link to'} {backslashed(member.linkname, '')}"
        front = f"{'h' if member.islnk() else mode[0]}{mode[1:]} {owner}"
        return f"{front}{size:>{self._width - len(owner)}} {when} {name}"
