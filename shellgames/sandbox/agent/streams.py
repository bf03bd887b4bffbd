"""Descriptors that the session reads and writes: pipes, terminals, sockets and open files.

The session asks for each read, so nothing is taken from a program's input that nobody wanted, and
a slow reader stalls no other stream.
"""

import contextlib
import errno
import fcntl
import itertools
import os
import socket
import struct
import termios
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from . import terminals
from .frames import CHUNK_BYTES
from .loop import Fields, Link

LAST_CHUNKS = 20  # read after a program's end, though a child that lives on may write for ever


class Stream:
    def __init__(self, link: Link, number: int, descriptor: int, *, shared: bool) -> None:
        """A `shared` descriptor's flags are a program's too, so it cannot stay non-blocking."""
        self.descriptor = descriptor
        self.unwritten: deque[bytes] = deque()
        self.is_over = False  # no writer is left, though the kernel may not say so
        self._link, self._number, self._shared = link, number, shared
        self._afterwards: deque[Callable[[], None]] = deque()
        self._chunks_to_dry = 0
        self._modes: list[Any] | None = None  # of a terminal, before the session changed them
        if not shared:
            os.set_blocking(descriptor, False)

    def want(self, _fields: Fields, _payload: bytes) -> None:
        self._link.readers[self.descriptor] = self._read
        if self._chunks_to_dry or self.is_over:
            self._read()

    def put(self, _fields: Fields, payload: bytes) -> None:
        self.unwritten.append(payload)
        self._link.writers[self.descriptor] = self._write
        self._write()

    def shutdown(self, _fields: Fields, _payload: bytes) -> None:
        self.after_writing(self._shut_down)

    def after_writing(self, action: Callable[[], None]) -> None:
        self._afterwards.append(action)
        if not self.unwritten:
            self._finish_writing()

    def _finish_writing(self) -> None:
        self._link.writers.pop(self.descriptor, None)
        while self._afterwards:
            self._afterwards.popleft()()

    def _shut_down(self) -> None:
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(self.descriptor)) as twin:
            twin.shutdown(socket.SHUT_WR)

    def resize(self, fields: Fields, _payload: bytes = b"") -> None:
        fcntl.ioctl(self.descriptor, termios.TIOCSWINSZ, struct.pack("4H", *fields["size"], 0, 0))

    def set_mode(self, fields: Fields, _payload: bytes) -> None:
        with contextlib.suppress(termios.error):
            self._modes = self._modes or termios.tcgetattr(self.descriptor)
            terminals.set_mode(self.descriptor, self._modes, fields["mode"])

    def tell_when_dry(self) -> None:
        """Say so, once the session has taken all that is in the stream now."""
        self._chunks_to_dry = LAST_CHUNKS
        if self.descriptor in self._link.readers:
            self._read()

    def close(self) -> None:
        self._link.readers.pop(self.descriptor, None)
        if self._modes:
            self.set_mode({"mode": "line"}, b"")
        self.after_writing(lambda: os.close(self.descriptor))

    def _read(self) -> None:
        data: bytes | None
        try:
            with self._without_blocking():
                data = os.read(self.descriptor, CHUNK_BYTES)
        except BlockingIOError:
            data = b"" if self.is_over else None
        except OSError:
            data = b""
        if self._chunks_to_dry:
            self._chunks_to_dry = self._chunks_to_dry - 1 if data else 0
            if not self._chunks_to_dry:
                self._link.tell("dry", stream=self._number)
        if data is not None:
            del self._link.readers[self.descriptor]
            self._link.tell("data", data, stream=self._number)

    def _write(self) -> None:
        while self.unwritten:
            data, code = self.unwritten[0], 0
            try:
                with self._without_blocking():
                    self.unwritten[0] = data[os.write(self.descriptor, data) :]
            except BlockingIOError:
                return
            except OSError as error:
                code = error.errno or errno.EIO
            if code or not self.unwritten[0]:
                self.unwritten.popleft()
                self._link.tell("taken", stream=self._number, errno=code)
        self._finish_writing()

    @contextlib.contextmanager
    def _without_blocking(self) -> Iterator[None]:
        blocks = self._shared and os.get_blocking(self.descriptor)
        if blocks:
            os.set_blocking(self.descriptor, False)
        try:
            yield
        finally:
            if blocks:
                os.set_blocking(self.descriptor, True)


class Streams:
    def __init__(self, link: Link) -> None:
        self.open: dict[int, Stream] = {}
        self._link = link
        self._numbers = itertools.count(-1, -1)  # the session's own are positive
        for kind, action in {
            "want": Stream.want,
            "put": Stream.put,
            "shutdown": Stream.shutdown,
            "window": Stream.resize,
            "mode": Stream.set_mode,
        }.items():
            link.handlers[kind] = self._passing_to(action)
        link.handlers["close"] = lambda fields, _: self.close(fields["stream"])

    def add(self, descriptor: int, number: int = 0, *, shared: bool = False) -> int:
        number = number or next(self._numbers)
        self.open[number] = Stream(self._link, number, descriptor, shared=shared)
        return number

    def close(self, number: int) -> None:
        if stream := self.open.pop(number, None):
            stream.close()

    def _passing_to(
        self, action: Callable[[Stream, Fields, bytes], None]
    ) -> Callable[[Fields, bytes], None]:
        def handle(fields: Fields, payload: bytes) -> None:
            if stream := self.open.get(fields["stream"]):
                action(stream, fields, payload)
            elif action is Stream.want:
                self._link.tell("data", stream=fields["stream"])
            elif action is Stream.put:
                self._link.tell("taken", stream=fields["stream"], errno=errno.EPIPE)

        return handle
