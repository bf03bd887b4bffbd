"""From the view to a sandbox: listings and content when it asks, and then what changes in them."""

import contextlib
import errno
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from shellgames.kernel.opening import note_reading
from shellgames.kernel.process import Process
from shellgames.memory.files import Files
from shellgames.memory.inode import Credentials, Inode, LiveInode, os_error
from shellgames.sandbox.agent.frames import FRAME_BYTES
from shellgames.sandbox.link import Link, Message

UNKNOWN = -1  # the sandbox has something there that the view does not
FILE_BYTES = 1 << 30  # no sandbox has room for more
_READ_BY_LIBC = ("/etc/passwd", "/etc/group")  # for nearly any program, so it is no discovery


class Mirror:
    """What one user's sandbox knows of the view."""

    def __init__(
        self,
        link: Link,
        files: Files,
        process_of: Callable[[Message], Process],
        *,
        owners: bool,
    ) -> None:
        """With `owners`, the sandbox's files can belong to different users."""
        self._link, self._files, self._process_of = link, files, process_of
        self._tree, self._owners = files.tree, owners
        self.user: Credentials = files.credentials
        self._listed: dict[int, dict[str, int]] = {}  # the entries that it has of each directory
        self._names: defaultdict[int, set[tuple[int, str]]] = defaultdict(set)  # the reverse
        self._changed = self._tree.follow()
        link.requests |= {"list": self._list, "read": self._read}
        link.on_break.append(lambda: self._tree.unfollow(self._changed))

    def describe(self, inode: Inode) -> list[Any]:
        mode, target = inode.mode, inode.target if inode.is_symlink else ""
        if not (self._owners or inode.device) and not inode.uid == self.user.uid != 0:
            # It has one uid and no capabilities, so the owner gets this user's rights.
            rights = (bit for bit in (os.R_OK, os.W_OK, os.X_OK) if inode.permits(self.user, bit))
            mode = mode & ~stat.S_IRWXU | sum(rights) << 6
        size = inode.device or min(inode.size, FILE_BYTES)
        return [mode, inode.uid, inode.gid, size, inode.mtime, target]

    def send_changes(self) -> None:
        changed = [*self._changed]
        self._changed.clear()
        touched, replaced = defaultdict[int, set[str]](set), defaultdict[int, set[str]](set)
        for number in changed:
            if number in self._listed:
                replaced[number] = self._take_entries(number)
                touched[number] |= replaced[number]
        for number in changed:
            for directory, name in self._names.get(number, ()):
                touched[directory].add(name)
        for number, names in touched.items():
            if names and (inode := self._tree.get(number)):
                entries = {name: self._entry(inode, name) for name in names}
                path = self._files.path_of(inode)
                self._link.post("changed", path=path, entries=entries, replaced=[*replaced[number]])

    @contextlib.contextmanager
    def taking(self, *paths: str) -> Iterator[None]:
        """Apply what the sandbox did to these paths. If the view refuses, undo it over there."""
        pending, is_done = self._changed.copy(), False
        with contextlib.suppress(OSError):
            yield
            is_done = True
        own = self._changed - pending
        self._changed -= own
        for path in paths:
            with contextlib.suppress(OSError):
                directory, name, inode = self._files.locate(path, follow=False)
                number = (inode.number if inode else None) if is_done else UNKNOWN
                if directory.number in self._listed and not isinstance(directory, LiveInode):
                    self._note(directory.number, name, number)
                    if directory.number in own or not is_done:
                        self._changed.add(directory.number)
                if inode and inode.number in own and inode.entries == {}:
                    self._listed.setdefault(inode.number, {})
                if inode and inode.number in own and len(paths) == 1:
                    self._tell_other_names(inode, (directory.number, name))

    def _tell_other_names(self, inode: Inode, own_name: tuple[int, str]) -> None:
        for number, name in self._names.get(inode.number, set()) - {own_name}:
            self._note(number, name, UNKNOWN)
            self._changed.add(number)

    async def _list(self, message: Message) -> dict[str, Any]:
        files, path = self._process_of(message).files.acting_as(self.user), message.path()
        directory = files.find(path)
        files.require(directory, os.X_OK, path)
        self.send_changes()
        entries = files.acting_as().scan(path)  # a name can be used without the right to list it
        if not isinstance(directory, LiveInode):
            self._listed.setdefault(directory.number, {})
            self._take_entries(directory.number)
        return {"entries": {name: self.describe(inode) for name, inode in entries.items()}}

    async def _read(self, message: Message) -> dict[str, Any]:
        process, path = self._process_of(message), message.path()
        files, offset = process.files.acting_as(self.user), message.number("offset")
        await self._link.sent()
        inode = files.open(path, os.O_RDONLY)
        if not inode.is_file:
            raise os_error(errno.EINVAL)
        if isinstance(inode, LiveInode):
            content = bytes(files.content(inode))
            return {"payload": content, "size": len(content), "next": len(content)}
        if not offset and message.number("id"):  # and not to follow a change
            if path not in _READ_BY_LIBC:
                note_reading(process, path, inode)
            if inode.is_made_up:
                await process.context.programs.invent(process, path)
                inode = files.find(path)
        content = self._tree.read(inode, offset, FRAME_BYTES)
        return {
            "payload": content if content.strip(b"\0") else b"",
            "size": min(self._tree.localized(inode).size, FILE_BYTES),
            "next": offset + FRAME_BYTES,
        }

    def _entry(self, directory: Inode, name: str) -> list[Any] | None:
        inode = self._tree.get((directory.entries or {}).get(name, 0))
        return self.describe(self._tree.localized(inode)) if inode else None

    def _take_entries(self, number: int) -> set[str]:
        """Renew our copy of a directory's entries, and return the names that differed."""
        directory, known = self._tree.get(number), self._listed[number]
        entries = (directory and directory.entries) or {}
        names = set() if entries == known else {name for name, _ in entries.items() ^ known.items()}
        for name in names:
            self._note(number, name, entries.get(name))
        if directory is None:
            del self._listed[number]
        return names

    def _note(self, directory: int, name: str, number: int | None) -> None:
        known = self._listed[directory]
        if (old := known.pop(name, None)) is not None:
            self._names[old].discard((directory, name))
            if not self._names[old]:
                del self._names[old]
        if number is not None:
            known[name] = number
            self._names[number].add((directory, name))
