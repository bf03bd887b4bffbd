"""The client's end of a connection to another decoy, which the gateway carries."""

import asyncio
import itertools
import pickle
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate

from shellgames.kernel.sockets import P, Socket, T, Uplink
from shellgames.kernel.streams import CHUNK_BYTES

UNANSWERED_WRITES = 256
_handles = itertools.count()


def new_handle() -> int:
    """Name a connection in requests to the gateway."""
    return next(_handles)


class RemoteSocket(Socket):
    """Connects when it is first used, so that a port scan loads no other decoy."""

    def __init__(self, uplink: Uplink, handle: int | None = None) -> None:
        """With `handle`, the gateway has made the connection already."""
        super().__init__()
        self._uplink, self.handle = uplink, handle
        self._unanswered = 0
        self._reading: asyncio.Future[Any] | None = None

    async def call(
        self,
        method: Callable[Concatenate[Any, P], Awaitable[T]],
        /,
        *arguments: P.args,
        **options: P.kwargs,
    ) -> T:
        request = pickle.dumps((method.__name__, arguments, options))
        # Both pickles are of our own objects: no visitor's bytes take this way.
        result, error = pickle.loads(await self._uplink.ask("call", self._connected(), request))
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            await self._uplink.ask("write", self._connected(), data[start : start + CHUNK_BYTES])

    def write_now(self, data: bytes) -> None:
        """A writer that cannot wait loses what the far end is too slow for."""
        if self._unanswered < UNANSWERED_WRITES:
            self._unanswered += 1
            self._uplink.ask("write", self._connected(), data).add_done_callback(self._written)

    def _written(self, _answer: object) -> None:
        self._unanswered -= 1

    def shutdown(self) -> None:
        self._uplink.tell("shutdown", self._connected())

    async def _receive(self) -> bytes:
        return bytes(await self._next())

    async def _next(self) -> Any:
        # A reader may give up, as `read -t` does, and the next one must get the data.
        reading = self._reading = self._reading or self._uplink.ask("read", self._connected())
        await asyncio.wait([reading])
        self._reading = None
        return reading.result()

    def _close(self) -> None:
        if self._reading:
            self._reading.cancel()
        if self.handle is not None:
            self._uplink.tell("close", self.handle)

    def _connected(self) -> int:
        if self.handle is None:
            self.handle = new_handle()
            self._uplink.tell("connect", self.handle, self.address, self.port, self.service)
        return self.handle
