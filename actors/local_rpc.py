"""Calls to an actor on the caller's own node, over a Unix socket.

A Ray call costs more CPU than a short command does. Ray still starts, places and ends the actor,
and carries the calls to any other node.

A large message travels in pieces, between which other messages pass. Copying it at one go would
hold up every session at both ends.
"""

import asyncio
import contextlib
import io
import itertools
import pickle
import socket
import struct
import tempfile
import traceback
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeAlias

PIECE_BYTES = 1 << 18
THREAD_BYTES = 4 << 20  # a larger message is unpickled off the event loop
_HEADER = struct.Struct("!QI?")  # the call's number, the piece's length, and whether it is the last

_Pieces: TypeAlias = deque[bytes]


class RemoteFault(Exception):
    """The called method raised, and the actor lives on. Holds its traceback."""


class LocalClient:
    """The caller's end."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[_Pieces | None]] = {}
        self._reading = asyncio.create_task(self._read(reader))

    async def call(self, method: str, *arguments: object) -> Any:
        """Raise `ConnectionError` if the other end has gone."""
        if self._reading.done() or self._writer.is_closing():
            raise ConnectionResetError("its process has ended")
        number, request = next(self._numbers), _dump((method, arguments))
        self._waiting[number] = answer = asyncio.get_running_loop().create_future()
        if len(request) == 1:
            await _send(self._writer, number, request)
        else:  # the other end would keep half a message for ever
            await asyncio.shield(_send(self._writer, number, request))
        if (reply := await answer) is None:
            raise ConnectionResetError("its process has ended")
        if isinstance(result := await _load(reply), RemoteFault):
            raise result
        return result

    def close(self) -> None:
        self._writer.transport.abort()

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            async for number, reply in _receive(reader):
                if not (answer := self._waiting.pop(number)).cancelled():
                    answer.set_result(reply)
        finally:
            self.close()
            for answer in self._waiting.values():
                if not answer.done():
                    answer.set_result(None)


async def open_client(invite: Callable[[str], Awaitable[bool]]) -> LocalClient | None:
    """Have the other end `connect_back` to a path that only this user can reach, and only once."""
    with (
        tempfile.TemporaryDirectory(prefix="sg-") as private,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(path := f"{private}/rpc")
        listener.listen()
        listener.setblocking(False)
        if not await invite(path):
            return None
        connection, _ = listener.accept()
    return LocalClient(*await asyncio.open_unix_connection(sock=connection))


async def connect_back(path: str, target: object) -> Coroutine[Any, Any, None]:
    """Connect, and return what answers calls with `target`'s methods until the socket closes."""
    return _answer_calls(target, *await asyncio.open_unix_connection(path))


async def _answer_calls(
    target: object, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    async def answer(number: int, request: _Pieces) -> None:
        try:
            method, arguments = await _load(request)
            reply = _dump(await getattr(target, method)(*arguments))
        except Exception:
            reply = _dump(RemoteFault(traceback.format_exc()))
        await _send(writer, number, reply)

    running: set[asyncio.Task[None]] = set()
    with contextlib.closing(writer):
        async for number, request in _receive(reader):
            running.add(task := asyncio.create_task(answer(number, request)))
            task.add_done_callback(running.discard)


async def _send(writer: asyncio.StreamWriter, number: int, pieces: list[memoryview]) -> None:
    """A closed socket is left for its reader to report."""
    for count, piece in enumerate(pieces, start=1):
        if writer.is_closing():
            return
        last = count == len(pieces)
        writer.writelines([_HEADER.pack(number, len(piece), last), piece])
        if not last:
            with contextlib.suppress(ConnectionError):
                await writer.drain()
            await asyncio.sleep(0)  # `drain` does not yield while the other end keeps up


async def _receive(reader: asyncio.StreamReader) -> AsyncIterator[tuple[int, _Pieces]]:
    """Yield each message when it is whole, until the socket is closed."""
    begun: defaultdict[int, _Pieces] = defaultdict(deque)
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            number, length, last = _HEADER.unpack(await reader.readexactly(_HEADER.size))
            begun[number].append(await reader.readexactly(length))
            if last:
                yield number, begun.pop(number)


def _dump(message: object) -> list[memoryview]:
    pickle.dump(message, pieces := _PieceWriter(), pickle.HIGHEST_PROTOCOL)
    return pieces


async def _load(pieces: _Pieces) -> Any:
    if sum(map(len, pieces)) > THREAD_BYTES:
        return await asyncio.to_thread(pickle.load, io.BufferedReader(_PieceReader(pieces)))
    return pickle.loads(b"".join(pieces))


class _PieceWriter(list[memoryview]):
    """Pickle hands a large `bytes` to a file as it is, so these pieces of it are no copies."""

    def write(self, data: bytes, /) -> None:
        whole = memoryview(bytes(data))  # a `bytearray` could change before it is sent
        self.extend(whole[at : at + PIECE_BYTES] for at in range(0, len(whole), PIECE_BYTES))


class _PieceReader(io.RawIOBase):
    """Gives pickle one piece at a time, since a copy holds the interpreter's lock to its end."""

    def __init__(self, pieces: _Pieces) -> None:
        self._pieces = pieces
        self._current = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        while not (size := self._current.readinto(buffer)) and self._pieces:
            self._current = io.BytesIO(self._pieces.popleft())
        return size
