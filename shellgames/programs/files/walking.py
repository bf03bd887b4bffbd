"""A walk over a directory tree, in the manner of `fts`."""

import zlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from shellgames.memory.files import Files
from shellgames.memory.inode import Inode, LiveInode
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.files.common import base_name, join
from shellgames.programs.formats import identity

UNKNOWN = Inode(0, 0)


class Step(Enum):
    FILE = auto()  # anything but a directory
    ENTER = auto()
    LEAVE = auto()
    UNREADABLE = auto()  # comes instead of LEAVE
    MISSING = auto()  # not even `stat` works
    LOOP = auto()  # a directory that the walk is already inside


@dataclass(slots=True)
class Entry:
    path: str
    name: str
    depth: int
    inode: Inode = UNKNOWN
    step: Step = Step.MISSING
    reason: str = ""  # the error's text, or for a loop the path where it began
    pruned: bool = False  # set on ENTER to skip what is inside, and the LEAVE


def directory_order(files: Files, path: str) -> dict[str, Inode | None]:
    """Return entries in a believable `readdir` order, since a sorted one would give us away.

    What the visitor made comes newest first, as on tmpfs, and the rest by a hash, as on ext4.
    """
    try:
        entries = files.scan(path)
    except PermissionError:  # it may be readable without being searchable
        return dict.fromkeys(reversed(files.list(path)))
    if isinstance(files.find(path), LiveInode):
        return {**entries}
    image, order = files.tree.image, [*reversed(entries)]
    order.sort(key=lambda name: zlib.crc32(encode(name)) if entries[name].number in image else -1)
    return {name: entries[name] for name in order}


async def walk(
    call: Call, root: str, follow: str = "P", *, by_name: bool = False
) -> AsyncIterator[Entry]:
    """Yield `root` and all below it. Follow links never (P), at the root (H) or always (L)."""
    files = call.files
    stack: list[tuple[Entry, Iterator[tuple[str, Inode | None]]]] = []
    inside: dict[tuple[int, int], str] = {}
    entry = _examine(files, Entry(root, base_name(root), 0), None, follow != "P")
    while True:
        if entry.step is Step.ENTER and identity(entry.inode) in inside:
            entry.step, entry.reason = Step.LOOP, inside[identity(entry.inode)]
        yield entry
        if entry.step is Step.ENTER and not entry.pruned:
            try:
                found = directory_order(files, entry.path).items()
                stack.append((entry, iter(sorted(found) if by_name else found)))
                inside[identity(entry.inode)] = entry.path
            except OSError as error:
                entry.step, entry.reason = Step.UNREADABLE, str(error.strerror)
                yield entry
        await call.checkpoint()
        if not stack:
            return
        parent, children = stack[-1]
        if child := next(children, None):
            entry = Entry(join(parent.path, child[0]), child[0], parent.depth + 1)
            _examine(files, entry, child[1], follow == "L")
        else:
            entry = stack.pop()[0]
            entry.step = Step.LEAVE
            del inside[identity(entry.inode)]


def _examine(files: Files, entry: Entry, inode: Inode | None, follow: bool) -> Entry:
    try:
        inode = inode or files.lstat(entry.path)
        if follow and inode.is_symlink:
            try:
                inode = files.stat(entry.path)
            except (FileNotFoundError, NotADirectoryError):
                inode = files.lstat(entry.path)
    except OSError as error:
        entry.reason = str(error.strerror)
    else:
        entry.inode, entry.step = inode, Step.ENTER if inode.is_directory else Step.FILE
    return entry
