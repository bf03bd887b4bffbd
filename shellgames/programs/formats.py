"""How GNU programs write and read sizes, file types and the names of choices."""

import re
import stat
import string
from collections.abc import Mapping
from typing import NamedTuple

from shellgames.memory.inode import Inode, LiveInode
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly

LARGEST_SIZE = (1 << 63) - 1
_PREFIXES = "KMGTPEZY"
_SIZE = re.compile(r"\s*\+?([0-9]{0,40})(?:([KMGTPEZYkmgt])(iB|B)?)?")
_SPECIAL_NAMES = {b"": 0, b".": 1, b"..": 2}
_SUFFIX = re.compile(rb"[A-Za-z~][A-Za-z0-9~]*")
# A tilde sorts before the end of the text, which a digit stands for, and letters before the rest.
_RANKED = dict.fromkeys(b"~0" + string.ascii_uppercase.encode() + string.ascii_lowercase.encode())
_VERSION_ORDER = bytes.maketrans(bytes(_RANKED | dict.fromkeys(range(256))), bytes(range(256)))
_TYPE_NAMES = {
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "symbolic link",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
    stat.S_IFCHR: "character special file",
    stat.S_IFBLK: "block special file",
}


def type_name(inode: Inode) -> str:
    regular = "regular file" if inode.size else "regular empty file"
    return _TYPE_NAMES.get(stat.S_IFMT(inode.mode), regular)


def device_of(inode: Inode) -> int:
    """Return the number of the device that holds the inode, as `st_dev`."""
    return 0x16 if isinstance(inode, LiveInode) else 0x801


def identity(inode: Inode) -> tuple[int, int]:
    """Return what tells one file from another, whatever its names."""
    return device_of(inode), inode.number


def human_size(size: int, base: int = 1024) -> str:
    """Write a size as `ls -h` does, rounding up: 999, 1.1K, 12M."""
    if size < base:
        return str(size)
    for power, prefix in enumerate(_PREFIXES, start=1):
        suffix = "k" if base == 1000 and power == 1 else prefix
        tenths, whole = -(-size * 10 // base**power), -(-size // base**power)
        if tenths < 100:
            return f"{tenths // 10}.{tenths % 10}{suffix}"
        if whole < base:
            break
    return f"{whole}{suffix}"


def parse_size(text: str) -> int | None:
    """Read a size such as 12, 4K, 1MB or 2GiB."""
    match = _SIZE.fullmatch(text)
    if not match or not (match[1] or match[2]):
        return None
    power = _PREFIXES.index(match[2].upper()) + 1 if match[2] else 0
    return int(int(match[1] or 1) * (1000 if match[3] == "B" else 1024) ** power)


class BlockSize(NamedTuple):
    """The unit in which sizes are shown. `human` is 1000 or 1024 to pick a unit for each."""

    unit: int = 1
    suffix: str = ""
    human: int = 0

    @classmethod
    def parse(cls, text: str, option: str = "--block-size") -> "BlockSize":
        if text in ("human-readable", "si"):
            return cls(human=1000 if text == "si" else 1024)
        name = text.removeprefix("'")
        unit = parse_size(name)
        if not unit:
            fault = "suffix in " if unit is None and name[:1].isdigit() else ""
            raise Failure(f"invalid {fault}{option} argument '{text}'")
        suffix = "" if name[0].isdigit() else name[0].upper() + name[1:]
        return cls(unit, "kB" if suffix == "KB" else suffix)

    def show(self, size: int) -> str:
        if self.human:
            return human_size(size, self.human)
        return f"{-(-size // self.unit)}{self.suffix}"


def choose(value: str, option: str, choices: str, status: int = 1) -> str:
    """Match an abbreviation against choices such as "none|off simple". Returns the first name."""
    groups = [group.split("|") for group in choices.split()]
    meanings: Mapping[str, str] = {name: group[0] for group in groups for name in group}
    if value in meanings:
        return meanings[value]
    found = {meaning for name, meaning in meanings.items() if name.startswith(value)}
    if len(found) == 1:
        return found.pop()
    valid = "".join(f"\n  - {', '.join(map(curly, group))}" for group in groups)
    fault = "ambiguous" if found else "invalid"
    subject = f"{fault} argument {curly(value)} for {curly(option)}"
    raise UsageError(f"{subject}\nValid arguments are:{valid}", status)


def version_key(name: bytes) -> bytes:
    """Order names as `ls -v` and `sort -V` do: numbers by value, suffixes such as .tar.gz last."""
    rank = _SPECIAL_NAMES.get(name, 3 if name.startswith(b".") else 4)
    head, *parts = name.split(b".")
    while parts and (head or parts[1:]) and _SUFFIX.fullmatch(parts[-1]):
        parts.pop()
    return bytes([rank]) + _version_parts(b".".join([head, *parts])) + _version_parts(name)


def _version_parts(name: bytes) -> bytes:
    return b"".join(
        text.translate(_VERSION_ORDER) + b"\1" + len(digits).to_bytes(4) + digits
        for text, digits in re.findall(rb"(\D*)0*(\d*)", name)
    )
