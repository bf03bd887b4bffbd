"""What a terminal, a pipe and SFTP have in common, as the SSH channel that carries one sees it."""

import asyncio
from typing import Protocol

from shellgames.events import Event
from shellgames.session.protocol import Brought, Down, Up


class ChannelIO(Protocol):
    """What a handler may do. Events reach the log before the session or the visitor hears more."""

    number: int

    def write(self, data: bytes, descriptor: int = 1) -> None: ...

    def send(self, message: Down) -> None: ...

    def log(self, event: Event) -> None: ...

    def keep(self, message: Brought) -> asyncio.Future[None]: ...

    def advance(self) -> None:
        """Have `step` called again."""


class Handler:
    """Turns a visitor's bytes into messages for the session, and the answers back into bytes."""

    def __init__(self, channel: ChannelIO) -> None:
        self.backlog = bytearray()  # from the visitor, and not dealt with yet
        self.at_end = False
        self._channel = channel

    def receive(self, data: bytes) -> None:
        self.backlog += data

    def handle(self, message: Up) -> None:
        raise NotImplementedError

    def step(self) -> bool:
        """Do a small piece of work on the backlog, or return False if there is none to do."""
        raise NotImplementedError

    def abandon(self) -> None:
        """The visitor has gone: make the best of the backlog."""

    def finish(self) -> asyncio.Future[None] | None:
        """The command has ended. Return what must be done before the visitor hears of that."""
        return None

    def take_backlog(self, size: int) -> bytes:
        data = bytes(self.backlog[:size])
        del self.backlog[:size]
        return data
