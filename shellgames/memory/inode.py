"""Files, directories, links and devices, and who may touch them."""

import os
import stat
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from shellgames.memory.pages import BLOCK_BYTES as BLOCK_BYTES
from shellgames.memory.pages import Pages
from shellgames.posix.text import decode

INLINE_LINK_BYTES = 60  # ext4 keeps a shorter link's target in the inode itself


def os_error(code: int, path: str | None = None) -> OSError:
    return OSError(code, os.strerror(code), path)


class Credentials(NamedTuple):
    uid: int
    gid: int
    groups: tuple[int, ...] = ()

    def in_group(self, gid: int) -> bool:
        return gid == self.gid or gid in self.groups


ROOT = Credentials(0, 0, (0,))


class Listed(NamedTuple):
    """Content that is known by name and size only, and is fetched when somebody reads it."""

    origin: str  # its path as installed, which outlasts a rename
    size: int
    digest: str = ""  # of the real bytes; without one they are made up


@dataclass(slots=True, eq=False)
class Inode:
    """Inodes are shared between sessions: only `FileTree.edit` gives one that may be changed."""

    number: int
    mode: int
    uid: int = 0
    gid: int = 0
    links: int = 1
    mtime: float = 0.0
    atime: float = 0.0
    ctime: float = 0.0
    birth: float = 0.0
    data: bytes | Pages = b""  # a file's content, or a symbolic link's target
    listed: Listed | None = None
    entries: dict[str, int] | None = None
    parent: int = 0  # directories only, like `name`
    name: str = ""
    device: int = 0  # as `os.makedev`
    flags: str = ""  # chattr's letters
    mount: str = ""  # the live file system that covers this directory, such as "proc"
    allocated: int = 0  # how far `fallocate` has claimed the disk
    brought: bool = False  # a visitor wrote some of the content

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_symlink(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_made_up(self) -> bool:
        return self.listed is not None and not self.listed.digest

    @property
    def permissions(self) -> int:
        return stat.S_IMODE(self.mode)

    @property
    def size(self) -> int:
        if self.entries is not None:
            return BLOCK_BYTES
        return self.listed.size if self.listed else len(self.data)

    @property
    def blocks(self) -> int:
        """The space taken, in the 512-byte units of `stat`."""
        if self.is_symlink and self.size < INLINE_LINK_BYTES:
            return 0
        written = self.data.blocks * BLOCK_BYTES if isinstance(self.data, Pages) else self.size
        return -(-max(written, self.allocated) // BLOCK_BYTES) * (BLOCK_BYTES // 512)

    @property
    def target(self) -> str:
        """Where a symbolic link leads."""
        return decode(self.data[:])

    def permits(self, who: Credentials, access: int) -> bool:
        """Say whether `who` has every one of `os.R_OK`, `os.W_OK` and `os.X_OK` in `access`."""
        if who.uid == 0:
            return not access & os.X_OK or self.is_directory or bool(self.mode & 0o111)
        shift = 6 if who.uid == self.uid else 3 if who.in_group(self.gid) else 0
        return self.mode >> shift & access == access


@dataclass(slots=True, eq=False)
class LiveInode(Inode):
    """A node of /proc or /sys, computed from the machine's state each time it is looked up."""

    children: Callable[[], Mapping[str, "LiveInode"]] | None = None
    render: Callable[[], bytes] | None = None
    store: Callable[[bytes], None] | None = None  # takes what is written to the file
    above: Inode | None = field(default=None, repr=False)  # set by the lookup, for `..`
    stated_size: int = 0

    @property
    def size(self) -> int:
        return self.stated_size

    @property
    def blocks(self) -> int:
        return 0
