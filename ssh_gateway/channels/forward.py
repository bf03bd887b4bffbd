"""A forwarded connection. What is sent into it first is logged, and more than that is captured.

One to a host of the site is carried there. One to the outside seems to open and leads nowhere,
since what a visitor then sends tells what the decoy was wanted for.
"""

import asyncio
import contextlib
import errno
import random
from typing import Literal, Protocol, Self

import asyncssh

from shellgames.events import ForwardData
from shellgames.posix.text import decode
from shellgames.programs.network.hosts import NO_DNS
from shellgames.session.protocol import Captured
from ssh_gateway.channels.ends import End, Flow, ViewEnd
from ssh_gateway.connection import NO_CHANNEL, Connection

LOGGED_BYTES = 4096
CAPTURED_BYTES = 1 << 20
LIFETIME_S = 5.0  # of one that leads nowhere
CONGESTED_POLL_S = 0.05
EPHEMERAL_PORTS = range(32769, 61000, 2)  # Linux gives the odd ones to listeners


class UnboundListener(asyncssh.SSHListener):
    """What `ssh -R` gets: a port that is open in the visitor's view, and on no real socket."""

    def __init__(self, connection: Connection, port: int) -> None:
        super().__init__()
        self._connection = connection
        self._port = port or random.choice(EPHEMERAL_PORTS)

    async def open(self) -> Self | Literal[False]:
        assert self._connection.login
        self._end = ViewEnd(self._connection, self._connection.login.view)
        self._connection.on_end.add(self._end.close)
        with contextlib.suppress(OSError):
            if not self._connection.has_ended:
                await self._end.ask("listen", self._port)
                return self
        self.close()
        return False

    def get_port(self) -> int:
        return self._port

    def close(self) -> None:
        self._connection.on_end.discard(self._end.close)
        self._end.close()


class WayOut(Protocol):
    def may_be_inside(self, host: str) -> bool: ...

    async def forward(self, host: str, port: int) -> tuple[End, str]: ...


class Forward(asyncssh.SSHTCPSession[bytes]):
    def __init__(self, connection: Connection, host: str, port: int, number: int) -> None:
        self._connection, self._host, self._port, self._number = connection, host, port, number
        self._left = LOGGED_BYTES
        self._data = bytearray()  # for the capture
        self._end: End | None = None
        self._sent = Flow()  # by the visitor
        self._window = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    async def open(self, way_out: WayOut) -> Self:
        if way_out.may_be_inside(self._host):
            try:
                self._end, service = await way_out.forward(self._host, self._port)
            except OSError as error:
                reason = NO_DNS if error.errno == errno.EINVAL else error.strerror or ""
                raise asyncssh.ChannelOpenError(asyncssh.OPEN_CONNECT_FAILED, reason, "") from None
            self._left *= service != "ssh"  # which has a connection of its own in the log
            self._connection.on_end.add(self._close)  # the channel may never be made
            if self._connection.has_ended:
                self._close()
        return self

    def connection_made(self, chan: asyncssh.SSHTCPChannel[bytes]) -> None:
        self._channel = chan
        self._sent.pause_writing, self._sent.resume_writing = (
            chan.pause_reading,
            chan.resume_reading,
        )
        self._window.set()

    def session_started(self) -> None:
        work = [self._send(self._end), self._receive(self._end)] if self._end else [self._expire()]
        self._tasks = [asyncio.create_task(self._connection.share.metered(each)) for each in work]

    def connection_lost(self, exc: Exception | None) -> None:
        self._connection.on_end.discard(self._close)
        if len(self._data) > LOGGED_BYTES:
            path, data = f"/dev/tcp/{self._host}/{self._port}", bytes(self._data[:CAPTURED_BYTES])
            self._connection.keep(Captured(NO_CHANNEL, path, [data], partial=data != self._data))
        self._close()

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if (self._left or self._data) and len(self._data) <= CAPTURED_BYTES:
            self._data += data
        if start := data[: self._left]:
            self._left -= len(start)
            event = ForwardData(self._host, self._port, decode(start), self._number)
            self._connection.log_sparingly(event)
        if self._end:
            self._sent.put(1, data)

    def eof_received(self) -> bool:
        self._sent.finish()
        return self._end is not None

    def pause_writing(self) -> None:
        self._window.clear()

    def resume_writing(self) -> None:
        self._window.set()

    def _close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._end:
            self._end.close()

    async def _expire(self) -> None:
        await asyncio.sleep(LIFETIME_S)
        self._channel.close()

    async def _send(self, end: End) -> None:
        with contextlib.suppress(OSError):
            while pieces := await self._sent.take():
                await end.write(b"".join(data for _, data in pieces))
            await end.shutdown()

    async def _receive(self, end: End) -> None:
        with contextlib.suppress(OSError):
            while data := await end.read():
                self._channel.write(data)
                await self._window.wait()
                while self._connection.congested:
                    await asyncio.sleep(CONGESTED_POLL_S)
        self._channel.close()
