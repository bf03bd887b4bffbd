"""The view's files as far as programs have used them: each is put in the root when it is needed.

The session lists a directory when a path first leads through it, sends a file's content when it
is first opened, and from then on tells of changes. So a start costs the same for any view.
"""

import contextlib
import errno
import os
import stat
import time
from collections.abc import Iterator
from typing import Any

from .confinement import DEVICES
from .loop import Fields, Link, error, spawn

SOFTWARE_BYTES = 192 << 20  # of content that is kept only to save fetching it again
FOLLOWED_BYTES = 8 << 20  # a larger file takes the session's changes when it is next opened
LIVE_S = 0.25  # how long a listing of /proc or /sys is good for
_LIVE = ("proc", "sys")
# How much of a node the root has.
ABSENT, NAMED, DESCRIBED, FILLED = range(4)


class Node:
    children: dict[str, "Node"] | None = None  # until it is listed
    stage = ABSENT
    version = 0  # rises when the session changes the content
    filled_bytes = 0  # of the content, while it arrives
    is_own = False  # a device, or something else that is not the view's
    is_live = False  # under /proc or /sys
    is_complete = False  # the root has every child
    has_its_time = False  # making a child there moves a directory's time
    listed_at = 0.0

    def __init__(self, parent: "Node | None", name: str, description: list[Any]) -> None:
        self.parent, self.name = parent or self, name
        self.is_live = self.parent.is_live or (name in _LIVE and self.path == f"/{name}")
        self.describe(description)

    def describe(self, description: list[Any]) -> None:
        self.mode, self.uid, self.gid, self.size, self.mtime, self.target = description

    @property
    def path(self) -> str:
        names, node = [], self
        while node.parent is not node:
            names.append(node.name)
            node = node.parent
        return "/" + "/".join(reversed(names))

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_linked(self) -> bool:
        """Say whether its path still leads to it."""
        above = self.parent
        return above is self or ((above.children or {}).get(self.name) is self and above.is_linked)

    def below(self) -> Iterator["Node"]:
        """Yield it and all that is known of under it, parents first."""
        found = [self]
        for node in found:
            yield node
            found += (node.children or {}).values()


def own_node(parent: Node, name: str, mode: int) -> Node:
    node = Node(parent, name, [mode, 0, 0, 0, 0, ""])
    node.is_own, node.stage = True, FILLED
    return node


class Nodes:
    def __init__(self, link: Link, *, owners: bool) -> None:
        self.root = Node(None, "", [stat.S_IFDIR, 0, 0, 0, 0, ""])
        self.root.stage = NAMED
        self.in_use: dict[Node, Any] = {}  # opened for writing, so never to be evicted
        self._link = link
        self._owners = owners
        self._fetched: dict[Node, int] = {}
        self._fetched_bytes = 0
        self._live_since = 0.0
        link.handlers["changed"] = self._changed

    def expire_live(self) -> None:
        self._live_since = time.monotonic()

    async def children(self, directory: Node, pid: int) -> dict[str, Node]:
        oldest = max(self._live_since, time.monotonic() - LIVE_S) if directory.is_live else 0
        if directory.children is None or directory.listed_at < oldest:
            answer, _ = await self._link.ask("list", id=pid, path=directory.path)
            if directory.children is None or directory.is_live:
                self.take_listing(directory, answer["entries"])
        assert directory.children is not None
        return directory.children

    def take_listing(self, directory: Node, entries: dict[str, list[Any]]) -> None:
        if directory.children is None:
            directory.children = {}
            self._add_own(directory)
        if not directory.children:
            directory.children |= {
                name: Node(directory, name, each) for name, each in entries.items()
            }
            directory.is_complete = False
            directory.listed_at = time.monotonic()
            return
        gone = dict.fromkeys(directory.children.keys() - entries.keys())
        for name, description in (gone | entries).items():
            self._update(directory, name, description, same=True)
        directory.listed_at = time.monotonic()

    def describe(self, node: Node) -> None:
        """Have the root show the node's type, owner, mode, size and time."""
        if node.stage < DESCRIBED:
            is_new = node.stage == ABSENT
            self._make(node)
            if stat.S_ISREG(node.mode) and node.size:
                os.truncate(node.path, node.size)
            self._set_attributes(node, is_new=is_new)
            node.stage = DESCRIBED

    def settle_time(self, node: Node) -> None:
        if not node.has_its_time and not node.is_own:
            os.utime(node.path, (node.mtime, node.mtime), follow_symlinks=False)
            node.has_its_time = True

    async def complete(self, directory: Node, pid: int) -> None:
        """Have the root hold a name for each child."""
        children = await self.children(directory, pid)
        self.describe(directory)
        if not directory.is_complete:
            for child in children.values():
                self._make(child)
            directory.is_complete = True

    async def fill(self, node: Node, pid: int) -> None:
        if node.is_own or not stat.S_ISREG(node.mode):
            return
        if node.is_live:
            self.discard(node)
        # Several programs may be here at once, so the node itself holds how far they have come.
        while node.stage < FILLED:
            offset, version = node.filled_bytes, node.version
            answer, content = await self._link.ask("read", id=pid, path=node.path, offset=offset)
            if node.stage < FILLED and (node.filled_bytes, node.version) == (offset, version):
                self.store(node, offset, content, answer["size"])
                node.filled_bytes = answer["next"]
                if node.filled_bytes >= node.size:
                    node.stage, node.filled_bytes = FILLED, 0
                    self.settle_time(node)

    def store(self, node: Node, offset: int, content: bytes, size: int) -> None:
        """Write a part of a file's content, in place, since a program may have it open."""
        if not node.is_linked:
            raise error(errno.ENOENT)
        self._make_room(node, len(content))
        is_new, flags = node.stage == ABSENT, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(node.path, flags | os.O_CREAT * is_new, node.mode)
        try:
            os.pwrite(descriptor, content, offset)
            if not offset and (len(content) < size or not is_new):
                os.ftruncate(descriptor, len(content))
                os.ftruncate(descriptor, size)
        finally:
            os.close(descriptor)
        node.parent.has_its_time &= not is_new
        if node.stage < DESCRIBED:
            self._set_attributes(node, is_new=is_new)
        node.size, node.stage, node.has_its_time = size, DESCRIBED, False

    def discard(self, node: Node) -> None:
        """Take the node out of the root. It comes back when it is next needed."""
        for each in reversed([*node.below()]):
            if each.stage != ABSENT and not each.is_own:
                with contextlib.suppress(OSError):
                    (os.rmdir if each.is_directory else os.unlink)(each.path)
                each.stage, each.has_its_time, each.filled_bytes = ABSENT, False, 0
                each.parent.is_complete = each.parent.has_its_time = False
                self._fetched_bytes -= self._fetched.pop(each, 0)

    def _add_own(self, directory: Node) -> None:
        """Note what was made in the root before the view came."""
        assert directory.children is not None
        if directory is self.root:
            directory.children["dev"] = Node(
                directory, "dev", [stat.S_IFDIR | 0o755, 0, 0, 0, 0, ""]
            )
            directory.children["dev"].stage = NAMED
        elif directory.path == "/dev":
            kinds = {**dict.fromkeys([*DEVICES, "ptmx"], stat.S_IFCHR), "pts": stat.S_IFDIR}
            for name, kind in kinds.items():
                directory.children[name] = own_node(directory, name, kind)

    def _make(self, node: Node) -> None:
        if node.stage != ABSENT:
            return
        kind, path = stat.S_IFMT(node.mode), node.path
        with contextlib.suppress(FileExistsError):
            if kind == stat.S_IFDIR:
                os.mkdir(path, node.mode)
            elif kind == stat.S_IFLNK:
                os.symlink(node.target or ".", path)
            elif kind in (stat.S_IFREG, stat.S_IFIFO):
                os.mknod(path, node.mode)
            else:  # opening a socket fails as opening a device without a driver does
                os.mknod(path, stat.S_IFSOCK | stat.S_IMODE(node.mode))
        node.stage, node.parent.has_its_time = NAMED, False

    def _set_attributes(self, node: Node, *, is_new: bool) -> None:
        if self._owners and (node.uid or node.gid or not is_new):
            os.lchown(node.path, node.uid, node.gid)
        special = node.mode & (stat.S_ISUID | stat.S_ISGID)
        if (special or not is_new) and not stat.S_ISLNK(node.mode):
            os.chmod(node.path, stat.S_IMODE(node.mode))

    def _make_room(self, node: Node, size: int) -> None:
        self._fetched[node] = self._fetched.pop(node, 0) + size
        self._fetched_bytes += size
        while self._fetched_bytes > SOFTWARE_BYTES and (old := next(iter(self._fetched))) != node:
            self._fetched_bytes -= self._fetched.pop(old)
            if old not in self.in_use and old.is_linked:
                self.discard(old)

    def _changed(self, fields: Fields, _payload: bytes) -> None:
        directory: Node | None = self.root
        for name in filter(None, fields["path"].split("/")):
            directory = directory and (directory.children or {}).get(name)
        if directory and directory.children is not None:
            for name, description in fields["entries"].items():
                self._update(directory, name, description, same=name not in fields["replaced"])

    def _update(self, directory: Node, name: str, new: list[Any] | None, *, same: bool) -> None:
        assert directory.children is not None
        old = directory.children.get(name)
        if old and (old.is_own or (old.path == "/dev" and not new)):
            return
        if old and new and same and stat.S_IFMT(old.mode ^ new[0]) == 0 and old.target == new[5]:
            self._revise(old, new)
            return
        if old:
            self.discard(old)
            del directory.children[name]
        if new:
            directory.children[name] = Node(directory, name, new)
            directory.is_complete = False

    def _revise(self, node: Node, new: list[Any]) -> None:
        new_rights = [node.mode, node.uid, node.gid] != new[:3]
        new_content = [node.size, node.mtime] != new[3:5] or not new_rights
        node.describe(new)
        node.has_its_time = False
        if new_rights and node.stage >= DESCRIBED:
            self._set_attributes(node, is_new=False)
        if new_content and stat.S_ISREG(node.mode) and not node.is_live:
            node.version, node.filled_bytes = node.version + 1, 0
            if node.stage == FILLED and (node.size <= FOLLOWED_BYTES or node in self.in_use):
                node.stage = DESCRIBED
                spawn(self.fill(node, 0))
            else:
                self.discard(node)
