"""Editing /etc/passwd, /etc/shadow, /etc/group and /etc/gshadow together."""

import errno
import re
import stat
import time
from collections.abc import Iterable

from shellgames.events import MachineChanged
from shellgames.memory.accounts import DATABASE_BYTES
from shellgames.memory.files import Files
from shellgames.memory.inode import os_error
from shellgames.memory.passwords import hash_password
from shellgames.posix.errors import Failure
from shellgames.posix.text import decode, encode
from shellgames.programs.accounts.auth_log import log_account_change
from shellgames.programs.call import Call

DAY_S = 86400
NAME, HASH = 0, 1  # in every table
UID, GID, COMMENT, HOME, SHELL = range(2, 7)  # in passwd
CHANGED, MIN_DAYS, MAX_DAYS, WARN_DAYS, INACTIVE_DAYS, EXPIRES = range(2, 8)  # in shadow
GROUP_ID, MEMBERS = 2, 3  # in group; gshadow has the members in the same place
FIRST_ID, LAST_ID, FIRST_SYSTEM_ID = 1000, 60000, 100
SKELETON_FILES = 200

Row = list[str]


class Table:
    """One colon-separated file. Lines that it does not understand are kept as they are."""

    def __init__(self, files: Files, path: str, width: int) -> None:
        self.path = path
        self._files, self._width = files, width
        inode = files.probe(path)
        self._original = files.content(inode, DATABASE_BYTES) if inode else b""
        text = decode(self._original).removesuffix("\n")
        self._lines = [line.split(":") for line in text.split("\n")] if text else []
        self._by_name = {row[NAME]: row for row in reversed(self.rows)}

    @property
    def rows(self) -> list[Row]:
        return [row for row in self._lines if len(row) == self._width]

    def get(self, name: str) -> Row | None:
        return self._by_name.get(name)

    def add(self, *fields: object) -> Row:
        row = [*map(str, fields), *[""] * (self._width - len(fields))]
        self._lines.append(row)
        self._by_name.setdefault(row[NAME], row)
        return row

    def remove(self, name: str) -> None:
        self._lines = [row for row in self._lines if row[NAME] != name]
        self._by_name.pop(name, None)

    def ids(self) -> set[int]:
        return {int(row[UID]) for row in self.rows if is_id(row[UID])}

    def save(self) -> None:
        content = encode("".join(":".join(row) + "\n" for row in self._lines))
        if content == self._original:
            return
        if len(content) > DATABASE_BYTES:
            raise os_error(errno.ENOSPC, self.path)
        self._files.write(self.path, content)
        inode = self._files.stat(self.path)
        self._files.write(f"{self.path}-", self._original, mode=inode.permissions)
        self._files.chown(f"{self.path}-", inode.uid, inode.gid)


class Database:
    """Read with root's rights, as set-uid programs do; nothing changes until `save`."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.files = call.files.acting_as().generated()
        self.files.umask = 0o022
        self.passwd = Table(self.files, "/etc/passwd", 7)
        self.shadow = Table(self.files, "/etc/shadow", 9)
        self.group = Table(self.files, "/etc/group", 4)
        self.gshadow = Table(self.files, "/etc/gshadow", 4)

    @classmethod
    def locked(cls, call: Call, path: str = "/etc/passwd", status: int = 1) -> "Database":
        """Open for a program that is not set-uid."""
        if call.files.credentials.uid:
            call.warn("Permission denied.")
            raise Failure(f"cannot lock {path}; try again later.", status)
        return cls(call)

    def save(self, name: str, change: str, kind: str = "account") -> None:
        for table in (self.passwd, self.shadow, self.group, self.gshadow):
            try:
                table.save()
            except OSError:
                raise Failure(f"cannot open {table.path}") from None
        log_account_change(self._call, kind, name, change)
        self._call.process.emit(MachineChanged(kind, name, change))

    def aging(self, name: str) -> Row:
        """Return a user's line of /etc/shadow, made if there is none."""
        return self.shadow.get(name) or self.shadow.add(name, "!", today(), 0, 99999, 7)

    def password_hash(self, name: str) -> str:
        account, secret = self.passwd.get(name), self.shadow.get(name)
        if account and account[HASH] != "x":
            return account[HASH]
        return secret[HASH] if secret else "*"

    def set_hash(self, name: str, hashed: str) -> None:
        account = self.passwd.get(name)
        if account and account[HASH] != "x":
            account[HASH] = hashed
        else:
            self.aging(name)[HASH : CHANGED + 1] = hashed, str(today())

    def set_password(self, name: str, password: str) -> None:
        seed = self._call.memory.machine.decoy.draw(f"salt of {name}")
        self.set_hash(name, hash_password(password, seed))

    def find_group(self, key: str) -> Row | None:
        """Find a group by name or number."""
        by_number = (row for row in self.group.rows if row[GROUP_ID] == key)
        return self.group.get(key) or next(by_number, None)

    def add_group(self, name: str, gid: int) -> None:
        self.group.add(name, "x", gid)
        self.gshadow.add(name, "!")

    def remove_group(self, name: str) -> None:
        self.group.remove(name)
        self.gshadow.remove(name)

    def set_members(self, group: str, names: Iterable[str]) -> None:
        joined = ",".join(dict.fromkeys(names))
        for row in filter(None, (self.group.get(group), self.gshadow.get(group))):
            row[MEMBERS] = joined

    def join(self, user: str, group: Row) -> None:
        self.set_members(group[NAME], [*members(group), user])

    def leave(self, user: str, group: Row) -> None:
        self.set_members(group[NAME], (name for name in members(group) if name != user))

    def groups_of(self, user: str) -> list[Row]:
        return [row for row in self.group.rows if user in members(row)]

    def primary_user(self, group: Row) -> str | None:
        """Name a user whose primary group this is."""
        return next((row[NAME] for row in self.passwd.rows if row[GID] == group[GROUP_ID]), None)

    def remove_user(self, name: str) -> None:
        self.passwd.remove(name)
        self.shadow.remove(name)
        for group in self.groups_of(name):
            self.leave(name, group)
        if (own := self.group.get(name)) and not members(own) and not self.primary_user(own):
            self.remove_group(name)

    def make_home(self, home: str, uid: int, gid: int, mode: int) -> None:
        files = self.files
        files.make_directory(home, parents=True)
        files.chmod(home, mode)
        files.chown(home, uid, gid)
        skeleton = files.scan("/etc/skel") if files.is_directory("/etc/skel") else {}
        for name, inode in [*skeleton.items()][:SKELETON_FILES]:
            if stat.S_ISREG(inode.mode):
                path = f"{home}/{name}"
                if inode.listed:
                    files.install(path, inode.listed, inode.permissions)
                else:
                    files.write(path, files.content(inode, DATABASE_BYTES), mode=inode.permissions)
                files.chown(path, uid, gid)
                files.set_times(path, inode.atime, inode.mtime)


def members(group: Row) -> list[str]:
    return [name for name in group[MEMBERS].split(",") if name]


def is_id(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) < 11 and int(text) < 2**32 - 1


def next_id(used: set[int], *, system: bool = False) -> int:
    """Choose as useradd does: above the highest ordinary id, or the highest free system one."""
    if system:
        return max(set(range(FIRST_SYSTEM_ID, FIRST_ID)) - used, default=FIRST_SYSTEM_ID)
    return max((each for each in used if FIRST_ID <= each < LAST_ID), default=FIRST_ID - 1) + 1


def today() -> int:
    return int(time.time() // DAY_S)


def is_field(text: str) -> bool:
    return ":" not in text and "\n" not in text


def is_name(text: str) -> bool:
    """Apply Debian's lax rule for the names of users and groups."""
    return re.fullmatch(r"[^-+~:,\s][^:,\s]{0,31}", text) is not None
