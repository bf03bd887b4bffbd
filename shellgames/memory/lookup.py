"""Reading the file tree by path, as one user, from one working directory."""

import errno
import os
import stat
from collections.abc import Callable
from typing import NamedTuple

from shellgames.memory.inode import Credentials, Inode, LiveInode, os_error
from shellgames.memory.tree import ROOT_NUMBER, FileTree
from shellgames.posix.text import decode, encode

NAME_BYTES = 255
PATH_BYTES = 4096
SYMLINK_HOPS = 40
WHOLE_BYTES = 32 << 20
_KIND_AND_SEARCH, _OPEN_DIRECTORY = 0o170111, 0o040111  # most let everybody search them


class Place(NamedTuple):
    """Where a path leads: a name in a directory, and what is there now."""

    directory: Inode
    name: str
    inode: Inode | None


class Lookup:
    """Every method fails with the `OSError` that Linux would give."""

    def __init__(
        self,
        tree: FileTree,
        credentials: Credentials,
        mount: Callable[[str], LiveInode] | None = None,
    ) -> None:
        self.tree = tree
        self.credentials = credentials
        self.mount = mount  # without it, /proc and /sys are empty
        self._cwd = tree[ROOT_NUMBER]

    @property
    def cwd(self) -> str:
        """The working directory's physical path."""
        return self.path_of(self.current(self._cwd))

    def change_directory(self, path: str) -> None:
        self._cwd = self._directory(path, os.X_OK)

    def stat(self, path: str, *, follow: bool = True) -> Inode:
        return self.tree.localized(self.find(path, follow=follow))

    def lstat(self, path: str) -> Inode:
        return self.stat(path, follow=False)

    def probe(self, path: str, *, follow: bool = True) -> Inode | None:
        """Like `stat`, with None for any failure."""
        try:
            return self.stat(path, follow=follow)
        except OSError:
            return None

    def is_directory(self, path: str) -> bool:
        inode = self.probe(path)
        return inode is not None and inode.is_directory

    def access(self, path: str, access: int) -> bool:
        inode = self.probe(path)
        if inode is None or (access & os.W_OK and "i" in inode.flags):
            return False
        return inode.permits(self.credentials, access)

    def read_link(self, path: str) -> str:
        inode = self.find(path, follow=False)
        if not inode.is_symlink:
            raise os_error(errno.EINVAL, path)
        return inode.target

    def real_path(self, path: str) -> str:
        """Resolve every link. Only the last component may be missing."""
        return self.path_at(self.locate(path, follow=True))

    def list(self, path: str) -> list[str]:
        """Return a directory's names, without `.` and `..`, in no particular order."""
        directory = self._directory(path, os.R_OK)
        if isinstance(directory, LiveInode) and directory.children:
            return [*directory.children()]
        return [*(directory.entries or ())]

    def scan(self, path: str) -> dict[str, Inode]:
        """Return `lstat` of everything in a directory, much faster than by one path each."""
        directory = self._directory(path, os.R_OK | os.X_OK)
        if isinstance(directory, LiveInode) and directory.children:
            return {**directory.children()}
        tree = self.tree
        return {
            name: tree.localized(self._covered(tree[number], directory, name))
            for name, number in (directory.entries or {}).items()
        }

    def read(self, path: str, limit: int | None = None) -> bytes:
        """Return a file, or its start. One that is too large to read in one step gives EFBIG.

        Programs use `Process.open`, which reads in parts, and also knows devices and pipes.
        """
        inode = self.find(path)
        self.require(inode, os.R_OK, path)
        if inode.is_directory:
            raise os_error(errno.EISDIR, path)
        if limit is None and inode.size > WHOLE_BYTES:
            raise os_error(errno.EFBIG, path)
        return self.content(inode, limit)

    def content(self, inode: Inode, limit: int | None = None) -> bytes:
        if isinstance(inode, LiveInode) and inode.render:
            return inode.render()[:limit]
        return self.tree.read(inode, 0, limit)

    def current(self, inode: Inode) -> Inode:
        """Return today's version of an inode that was looked up earlier."""
        if isinstance(inode, LiveInode):
            return inode
        return self.tree.get(inode.number) or inode

    def require(self, inode: Inode, access: int, path: str) -> None:
        if not inode.permits(self.credentials, access):
            raise os_error(errno.EACCES, path)

    def find(self, path: str, *, follow: bool = True) -> Inode:
        inode = self.locate(path, follow=follow or path.endswith("/")).inode
        if inode is None:
            raise os_error(errno.ENOENT, path)
        if path.endswith("/") and not inode.is_directory:
            raise os_error(errno.ENOTDIR, path)
        return inode

    def locate(self, path: str, *, follow: bool, creating: bool = False) -> Place:
        """Walk a path. Its last component need not exist, and may be a file to be created."""
        pending = _components(path)
        directory = self.tree[ROOT_NUMBER] if path[0] == "/" else self.current(self._cwd)
        hops, slashed = 0, creating and path.endswith("/")
        while pending:
            name = pending.pop()
            if directory.mode & _KIND_AND_SEARCH != _OPEN_DIRECTORY:
                if not directory.is_directory:
                    raise os_error(errno.ENOTDIR, path)
                self.require(directory, os.X_OK, path)
            if slashed and creating and not pending:
                raise os_error(errno.EISDIR, path)
            inode = self._child(directory, name, path)
            if inode and stat.S_ISLNK(inode.mode) and (pending or follow):
                hops += 1
                if hops > SYMLINK_HOPS:
                    raise os_error(errno.ELOOP, path)
                slashed = slashed or (not pending and inode.target.endswith("/"))
                pending += _components(inode.target)
                if inode.target.startswith("/"):
                    directory = self.tree[ROOT_NUMBER]
            elif not pending:
                if slashed and inode and not inode.is_directory:
                    raise os_error(errno.ENOTDIR, path)
                return Place(directory, name, inode)
            elif inode is None:
                raise os_error(errno.ENOENT, path)
            else:
                directory = inode
        return Place(directory, ".", directory)

    def path_at(self, place: Place) -> str:
        if place.inode and place.name in (".", ".."):
            return self.path_of(place.inode)
        return f"{self.path_of(place.directory).rstrip('/')}/{place.name}"

    def path_of(self, directory: Inode) -> str:
        names = []
        while directory.number != ROOT_NUMBER or isinstance(directory, LiveInode):
            names.append(directory.name)
            directory = self._parent(directory)
        return "/" + "/".join(reversed(names))

    def _parent(self, directory: Inode) -> Inode:
        if isinstance(directory, LiveInode) and directory.above:
            return self.current(directory.above)
        return self.tree.get(directory.parent) or self.tree[ROOT_NUMBER]

    def _child(self, directory: Inode, name: str, path: str) -> Inode | None:
        if name == ".":
            return directory
        if name == "..":
            return self._parent(directory)
        if isinstance(directory, LiveInode):
            live = directory.children().get(name) if directory.children else None
            if live:
                live.above, live.name = directory, name
            return live
        number = directory.entries.get(name) if directory.entries else None
        if number is None:
            if len(encode(name)) > NAME_BYTES:
                raise os_error(errno.ENAMETOOLONG, path)
            return None
        inode = self.tree.get(number)
        return self._covered(inode, directory, name) if inode and inode.mount else inode

    def _covered(self, inode: Inode, directory: Inode, name: str) -> Inode:
        if not inode.mount or not self.mount:
            return inode
        root = self.mount(inode.mount)
        root.above, root.name = directory, name
        return root

    def _directory(self, path: str, access: int) -> Inode:
        inode = self.find(path)
        if not inode.is_directory:
            raise os_error(errno.ENOTDIR, path)
        self.require(inode, access, path)
        return inode


def _components(path: str) -> list[str]:
    """Split a path into a stack: its first component is on top."""
    if not path:
        raise os_error(errno.ENOENT, path)
    # A name that was joined from the halves of one character must equal the whole character.
    raw = path if path.isascii() else encode(path)
    if len(raw) >= PATH_BYTES:
        raise os_error(errno.ENAMETOOLONG, path)
    names = (raw if isinstance(raw, str) else decode(raw)).split("/")
    return [*filter(None, reversed(names))]
