"""Changing the file tree by path, with Linux's permission checks and errors."""

import copy
import errno
import itertools
import os
import stat
import time
from collections.abc import Mapping
from types import MappingProxyType

from shellgames.memory.inode import ROOT, Credentials, Inode, Listed, LiveInode, os_error
from shellgames.memory.lookup import PATH_BYTES, Lookup, Place
from shellgames.memory.tree import NAME_COST_BYTES, ROOT_NUMBER
from shellgames.memory.watcher import Author, Provenance
from shellgames.posix.text import encode

TICK_S = 0.01  # the kernel stamps files with a coarse clock
WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
NOTED_ENTRIES = 100  # of a directory that is moved, since they appear under new paths too
APPEND_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_APPEND


class Files(Lookup):
    """One process's view of the file tree: the system calls that take a path."""

    umask = 0o022
    author: Author | None = None  # without one, changes are the machine's own, and are not logged
    provenance = Provenance.WRITTEN
    resource_limits: Mapping[str, str] = MappingProxyType({})  # those that `ulimit` has set
    _tick: float | None = None

    def start_ticking(self) -> None:
        """Give one time to what a program does at once: `touch a b; ls -t` is a tie on Linux."""
        self._tick = 0.0

    def _now(self) -> float:
        now = time.time()
        if self._tick is None:
            return now
        if not 0 <= now - self._tick < TICK_S:
            self._tick = now
        return self._tick

    def acting_as(self, credentials: Credentials = ROOT) -> "Files":
        """Return a copy with other rights, as a set-uid program has."""
        twin = copy.copy(self)
        twin.credentials = credentials
        return twin

    def generated(self) -> "Files":
        """Return a copy for content that is not the visitor's, such as /etc/shadow's."""
        twin = copy.copy(self)
        twin.provenance = Provenance.GENERATED
        return twin

    def open(self, path: str, flags: int, mode: int = 0o666) -> Inode:
        """Check, create and truncate as `os.open` does, and return the inode."""
        writing = flags & os.O_ACCMODE != os.O_RDONLY
        if flags & os.O_CREAT:
            place = self.locate(path, follow=not flags & os.O_EXCL, creating=True)
            if place.inode is None:
                inode = self._create(place, stat.S_IFREG | mode & ~self.umask, path)
                return self._opened(inode, self.path_at(place))
            if flags & os.O_EXCL:
                raise os_error(errno.EEXIST, path)
        inode = self.find(path)
        if writing and inode.is_directory:
            raise os_error(errno.EISDIR, path)
        if writing and ("i" in inode.flags or ("a" in inode.flags and not flags & os.O_APPEND)):
            raise os_error(errno.EPERM, path)
        reading = flags & os.O_ACCMODE != os.O_WRONLY
        self.require(inode, os.R_OK * reading | os.W_OK * writing, path)
        if writing and inode.is_file and not isinstance(inode, LiveInode):
            real = self.real_path(path)
            is_appending = flags & (os.O_APPEND | os.O_TRUNC) == os.O_APPEND
            self._note(real, "appended" if is_appending else "written")
            return self._opened(self.resize(inode, 0) if flags & os.O_TRUNC else inode, real)
        return inode

    def write(self, path: str, content: bytes, *, append: bool = False, mode: int = 0o666) -> None:
        """Write a whole file, or add to it. Programs that stream use `Process.open`."""
        flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if append else os.O_TRUNC)
        inode = self.open(path, flags, mode)
        if inode.is_file:
            self.write_at(inode, self.tree.localized(inode).size, content)

    def write_at(self, inode: Inode, offset: int, content: bytes) -> None:
        """Write to an inode that `open` returned. Writes to a deleted file are dropped."""
        if isinstance(inode, LiveInode):
            if inode.store is None:
                raise os_error(errno.EIO)
            inode.store(content)
        elif content and (current := self.tree.get(inode.number)):
            author, watcher, appended = self._bringer, self.tree.watcher, offset == current.size
            try:
                changed = self._modified(self.tree.splice(inode.number, offset, content))
            except OSError as error:
                if author and error.errno == errno.ENOSPC:
                    watcher.refused(author, inode.number, offset, content, appended=appended)
                raise
            if author:
                changed.brought = True
                watcher.wrote(author, inode.number, offset, content, appended=appended)

    def resize(self, inode: Inode, size: int) -> Inode:
        """Cut or extend an inode that `open` returned."""
        inode = self.tree.localized(self.current(inode))
        if isinstance(inode, LiveInode):
            return inode
        return self._modified(self.tree.resize(inode.number, size))

    def clone(self, source: Inode, target: Inode) -> None:
        """Give an open file another's content. What is listed or sparse stays so."""
        source = self.tree.localized(source)
        self.tree.watcher.keep(source.number)  # which covers the copy
        twin = self._modified(self.tree.put(target.number, source.listed or source.data))
        twin.brought = source.brought

    def install(self, path: str, listed: Listed, mode: int) -> None:
        """Make a file that is known by name and size only, as a package's files are."""
        self.tree.put(self.open(path, WRITE_FLAGS, mode).number, listed)

    def make_directory(self, path: str, mode: int = 0o777, *, parents: bool = False) -> None:
        if parents:
            names = path.split("/")
            for count in range(1, len(names) + 1):
                prefix = "/".join(names[:count])
                if prefix and not self.is_directory(prefix):
                    self.make_directory(prefix, mode if count == len(names) else 0o777)
            return
        place = self._vacant(path, directory=True)
        inherited = place.directory.mode & stat.S_ISGID
        inode = self._create(place, stat.S_IFDIR | mode & 0o1777 & ~self.umask | inherited, path)
        inode.entries, inode.links = {}, 2
        inode.parent, inode.name = place.directory.number, place.name
        self.tree.edit(place.directory.number).links += 1

    def make_node(self, path: str, mode: int, device: int = 0) -> None:
        """Make a FIFO, socket or device. `mode` includes the type."""
        place = self._vacant(path)
        if (stat.S_ISCHR(mode) or stat.S_ISBLK(mode)) and self.credentials.uid:
            raise os_error(errno.EPERM, path)
        self._create(place, mode & ~self.umask, path).device = device

    def symlink(self, target: str, path: str) -> None:
        raw = encode(target)
        if not raw or len(raw) >= PATH_BYTES:
            raise os_error(errno.ENAMETOOLONG if raw else errno.ENOENT, path)
        self.tree.require_room(len(raw))
        self.tree.put(self._create(self._vacant(path), stat.S_IFLNK | 0o777, path).number, raw)

    def link(self, source: str, path: str) -> None:
        self.add_name(self.find(source, follow=False), path)

    def add_name(self, inode: Inode, path: str) -> None:
        """Make a hard link, or give a pinned file that has lost its last name a new one."""
        place = self._vacant(path)
        if isinstance(inode, LiveInode):
            raise os_error(errno.EXDEV, path)
        usable = self._owns(inode) or inode.permits(self.credentials, os.R_OK | os.W_OK)
        if inode.is_directory or _locked(inode) or (inode.links and not usable):
            raise os_error(errno.EPERM, path)
        self._require_changeable(place.directory, path)
        self.tree.reserve(NAME_COST_BYTES if inode.links else 0)
        self._touch(inode).links += 1
        self._enter(place, inode.number)

    def unlink(self, path: str) -> None:
        place = self.locate(path, follow=False)
        if place.inode is None:
            raise os_error(errno.ENOENT, path)
        if path.endswith("/") or place.name in (".", ".."):
            raise os_error(errno.EISDIR if place.inode.is_directory else errno.ENOTDIR, path)
        self._require_removable(place.directory, place.inode, path)
        if place.inode.is_directory:
            raise os_error(errno.EISDIR, path)
        self._remove(place, place.inode)

    def remove_directory(self, path: str) -> None:
        place = self.locate(path, follow=False)
        if place.inode is None:
            raise os_error(errno.ENOENT, path)
        if place.name in (".", ".."):
            code = errno.EINVAL if place.name == "." else errno.ENOTEMPTY
            raise os_error(errno.EBUSY if not path.strip("/") else code, path)
        self._require_removable(place.directory, place.inode, path)
        if not place.inode.is_directory:
            raise os_error(errno.ENOTDIR, path)
        if place.inode.entries:
            raise os_error(errno.ENOTEMPTY, path)
        self._remove(place, place.inode)

    def rename(self, source: str, path: str) -> None:
        old, new = self.locate(source, follow=False), self.locate(path, follow=False)
        if {old.name, new.name} & {".", ".."}:
            raise os_error(errno.EBUSY, source)
        if (inode := old.inode) is None:
            raise os_error(errno.ENOENT, source)
        if not inode.is_directory and "/" in (source[-1], path[-1]):
            raise os_error(errno.ENOTDIR, path)
        if inode.is_directory and self._contains(inode, new.directory):
            raise os_error(errno.EINVAL, path)
        if new.inode and new.inode.is_directory and self._contains(new.inode, old.directory):
            raise os_error(errno.ENOTEMPTY, path)
        if new.inode and new.inode.number == inode.number:
            return
        self._require_removable(old.directory, inode, source)
        self._require_changeable(new.directory, path)
        if new.inode:
            self._require_replaceable(new.directory, new.inode, inode, path)
        if inode.is_directory and old.directory is not new.directory:
            self.require(inode, os.W_OK, source)
        if new.inode:
            if new.inode.entries:
                raise os_error(errno.ENOTEMPTY, path)
            self._remove(new, new.inode)
            self.tree.watcher.renamed(inode.number, self.path_at(new))
        self._move(inode, old, new)

    def chmod(self, path: str, mode: int) -> None:
        inode = self._attributes(path, follow=True)
        if self.credentials.uid and not self.credentials.in_group(inode.gid):
            mode &= ~stat.S_ISGID
        inode.mode = stat.S_IFMT(inode.mode) | mode & 0o7777

    def chown(self, path: str, uid: int | None, gid: int | None, *, follow: bool = True) -> None:
        who, before = self.credentials, self.find(path, follow=follow)
        new_group = gid is not None and gid != before.gid and not who.in_group(gid)
        if who.uid and (uid not in (None, before.uid) or new_group):
            raise os_error(errno.EPERM, path)
        inode = self._attributes(path, follow=follow)
        inode.uid = inode.uid if uid is None else uid
        inode.gid = inode.gid if gid is None else gid
        if inode.is_file:
            inode.mode &= ~(stat.S_ISUID | stat.S_ISGID * bool(inode.mode & stat.S_IXGRP))

    def set_times(
        self, path: str, atime: float | None, mtime: float | None, *, follow: bool = True
    ) -> None:
        """Set the times that are not None. Only the owner may; see `touch`."""
        inode = self._attributes(path, follow=follow)
        inode.atime = inode.atime if atime is None else atime
        inode.mtime = inode.mtime if mtime is None else mtime

    def touch(self, path: str, *, follow: bool = True) -> None:
        """Set both times to now, which anybody who can write the file may do."""
        inode = self.find(path, follow=follow)
        if not self._owns(inode):
            self.require(inode, os.W_OK, path)
        now = self._now()
        self.acting_as(ROOT).set_times(path, now, now, follow=follow)

    def set_flags(self, path: str, flags: str) -> None:
        inode = self.find(path)
        if isinstance(inode, LiveInode):
            raise os_error(errno.EOPNOTSUPP, path)
        privileged = (set(flags) ^ set(inode.flags)) & {"i", "a"}
        if not self._owns(inode) or (privileged and self.credentials.uid):
            raise os_error(errno.EPERM, path)
        self._touch(inode).flags = flags
        self._note(self.real_path(path), "attributes")

    @property
    def _bringer(self) -> Author | None:
        return None if self.provenance is Provenance.GENERATED else self.author

    def _note(self, path: str, change: str) -> None:
        if self.author:
            self.tree.watcher.note(self.author, path, change)

    def _opened(self, inode: Inode, path: str) -> Inode:
        if author := self._bringer:
            uploaded = self.provenance is Provenance.UPLOADED
            self.tree.watcher.opened(author, inode, path, uploaded=uploaded)
        return inode

    def _owns(self, inode: Inode) -> bool:
        return self.credentials.uid in (0, inode.uid)

    def _attributes(self, path: str, *, follow: bool) -> Inode:
        inode = self.find(path, follow=follow)
        if not self._owns(inode) or _locked(inode) or isinstance(inode, LiveInode):
            raise os_error(errno.EPERM, path)
        self._note(self.path_at(self.locate(path, follow=follow)), "attributes")
        return self._touch(inode)

    def _touch(self, inode: Inode) -> Inode:
        inode = self.tree.edit(inode.number)
        inode.ctime = self._now()
        return inode

    def _modified(self, inode: Inode) -> Inode:
        inode.mtime = inode.ctime = self._now()
        return inode

    def _vacant(self, path: str, *, directory: bool = False) -> Place:
        place = self.locate(path, follow=False)
        if place.inode:
            raise os_error(errno.EEXIST, path)
        if path.endswith("/") and not directory:
            raise os_error(errno.ENOENT, path)
        return place

    def _contains(self, ancestor: Inode, directory: Inode) -> bool:
        while directory.number not in (ancestor.number, ROOT_NUMBER):
            directory = self._parent(directory)
        return directory.number == ancestor.number

    def _require_changeable(self, directory: Inode, path: str) -> None:
        if isinstance(directory, LiveInode) or self.tree.get(directory.number) is None:
            raise os_error(errno.ENOENT, path)
        if "i" in directory.flags:
            raise os_error(errno.EPERM, path)
        self.require(directory, os.W_OK | os.X_OK, path)

    def _require_removable(self, directory: Inode, inode: Inode, path: str) -> None:
        if isinstance(directory, LiveInode):
            raise os_error(errno.EACCES if self.credentials.uid else errno.EPERM, path)
        self._require_changeable(directory, path)
        sticky = directory.mode & stat.S_ISVTX and not (self._owns(inode) or self._owns(directory))
        if sticky or _locked(inode) or _locked(directory):
            raise os_error(errno.EPERM, path)
        if inode.mount or isinstance(inode, LiveInode):
            raise os_error(errno.EBUSY, path)

    def _require_replaceable(self, directory: Inode, old: Inode, new: Inode, path: str) -> None:
        self._require_removable(directory, old, path)
        if old.is_directory != new.is_directory:
            raise os_error(errno.EISDIR if old.is_directory else errno.ENOTDIR, path)

    def _create(self, place: Place, mode: int, path: str) -> Inode:
        directory = place.directory
        self._require_changeable(directory, path)
        real = self.path_at(place)
        if len(real) >= PATH_BYTES:  # bounds the depth of the tree, and so every walk to the root
            raise os_error(errno.ENAMETOOLONG, path)
        gid = directory.gid if directory.mode & stat.S_ISGID else self.credentials.gid
        inode = self.tree.create(mode, self.credentials.uid, gid, self._now())
        self._enter(place, inode.number)
        if inode.is_file:
            self._note(real, "written")
        return inode

    def _entries(self, directory: Inode) -> dict[str, int]:
        entries = self._modified(self.tree.edit(directory.number)).entries
        assert entries is not None
        return entries

    def _enter(self, place: Place, number: int) -> None:
        self._entries(place.directory)[place.name] = number
        self._note(self.path_at(place), "created")

    def _leave(self, place: Place) -> None:
        del self._entries(place.directory)[place.name]
        self._note(self.path_at(place), "removed")

    def _remove(self, place: Place, inode: Inode) -> None:
        self._leave(place)
        if inode.is_directory:
            self.tree.edit(place.directory.number).links -= 1
        if inode.is_directory or inode.links == 1:
            self.tree.delete(inode.number)
        else:
            self._touch(inode).links -= 1
            self.tree.reserve(-NAME_COST_BYTES)

    def _move(self, inode: Inode, old: Place, new: Place) -> None:
        self._leave(old)
        self._enter(new, inode.number)
        moved = self._touch(inode)
        if moved.is_directory:
            moved.parent, moved.name = new.directory.number, new.name
            self.tree.edit(old.directory.number).links -= 1
            self.tree.edit(new.directory.number).links += 1
            for name in itertools.islice(moved.entries or (), NOTED_ENTRIES):
                self._note(f"{self.path_at(new)}/{name}", "created")


def _locked(inode: Inode) -> bool:
    return "i" in inode.flags or "a" in inode.flags
