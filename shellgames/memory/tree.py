"""The file tree: one session's copy-on-write layer over a shared, read-only image."""

import copy
import dataclasses
import errno
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from shellgames.memory.inode import Inode, Listed, LiveInode, os_error
from shellgames.memory.periodic import Periodic, repeat, repeated_block
from shellgames.memory.records import Delta, Record, Snapshot

ROOT_NUMBER = 2
FIRST_LAYER_NUMBER = 1_310_721  # above every number of an image
JOURNAL_PATHS = 1000
STALE_ATIME_S = 86_400
NAME_COST_BYTES = 256  # what a further hard link takes from the quota, so that they are not free
_PLAIN_FIELDS = (
    *("mode", "uid", "gid", "links", "mtime", "atime", "ctime", "birth"),
    *("parent", "name", "device", "flags", "mount", "zeros", "allocated"),
)


class Quota(NamedTuple):
    bytes: int = 256 << 20
    inodes: int = 50_000


class FileTree:
    """Inodes by number. It knows nothing of paths or permissions: see `Files`.

    `localize` turns an inode of the image into this host's own (its file times, say), and
    `make_up` gives the content of a listed file.
    """

    def __init__(
        self,
        image: Mapping[int, Inode],
        quota: Quota,
        localize: Callable[[Inode], Inode],
        make_up: Callable[[Listed], Periodic],
    ) -> None:
        self.image = image
        self.quota = quota
        self._make_up = make_up
        self.used_bytes = 0
        self.revision = 0  # rises with every change
        self.journal: dict[str, str] = {}  # path: what last happened to it, for the event log
        self.before_removal: Callable[[str, Inode], None] | None = None
        self._localize = localize
        self._layer: dict[int, Inode | None] = {}  # None hides an inode of the image
        self._owned: set[int] = set()  # shared with no fork, so safe to change in place
        self._unsaved: set[int] = set()
        self._pins: Counter[int] = Counter()  # how many streams have each file open
        self._read_at: dict[int, float] = {}  # the access times of shared inodes
        self._next_number = FIRST_LAYER_NUMBER

    def get(self, number: int) -> Inode | None:
        layer = self._layer
        return layer[number] if number in layer else self.image.get(number)

    def __getitem__(self, number: int) -> Inode:
        inode = self.get(number)
        if inode is None:
            raise os_error(errno.ENOENT)
        return inode

    def localized(self, inode: Inode) -> Inode:
        if self.image.get(inode.number) is inode:
            inode = self._localize(inode)
        if inode.number in self._read_at and not isinstance(inode, LiveInode):
            return dataclasses.replace(inode, atime=self._read_at[inode.number])
        return inode

    def note_read(self, inode: Inode, now: float) -> None:
        """Move the access time as `relatime,lazytime` does: it is saved with the next change."""
        seen = self.localized(inode)
        if seen.atime <= max(seen.mtime, seen.ctime, now - STALE_ATIME_S):
            if inode.number in self._owned:
                inode.atime = now
            else:
                self._read_at[inode.number] = now

    def synthesize(self, inode: Inode, start: int = 0, count: int | None = None) -> bytes:
        """Return a listed file's content, or a part of it."""
        assert inode.listed is not None
        return self._make_up(inode.listed).read(start, count)

    def layer(self) -> Iterator[tuple[int, Inode | None]]:
        """Yield every inode that differs from the image's. A deleted one is None."""
        return ((number, _linked(inode)) for number, inode in self._layer.items())

    def edit(self, number: int) -> Inode:
        """Return the inode for changing. Change its content with `put` or `splice` only."""
        inode = self[number]
        if number not in self._owned:
            shared = inode
            inode = dataclasses.replace(self.localized(shared))
            self._read_at.pop(number, None)
            if inode.entries is not None:
                inode.entries = inode.entries.copy()
            inode.data = bytes(inode.data)
            if number not in self._layer:
                self.used_bytes += _cost(inode)
            self._layer[number] = inode
            self._owned.add(number)
        self._changed(number)
        return inode

    def create(self, mode: int, uid: int, gid: int, now: float) -> Inode:
        if len(self._layer) >= self.quota.inodes:
            raise os_error(errno.ENOSPC)
        number = self._next_number
        self._next_number += 1
        inode = self._layer[number] = Inode(number, mode, uid, gid, 1, now, now, now, now)
        self._owned.add(number)
        self._changed(number)
        return inode

    def pin(self, number: int) -> None:
        """Keep a file usable until `unpin`, even if its last name goes."""
        self._pins[number] += 1

    def unpin(self, number: int) -> None:
        self._pins[number] -= 1
        if not self._pins[number]:
            del self._pins[number]
            if (inode := self._layer.get(number)) and not inode.links:
                self.delete(number)

    def delete(self, number: int) -> None:
        if number in self._pins:
            self.edit(number).links = 0
            return
        if old := self._layer.pop(number, None):
            self.used_bytes -= _cost(old)
        if number in self.image:
            self._layer[number] = None
        self._owned.discard(number)
        self._changed(number)

    def put(self, number: int, content: bytes) -> Inode:
        """Replace an inode's content."""
        inode = self.edit(number)
        self.reserve(len(content) - len(inode.data))
        inode.data, inode.listed, inode.zeros, inode.allocated = content, None, 0, 0
        return inode

    def splice(self, number: int, offset: int, content: bytes) -> Inode:
        """Write at an offset, in a time that does not grow with the size of the file."""
        inode = self.edit(number)
        if inode.listed:
            self.put(number, self.synthesize(inode))
        self.reserve(max(0, offset + len(content) - len(inode.data)))
        if not isinstance(inode.data, bytearray):
            inode.data = bytearray(inode.data)
        size = inode.size
        inode.data.extend(bytes(max(0, offset - len(inode.data))))
        inode.data[offset : offset + len(content)] = content
        inode.zeros = max(0, size - len(inode.data))
        return inode

    def require_room(self, growth: int) -> None:
        if growth > 0 and self.used_bytes + growth > self.quota.bytes:
            raise os_error(errno.ENOSPC)

    def reserve(self, growth: int) -> None:
        self.require_room(growth)
        self.used_bytes += growth

    def note(self, path: str, change: str) -> None:
        if len(self.journal) < JOURNAL_PATHS or path in self.journal:
            self.journal[path] = change

    def fork(self) -> "FileTree":
        twin = copy.copy(self)
        twin._layer, twin._read_at = self._layer.copy(), self._read_at.copy()
        twin._owned, twin._unsaved, twin.journal = set(), set(), {}
        twin.before_removal, twin._pins = None, Counter()
        self._owned = set()
        return twin

    def pristine(self) -> "FileTree":
        """Return this host's tree as it was before any visitor."""
        return FileTree(self.image, self.quota, self._localize, self._make_up)

    def take_changes(self) -> Delta:
        if not self._unsaved:
            return {}
        delta: Delta = {f"inode/{number}": self._record(number) for number in self._unsaved}
        delta["tree"] = Record.of({"next": self._next_number})
        self._unsaved = set()
        return delta

    def restore(self, snapshot: Snapshot) -> None:
        for key, record in snapshot.items():
            kind, _, number = key.partition("/")
            if kind == "inode":
                inode = self._layer[int(number)] = self._inode(int(number), record)
                self.used_bytes += _cost(inode) if inode else 0
            elif kind == "tree":
                self._next_number = record.value()["next"]

    def _changed(self, number: int) -> None:
        self._unsaved.add(number)
        self.revision += 1

    def _record(self, number: int) -> Record | None:
        inode = _linked(self.get(number))
        if inode is None:
            return Record.of(None) if number in self.image else None
        fields: dict[str, Any] = {
            name: value for name in _PLAIN_FIELDS if (value := getattr(inode, name))
        }
        if inode.listed:
            fields["listed"] = inode.listed
        if inode.entries is not None:
            base = self._image_entries(number)
            fields["entries"] = dict.fromkeys(base.keys() - inode.entries.keys(), 0) | {
                name: child for name, child in inode.entries.items() if base.get(name) != child
            }
        if block := repeated_block(inode.data):  # carrying it all would hold up other sessions
            return Record.of(fields | {"repeated_to": len(inode.data)}, block)
        return Record.of(fields, bytes(inode.data))

    def _inode(self, number: int, record: Record) -> Inode | None:
        fields = record.value()
        if fields is None:
            return None
        if "listed" in fields:
            fields["listed"] = Listed(*fields["listed"])
        if "entries" in fields:
            merged = self._image_entries(number) | fields["entries"]
            fields["entries"] = {name: child for name, child in merged.items() if child}
        size = fields.pop("repeated_to", 0)
        return Inode(
            number, data=repeat(record.content, size) if size else record.content, **fields
        )

    def _image_entries(self, number: int) -> dict[str, int]:
        base = self.image.get(number)
        return (base.entries if base else None) or {}


def _linked(inode: Inode | None) -> Inode | None:
    """A file that is open but has no name left is neither saved nor synced."""
    return inode if inode and inode.links else None


def _cost(inode: Inode) -> int:
    further_names = 0 if inode.is_directory else max(0, inode.links - 1)
    return len(inode.data) + further_names * NAME_COST_BYTES
