"""A descriptor of the sandbox as a stream of the session: a pipe, a socket or an open file."""

import asyncio
import errno
import signal
from collections import deque
from collections.abc import Callable

from shellgames.kernel.streams import CHUNK_BYTES, Stream
from shellgames.memory.inode import os_error
from shellgames.posix.errors import Killed
from shellgames.sandbox.link import Link, Message

OPEN_STREAMS = 1024
UNTAKEN_BYTES = 4 << 20


class Streams:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.open: dict[int, RemoteStream] = {}
        link.notices |= dict.fromkeys(("data", "taken", "dry", "connected"), self._pass_on)
        link.on_break.append(self._wake_all)

    def _wake_all(self) -> None:
        for stream in self.open.values():
            stream.changed.set()

    def has_room(self, count: int) -> bool:
        return len(self.open) + count <= OPEN_STREAMS

    def _pass_on(self, message: Message) -> None:
        if stream := self.open.get(message.number("stream", -(2**62), 2**62)):
            stream.receive(message)


class RemoteStream(Stream):
    def __init__(self, streams: Streams, number: int | None = None) -> None:
        """The `number` is given if the agent has chosen it."""
        super().__init__()
        self.number = next(streams.link.ids) if number is None else number
        if self.number in streams.open or not streams.has_room(1):
            raise os_error(errno.EMFILE)
        self.changed = asyncio.Event()
        self.is_dry = False  # all that a program wrote before it stopped or ended has been read
        self.is_connected = self.has_spoken = False
        self._streams, self._link = streams, streams.link
        self._is_wanted = False
        self._arrived: bytes | None = None
        self._untaken: deque[int] = deque()
        self._errno = 0
        streams.open[self.number] = self

    def receive(self, message: Message) -> None:
        match message.fields["kind"]:
            case "data" if self._is_wanted and len(message.payload) <= CHUNK_BYTES:
                self._is_wanted, self._arrived, self.has_spoken = False, message.payload, True
            case "taken":
                self._untaken.popleft()
                self._errno = self._errno or message.number("errno", 0, max(errno.errorcode))
            case "dry":
                self.is_dry = True
            case "connected":
                self.is_connected = True
            case _:
                raise ValueError("it sends what was not asked for")
        self.changed.set()

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            self.write_now(data[start : start + CHUNK_BYTES])
            await self.until(lambda: sum(self._untaken) < CHUNK_BYTES and len(self._untaken) < 64)

    def write_now(self, data: bytes) -> None:
        if self._errno == errno.EPIPE or self._link.error or sum(self._untaken) > UNTAKEN_BYTES:
            raise Killed(signal.SIGPIPE)
        if self._errno:
            raise os_error(self._errno)
        self._untaken.append(len(data))
        self.post("put", data)

    async def drain(self) -> None:
        await self.until(lambda: not self._untaken)

    def shutdown(self) -> None:
        self.post("shutdown")

    async def until(self, condition: Callable[[], object]) -> None:
        while not (condition() or self._link.error):
            self.changed.clear()
            await self.changed.wait()

    def post(self, kind: str, payload: bytes = b"", **fields: object) -> None:
        self._link.post(kind, payload, stream=self.number, **fields)

    async def _receive(self) -> bytes:
        while self._arrived is None and not self._link.error:
            if not self._is_wanted:
                self._is_wanted = True
                self.post("want")
            await self.until(lambda: not self._is_wanted)
        data, self._arrived = self._arrived or b"", None
        return data

    def _close(self) -> None:
        del self._streams.open[self.number]
        self.post("close")
