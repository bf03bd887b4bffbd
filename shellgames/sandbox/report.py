"""From a sandbox back to the session: what its programs did, applied with their user's rights."""

import asyncio
import contextlib
import copy
import errno
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from shellgames.memory.files import Files
from shellgames.memory.inode import Inode, os_error
from shellgames.memory.tree import Quota
from shellgames.posix.text import decode, encode
from shellgames.sandbox.mirror import ENTRIES_PER_STEP, UNKNOWN, Mirror, signature

_Id = Annotated[int, Field(ge=0, lt=1 << 32)]


@dataclass
class Entry:
    path: Any  # pydantic's `str` refuses the bytes that are not UTF-8
    mode: Annotated[int, Field(ge=0, lt=1 << 16)]
    mtime: Annotated[float, Field(ge=-(2**63), le=2**63)]
    chmod: bool
    rewritten: bool
    origin: Any = None  # the path that this same file had before
    same_as: Any = None  # an earlier entry's path, of which this is a hard link
    owner: tuple[_Id | None, _Id | None] | None = None  # what `chown` was asked for
    chunks: list[bytes] = field(default_factory=list, init=False)
    zeros: int = field(default=0, init=False)  # the hole that follows them


_ENTRY = TypeAdapter(Entry)
_PATH_KEYS = ("path", "origin", "same_as")
_TIME_RANGE = (-(2**31), 15_032_385_535)  # of ext4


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
        self._bytes_left -= len(payload) + sum(len(fields.get(key) or "") for key in _PATH_KEYS)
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
            self.entries[-1].chunks.append(payload)
            self.entries[-1].zeros = max(0, int(fields["zeros"]))

    async def apply(self, files: Files, mirror: Mirror) -> None:
        """What `files` refuses stays as it was, and is put right in the sandbox next time."""
        for count, _ in enumerate(self._steps(files, mirror), start=1):
            if not count % (ENTRIES_PER_STEP // 10):
                await asyncio.sleep(0)

    def _steps(self, files: Files, mirror: Mirror) -> Iterator[None]:
        with contextlib.ExitStack() as pins:
            origins, replaced = self._pin_origins(files, pins), self._replaced(files, mirror)
            for path in sorted(self.gone, reverse=True):
                mirror.sent.pop(path, None)
                with contextlib.suppress(OSError):
                    is_directory = files.lstat(path).is_directory
                    (files.remove_directory if is_directory else files.unlink)(path)
                yield
            for entry in self.entries:
                mirror.sent[entry.path] = UNKNOWN
                with contextlib.suppress(OSError):
                    _restore(files, entry, origins.get(entry.origin), replaced.get(entry.path))
                    mirror.sent[entry.path] = signature(files.find(entry.path, follow=False))
                yield
        # Last, since a directory that is now read-only had to be filled first.
        for entry in reversed(self.entries):
            if entry.chmod and stat.S_ISDIR(entry.mode):
                with contextlib.suppress(OSError):
                    files.chmod(entry.path, entry.mode)
                    mirror.sent[entry.path] = signature(files.find(entry.path))
                yield

    def _replaced(self, files: Files, mirror: Mirror) -> dict[str, Inode]:
        """Find the files that were saved as editors do it: as a new file that looks the same."""
        gone = {*self.gone}
        return {
            entry.path: copy.copy(old)
            for entry in self.entries
            if entry.path in gone and not entry.origin and stat.S_ISREG(entry.mode)
            if (old := files.probe(entry.path, follow=False)) and mirror.mode_of(old) == entry.mode
        }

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


def _restore(files: Files, entry: Entry, origin: Inode | None, replaced: Inode | None) -> None:
    path, mode, who = entry.path, entry.mode, files.credentials
    if files.probe(path, follow=False) is None:
        _create(files, entry, origin)
    if stat.S_ISREG(mode) and entry.rewritten:
        _rewrite(files, entry)
    owner = entry.owner
    if not entry.origin and owner == (who.uid, who.gid):
        owner = None  # it has copied the only owner that it can see
    if replaced and not who.uid:
        mode, owner = replaced.mode, owner or (replaced.uid, replaced.gid)
    if owner:
        with contextlib.suppress(PermissionError):
            files.chown(path, *owner, follow=False)
    if entry.chmod and not stat.S_ISLNK(mode) and not stat.S_ISDIR(mode):
        files.chmod(path, mode)


def _rewrite(files: Files, entry: Entry) -> None:
    old = files.find(entry.path)
    if entry.zeros == old.size and old.listed and not any(entry.chunks):
        files.touch(entry.path)  # it was sent as a hole, and only its time has changed
    else:
        inode, size = files.open(entry.path, os.O_WRONLY | os.O_TRUNC), 0
        for chunk in entry.chunks:
            room = max(0, files.tree.quota.bytes - files.tree.used_bytes)
            files.write_at(inode, size, chunk[:room])
            if len(chunk) > room:
                raise os_error(errno.ENOSPC)
            size += len(chunk)
        if entry.zeros:
            files.resize(inode, size + entry.zeros)
    with contextlib.suppress(PermissionError):  # only its owner may set a file's time
        files.set_times(entry.path, None, min(max(entry.mtime, _TIME_RANGE[0]), _TIME_RANGE[1]))


def _create(files: Files, entry: Entry, origin: Inode | None) -> None:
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
        files.symlink(decode(b"".join(entry.chunks)), path)
    elif stat.S_ISREG(mode):
        files.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    elif stat.S_ISFIFO(mode):
        files.make_node(path, stat.S_IFIFO | 0o600)
