"""From a sandbox to the view: what its programs do to files, applied with their user's rights."""

import contextlib
import functools
import hashlib
import os
import posixpath
import re
import stat
from collections.abc import Callable

from shellgames.kernel.process import Process
from shellgames.memory.binaries import ELF_MAGIC
from shellgames.memory.files import Files
from shellgames.memory.inode import Inode, LiveInode
from shellgames.memory.tree import FILE_BYTES
from shellgames.sandbox.link import Link, Message
from shellgames.sandbox.mirror import Mirror

BUILT_BYTES = 64 << 20
_LINKER = re.compile(r"([\w-]+-)?ld(\.\w+)?")


class Changes:
    def __init__(
        self, link: Link, mirror: Mirror, process_of: Callable[[Message], Process]
    ) -> None:
        self._mirror, self._process_of = mirror, process_of
        for kind, change in {
            "create": _create,
            "remove": _remove,
            "rename": lambda files, message: files.rename(message.path(), message.path("to")),
            "link": lambda files, message: files.link(message.path(), message.path("to")),
            "chmod": _chmod,
            "chown": _chown,
            "touch": _touch,
            "resize": _resize,
            "write": _write,
            "written": self._written,
        }.items():
            link.notices[kind] = functools.partial(self._apply, change)

    def _apply(self, change: Callable[[Files, Message], object], message: Message) -> None:
        files = self._process_of(message).files.acting_as(self._mirror.user)
        files.umask = 0
        paths = [message.path(name) for name in ("path", "to") if name in message.fields]
        with self._mirror.taking(*paths):
            change(files, message)

    def _written(self, files: Files, message: Message) -> None:
        """A file's content is complete for now."""
        inode = _resize(files, message)
        if isinstance(inode, LiveInode):
            return
        with contextlib.suppress(PermissionError):  # only its owner may set a file's time
            _touch(files, message)
        writer = self._process_of(message)
        if _LINKER.fullmatch(posixpath.basename(writer.executable)) and inode.size <= BUILT_BYTES:
            content = files.tree.read(inode)
            if content.startswith(ELF_MAGIC):
                writer.memory.machine.note_built(hashlib.sha256(content).hexdigest())


def _create(files: Files, message: Message) -> None:
    path, mode = message.path(), message.number("mode", 0, 0xFFFF)
    if stat.S_ISDIR(mode):
        files.make_directory(path, mode)
    elif stat.S_ISLNK(mode):
        files.symlink(message.text("target"), path)
    elif stat.S_ISREG(mode):
        files.open(path, os.O_WRONLY | os.O_CREAT, stat.S_IMODE(mode))
    elif stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
        files.make_node(path, mode)
    else:
        raise PermissionError
    if files.credentials.uid == 0 and message.number("uid"):  # root's program has changed its user
        _chown(files, message)


def _remove(files: Files, message: Message) -> None:
    path = message.path()
    (files.remove_directory if files.lstat(path).is_directory else files.unlink)(path)


def _chmod(files: Files, message: Message) -> None:
    files.chmod(message.path(), message.number("mode", 0, 0o7777))


def _chown(files: Files, message: Message) -> None:
    files.chown(message.path(), message.number("uid"), message.number("gid"), follow=False)


def _touch(files: Files, message: Message) -> None:
    files.set_times(message.path(), None, message.time("mtime"), follow=False)


def _resize(files: Files, message: Message) -> Inode:
    inode, size = _for_writing(files, message.path()), message.number("size", 0, FILE_BYTES)
    return inode if inode.size == size else files.resize(inode, size)


def _write(files: Files, message: Message) -> None:
    offset = message.number("offset", 0, FILE_BYTES - len(message.payload))
    files.write_at(_for_writing(files, message.path()), offset, message.payload)


def _for_writing(files: Files, path: str) -> Inode:
    """An owner may have made the file read-only after opening it, as git does."""
    inode = files.lstat(path)
    if not inode.is_file:
        raise PermissionError
    is_own = inode.uid == files.credentials.uid and not isinstance(inode, LiveInode)
    return (files.acting_as() if is_own else files).open(path, os.O_WRONLY)
