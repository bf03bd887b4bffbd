"""A persona, built: the read-only file tree that all of its views share."""

import hashlib
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shellgames.errors import OperatorError
from shellgames.memory.inode import Inode, Listed
from shellgames.memory.packages import Package, packages_of
from shellgames.memory.persona import Persona
from shellgames.memory.tree import ROOT_NUMBER
from shellgames.posix.text import decode

IMAGE_FORMAT = 2  # 1 has no root file system, and no digests
ROWS_PER_PART = 500  # parsed all at once, they would leave an actor 10 MB larger


@dataclass(frozen=True, eq=False)
class Image:
    """An inode's `mtime` is a date if positive, the installation if 0, and else minus its age."""

    persona: Persona
    packages: Mapping[str, Package]
    inodes: Mapping[int, Inode]
    templates: frozenset[int]  # files whose `{{fields}}` each decoy fills in
    bait: frozenset[int]
    rootfs: str = ""  # the digest of the pack that has its listed files' bytes, if they are real
    withheld: frozenset[str] = frozenset()  # packages and paths that it neither has nor can install

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self._serialized()).hexdigest()

    @cached_property
    def proc_files(self) -> Mapping[str, str]:
        """By name, the files that the persona has put into /proc."""
        directory = self.inodes[(self.inodes[ROOT_NUMBER].entries or {})["proc"]]
        files = {name: self.inodes[number] for name, number in (directory.entries or {}).items()}
        return {name: decode(bytes(each.data)) for name, each in files.items() if each.data}

    def dump(self) -> bytes:
        serialized = self._serialized()
        vars(self).setdefault("digest", hashlib.sha256(serialized).hexdigest())
        return zlib.compress(serialized, 1)

    @classmethod
    def load(cls, dumped: bytes) -> "Image":
        serialized = zlib.decompress(dumped)
        lines = io.BytesIO(serialized)
        fields = json.loads(lines.readline())
        if fields["format"] > IMAGE_FORMAT:
            raise OperatorError("a stored image is from a newer ShellGames: upgrade this one")
        parts = [lines.readline() for _ in range(fields.get("parts", 0))]
        rows = itertools.chain(fields.get("inodes", ()), *map(_rows_of, parts))
        image = cls(
            Persona.model_validate(fields["persona"]),
            packages_of(fields["packages"]),
            _inodes(rows, lines.read()),
            frozenset(fields["templates"]),
            frozenset(fields["bait"]),
            fields.get("rootfs", ""),
            frozenset(fields.get("withheld", ())),
        )
        # Its name must not change when a later version adds a field with a default.
        vars(image)["digest"] = hashlib.sha256(serialized).hexdigest()
        return image

    def _serialized(self) -> bytes:
        rows = [_row(inode) for inode in self.inodes.values()]
        parts = [rows[at : at + ROWS_PER_PART] for at in range(0, len(rows), ROWS_PER_PART)]
        fields = {
            "format": IMAGE_FORMAT,
            "rootfs": self.rootfs,  # second, for `rootfs_named_in`
            "persona": self.persona.model_dump(mode="json", exclude={"files"}),
            "packages": [*self.packages.values()],
            "parts": len(parts),
            "templates": sorted(self.templates),
            "bait": sorted(self.bait),
            "withheld": sorted(self.withheld),
        }
        lines = (
            json.dumps(each, separators=(",", ":")).encode() + b"\n" for each in (fields, *parts)
        )
        return b"".join([*lines, *(inode.data[:] for inode in self.inodes.values())])


def rootfs_named_in(dumped: bytes) -> str:
    """Return a dumped image's `rootfs`, without the time that loading it takes."""
    start = zlib.decompressobj().decompress(dumped, 128)
    match = re.match(rb'\{"format":\d+,"rootfs":"(\w*)"', start)
    return match[1].decode() if match else ""


def _row(inode: Inode) -> tuple[object, ...]:
    common = (inode.number, inode.mode, inode.uid, inode.gid, inode.links, inode.mtime)
    if inode.entries is not None:
        return (*common, inode.entries, inode.parent, inode.name, inode.mount)
    return (*common, *(inode.listed or (len(inode.data), inode.device)))


def _rows_of(part: bytes) -> Iterator[list[Any]]:
    yield from json.loads(part)


def _inodes(rows: Iterable[list[Any]], contents: bytes) -> dict[int, Inode]:
    inodes, offset = {}, 0
    shared: dict[Any, Any] = {}  # one object for each mode and time
    for row in rows:
        mode, mtime = (
            shared.setdefault(row[1], row[1]),
            row[5] and shared.setdefault(row[5], row[5]),
        )
        inode = inodes[row[0]] = Inode(row[0], mode, row[2], row[3], row[4], mtime)
        if isinstance(row[6], str):
            inode.listed = Listed(*row[6:])
        elif isinstance(row[6], dict):
            inode.entries, inode.parent, inode.name, inode.mount = row[6:]
        else:
            inode.data, inode.device = contents[offset : offset + row[6]], row[7]
            offset += row[6]
    return inodes
