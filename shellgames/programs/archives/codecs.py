"""gzip, bzip2 and xz as streams. No step takes long or makes much, whatever the data is."""

import bz2
import lzma
import struct
import zlib
from collections.abc import AsyncIterator
from enum import Enum, auto
from typing import NamedTuple

from shellgames.kernel.streams import CHUNK_BYTES, Stream
from shellgames.programs.call import Call

MAGIC = {"gzip": b"\x1f\x8b", "bzip2": b"BZh", "xz": b"\xfd7zXZ\0", "lzma": b"\x5d\0\0"}
_SLICE_BYTES = 1 << 13  # what a compressor is given at a time
_XZ_DICTIONARY_BYTES = 1 << 20  # the usual 8 MiB would cost each run 94 MiB
_XZ_SPARE_BYTES = 2 << 20


class Damage(Enum):
    FORMAT = auto()
    TRUNCATED = auto()
    CORRUPT = auto()
    CHECKSUM = auto()
    GARBAGE = auto()  # after data that was sound
    MEMORY = auto()


class CodecError(Exception):
    def __init__(self, damage: Damage) -> None:
        super().__init__(damage)
        self.damage = damage


class GzipHeader(NamedTuple):
    name: bytes = b""
    mtime: int = 0

    @classmethod
    def read(cls, start: bytes) -> "GzipHeader":
        flags, mtime = struct.unpack_from("<BI", start.ljust(10, b"\0"), 3)
        offset = 12 + int.from_bytes(start[10:12], "little") if flags & 4 else 10
        return cls(start[offset:].partition(b"\0")[0] if flags & 8 else b"", mtime)

    def pack(self, level: int) -> bytes:
        effort = {9: 2, 1: 4}.get(level, 0)
        fixed = struct.pack("<BBIBB", 8, 8 * bool(self.name), self.mtime % (1 << 32), effort, 3)
        return MAGIC["gzip"] + fixed + self.name + b"\0" * bool(self.name)

    @property
    def overhead(self) -> int:
        return len(self.pack(0)) + 8


def detect(start: bytes) -> str | None:
    return next((codec for codec, magic in MAGIC.items() if start.startswith(magic)), None)


async def peek(stream: Stream, size: int) -> bytes:
    """Return the next `size` bytes, or all that are left, without using them up."""
    data = b""
    while len(data) < size and (more := await stream.read(size - len(data))):
        data += more
    stream.unread(data)
    return data


class Packer:
    """Compresses what is written to it into `target`. A codec of None passes it through."""

    def __init__(
        self,
        call: Call,
        target: Stream,
        codec: str | None,
        level: int = 6,
        header: GzipHeader | None = None,
    ) -> None:
        self._call, self._target, self._codec = call, target, codec
        self._head = b""
        self._skip = self._checksum = 0
        self.plain_bytes = self.packed_bytes = 0
        self._engine: zlib._Compress | bz2.BZ2Compressor | lzma.LZMACompressor | None = None
        if codec == "gzip":
            self._engine = zlib.compressobj(level, wbits=-zlib.MAX_WBITS, memLevel=9)
            self._head = (header or GzipHeader()).pack(level)
        elif codec == "bzip2":
            # A block is sorted in one call, so keep blocks small. The header gives only a maximum.
            self._engine = bz2.BZ2Compressor(1)
            self._head, self._skip = b"BZh%d" % level, 4
        elif codec:
            kind = lzma.FILTER_LZMA2 if codec == "xz" else lzma.FILTER_LZMA1
            filters = [{"id": kind, "preset": level, "dict_size": _XZ_DICTIONARY_BYTES}]
            container = lzma.FORMAT_XZ if codec == "xz" else lzma.FORMAT_ALONE
            self._engine = lzma.LZMACompressor(container, filters=filters)

    async def write(self, data: bytes) -> None:
        self.plain_bytes += len(data)
        if self._engine is None:
            await self._emit(data)
            return
        self._checksum = zlib.crc32(data, self._checksum)
        for start in range(0, len(data), _SLICE_BYTES):
            await self._emit(self._engine.compress(data[start : start + _SLICE_BYTES]))

    async def finish(self) -> None:
        if self._engine:
            await self._emit(self._engine.flush())
        if self._codec == "gzip":
            await self._emit(struct.pack("<II", self._checksum, self.plain_bytes % (1 << 32)))

    async def _emit(self, data: bytes) -> None:
        if data:
            data, self._head, self._skip = self._head + data[self._skip :], b"", 0
            await self._target.write(data)
            self.packed_bytes += len(data)
        await self._call.checkpoint()


async def unpack(call: Call, source: Stream, codec: str) -> AsyncIterator[bytes]:
    """Yield the content of one compressed member after another, or raise `CodecError`."""
    magic = MAGIC[codec]
    start = await peek(source, len(magic))
    if start != magic:
        short = not start and codec in ("gzip", "bzip2")
        raise CodecError(Damage.TRUNCATED if short else Damage.FORMAT)
    while start == magic:
        async for piece in _member(call, source, codec):
            yield piece
        start = await peek(source, len(magic))
    if start.strip(b"\0"):
        raise CodecError(Damage.GARBAGE)


async def _member(call: Call, source: Stream, codec: str) -> AsyncIterator[bytes]:
    engine: zlib._Decompress | bz2.BZ2Decompressor | lzma.LZMADecompressor
    if codec == "gzip":
        engine = zlib.decompressobj(zlib.MAX_WBITS + 16)
    elif codec == "bzip2":
        engine = bz2.BZ2Decompressor()
    else:
        limit = call.process.context.limits.memory_bytes + _XZ_SPARE_BYTES
        engine = lzma.LZMADecompressor(memlimit=limit)
    piece = b""
    while not engine.eof:
        data: bytes = getattr(engine, "unconsumed_tail", b"")
        if not piece and not data and not (data := await source.read()):
            raise CodecError(Damage.TRUNCATED)
        try:
            piece = engine.decompress(data, CHUNK_BYTES)
        except (zlib.error, lzma.LZMAError, OSError) as error:
            kinds = {"incorrect data check": Damage.CHECKSUM, "Memory usage": Damage.MEMORY}
            known = (damage for words, damage in kinds.items() if words in str(error))
            raise CodecError(next(known, Damage.CORRUPT)) from None
        if piece:
            yield piece
        await call.checkpoint()
    source.unread(engine.unused_data)
