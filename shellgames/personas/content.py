"""Where the bytes of a listed file come from, and which installed program a copy is."""

import functools
import hashlib
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from shellgames.images import RootFS
from shellgames.memory.binaries import ELF_MAGIC, identify
from shellgames.memory.image import Image
from shellgames.memory.inode import Inode, Listed
from shellgames.memory.memory import Memory
from shellgames.memory.tree import ROOT_NUMBER, Readable
from shellgames.personas.filler import make_up
from shellgames.personas.recipes import rootfs_of

# By class, 32 or 64 bits: where the section table starts, and its entries' size and count.
_SECTION_TABLE = {1: struct.Struct("<32xI10xHH"), 2: struct.Struct("<40xQ10xHH")}
_HEADER_BYTES = 64


class _Stored(NamedTuple):
    rootfs: RootFS
    digest: str

    def read(self, start: int = 0, count: int | None = None) -> bytes:
        return self.rootfs.read(self.digest, start, count)


def content_reader(image: Image) -> Callable[[Listed], Readable]:
    rootfs = rootfs_of(image)
    return lambda listed: _Stored(rootfs, listed.digest) if listed.digest else make_up(listed)


def program_origin(memory: Memory, inode: Inode) -> str | None:
    """Return the installed path of the program that a file is, or is a whole copy of."""
    if inode.listed:
        return inode.listed.origin
    header = memory.tree.read(inode, 0, _HEADER_BYTES)
    if len(header) < _HEADER_BYTES or not header.startswith(ELF_MAGIC):
        return None
    # Sections come last, so this is the size before anything was appended.
    start, each, count = _SECTION_TABLE.get(header[4], _SECTION_TABLE[2]).unpack_from(header)
    for size in {start + each * count, inode.size}:
        if twins := _programs_by_size(memory.machine.image).get(size):
            digest = hashlib.sha256(memory.tree.read(inode, 0, size)).hexdigest()
            if origin := next((twin.origin for twin in twins if twin.digest == digest), None):
                return origin
    return identify(inode.data)


@functools.lru_cache(maxsize=8)
def _programs_by_size(image: Image) -> dict[int, list[Listed]]:
    programs: dict[int, list[Listed]] = {}
    for inode in image.inodes.values():
        if inode.listed and inode.listed.digest and inode.mode & 0o111:
            programs.setdefault(inode.listed.size, []).append(inode.listed)
    for program in _personas_programs(image):
        programs.setdefault(program.size, []).append(program)
    return programs


def _personas_programs(image: Image) -> Iterator[Listed]:
    """Yield the binaries that a persona brings. They are installed, and no visitor's uploads."""
    pending = [("", image.inodes[ROOT_NUMBER])]
    while pending:
        path, inode = pending.pop()
        if inode.entries:
            pending += ((f"{path}/{name}", image.inodes[n]) for name, n in inode.entries.items())
        elif inode.is_file and inode.data[: len(ELF_MAGIC)] == ELF_MAGIC:
            yield Listed(path, inode.size, hashlib.sha256(bytes(inode.data)).hexdigest())
