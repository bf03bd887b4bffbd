"""Calls to an actor on the caller's own node, over a Unix socket.

A Ray call costs more CPU than a short command does. Ray still starts, places and ends the actor,
and carries the calls to any other node.
"""

import asyncio
import contextlib
import itertools
import pickle
import socket
import struct
import tempfile
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

_LENGTH = struct.Struct("!Q")


class RemoteFault(Exception):
    """The called method raised, and the actor lives on. Holds its traceback."""


class Line:
    """The caller's end."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._reading = asyncio.create_task(self._read(reader))

    async def call(self, method: str, *arguments: object) -> Any:
        """Raise `ConnectionError` if the other end has gone."""
        if self._reading.done() or self._writer.is_closing():
            raise ConnectionResetError("its process has ended")
        number = next(self._numbers)
        _send(self._writer, (number, method, arguments))
        self._waiting[number] = answer = asyncio.get_running_loop().create_future()
        return await answer

    def close(self) -> None:
        self._writer.transport.abort()

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            while reply := await _receive(reader):
                number, result = reply
                if (answer := self._waiting.pop(number)).cancelled():
                    continue
                if isinstance(result, RemoteFault):
                    answer.set_exception(result)
                else:
                    answer.set_result(result)
        finally:
            self.close()
            for answer in self._waiting.values():
                if not answer.done():
                    answer.set_exception(ConnectionResetError("its process has ended"))


async def open_line(invite: Callable[[str], Awaitable[bool]]) -> Line | None:
    """Have the other end `pick_up` at a path, which only this user can reach, and only once."""
    with (
        tempfile.TemporaryDirectory(prefix="sg-") as private,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(path := f"{private}/line")
        listener.listen()
        listener.setblocking(False)
        if not await invite(path):
            return None
        connection, _ = listener.accept()
    return Line(*await asyncio.open_unix_connection(sock=connection))


async def pick_up(path: str, target: object) -> Coroutine[Any, Any, None]:
    """Connect, and return what answers calls with `target`'s methods until the line closes."""
    return _answer_calls(target, *await asyncio.open_unix_connection(path))


async def _answer_calls(
    target: object, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    async def answer(number: int, method: str, arguments: tuple[object, ...]) -> None:
        try:
            _send(writer, (number, await getattr(target, method)(*arguments)))
        except Exception:
            _send(writer, (number, RemoteFault(traceback.format_exc())))

    running: set[asyncio.Task[None]] = set()
    with contextlib.closing(writer):
        while request := await _receive(reader):
            running.add(task := asyncio.create_task(answer(*request)))
            task.add_done_callback(running.discard)


def _send(writer: asyncio.StreamWriter, message: object) -> None:
    pickled = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    if not writer.is_closing():
        writer.writelines([_LENGTH.pack(len(pickled)), pickled])


async def _receive(reader: asyncio.StreamReader) -> Any:
    """Return None once the line is closed."""
    try:
        (length,) = _LENGTH.unpack(await reader.readexactly(_LENGTH.size))
        return pickle.loads(await reader.readexactly(length))
    except (asyncio.IncompleteReadError, ConnectionError):
        return None
