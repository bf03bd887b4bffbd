"""From the session to its sandbox: the files that differ from what was sent before."""

import os
import stat
from collections.abc import Collection, Iterator
from typing import Any, TypeAlias

from shellgames.memory.inode import Credentials, Inode
from shellgames.memory.tree import ROOT_NUMBER, FileTree
from shellgames.sandbox.agent.frames import FRAME_BYTES, pack
from shellgames.sandbox.agent.layout import CONFIGURATION, IN_SOFTWARE, PROVIDED

Signature: TypeAlias = tuple[object, ...]

UNKNOWN: Signature = ()  # the sandbox has something there that the session does not
MADE_UP_BYTES = 1 << 16  # a larger listed file is zeros, unless an argument names it
ENTRIES_PER_STEP = 500
_CONFIGURATION = tuple(f"{path}/" for path in CONFIGURATION)
_BULK = ("/var/lib/", "/var/cache/", "/boot/")
_SKIPPED = frozenset(PROVIDED)
_KINDS = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK, stat.S_IFIFO)


def signature(inode: Inode) -> Signature:
    if inode.entries is not None:
        return inode.mode, inode.uid, inode.gid
    return inode.number, inode.ctime, inode.size, inode.listed


class Mirror:
    """What one user's sandbox holds."""

    def __init__(self, tree: FileTree, who: Credentials, shown: Collection[str] = ()) -> None:
        """`shown` names what it takes of the directories that hold the real software."""
        self.sent: dict[str, Signature] = {}
        self.revision = -1  # of the tree, when the two were last the same
        self._tree = tree
        self._who = who
        self._shown = shown
        self._hollow: set[str] = set()  # listed files that were sent as zeros

    def differences(self, named: Collection[str]) -> Iterator[bytes]:
        """Yield frames, and b"" now and then so that the caller can let others run."""
        for path in self._hollow.intersection(named):
            self.sent[path], self.revision = UNKNOWN, -1
        revision = self._tree.revision
        if self.revision == revision:
            return
        unseen, first_names = self.sent.copy(), dict[int, str]()
        for count, (path, inode) in enumerate(self._walk()):
            if not count % ENTRIES_PER_STEP:
                yield b""
            current = signature(inode)
            first_name = path
            if inode.links > 1 and inode.entries is None:
                first_name = first_names.setdefault(inode.number, path)
            if unseen.pop(path, None) != current and stat.S_IFMT(inode.mode) in _KINDS:
                self.sent[path] = current
                yield from self._put(path, self._tree.localized(inode), first_name, path in named)
        for path in sorted(unseen, reverse=True):
            del self.sent[path]
            yield pack("remove", path=path)
        self.revision = revision

    def mode_of(self, inode: Inode) -> int:
        """The sandbox has one uid and no capabilities: give the owner this user's rights."""
        if inode.uid == self._who.uid != 0:
            return inode.mode
        rights = sum(bit for bit in (os.R_OK, os.W_OK, os.X_OK) if inode.permits(self._who, bit))
        return inode.mode & ~stat.S_IRWXU | rights << 6

    def _walk(self) -> Iterator[tuple[str, Inode]]:
        get = self._tree.get
        pending = [("", self._tree[ROOT_NUMBER])]
        while pending:
            above, directory = pending.pop()
            in_software = f"{above}/".startswith(IN_SOFTWARE)
            in_etc = above.startswith("/etc")
            for name, number in [*(directory.entries or {}).items()]:
                path, inode = f"{above}/{name}", get(number)
                if inode is None or ((in_software or path in _SKIPPED) and path not in self._shown):
                    continue
                if not (in_etc and self._is_stock_configuration(path, inode)):
                    yield path, inode
                if inode.entries and inode.permits(self._who, os.X_OK):
                    pending.append((path, inode))

    def _is_stock_configuration(self, path: str, inode: Inode) -> bool:
        """The sandbox has the real thing, which matches its software."""
        stock = inode.listed or (inode.is_symlink and inode.number in self._tree.image)
        return bool(stock) and f"{path}/".startswith(_CONFIGURATION)

    def _put(self, path: str, inode: Inode, first_name: str, named: bool) -> Iterator[bytes]:
        fields: dict[str, Any] = {"path": path, "mode": self.mode_of(inode), "mtime": inode.mtime}
        if first_name != path:
            yield pack("put", same_as=first_name, **fields)
            return
        content = self._content(path, inode, named)
        yield pack("put", content[:FRAME_BYTES], size=inode.size, **fields)
        for offset in range(FRAME_BYTES, len(content), FRAME_BYTES):
            yield pack("write", content[offset : offset + FRAME_BYTES], offset=offset, **fields)

    def _content(self, path: str, inode: Inode, named: bool) -> bytes:
        self._hollow.discard(path)
        if inode.is_file and not inode.permits(self._who, os.R_OK):
            return b""
        if not inode.listed:
            return bytes(inode.data)
        if named or (inode.size <= MADE_UP_BYTES and not path.startswith(_BULK)):
            return self._tree.read(inode)
        self._hollow.add(path)
        return b""
