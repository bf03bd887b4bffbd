"""Inodes as records. `inode/N` holds one, and `inode/N/...` the pages of a large file."""

import stat
from collections.abc import Mapping
from typing import Any

from shellgames.memory.inode import Inode, Listed
from shellgames.memory.pages import PAGE_BYTES, Pages
from shellgames.memory.records import Record
from shellgames.posix.dates.formatting import ExactInstant

_NUMBER = (int, float)
_PLAIN_FIELDS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("mode", "uid", "gid", "links", "parent", "device", "allocated"), int),
    **dict.fromkeys(("mtime", "atime", "ctime", "birth"), _NUMBER),
    **dict.fromkeys(("name", "flags", "mount"), str),
    "brought": bool,
}


def to_record(inode: Inode, base: Inode | None) -> Record:
    """`base` is the image's inode of that number: a directory is saved as its differences."""
    fields: dict[str, Any] = {
        name: value for name in _PLAIN_FIELDS if (value := getattr(inode, name))
    }
    if exact := {
        name: value.nanoseconds for name, value in fields.items() if isinstance(value, ExactInstant)
    }:
        fields |= {name: float(fields[name]) for name in exact} | {"nanoseconds": exact}
    if inode.listed:
        fields["listed"] = inode.listed
    if inode.entries is not None:
        before = _entries(base)
        fields["entries"] = dict.fromkeys(before.keys() - inode.entries.keys(), 0) | {
            name: child for name, child in inode.entries.items() if before.get(name) != child
        }
    if isinstance(inode.data, Pages):
        return Record.of(fields | {"paged": inode.data.size})
    return Record.of(fields, inode.data)


def from_records(number: int, records: Mapping[str, Record], base: Inode | None) -> Inode | None:
    """Take an inode's own record as "", and its pages. Damage shows as any exception."""
    record = records[""]
    fields = record.value()
    if fields is None:
        return None
    inode = Inode(number, fields["mode"], data=_content(fields, records))
    if listed := fields.pop("listed", None):
        inode.listed = Listed(*listed)
        _require(isinstance(inode.listed.origin, str) and inode.listed.size >= 0)
    if "entries" in fields:
        merged = _entries(base) | fields.pop("entries")
        inode.entries = {name: int(child) for name, child in merged.items() if child}
    for name, nanoseconds in fields.pop("nanoseconds", {}).items():
        fields[name] = ExactInstant.of(fields[name], int(nanoseconds))
    for name, value in fields.items():
        _require(isinstance(value, _PLAIN_FIELDS[name]))
        setattr(inode, name, value)
    _require(stat.S_ISDIR(inode.mode) == (inode.entries is not None))
    return inode


def _content(fields: dict[str, Any], records: Mapping[str, Record]) -> bytes | Pages:
    if "paged" in fields:
        return Pages.restore(int(fields.pop("paged")), records)
    # Up to format 4 of the store, one record held a whole file or the block that it repeats.
    block = records[""].content
    size, zeros = fields.pop("repeated_to", len(block)), fields.pop("zeros", 0)
    if size <= PAGE_BYTES and not zeros:
        return block
    pages = Pages()
    for offset in range(0, size, len(block) or 1):
        pages.write(offset, block[: size - offset])
    pages.resize(size + zeros)
    return pages


def _entries(directory: Inode | None) -> dict[str, int]:
    return (directory.entries if directory else None) or {}


def _require(sound: bool) -> None:
    if not sound:
        raise ValueError("a record is damaged")
