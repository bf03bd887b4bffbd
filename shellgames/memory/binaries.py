"""Made-up ELF files, each of which secretly names the installed program that it stands for."""

import hashlib
import random
import re
import struct
import zlib

from shellgames.memory.pages import Pages
from shellgames.memory.periodic import Periodic
from shellgames.posix.text import decode, encode

ELF_MAGIC = b"\x7fELF"
_LOADER = b"/lib64/ld-linux-x86-64.so.2\0"
_LOADER_OFFSET = 0x318
_MARK_OFFSET = 0x400
_MARK = struct.Struct("<II120s")  # a checksum, the file's size, and its origin
_MASK = int.from_bytes(hashlib.shake_128(b"gnu.hash").digest(_MARK.size))
_ORIGIN = re.compile(rb"/[\w/.+\[-]+")
_BLOCK_BYTES = 1 << 16
_SYMBOLS = (
    b"__libc_start_main __cxa_finalize __errno_location __stack_chk_fail setlocale getenv malloc "
    b"realloc free memcpy strlen strcmp fflush fclose exit libc.so.6 GLIBC_2.3 GLIBC_2.14 "
    b"GLIBC_2.34 GLIBC_2.2.5 _ITM_deregisterTMCloneTable __gmon_start__ _ITM_registerTMCloneTable"
)
# Maps random bytes to those that are common in x86-64 code.
_CODE = (bytes(8) + bytes.fromhex("48488b89ffffe80f85c0244c8d8374e9c3010831f61f4110")) * 8


def elf(origin: str, size: int) -> Periodic:
    """Return `size` bytes that begin as an x86-64 program or library does."""
    head = _headers(size, is_library=".so" in origin).ljust(_LOADER_OFFSET, b"\0") + _LOADER
    body = _MARK.pack(0, size, encode(origin))[4:]
    mark = _masked(struct.pack("<I", zlib.crc32(body)) + body)
    head = head.ljust(_MARK_OFFSET, b"\0") + mark + b"\0" + _SYMBOLS.replace(b" ", b"\0") + b"\0"
    code = random.Random(origin).randbytes(min(size, _BLOCK_BYTES)).translate(_CODE)
    return Periodic(size, head, code)


def identify(content: bytes | Pages) -> str | None:
    """Return the installed path of which `content` is a whole copy, if it is one."""
    mark = bytes(content[_MARK_OFFSET : _MARK_OFFSET + _MARK.size])
    if len(mark) < _MARK.size or content[:4] != ELF_MAGIC:
        return None
    mark = _masked(mark)
    checksum, size, padded = _MARK.unpack(mark)
    origin = padded.rstrip(b"\0")
    if checksum != zlib.crc32(mark[4:]) or len(content) < size or not _ORIGIN.fullmatch(origin):
        return None
    return decode(origin)


def _masked(mark: bytes) -> bytes:
    return (int.from_bytes(mark) ^ _MASK).to_bytes(_MARK.size)


def _headers(size: int, *, is_library: bool) -> bytes:
    text = max(size - 0x1000, 0)
    segments = [  # type, flags, offset, length, alignment
        (6, 4, 0x40, 0x2D8, 8),
        (0, 0, 0, 0, 0) if is_library else (3, 4, _LOADER_OFFSET, len(_LOADER), 1),
        (1, 4, 0, min(size, 0x1000), 0x1000),
        (1, 5, 0x1000, text, 0x1000),
        (2, 6, 0x2F8, 0x20, 8),
        (0x6474E551, 6, 0, 0, 0x10),
    ]
    entry = 0 if is_library else 0x1000 + text // 8 & ~0xF
    sections = max(size - 31 * 64, 0)
    header = struct.pack(
        "<4s3B9xHHIQQQI6H",
        *(ELF_MAGIC, 2, 1, 1, 3, 0x3E, 1, entry, 0x40, sections, 0, 64, 56, 13, 64, 31, 30),
    )
    return header + b"".join(
        struct.pack("<II6Q", kind, flags, offset, offset, offset, length, length, alignment)
        for kind, flags, offset, length, alignment in segments
    )
