"""TCP connections as programs see them. No real socket is ever behind one."""

import asyncio
import errno
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from shellgames.kernel.streams import Stream, pipe
from shellgames.memory.inode import os_error
from shellgames.posix.errors import Killed

P = ParamSpec("P")
T = TypeVar("T")


class Socket(Stream):
    address = ""  # these three describe the far end
    port = 0
    service = ""  # a persona's name for it, such as "nginx"

    def shutdown(self) -> None:
        """Tell the far end that nothing more will be written."""

    async def call(
        self,
        method: Callable[Concatenate[Any, P], Awaitable[T]],
        /,
        *arguments: P.args,
        **options: P.kwargs,
    ) -> T:
        """Call a method of the `Server` at the far end. Check `service` first."""
        raise os_error(errno.EPROTO)


class PipeSocket(Socket):
    """One end of a `socket_pair`."""

    def __init__(self, incoming: Stream, outgoing: Stream) -> None:
        super().__init__()
        self._incoming, self._outgoing = incoming, outgoing
        self._is_reset = False

    async def write(self, data: bytes) -> None:
        self.write_now(data)
        if self._outgoing.is_open and not self._is_reset:
            await self._outgoing.write(b"")

    def write_now(self, data: bytes) -> None:
        if self._is_reset or not self._outgoing.is_open:
            raise os_error(errno.EPIPE)
        try:
            self._outgoing.write_now(data)
        except Killed:  # as with TCP, only the next write finds out that the far end has gone
            self._is_reset = True

    def shutdown(self) -> None:
        if self._outgoing.is_open:
            self._outgoing.release()

    async def _receive(self) -> bytes:
        return await self._incoming.read()

    def _close(self) -> None:
        self.shutdown()
        self._incoming.release()


def socket_pair() -> tuple[Socket, Socket]:
    (here, from_there), (there, from_here) = pipe(), pipe()
    return PipeSocket(here, from_here), PipeSocket(there, from_there)


class Listener(NamedTuple):
    """A port that a visitor's program has opened."""

    address: str  # that it is bound to
    pid: int
    program: str
    accept: Callable[[str], Awaitable[Stream]]  # takes the client's address


class Uplink:
    """How a channel asks its gateway about other decoys and stolen bait. This one has none."""

    def tell(self, operation: str, *arguments: Any) -> None:
        """Ask for one of the operations of `ssh_gateway.hops.switchboard`, and wait for nothing."""

    def is_news(self, inode: int) -> bool:
        """Say whether the gateway has yet to be told of a file's secrets, and note that it is."""
        return False

    def ask(self, operation: str, *arguments: Any) -> "asyncio.Future[Any]":
        """The same, for a result or an `OSError`."""
        raise os_error(errno.EHOSTUNREACH)
