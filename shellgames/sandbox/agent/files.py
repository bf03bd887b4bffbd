"""The sandbox's copy of the session's files: taking changes in, and finding those made here."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import Any

from .frames import CHUNK_BYTES, pack
from .owners import Owner

# Inode, mode, size, mtime, ctime and links. Tuples, since a scan compares one for every file.
Signature = tuple[int, int, int, int, int, int]


class Copy:
    def __init__(self, provided: set[str]) -> None:
        """`provided` names what is the sandbox's own."""
        self._provided = provided
        self._known = self._scan("")

    def put(self, fields: dict[str, Any], content: bytes) -> None:
        path, mode = fields["path"], fields["mode"]
        if path in self._provided:
            return
        if not (stat.S_ISDIR(mode) and _is_directory(path)):
            self.remove(path)
            _create(path, mode, content, fields)
        if not stat.S_ISLNK(mode):
            os.chmod(path, stat.S_IMODE(mode))
        self._settle(path, fields["mtime"])
        if "same_as" in fields:
            self._settle(fields["same_as"], fields["mtime"])

    def write(self, fields: dict[str, Any], content: bytes) -> None:
        descriptor = os.open(fields["path"], os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            os.pwrite(descriptor, content, fields["offset"])
        finally:
            os.close(descriptor)
        self._settle(fields["path"], fields["mtime"])

    def remove(self, path: str) -> None:
        self._known.pop(path, None)
        if path in self._provided:
            return
        if _is_directory(path):
            for inner in reversed([*self._scan(path)]):
                self.remove(inner)
            os.rmdir(path)
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)

    def report(self, most_bytes: int, owners: dict[int, Owner]) -> Iterator[bytes]:
        """Yield the frames that tell what has changed since the last report."""
        before, now = self._known, self._scan("")
        self._known = now
        if before == now and not owners:
            return
        for path, old in before.items():
            if path not in now or now[path][0] != old[0]:
                yield pack("gone", path=path)
        origins = {old[0]: path for path, old in before.items()}
        reported: dict[int, str] = {}
        for path, new in now.items():
            if before.get(path) == new and new[0] not in owners:
                continue
            origin = path if before.get(path, (0,))[0] == new[0] else origins.get(new[0])
            fields = _describe(new, before[origin] if origin else None, moved=origin != path)
            if reported.setdefault(new[0], path) != path:
                fields.update(same_as=reported[new[0]], rewritten=False)
            yield pack("entry", path=path, origin=origin, owner=owners.get(new[0]), **fields)
            if fields["rewritten"]:
                with contextlib.suppress(OSError):  # a program that still runs has changed it again
                    for chunk, zeros in _read(path, new[1], most_bytes):
                        most_bytes -= len(chunk)
                        yield pack("content", chunk, zeros=zeros)

    def _settle(self, path: str, mtime: float) -> None:
        os.utime(path, (mtime, mtime), follow_symlinks=False)
        self._known[path] = _signature(os.lstat(path))

    def _scan(self, top: str) -> dict[str, Signature]:
        """Return everything below a directory, parents first. No link is followed."""
        found, pending = {}, [top]
        while pending:
            above = pending.pop()
            with contextlib.suppress(OSError), _opened_directory(above or "/") as directory:
                for name in os.listdir(directory):
                    path = f"{above}/{name}"
                    if path in self._provided:
                        continue
                    try:
                        info = os.lstat(name, dir_fd=directory)
                    except OSError:
                        continue
                    found[path] = _signature(info)
                    if stat.S_ISDIR(info.st_mode):
                        pending.append(path)
        return found


@contextlib.contextmanager
def _opened_directory(path: str) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _signature(info: os.stat_result) -> Signature:
    if stat.S_ISDIR(info.st_mode):  # its times change with its entries, which are seen anyway
        return info.st_ino, info.st_mode, 0, 0, 0, 0
    times = info.st_mtime_ns, info.st_ctime_ns
    return info.st_ino, info.st_mode, info.st_size, times[0], times[1], info.st_nlink


def _describe(new: Signature, old: Signature | None, *, moved: bool) -> dict[str, Any]:
    _, mode, size, mtime, ctime, links = new
    has_content = stat.S_ISREG(mode) or (stat.S_ISLNK(mode) and old is None)
    # If nothing else explains a new ctime, the file was written and its mtime then put back.
    backdated = old is not None and not moved and old[4] != ctime and old[1::4] == (mode, links)
    return {
        "mode": mode,
        "chmod": old is None or old[1] != mode,
        "mtime": mtime / 1e9,
        "rewritten": has_content and (old is None or old[2:4] != (size, mtime) or backdated),
    }


def _is_directory(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _create(path: str, mode: int, content: bytes, fields: dict[str, Any]) -> None:
    if "same_as" in fields:
        os.link(fields["same_as"], path, follow_symlinks=False)
    elif stat.S_ISDIR(mode):
        os.mkdir(path)
    elif stat.S_ISLNK(mode):
        os.symlink(content, path)
    elif stat.S_ISFIFO(mode):
        os.mkfifo(path)
    else:
        with open(path, "xb", buffering=0) as file:
            file.write(content)
            file.truncate(fields["size"])


def _read(path: str, mode: int, most_bytes: int) -> Iterator[tuple[bytes, int]]:
    """Yield the content in chunks. The last comes with the size of the hole that ends the file."""
    if stat.S_ISLNK(mode):
        yield os.readlink(os.fsencode(path)), 0
        return
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", 0) as file:
        info = os.fstat(file.fileno())
        if not stat.S_ISREG(info.st_mode):
            return
        stored = _end_of_data(file.fileno(), info.st_size)
        end = min(stored, most_bytes)
        for offset in range(0, end, CHUNK_BYTES):
            yield os.pread(file.fileno(), min(CHUNK_BYTES, end - offset), offset), 0
        if end == stored < info.st_size:
            yield b"", info.st_size - stored


def _end_of_data(descriptor: int, size: int) -> int:
    end = 0
    try:
        while end < size:
            end = os.lseek(descriptor, os.lseek(descriptor, end, os.SEEK_DATA), os.SEEK_HOLE)
    except OSError as error:
        return end if error.errno == errno.ENXIO else size
    return size
