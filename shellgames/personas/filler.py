"""The content of listed files, made up from the name alone and exactly as long as listed."""

import functools
import posixpath
import random
import re
import struct
import zlib

from shellgames.memory.binaries import elf
from shellgames.memory.inode import Inode, Listed
from shellgames.personas.listing import interpreters
from shellgames.text import encode

_BLOCK_BYTES = 1 << 14
_STORED_BYTES = 0xFFFF  # the most that one uncompressed deflate block holds
_MACHINE_CODE = re.compile(r"\.(so(\.[\d.]+)?|ko|o)$|^/usr/(local/)?(s?bin|games|libexec)/")
_PROGRAM_IN_LIBRARY = re.compile(r"^/usr/lib/(systemd|openssh|apt|udev|git-core|postg)[^.]*$")
_MAGIC = {
    r"\.pyc$": b"\xa7\r\r\n\0\0\0\0",
    r"\.mo$": b"\xde\x12\x04\x95\0\0\0\0",
    r"\.png$": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x01\0\0\0\x01\0\x08\x06\0\0\0",
    r"\.jpe?g$": b"\xff\xd8\xff\xe0\0\x10JFIF\0\x01\x01\0\0\x01\0\x01\0\0",
    r"\.pdf$": b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n",
    r"\.xz$": b"\xfd7zXZ\0",
    r"\.(zip|whl|jar|xlsx|docx|pt|ckpt)$": b"PK\x03\x04\x14\0\0\0\x08\0",
    r"\.(a|deb)$": b"!<arch>\n",
    r"\.sqlite3?$": b"SQLite format 3\0",
    r"\.journal$": b"LPKSHHRH",
    r"^/usr/share/zoneinfo/[A-Z]": b"TZif2" + bytes(15),
    r"/terminfo/./": b"\x1a\x01",
    r"^/boot/vmlinuz": b"MZ\0\0",
    r"\.(gpg|mgc|bin|db|cache|img|mod|ibd|frm|rdb|safetensors|parquet)$|/LC_|^/boot/initrd": b"\0",
    r"^/var/lib/(mysql|postgresql/\d+/main/\w+)/|^/var/log/(.tmp|lastlog|faillog)": b"\0",
}
_SUBJECTS = "default value,search path,timeout,local setting,cache size,log level,this option"
_VERBS = "is read from,overrides,is ignored without,must match,is kept in,falls back to"
_OBJECTS = "the system default,the environment,the main file,the current locale,the last entry"


def is_text(origin: str) -> bool:
    """Say whether the file that was installed at `origin` holds text."""
    if origin in interpreters():
        return True
    return not (_is_machine_code(origin) or origin.endswith(".gz") or _magic(origin))


def synthesize(inode: Inode) -> bytes:
    assert inode.listed is not None
    make = _cached_content if inode.listed.size <= 2 << 20 else _content
    return make(inode.listed)


def _content(listed: Listed) -> bytes:
    origin, size = listed
    if interpreter := interpreters().get(origin):
        return _text(origin, size, f"#!{interpreter}\n")
    if _is_machine_code(origin):
        return elf(origin, size)
    if origin.endswith(".gz") and size > 32:
        return _gzip(origin, size)
    if magic := _magic(origin):
        return _repeated(magic, random.Random(origin).randbytes(min(size, _BLOCK_BYTES)), size)
    return _text(origin, size)


_cached_content = functools.lru_cache(maxsize=8)(_content)


def _is_machine_code(origin: str) -> bool:
    return bool(_MACHINE_CODE.search(origin) or _PROGRAM_IN_LIBRARY.search(origin))


def _magic(origin: str) -> bytes | None:
    return next((magic for name, magic in _MAGIC.items() if re.search(name, origin)), None)


def _text(origin: str, size: int, first_line: str = "") -> bytes:
    """Return comments, which mean nothing to whatever reads the file, a shell included."""
    choose = random.Random(origin).choice
    mark = "//" if origin.endswith((".h", ".c", ".js", ".php")) or "/apt.conf.d/" in origin else "#"
    parts = [each.split(",") for each in (_SUBJECTS, _VERBS, _OBJECTS)]
    lines = [
        f"{mark} {' '.join(map(choose, parts)).capitalize()}.\n" + choose(("", "", f"{mark}\n"))
        for _ in range(min(size, _BLOCK_BYTES) // 128 + 4)
    ]
    head = encode(f"{first_line}{mark} {posixpath.basename(origin)}\n{mark}\n")
    return _repeated(head, "".join(lines).encode(), size - 1) + b"\n"


def _gzip(origin: str, size: int) -> bytes:
    """Return a valid gzip file of exactly `size` bytes: text, in blocks that are stored."""
    blocks = -(-(size - 18) // (_STORED_BYTES + 5))
    text = _text(origin.removesuffix(".gz"), size - 18 - 5 * blocks)
    pieces = [b"\x1f\x8b\x08\0\0\0\0\0\x02\x03"]
    for index in range(blocks):
        block = text[index * _STORED_BYTES : (index + 1) * _STORED_BYTES]
        pieces += [struct.pack("<BHH", index == blocks - 1, len(block), len(block) ^ 0xFFFF), block]
    return b"".join([*pieces, struct.pack("<II", zlib.crc32(text), len(text))])


def _repeated(head: bytes, block: bytes, size: int) -> bytes:
    return (head + block * (size // len(block) + 1))[:size]
