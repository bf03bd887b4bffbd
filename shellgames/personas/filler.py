"""The content of listed files, made up from the name alone and exactly as long as listed."""

import functools
import posixpath
import random
import re
import struct
import zlib

from shellgames.memory.binaries import elf
from shellgames.memory.inode import Listed
from shellgames.memory.periodic import Periodic
from shellgames.personas.listing import interpreters
from shellgames.posix.text import encode

_BLOCK_BYTES = 1 << 14
_STORED = struct.Struct("<BHH")  # what precedes an uncompressed deflate block
_TRAILER = struct.Struct("<II")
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
    r"^/var/lib/(mysql|postgresql/\d+/main/\w+)/": b"\0",
    r"^/var/log/([bw]tmp|lastlog|faillog)|^/run/utmp": b"\0",
}
_SUBJECTS = "default value,search path,timeout,local setting,cache size,log level,this option"
_VERBS = "is read from,overrides,is ignored without,must match,is kept in,falls back to"
_OBJECTS = "the system default,the environment,the main file,the current locale,the last entry"


def is_text(origin: str) -> bool:
    """Say whether the file that was installed at `origin` holds text."""
    if origin in interpreters():
        return True
    return not (_is_machine_code(origin) or origin.endswith(".gz") or _magic(origin))


@functools.lru_cache(maxsize=32)
def make_up(listed: Listed) -> Periodic:
    origin, size = listed.origin, listed.size
    if interpreter := interpreters().get(origin):
        return _text(origin, size, f"#!{interpreter}\n")
    if _is_machine_code(origin):
        return elf(origin, size)
    if origin.endswith(".gz") and size > 32:
        return _gzip(origin, size)
    if re.search(r"\.(pt|ckpt)$", origin) and size > _BLOCK_BYTES:
        return _checkpoint(origin, size)
    if origin.endswith(".parquet") and size > 8:
        return Periodic(size, b"PAR1", random.Random(origin).randbytes(_BLOCK_BYTES), b"PAR1")
    if magic := _magic(origin):
        return Periodic(size, magic, random.Random(origin).randbytes(min(size, _BLOCK_BYTES)))
    return _text(origin, size)


def _is_machine_code(origin: str) -> bool:
    return bool(_MACHINE_CODE.search(origin) or _PROGRAM_IN_LIBRARY.search(origin))


def _magic(origin: str) -> bytes | None:
    return next((magic for name, magic in _MAGIC.items() if re.search(name, origin)), None)


def _text(origin: str, size: int, first_line: str = "") -> Periodic:
    """Return comments, which mean nothing to whatever reads the file, a shell included."""
    choose = random.Random(origin).choice
    mark = "//" if origin.endswith((".h", ".c", ".js", ".php")) or "/apt.conf.d/" in origin else "#"
    parts = [each.split(",") for each in (_SUBJECTS, _VERBS, _OBJECTS)]
    lines = [
        f"{mark} {' '.join(map(choose, parts)).capitalize()}.\n" + choose(("", "", f"{mark}\n"))
        for _ in range(min(size, _BLOCK_BYTES) // 128 + 4)
    ]
    head = encode(f"{first_line}{mark} {posixpath.basename(origin)}\n{mark}\n")
    return Periodic(size, head, "".join(lines).encode(), b"\n")


def _checkpoint(origin: str, size: int) -> Periodic:
    """Return a sound zip file, as PyTorch saves one: a tensor of small weights, only stored."""
    draw, name = random.Random(origin), encode(f"{posixpath.basename(origin).split('.')[0]}/data/0")
    weights = struct.pack(f"<{_BLOCK_BYTES}f", *(draw.gauss(0, 0.02) for _ in range(_BLOCK_BYTES)))
    length, checksum = size - 98 - 2 * len(name), 0
    for start in range(0, length, len(weights)):
        checksum = zlib.crc32(weights[: length - start], checksum)
    member = struct.pack("<5H3I2H", 20, 0, 0, 0, 33, checksum, length, length, len(name), 0)
    head, index = b"PK\3\4" + member + name, b"PK\1\2\0\0" + member + bytes(14) + name
    end = struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, len(index), len(head) + length, 0)
    return Periodic(size, head, weights, index + end)


def _gzip(origin: str, size: int) -> Periodic:
    """Return a valid gzip file of exactly `size` bytes: text, in blocks that are only stored."""
    header = b"\x1f\x8b\x08\0\0\0\0\0\x02\x03"
    framing = len(header) + _STORED.size + _TRAILER.size
    repeats, rest = divmod(size - framing, _STORED.size + _BLOCK_BYTES)
    full, last = (_text(origin.removesuffix(".gz"), n).read() for n in (_BLOCK_BYTES, rest))
    checksum = 0
    for text in (*[full] * repeats, last):
        checksum = zlib.crc32(text, checksum)
    trailer = _TRAILER.pack(checksum, repeats * len(full) + len(last))
    return Periodic(size, header, _stored(full, False), _stored(last, True) + trailer)


def _stored(text: bytes, is_last: bool) -> bytes:
    return _STORED.pack(is_last, len(text), len(text) ^ 0xFFFF) + text
