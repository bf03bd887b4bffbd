"""Sending the session what programs write. A write is not traced, so open files are watched."""

import contextlib
import errno
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from .frames import FRAME_BYTES
from .loop import Link
from .nodes import FILLED, Node, Nodes

UNSETTLED_S = 0.02  # within a tick of the clock, a file can change and keep its time
SEARCHED_BYTES = 1 << 30  # a larger file is mostly a hole, which gVisor makes us read
WATCHED_FILES = 32  # beyond this, those that are no longer open are looked for


@dataclass
class _Watch:
    writer: int  # the id of the process that opened it
    size: int  # of what the session has
    checksum: int | None  # likewise; None if it is unknown
    seen: tuple[int, int] | None  # its size and time then


class Writes:
    def __init__(self, link: Link, nodes: Nodes, open_paths: Callable[[], set[str]]) -> None:
        self._link = link
        self._watched: dict[Node, _Watch] = nodes.in_use
        self._open_paths = open_paths

    def watch(self, node: Node, writer: int, *, emptied: bool) -> None:
        if node in self._watched and not emptied:
            self._watched[node].writer = writer
        elif emptied:
            self._watched[node] = _Watch(writer, 0, 0 if not node.size else None, None)
        else:
            info = os.lstat(node.path)
            checksum = _checksum_of(node.path, info.st_size)
            self._watched[node] = _Watch(writer, info.st_size, checksum, _signature(info))

    def flush(self, only: Iterable[Node] | None = None) -> None:
        """Send what has changed in these files, or in all."""
        for node in [*self._watched] if only is None else only:
            if node in self._watched and node.stage == FILLED and node.is_linked:
                with contextlib.suppress(OSError):
                    self._flush(node, self._watched[node])

    def flush_and_prune(self, *, thoroughly: bool) -> None:
        prune = self._watched and (thoroughly or len(self._watched) > WATCHED_FILES)
        still_open = self._open_paths() if prune else None  # first, or a last write could be missed
        self.flush()
        if still_open is not None:
            for node in [each for each in self._watched if each.path not in still_open]:
                del self._watched[node]

    def _flush(self, node: Node, watch: _Watch) -> None:
        path = node.path
        info = os.lstat(path)
        if watch.seen == _signature(info):
            return
        size, about = info.st_size, {"id": watch.writer, "path": path}
        kept = watch.size if size >= watch.size and watch.checksum is not None else -1
        if kept < 0 or _checksum_of(path, kept) != watch.checksum:
            kept, watch.checksum = 0, 0
            self._link.tell("resize", size=0, **about)
        for offset, content in _extents(path, kept, size):
            watch.checksum = zlib.crc32(content, watch.checksum or 0)
            if content.count(0) < len(content):
                self._link.tell("write", content, offset=offset, **about)
        self._link.tell("written", size=size, mtime=info.st_mtime, **about)
        node.size, node.mtime, node.has_its_time = size, info.st_mtime, True
        is_settled = abs(time.time() - info.st_mtime) > UNSETTLED_S
        watch.size, watch.seen = size, _signature(info) if is_settled else None


def _signature(info: os.stat_result) -> tuple[int, int]:
    return info.st_size, info.st_mtime_ns


def _checksum_of(path: str, size: int) -> int:
    checksum = 0
    for _, content in _extents(path, 0, size):
        checksum = zlib.crc32(content, checksum)
    return checksum


def _extents(path: str, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    """Yield the content between two offsets, less its holes where the kernel tells of them."""
    if start >= (end := min(end, SEARCHED_BYTES)):
        return
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        while start < end:
            if end - start > FRAME_BYTES:
                start = _next_data(descriptor, start, end)
            if not (content := os.pread(descriptor, max(0, min(FRAME_BYTES, end - start)), start)):
                return
            yield start, content
            start += len(content)
    finally:
        os.close(descriptor)


def _next_data(descriptor: int, start: int, end: int) -> int:
    try:
        return os.lseek(descriptor, start, os.SEEK_DATA)
    except OSError as error:
        return end if error.errno == errno.ENXIO else start
