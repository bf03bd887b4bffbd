"""From a sandbox back to the session: what its programs did, applied with their user's rights."""

import asyncio
import contextlib
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import FiniteFloat, TypeAdapter

from shellgames.memory.files import Files
from shellgames.memory.inode import Inode
from shellgames.memory.tree import Quota
from shellgames.sandbox.mirror import ENTRIES_PER_STEP, UNKNOWN, Mirror, signature
from shellgames.text import decode, encode


@dataclass
class Entry:
    path: Any  # pydantic's `str` refuses the bytes that are not UTF-8
    mode: int
    mtime: FiniteFloat
    chmod: bool
    rewritten: bool
    origin: Any = None  # the path that this same file had before
    same_as: Any = None  # an earlier entry's path, of which this is a hard link
    content: list[bytes] = field(default_factory=list)


_ENTRY = TypeAdapter(Entry)


class Report:
    """A sandbox runs strangers' code, so nothing that it says is taken on trust."""

    def __init__(self, quota: Quota) -> None:
        self.gone: list[str] = []
        self.entries: list[Entry] = []
        self._bytes_left = 2 * quota.bytes
        self._frames_left = 8 * quota.inodes + quota.bytes // 4096

    def add(self, fields: dict[str, Any], payload: bytes) -> None:
        """Take one frame, or raise `ValueError`."""
        self._frames_left -= 1
        self._bytes_left -= len(payload) + len(fields.get("path", ""))
        if min(self._frames_left, self._bytes_left) < 0:
            raise ValueError("the report of its files is too long")
        if fields["kind"] == "gone":
            self.gone.append(_path(fields["path"]))
        elif fields["kind"] == "entry":
            entry = _ENTRY.validate_python(fields)
            for path in (entry.path, entry.origin or "/", entry.same_as or "/"):
                _path(path)
            self.entries.append(entry)
        else:
            self.entries[-1].content.append(payload)

    async def apply(self, files: Files, mirror: Mirror) -> None:
        """What `files` refuses stays as it was, and is put right in the sandbox next time."""
        for count, _ in enumerate(self._steps(files, mirror), start=1):
            if not count % (ENTRIES_PER_STEP // 10):
                await asyncio.sleep(0)

    def _steps(self, files: Files, mirror: Mirror) -> Iterator[None]:
        with contextlib.ExitStack() as pins:
            origins = self._pin_origins(files, pins)
            for path in sorted(self.gone, reverse=True):
                mirror.sent.pop(path, None)
                with contextlib.suppress(OSError):
                    is_directory = files.lstat(path).is_directory
                    (files.remove_directory if is_directory else files.unlink)(path)
                yield
            for entry in self.entries:
                mirror.sent[entry.path] = UNKNOWN
                with contextlib.suppress(OSError):
                    _restore(files, entry, origins.get(entry.origin))
                    mirror.sent[entry.path] = signature(files.find(entry.path, follow=False))
                yield
        # Last, since a directory that is now read-only had to be filled first.
        for entry in reversed(self.entries):
            if entry.chmod and stat.S_ISDIR(entry.mode):
                with contextlib.suppress(OSError):
                    files.chmod(entry.path, entry.mode)
                    mirror.sent[entry.path] = signature(files.find(entry.path))
                yield

    def _pin_origins(self, files: Files, pins: contextlib.ExitStack) -> dict[str, Inode]:
        """Hold on to what has moved, so that it outlasts the removal of its old name."""
        origins = {}
        for entry in self.entries:
            moved = entry.origin and entry.origin != entry.path
            if moved and (inode := files.probe(entry.origin, follow=False)):
                origins[entry.origin] = inode
                if not inode.is_directory:
                    files.tree.pin(inode.number)
                    pins.callback(files.tree.unpin, inode.number)
        return origins


def _path(path: object) -> str:
    if not isinstance(path, str) or not path.startswith("/") or b"\0" in encode(path):
        raise ValueError("it reported a path that cannot be")
    return path


def _restore(files: Files, entry: Entry, origin: Inode | None) -> None:
    path, mode, content = entry.path, entry.mode, b"".join(entry.content)
    if files.probe(path, follow=False) is None:
        _create(files, entry, origin, content)
    if stat.S_ISREG(mode) and entry.rewritten:
        inode = files.open(path, os.O_WRONLY | os.O_TRUNC)
        room = files.tree.quota.bytes - files.tree.used_bytes
        files.write_at(inode, 0, content[:room])
        files.tree.require_room(max(0, len(content) - room))
        with contextlib.suppress(PermissionError):  # only its owner may set a file's time
            files.set_times(path, None, entry.mtime)
    if entry.chmod and not stat.S_ISLNK(mode) and not stat.S_ISDIR(mode):
        files.chmod(path, mode)


def _create(files: Files, entry: Entry, origin: Inode | None, content: bytes) -> None:
    path, mode = entry.path, entry.mode
    if stat.S_ISDIR(mode):
        files.make_directory(path, 0o700)
        if origin:
            entry.mode, entry.chmod = mode if entry.chmod else origin.mode, True
            with contextlib.suppress(PermissionError):
                files.chown(path, origin.uid, origin.gid)
    elif entry.same_as:
        files.link(entry.same_as, path)
    elif origin:
        files.add_name(files.current(origin), path)
    elif stat.S_ISLNK(mode):
        files.symlink(decode(content), path)
    elif stat.S_ISREG(mode):
        files.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    elif stat.S_ISFIFO(mode):
        files.make_node(path, stat.S_IFIFO | 0o600)
