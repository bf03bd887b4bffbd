"""The seam between an SSH channel and the kind of conversation that it carries."""

from typing import Protocol

from shellgames.events import Event
from shellgames.session.protocol import Captured, Down, Up


class Port(Protocol):
    """What a front may do. Events reach the log before the session or the visitor hears more."""

    number: int

    def write(self, data: bytes, descriptor: int = 1) -> None: ...

    def send(self, message: Down) -> None: ...

    def log(self, event: Event) -> None: ...

    def keep(self, file: Captured) -> None: ...


class Front:
    """Turns a visitor's bytes into messages for the session, and the answers back into bytes."""

    def __init__(self, port: Port) -> None:
        self.backlog = bytearray()  # from the visitor, and not dealt with yet
        self.at_end = False
        self._port = port

    def receive(self, data: bytes) -> None:
        self.backlog += data

    def handle(self, message: Up) -> None:
        raise NotImplementedError

    def step(self) -> bool:
        """Do a small piece of work on the backlog, or return False if there is none to do."""
        raise NotImplementedError

    def abandon(self) -> None:
        """The visitor has gone: make the best of the backlog."""

    def finish(self) -> None:
        """The command has ended."""

    def take_backlog(self, size: int) -> bytes:
        data = bytes(self.backlog[:size])
        del self.backlog[:size]
        return data
