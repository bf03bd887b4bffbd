"""Reading a directory or a tar file as a tree of names.

An archive may be hostile. Its names are only ever keys of a dictionary, and its content goes into
numbered files, so nothing in it decides where a byte is written.
"""

import contextlib
import itertools
import lzma
import os
import posixpath
import shutil
import stat
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, Self, TypeAlias

import zstandard

from shellgames.errors import OperatorError
from shellgames.images.pack import Entry
from shellgames.images.trees import real_path

MOST_FILES = 300_000
UNPACKED_BYTES = 16 << 30  # a container's layers count twice: as files, and unpacked
HEADER_BYTES = 1 << 16
PATH_DEPTH = 64
WHITEOUT = ".wh."
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_EXTENDED_HEADERS = b"xXgLK"
_DAMAGE = (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError, ValueError)


class Refused(OperatorError):
    """Its argument says what is wrong with the source."""

    def __str__(self) -> str:
        return f"nothing was imported, since {self.args[0]}"


class Node(NamedTuple):
    entry: Entry
    content: Path | None = None  # of a regular file; its hard links have the same

    def open(self) -> IO[bytes]:
        assert self.content is not None
        return open(os.open(self.content, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


Tree: TypeAlias = dict[str, Node]


def directory_node(path: str, permissions: int = 0o755) -> Node:
    return Node(Entry(path, stat.S_IFDIR | permissions))


def parents_of(path: str) -> Iterator[str]:
    while (path := posixpath.dirname(path)) != "/":
        yield path


def resolved(tree: Tree, path: str) -> Node | None:
    return tree.get(real_path(lambda each: tree[each].entry if each in tree else None, path))


class _Header(tarfile.TarInfo):
    """tarfile takes a damaged header for the end, and reads an extended one of any size."""

    @classmethod
    def frombuf(cls, buf: Any, encoding: str, errors: str) -> Self:
        try:
            header = super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError:
            if any(buf):
                raise EOFError from None
            raise
        if header.type in _EXTENDED_HEADERS and header.size > HEADER_BYTES:
            raise Refused("an archive has an overlong header")
        return header


class Reader:
    """Its limits hold for all that it reads together."""

    def __init__(self, spool: Path) -> None:
        self._spool = spool
        self._numbers = itertools.count()
        self._bytes = 0
        self.unreadable: list[str] = []

    def directory(self, top: Path, is_unwanted: Callable[[str], object]) -> Tree:
        """Whoever owns `top` stands for root, since a copy belongs to the user who made it."""
        tree, pending, owner = Tree(), ["/"], top.stat()
        contents: dict[tuple[int, int], Path] = {}
        while pending:
            directory = pending.pop()
            try:
                found = [(each, each.stat(follow_symlinks=False)) for each in _list(top, directory)]
            except OSError:
                self.unreadable.append(directory)
                continue
            for each, status in found:
                path = _checked(posixpath.join(directory, each.name))
                uid = status.st_uid * (status.st_uid != owner.st_uid)
                gid = status.st_gid * (status.st_gid != owner.st_gid)
                target = os.readlink(each) if each.is_symlink() else ""
                size = status.st_size * stat.S_ISREG(status.st_mode)
                entry = Entry(path, status.st_mode, uid, gid, size, int(status.st_mtime), target)
                self._count(0)
                content = contents.setdefault((status.st_dev, status.st_ino), Path(each))
                tree[path] = Node(entry, content if entry.is_file else None)
                if entry.is_directory and not is_unwanted(path):
                    pending.append(path)
        return tree

    def archive(self, file: IO[bytes], below: Tree | None = None) -> Tree:
        """Read a tar file, compressed or not. Hard links may lead into the layers `below`."""
        tree = Tree()
        try:
            with _unpacked(file) as archive:
                for member in archive if below is None else _members_of_layer(archive):
                    path, number = _checked(member.name), self._count(member.size)
                    if member.islnk():
                        first = _checked(member.linkname)
                        node = tree.get(first) or (below or {}).get(first)
                        if node is None or node.entry.is_directory:
                            raise Refused(f"the hard link {path!a} leads to no file of the archive")
                        tree[path] = node._replace(entry=node.entry._replace(path=path))
                    elif path != "/":
                        tree[path] = self._node(archive, member, path, self._spool / str(number))
        except (*_DAMAGE, RecursionError, OverflowError):
            raise Refused("the source is no whole tar file, image or directory") from None
        for path in [*tree]:
            if any(each in tree and not tree[each].entry.is_directory for each in parents_of(path)):
                if not posixpath.basename(path).startswith(WHITEOUT):
                    raise Refused(f"{path!a} lies below a link or a file")
                del tree[path]  # umoci also removes each file of a directory that it replaces
        return tree

    def _node(self, archive: tarfile.TarFile, member: tarfile.TarInfo, path: str, to: Path) -> Node:
        kinds = {
            stat.S_IFREG: member.isfile(),
            stat.S_IFDIR: member.isdir(),
            stat.S_IFLNK: member.issym(),
        }
        kind = next((kind for kind, is_it in kinds.items() if is_it), stat.S_IFIFO)
        uid, gid = (number * (0 <= number < 1 << 31) for number in (member.uid, member.gid))
        mtime, target = min(max(0, int(member.mtime)), 1 << 32), member.linkname * member.issym()
        entry = Entry(path, kind | member.mode & 0o7777, uid, gid, 0, mtime, target)
        if not (content := archive.extractfile(member) if member.isfile() else None):
            return Node(entry)
        with to.open("xb") as copy:
            shutil.copyfileobj(content, copy)
        return Node(entry._replace(size=member.size), to)

    def _count(self, size: int) -> int:
        self._bytes += abs(size)
        number = next(self._numbers)
        if number >= MOST_FILES or self._bytes > UNPACKED_BYTES:
            raise Refused(f"it holds over {MOST_FILES:,} files or {UNPACKED_BYTES >> 30} GiB")
        return number


def _members_of_layer(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """umoci leaves out the padding after a layer's last file, and container engines allow it."""
    with contextlib.suppress(tarfile.ReadError):
        yield from archive


def _list(top: Path, directory: str) -> list[os.DirEntry[str]]:
    with os.scandir(top / directory[1:]) as listing:
        return [*listing]


@contextlib.contextmanager
def _unpacked(file: IO[bytes]) -> Iterator[tarfile.TarFile]:
    is_zstandard = file.read(len(_ZSTANDARD)) == _ZSTANDARD
    file.seek(0)
    if is_zstandard:
        file = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
    with tarfile.open(fileobj=file, mode="r|*", tarinfo=_Header, bufsize=1 << 14) as archive:
        yield archive


def _checked(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise Refused(f"{name[:200]!a} leads out of the tree")
    if len(parts) > PATH_DEPTH or "\0" in name or any(len(os.fsencode(p)) > 255 for p in parts):
        raise Refused(f"{name[:200]!a} is no possible path")
    return "/" + "/".join(parts)
