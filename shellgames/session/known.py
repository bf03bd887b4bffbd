"""Content that needs no capture: the decoy's own, and what a channel has just brought already.

A copy of one of the decoy's files can only be made by reading it, whether with `cat` or through an
archive. So it is enough to remember the files that the session has read.
"""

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

    def has(self, content: bytes) -> bool:
        number = self._keys.get(_outline(len(content), content)) if len(content) > PAGE_BYTES else 0
        if not number:
            return number is not None and hash(content) in self._keys
        original = self._tree.get(number)
        return bool(original and not original.brought and self._tree.read(original) == content)

    def is_first_time(self, channel: int, path: str, content: bytes) -> bool:
        """A loop that writes one file over and over is worth one event."""
        if len(content) > PAGE_BYTES:  # too slow to loop over, and to hash
            return True
        key = hash((channel, path, content))
        is_first = key not in self._keys
        self._add(key)
        return is_first

    def _add(self, key: int, number: int = 0) -> None:
        self._keys[key] = number
        if len(self._keys) > REMEMBERED:
            self._keys.popitem(last=False)


def _outline(size: int, head: bytes) -> int:
    return hash((size, head[:PAGE_BYTES]))
