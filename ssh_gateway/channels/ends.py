"""The gateway's end of a connection into a decoy."""

import asyncio
import errno
from collections import deque
from collections.abc import Callable
from typing import Any

from shellgames.memory.inode import os_error
from shellgames.session import protocol
from shellgames.session.calls import Caller
from ssh_gateway.connection import Calls, Connection
from ssh_gateway.view import View

UNREAD_BYTES = 256 << 10  # past this, whoever writes is paused


class End:
    async def read(self) -> Any:
        """Return what has arrived, or b"" at the end."""
        raise os_error(errno.ENOTCONN)

    async def write(self, data: bytes) -> None:
        raise os_error(errno.ENOTCONN)

    async def shutdown(self) -> None:
        pass

    def close(self) -> None:
        raise NotImplementedError


class ViewEnd(End):
    """A channel to the network of one view. Its events are logged under `connection`."""

    def __init__(self, connection: Connection, view: View, channel: int | None = None) -> None:
        self._connection, self._view, self._channel = connection, view, channel
        self._number = connection.parts.sessions.next_channel()
        source = str(connection.peer.address), connection.peer.port
        request = protocol.Open(self._number, "root", source, network_only=True)
        self._link = connection.parts.sessions.open(view, request, self._deliver, connection.keep)
        self._caller = Caller(self._number, self._link.send)
        self._calls: Calls | None = None
        self._is_open = True

    async def ask(self, operation: str, *arguments: Any) -> Any:
        """Ask for an operation of `shellgames.session.network_service`."""
        if not self._is_open:
            raise os_error(errno.ECONNRESET)
        return await self._caller.ask(operation, *arguments)

    async def read(self) -> Any:
        return await self.ask("read")

    async def write(self, data: bytes) -> None:
        await self.ask("write", data)

    async def shutdown(self) -> None:
        await self.ask("shutdown")

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._link.send(protocol.Close(self._number))

    def _deliver(self, messages: list[protocol.Up]) -> None:
        connection = self._connection
        for message in messages:
            match message:
                case protocol.Answer():
                    self._caller.answered(message)
                case protocol.Logged():
                    connection.log(message.event, self._channel)
                case protocol.Call():
                    self._calls = self._calls or connection.parts.calls(
                        connection, self._view, self._link
                    )
                    self._calls.perform(message)
                case protocol.Exit():
                    self._is_open = False
                    self._caller.fail(errno.ECONNRESET)
        connection.parts.log.flush()


async def ask_view(connection: Connection, view: View, operation: str, *arguments: Any) -> Any:
    end = ViewEnd(connection, view)
    try:
        return await end.ask(operation, *arguments)
    finally:
        end.close()


class Flow:
    """Both directions between one of the gateway's callback-style parts and an `End`'s user."""

    def __init__(self) -> None:
        self.is_closed = False
        self.pause_writing: Callable[[], None] = lambda: None
        self.resume_writing: Callable[[], None] = lambda: None
        self._pieces: deque[tuple[int, bytes]] = deque()  # by descriptor
        self._size = 0
        self._arrived, self._reading = asyncio.Event(), asyncio.Event()
        self._reading.set()

    def put(self, descriptor: int, data: bytes) -> None:
        was_full = self._size > UNREAD_BYTES
        self._pieces.append((descriptor, bytes(data)))
        self._size += len(data)
        self._arrived.set()
        if self._size > UNREAD_BYTES and not was_full:
            self.pause_writing()

    async def take(self) -> list[tuple[int, bytes]]:
        """Return all that has been put, or nothing once it is closed."""
        while not (self._pieces or self.is_closed):
            self._arrived.clear()
            await self._arrived.wait()
        pieces, was_full = [*self._pieces], self._size > UNREAD_BYTES
        self._pieces.clear()
        self._size = 0
        if was_full and not self.is_closed:
            self.resume_writing()
        return pieces

    def pause_reading(self) -> None:
        self._reading.clear()

    def resume_reading(self) -> None:
        self._reading.set()

    async def room(self) -> None:
        """Wait until the part takes more input."""
        if not self.is_closed:
            await self._reading.wait()
        if self.is_closed:
            raise os_error(errno.EPIPE)

    def is_closing(self) -> bool:
        return self.is_closed

    def finish(self) -> None:
        self.is_closed = True
        self._arrived.set()
        self._reading.set()
