"""The file tree: one session's copy-on-write layer over a shared, read-only image."""

import copy
import dataclasses
import errno
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Set
from typing import NamedTuple, Protocol

from shellgames.memory.inode import Inode, Listed, LiveInode, os_error
from shellgames.memory.inode_records import from_records, to_record
from shellgames.memory.pages import BLOCK_BYTES, PAGE_BYTES, Pages
from shellgames.memory.records import Delta, Record, Snapshot
from shellgames.memory.watcher import Watcher

ROOT_NUMBER = 2
FIRST_LAYER_NUMBER = 1_310_721  # above every number of an image
FILE_BYTES = (1 << 44) - 4096  # the largest file on ext4
INODE_BYTES = 600
STALE_ATIME_S = 86_400
NAME_COST_BYTES = 256  # what a further hard link takes from the quota, so that they are not free


class Readable(Protocol):
    def read(self, start: int = 0, count: int | None = None) -> bytes: ...


class GrowingFiles(Protocol):
    """Files of the image that the machine itself keeps writing: its logs."""

    @property
    def numbers(self) -> Container[int]: ...

    def current(self, tree: "FileTree", inode: Inode) -> Inode:
        """Return a localized inode as it is by now."""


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
        make_up: Callable[[Listed], Readable],
    ) -> None:
        self.image = image
        self.quota = quota
        self._make_up = make_up
        self.used_bytes = 0  # of the quota: what the layer holds in memory
        self.added_blocks = 0  # what its files seem to take of the disk, beyond the image's
        self.spare_blocks = math.inf  # how many the disk has for that
        self.revision = 0  # rises with every change
        self.growing: GrowingFiles | None = None
        self.watcher = Watcher()
        self.damaged: list[str] = []
        self._localize = localize
        self._followers: list[set[int]] = []
        self._layer: dict[int, Inode | None] = {}  # None hides an inode of the image
        self._owned: set[int] = set()  # shared with no fork, so safe to change in place
        self._unsaved: set[int] = set()
        self._obsolete: set[str] = set()  # the records of pages that have gone with their file
        self._pins: Counter[int] = Counter()  # how many streams have each file open
        self._read_at: dict[int, float] = {}  # the access times of shared inodes
        self._next_number = FIRST_LAYER_NUMBER

    @property
    def resident_bytes(self) -> int:
        """About how much memory the layer takes."""
        return self.used_bytes + INODE_BYTES * len(self._layer)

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
        if self.growing and inode.number in self.growing.numbers:
            inode = self.growing.current(self, inode)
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

    def read(self, inode: Inode, start: int = 0, count: int | None = None) -> bytes:
        """Return a file's content or a part of it. Only parts of a huge sparse one are whole."""
        inode = self.localized(inode)
        if inode.listed:
            return self._make_up(inode.listed).read(start, count)
        return bytes(inode.data)[start:] if count is None else inode.data[start : start + count]

    def extents(self, inode: Inode) -> Iterator[tuple[int, bytes]]:
        """Yield a file's content in parts, with their offsets. What is left out is zeros."""
        inode = self.localized(inode)
        if isinstance(inode.data, Pages):
            return inode.data.extents()
        return ((at, self.read(inode, at, PAGE_BYTES)) for at in range(0, inode.size, PAGE_BYTES))

    def same_content(self, one: Inode, other: Inode) -> bool:
        if self.localized(one).size != self.localized(other).size:
            return False
        parts = [(each for each in self.extents(file) if any(each[1])) for file in (one, other)]
        pairs = itertools.zip_longest(*parts, fillvalue=(-1, b""))
        return all(a[0] == b[0] and a[1].rstrip(b"\0") == b[1].rstrip(b"\0") for a, b in pairs)

    def layer(self) -> Iterator[tuple[int, Inode | None]]:
        """Yield every inode that differs from the image's. A deleted one is None."""
        return ((number, _linked(inode)) for number, inode in self._layer.items())

    def changed_among(self, numbers: Set[int]) -> set[int]:
        return self._layer.keys() & numbers if self._layer else set()

    def edit(self, number: int) -> Inode:
        """Return the inode for changing. For its content, use `put`, `splice` or `resize`."""
        if self.growing and number in self.growing.numbers:
            self.localized(self[number])  # a change moves the time from which entries are added
        inode = self[number]
        if number not in self._owned:
            shared = inode
            inode = dataclasses.replace(self.localized(shared))
            self._read_at.pop(number, None)
            if inode.entries is not None:
                inode.entries = inode.entries.copy()
            if isinstance(inode.data, Pages):
                inode.data = inode.data.copy(saved=True)
            if number not in self._layer:
                self._account(number, inode)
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

    def is_open(self, number: int) -> bool:
        return number in self._pins

    def delete(self, number: int) -> None:
        if number in self._pins:
            self.edit(number).links = 0
            return
        self.watcher.before_deletion(number)
        if old := self.get(number):
            self.added_blocks -= _blocks(old)
        if old := self._layer.pop(number, None):
            self.used_bytes -= _cost(old)
            self._forget_pages(old)
        if number in self.image:
            self._layer[number] = None
        self._owned.discard(number)
        self._changed(number)

    def put(self, number: int, content: bytes | Pages | Listed) -> Inode:
        """Replace an inode's content."""
        self.watcher.before_loss(number, 0, FILE_BYTES)
        inode = self.edit(number)
        listed, data = (content, b"") if isinstance(content, Listed) else (None, content)
        if isinstance(data, Pages):
            data = data.copy(saved=False)
        elif len(data) > PAGE_BYTES:
            data = Pages(data)
        after = Inode(number, inode.mode, data=data, listed=listed)
        self._claim(_stored(after) - _stored(inode), _blocks(after) - _blocks(inode))
        self._forget_pages(inode)
        inode.data, inode.listed, inode.allocated, inode.brought = data, listed, 0, False
        return inode

    def splice(self, number: int, offset: int, content: bytes) -> Inode:
        """Write at an offset, in a time that does not grow with the size of the file."""
        inode, end = self._unlisted(number), offset + len(content)
        if end > FILE_BYTES:
            raise os_error(errno.EFBIG)
        data = inode.data
        if offset < len(data):
            self.watcher.before_loss(number, offset, min(end, len(data)))
        if isinstance(data, bytes) and offset <= len(data) and end <= PAGE_BYTES:
            self._replace(inode, b"".join([data[:offset], content, data[end:]]))
            return inode
        pages = self._paged(inode)
        claimed = -(-inode.allocated // BLOCK_BYTES)

        def claim(growth: int, blocks: int) -> None:
            self._claim(growth, max(claimed, pages.blocks + blocks) - max(claimed, pages.blocks))

        pages.write(offset, content, claim)
        return inode

    def resize(self, number: int, size: int) -> Inode:
        """Cut a file, or extend it with a hole."""
        if size > FILE_BYTES:
            raise os_error(errno.EFBIG)
        if not size:
            return self.put(number, b"")
        inode = self._unlisted(number)
        if size < inode.size:
            self.watcher.before_loss(number, size, FILE_BYTES)
        pages = self._paged(inode) if size > inode.size else inode.data
        stored, blocks = _stored(inode), _blocks(inode)
        if isinstance(pages, Pages):
            pages.resize(size)
        else:
            inode.data = pages[:size]
        inode.allocated = min(inode.allocated, size)
        self.used_bytes += _stored(inode) - stored
        self.added_blocks += _blocks(inode) - blocks
        return inode

    def allocate(self, number: int, size: int) -> None:
        """Claim disk space for a file's first `size` bytes."""
        inode = self.edit(number)
        self._claim(0, max(0, -(-size // BLOCK_BYTES) - _blocks(inode)))
        inode.allocated = max(inode.allocated, size)

    def require_room(self, growth: int) -> None:
        if growth > 0 and self.used_bytes + growth > self.quota.bytes:
            raise os_error(errno.ENOSPC)

    def reserve(self, growth: int) -> None:
        self.require_room(growth)
        self.used_bytes += growth

    def follow(self) -> set[int]:
        """Return a set that gets the number of each inode that changes, until `unfollow`."""
        self._followers = [*self._followers, set()]
        return self._followers[-1]

    def unfollow(self, changed: set[int]) -> None:
        self._followers = [each for each in self._followers if each is not changed]

    def fork(self) -> "FileTree":
        twin = copy.copy(self)
        twin._layer, twin._read_at = self._layer.copy(), self._read_at.copy()
        twin._owned, twin._unsaved, twin._obsolete = set(), set(), set()
        twin.watcher, twin._pins, twin._followers = Watcher(), Counter(), []
        self._owned = set()
        return twin

    def discard(self) -> None:
        """Free the files' content now. Timers and cycles keep a closed session for a while."""
        for inode in filter(None, self._layer.values()):
            if inode.is_file:
                inode.data = b""

    def overlay(self, inodes: Mapping[int, Inode]) -> None:
        """Show these in place of the image's. They are shared, and saved only once changed."""
        self._layer = {**inodes, **self._layer}

    def pristine(self) -> "FileTree":
        """Return this host's tree as it was before any visitor."""
        return FileTree(self.image, self.quota, self._localize, self._make_up)

    def take_changes(self) -> Delta:
        if not self._unsaved:
            return {}
        delta: Delta = dict.fromkeys(self._obsolete)
        for number in self._unsaved:
            delta |= self._records(number)
        delta["tree"] = Record.of({"next": self._next_number})
        self._unsaved, self._obsolete = set(), set()
        return delta

    def restore(self, snapshot: Snapshot) -> None:
        """Load what was saved, but for the records that this adds to `damaged`."""
        by_inode: dict[str, Snapshot] = defaultdict(dict)
        for key, record in snapshot.items():
            if key.startswith("inode/"):
                number, _, part = key.removeprefix("inode/").partition("/")
                by_inode[number][part] = record
        for number, records in by_inode.items():
            try:
                inode = from_records(int(number), records, self.image.get(int(number)))
            except Exception:  # whatever it is that the damage trips
                self.damaged += [f"inode/{number}/{part}".removesuffix("/") for part in records]
            else:
                self._layer[int(number)] = inode
                self._account(int(number), inode)
        self._next_number = max(self._next_number, max(self._layer, default=0) + 1)
        try:
            if "tree" in snapshot:
                self._next_number = max(self._next_number, int(snapshot["tree"].value()["next"]))
        except Exception:
            self.damaged.append("tree")

    def _changed(self, number: int) -> None:
        self._unsaved.add(number)
        for changed in self._followers:
            changed.add(number)
        self.revision += 1
        self.watcher.changed()

    def _account(self, number: int, inode: Inode | None) -> None:
        """Count an inode that enters the layer."""
        self.used_bytes += _cost(inode) if inode else 0
        self.added_blocks += _blocks(inode) - _blocks(self.image.get(number))

    def _claim(self, growth: int, blocks: int) -> None:
        if blocks > 0 and self.added_blocks + blocks > self.spare_blocks:
            raise os_error(errno.ENOSPC)
        self.reserve(growth)
        self.added_blocks += blocks

    def _unlisted(self, number: int) -> Inode:
        inode = self.edit(number)
        if inode.listed:
            self.require_room(inode.size)
            self.put(number, self.read(inode))
        return inode

    def _paged(self, inode: Inode) -> Pages:
        pages = inode.data
        if isinstance(pages, bytes):
            self._replace(inode, pages := Pages(pages))
        return pages

    def _replace(self, inode: Inode, data: bytes | Pages) -> None:
        after = Inode(inode.number, inode.mode, data=data, allocated=inode.allocated)
        self._claim(_stored(after) - _stored(inode), _blocks(after) - _blocks(inode))
        inode.data = data

    def _forget_pages(self, inode: Inode) -> None:
        if isinstance(inode.data, Pages):
            self._obsolete.update(f"inode/{inode.number}/{n}" for n in inode.data.record_names())

    def _records(self, number: int) -> Delta:
        key, inode, base = f"inode/{number}", self.get(number), self.image.get(number)
        if inode is None or not inode.links:
            delta: Delta = {key: Record.of(None) if base else None}
            if inode and isinstance(inode.data, Pages):  # it is open, and may get a name again
                delta |= {f"{key}/{name}": None for name in inode.data.record_names()}
                inode.data = inode.data.copy(saved=False)
            return delta
        parts = inode.data.take_changes() if isinstance(inode.data, Pages) else {}
        return {key: to_record(inode, base), **{f"{key}/{n}": part for n, part in parts.items()}}


def _linked(inode: Inode | None) -> Inode | None:
    """A file that is open but has no name left is neither saved nor synced."""
    return inode if inode and inode.links else None


def _cost(inode: Inode) -> int:
    further_names = 0 if inode.is_directory else max(0, inode.links - 1)
    return _stored(inode) + further_names * NAME_COST_BYTES


def _stored(inode: Inode) -> int:
    return inode.data.stored if isinstance(inode.data, Pages) else len(inode.data)


def _blocks(inode: Inode | None) -> int:
    return inode.blocks // (BLOCK_BYTES // 512) if inode and inode.is_file else 0
