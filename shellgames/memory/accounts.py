"""Users and groups. /etc/passwd and /etc/group are the truth, so editing them by hand works."""

import functools
from typing import NamedTuple

from shellgames.memory.inode import ROOT, Credentials
from shellgames.memory.lookup import Lookup
from shellgames.memory.tree import FileTree
from shellgames.posix.text import decode

DATABASE_BYTES = 1 << 18  # what lies past this in /etc/passwd or /etc/group is not read
USER_GROUPS = 64  # the most that one user is in
ROOT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class User(NamedTuple):
    name: str
    uid: int
    gid: int
    comment: str
    home: str
    shell: str


class Group(NamedTuple):
    name: str
    gid: int
    members: tuple[str, ...]


class Accounts:
    def __init__(self, tree: FileTree) -> None:
        self._files = Lookup(tree, ROOT)

    def users(self) -> tuple[User, ...]:
        return parse_users(self._read("/etc/passwd"))

    def groups(self) -> tuple[Group, ...]:
        return parse_groups(self._read("/etc/group"))

    def user(self, key: str | int) -> User | None:
        """Find a user by name or by uid."""
        return next((user for user in self.users() if key in (user.name, user.uid)), None)

    def group(self, key: str | int) -> Group | None:
        return next((group for group in self.groups() if key in (group.name, group.gid)), None)

    def user_name(self, uid: int) -> str:
        """Return the name, or the number where there is none, as `ls -l` shows it."""
        user = self.user(uid)
        return user.name if user else str(uid)

    def group_name(self, gid: int) -> str:
        group = self.group(gid)
        return group.name if group else str(gid)

    def credentials(self, user: User) -> Credentials:
        further = (group.gid for group in self.groups() if user.name in group.members)
        return Credentials(
            user.uid, user.gid, (*dict.fromkeys((user.gid, *further)),)[:USER_GROUPS]
        )

    def _read(self, path: str) -> bytes:
        inode = self._files.probe(path)
        return self._files.content(inode, DATABASE_BYTES) if inode else b""


def _rows(content: bytes, width: int, numbers: slice) -> list[list[str]]:
    rows = (line.split(":") for line in decode(content).split("\n"))
    return [
        row
        for row in rows
        if len(row) == width and all(each.isdecimal() and len(each) < 11 for each in row[numbers])
    ]


@functools.lru_cache(maxsize=64)
def parse_users(content: bytes) -> tuple[User, ...]:
    return tuple(
        User(name, int(uid), int(gid), comment, home, shell)
        for name, _, uid, gid, comment, home, shell in _rows(content, 7, slice(2, 4))
    )


@functools.lru_cache(maxsize=64)
def parse_groups(content: bytes) -> tuple[Group, ...]:
    return tuple(
        Group(name, int(gid), tuple(filter(None, members.split(","))))
        for name, _, gid, members in _rows(content, 4, slice(2, 3))
    )
