"""Content that needs no capture: the decoy's own, and what a channel has just brought already.

A copy of one of the decoy's files can only be made by reading it, whether with `cat` or through an
archive. So it is enough to remember the files that the session has read.
"""

import itertools
from collections import OrderedDict

from shellgames.memory.inode import Inode
from shellgames.memory.pages import PAGE_BYTES
from shellgames.memory.tree import FileTree

REMEMBERED = 50_000


class KnownContent:
    """Keys are Python's hashes of bytes, which have 64 bits and a secret key."""

    def __init__(self, tree: FileTree) -> None:
        self._tree = tree
        self._keys: OrderedDict[int, int] = OrderedDict()  # to an inode that may match, or 0

    def add_file(self, inode: Inode, head: bytes) -> None:
        if inode.size <= len(head):
            self.add_content(head)
        else:
            self._add(_outline(inode.size, head), inode.number)

    def add_content(self, content: bytes) -> None:
        if len(content) > PAGE_BYTES:
            self._add(_outline(len(content), content))
        self._add(hash(content))

    def has(self, parts: list[bytes]) -> bool:
        size = sum(map(len, parts))
        number = self._keys.get(_outline(size, parts[0])) if size > PAGE_BYTES else 0
        if not number:
            return number is not None and hash(b"".join(parts)) in self._keys
        original = self._tree.get(number)
        if not original or original.brought or self._tree.localized(original).size != size:
            return False
        starts = itertools.accumulate(map(len, parts), initial=0)
        pairs = zip(starts, parts, strict=False)
        return all(self._tree.read(original, at, len(part)) == part for at, part in pairs)

    def is_first_time(self, channel: int, path: str, parts: list[bytes]) -> bool:
        """A loop that writes one file over and over is worth one event."""
        if sum(map(len, parts)) > PAGE_BYTES:  # too slow to loop over, and to hash
            return True
        key = hash((channel, path, *parts))
        is_first = key not in self._keys
        self._add(key)
        return is_first

    def _add(self, key: int, number: int = 0) -> None:
        self._keys[key] = number
        if len(self._keys) > REMEMBERED:
            self._keys.popitem(last=False)


def _outline(size: int, head: bytes) -> int:
    return hash((size, head[:PAGE_BYTES]))
