"""Reading the members of an archive from a stream, and how one is listed."""

import posixpath
import re
import stat
import tarfile
from collections.abc import AsyncIterator
from tarfile import BLOCKSIZE, TarInfo
from typing import Any

from shellgames.kernel.streams import CHUNK_BYTES, Stream
from shellgames.posix.dates import local_zone, parse_date, strftime
from shellgames.posix.errors import Killed
from shellgames.posix.text import decode, encode
from shellgames.programs.archives.tar import sparse
from shellgames.programs.archives.tar.request import Request, fatal
from shellgames.programs.call import Call
from shellgames.programs.files.ls.rows import QUOTING_STYLES, backslashed

EXTENSION_BYTES = 1 << 16  # of a long name or a pax header
FILE_TYPES = {
    tarfile.DIRTYPE: stat.S_IFDIR,
    tarfile.SYMTYPE: stat.S_IFLNK,
    tarfile.FIFOTYPE: stat.S_IFIFO,
    tarfile.CHRTYPE: stat.S_IFCHR,
    tarfile.BLKTYPE: stat.S_IFBLK,
}
_LONG_FIELDS = {tarfile.GNUTYPE_LONGNAME: "name", tarfile.GNUTYPE_LONGLINK: "linkname"}
_PAX_FIELD = re.compile(r"^[0-9]+ (path|linkpath|mtime)=(.*)$", re.MULTILINE)
LABEL = b"V"
_FORMATS: dict[str, Any] = dict.fromkeys(["pax", "posix"], tarfile.PAX_FORMAT)
_FORMATS |= dict.fromkeys(["ustar", "v7"], tarfile.USTAR_FORMAT)


def header_of(member: TarInfo, style: str = "gnu") -> bytes:
    """Raises `ValueError` for what an old format cannot hold."""
    if style == "v7" and len(encode(member.name)) > 99:
        raise ValueError(member.name)
    data = member.tobuf(_FORMATS.get(style, tarfile.GNU_FORMAT), "utf-8", "surrogateescape")
    if style not in _FORMATS:
        return data
    block = bytearray(data[-BLOCKSIZE:])
    if not (member.ischr() or member.isblk()):
        block[329:345] = b"0000000\0" * 2
    if style == "v7":
        block[156] *= not member.isreg()
        block[257:329] = bytes(72)
    return data[:-BLOCKSIZE] + sparse.checksummed(block)


def shown_name(member: TarInfo) -> str:
    return member.name + "/" * (member.isdir() and not member.name.endswith("/"))


class Reader:
    def __init__(self, call: Call, chunks: AsyncIterator[bytes]) -> None:
        self._call, self._chunks = call, chunks
        self._buffer = bytearray()
        self._unread = 0  # of the current member's content
        self._padding = 0
        self.regions: list[sparse.Region] = []  # of the current member, if it has holes
        self.offset = 0
        self.end = 0  # where the last whole member ends

    async def members(self) -> AsyncIterator[TarInfo]:
        overrides: dict[str, str] = {}
        skipping = False
        while len(block := await self._read(BLOCKSIZE)) == BLOCKSIZE:
            if not block.strip(b"\0"):
                if "i" in self._call.options:
                    continue
                break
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
                member.mtime = parse_date(f"@{overrides.pop('mtime', '')}", 0) or member.mtime
                member.offset = self.end
                await self._read_map(member, block)
                yield member
            async for _ in self._stored():
                pass
            self.end = self.offset
        if self.offset < BLOCKSIZE:
            self._call.fail("This does not look like a tar archive")
        async for _ in self._chunks:  # a compressed archive's checksum comes last
            pass

    async def _read_map(self, member: TarInfo, block: bytes) -> None:
        self.regions = []
        if member.type == tarfile.GNUTYPE_SPARSE:
            member.type, member.size = tarfile.REGTYPE, sparse.real_size(block)
            self.regions, goes_on = sparse.read_map(block, is_header=True)
            while goes_on:
                more, goes_on = sparse.read_map(await self._read(BLOCKSIZE), is_header=False)
                self.regions += more
                self._call.require_memory(len(self.regions) * 128)
            self.regions.append((member.size, 0))

    async def placed(self) -> AsyncIterator[tuple[int, bytes]]:
        """Yield the content that is stored, with its offset in the file."""
        for offset, size in self.regions or [(0, self._unread)]:
            yield offset, b""
            async for piece in self._stored(size, extracting=True):
                yield offset, piece
                offset += len(piece)

    async def content(self) -> AsyncIterator[bytes]:
        done = 0
        async for offset, piece in self.placed():
            for start in range(done, offset, CHUNK_BYTES):
                yield bytes(min(offset - start, CHUNK_BYTES))
                await self._call.checkpoint()
            yield piece
            done = offset + len(piece)

    async def _stored(
        self, most: int = 1 << 62, *, extracting: bool = False
    ) -> AsyncIterator[bytes]:
        while wanted := min(self._unread, CHUNK_BYTES, most):
            most -= wanted
            padding = self._padding * (wanted == self._unread)
            piece = await self._read(wanted + padding)
            if len(piece) < wanted + padding:
                if extracting:
                    self._call.warn("Unexpected EOF in archive")
                raise fatal(self._call, "Unexpected EOF in archive")
            self._unread -= wanted
            yield piece[:wanted]

    async def _extension(self, member: TarInfo) -> dict[str, str]:
        if member.size > EXTENSION_BYTES:
            raise Killed
        text = decode(b"".join([piece async for piece in self._stored()]))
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
        index = self._call.options.get("index-file", "")
        self._index, self._said = posixpath.join(self._call.files.cwd, index), False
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
            name = self._call.as_characters(name)
            style = self._call.options.get("quoting-style", "escape")
            quote = None if style == "escape" else QUOTING_STYLES.get(style)
            line = quote(name) if quote else backslashed(name, "")
            await self.say(
                self._details(member, line) if self._verbosity > 1 else line, member.offset
            )

    async def say(self, line: str, offset: int | None = None) -> None:
        if offset is not None and "R" in self._call.options:
            line = f"block {offset // BLOCKSIZE}: {line}"
        if "index-file" not in self._call.options:
            await self._stream.write(encode(f"{line}\n"))
        else:
            self._call.files.write(self._index, encode(f"{line}\n"), append=self._said)
        self._said = True

    def _details(self, member: TarInfo, name: str) -> str:
        options = self._call.options
        mode = stat.filemode(FILE_TYPES.get(member.type, stat.S_IFREG) | member.mode & 0o7777)
        names = ("", "") if "numeric-owner" in options else (member.uname, member.gname)
        owner = f"{names[0] or member.uid}/{names[1] or member.gid}"
        is_device = member.ischr() or member.isblk()
        size = f"{member.devmajor},{member.devminor}" if is_device else str(member.size)
        self._width = max(self._width, len(owner) + 1 + len(size))
        template = "%F %T" if "full-time" in options else "%F %R"
        zone = local_zone({} if "utc" in options else self._call.environ)
        when = strftime(template, member.mtime, zone)
        if "full-time" in options and member.mtime % 1:
            when += strftime(".%N", member.mtime).rstrip("0")
        if member.type == LABEL:
            mode, name = f"V{mode[1:]}", f"{name}--Volume Header--"
        if member.issym() or member.islnk():
            name += f" {'->' if member.issym() else 'link to'} {backslashed(member.linkname, '')}"
        front = f"{'h' if member.islnk() else mode[0]}{mode[1:]} {owner}"
        return f"{front}{size:>{self._width - len(owner)}} {when} {name}"
