"""Describing a live file system with plain values, and turning those into inodes on demand."""

import functools
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from shellgames.memory.inode import ROOT, Credentials, LiveInode
from shellgames.posix.text import decode, encode

Content: TypeAlias = str | Callable[[], str]
Entries: TypeAlias = Mapping[str, "Node"]


class Text(NamedTuple):
    content: Content
    mode: int = 0o444
    store: Callable[[str], None] | None = None


class Link(NamedTuple):
    target: str
    mode: int = 0o777
    size: int = 0


class Device(NamedTuple):
    device: int
    mode: int  # with its type
    owner: Credentials = ROOT


class Directory(NamedTuple):
    entries: Callable[[], Entries]
    mode: int = 0o555
    owner: Credentials | None = None  # of all that it holds, too
    made: float | None = None


# Bare content is a read-only file, and bare entries are a directory.
Node: TypeAlias = Content | Text | Link | Device | Directory | Entries


def lines(rows: Iterable[str]) -> str:
    return "".join(f"{row}\n" for row in rows)


def nested(by_path: Mapping[str, Node], separator: str) -> Entries:
    """Turn {"a/b": node} into {"a": {"b": node}}."""
    entries: dict[str, Node] = {}
    below: dict[str, dict[str, Node]] = {}
    for path, node in by_path.items():
        name, _, rest = path.partition(separator)
        if rest:
            below.setdefault(name, {})[rest] = node
        else:
            entries[name] = node
    return entries | {name: nested(paths, separator) for name, paths in below.items()}


def inode_of(node: Node, path: str, made: float, owner: Credentials = ROOT) -> LiveInode:
    if isinstance(node, Mapping):
        node = Directory(functools.partial(dict, node))
    if isinstance(node, Directory | Device):
        owner = node.owner or owner
    if isinstance(node, Directory):
        made = node.made or made
    number = zlib.crc32(encode(path)) | 1 << 31
    inode = LiveInode(number, 0, owner.uid, owner.gid, 1, made, made, made)
    match node:
        case Directory(entries, mode):
            inode.mode, inode.links = stat.S_IFDIR | mode, 2
            inode.children = lambda: _Children(entries(), path, made, owner)
        case Link(target, mode, size):
            inode.stated_size = size
            inode.mode, inode.data = stat.S_IFLNK | mode, encode(target)
        case Device(device, mode):
            inode.mode, inode.device = mode, device
        case _:
            content, mode, store = node if isinstance(node, Text) else Text(node)
            inode.mode = stat.S_IFREG | mode
            inode.render = lambda: encode(content if isinstance(content, str) else content())
            inode.store = (lambda data: store(decode(data))) if store else None
    return inode


class _Children(Mapping[str, LiveInode]):
    """Makes only the inodes that are asked for: most lookups want one name.

    A name such as `pipe:[7]` is not listed. It is there so that a link to it can be followed.
    """

    def __init__(self, entries: Entries, path: str, made: float, owner: Credentials) -> None:
        self._entries, self._path, self._made, self._owner = entries, path, made, owner

    def __getitem__(self, name: str) -> LiveInode:
        return inode_of(self._entries[name], f"{self._path}/{name}", self._made, self._owner)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._entries if not name.endswith("]"))

    def __len__(self) -> int:
        return sum(1 for _ in self)
