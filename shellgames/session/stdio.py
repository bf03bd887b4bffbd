"""A channel's standard streams: three pipes, or one terminal."""

import asyncio
import contextlib
import errno
import signal
from collections.abc import Callable, Iterator, Sequence

from shellgames.kernel.stopping import read_in_turn
from shellgames.kernel.streams import CHUNK_BYTES, Stream
from shellgames.kernel.terminal import Completer, Terminal
from shellgames.memory.inode import os_error
from shellgames.posix.errors import Killed
from shellgames.posix.text import decode
from shellgames.session.protocol import History, Mode, Raw, TerminalShape
from shellgames.session.wire import Wire


class PipedInput(Stream):
    def __init__(self, wire: Wire) -> None:
        super().__init__()
        self._wire = wire
        self._ended = False

    async def _receive(self) -> bytes:
        data = b"" if self._ended else await self._wire.ask(Mode.BYTES)
        self._ended = not data
        return data


class _WireOutput(Stream):
    def __init__(self, wire: Wire, descriptor: int) -> None:
        super().__init__()
        self._wire = wire
        self._descriptor = descriptor

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            self.write_now(data[start : start + CHUNK_BYTES])
            await self._wire.room()


class PipedOutput(_WireOutput):
    def __init__(self, wire: Wire, descriptor: int) -> None:
        super().__init__(wire, descriptor)
        self.released = asyncio.Event()  # by every process, those in the background too

    def write_now(self, data: bytes) -> None:
        if self._wire.closed:
            raise Killed(signal.SIGPIPE)
        self._wire.write(self._descriptor, data)

    def _close(self) -> None:
        self.released.set()


class ChannelTerminal(_WireOutput, Terminal):
    def __init__(
        self, wire: Wire, name: str, shape: TerminalShape, reader: Callable[[], str]
    ) -> None:
        """`reader` names the program in the foreground, for the event log."""
        super().__init__(wire, 1)
        self.name, self.columns, self.rows = name, shape.columns, shape.rows
        self.echo = shape.echo
        self.completer: Completer | None = None
        self._reader = reader
        self._raw_users = 0

    def write_now(self, data: bytes) -> None:
        if self._wire.closed:
            raise os_error(errno.EIO)
        self._wire.write(self._descriptor, data)

    async def ask(self, prompt: str, realm: str, *, hidden: bool = False) -> str | None:
        mode = Mode.HIDDEN if hidden or not self.echo else Mode.LINE
        answer = await read_in_turn(self, lambda: self._wire.ask(mode, prompt, realm))
        if hidden:  # Enter was not echoed, so whatever asks for a password ends the line itself
            self._wire.write(self._descriptor, b"\n")
        return _line(answer)

    async def ask_command(
        self, prompt: str, completer: Completer, resume: bytes | None = None
    ) -> str | None:
        self._ahead.clear()  # the rest of a line that a program read in part
        self.completer = completer
        return _line(await self._wire.ask(Mode.COMMAND, prompt, resume=resume, echo=self.echo))

    def set_history(self, lines: Sequence[str]) -> None:
        self._wire.outbox.post(History(self._wire.channel, tuple(lines)))

    @contextlib.contextmanager
    def raw(self) -> Iterator[None]:
        self._count_raw_users(1)
        try:
            yield
        finally:
            self._count_raw_users(-1)

    def _count_raw_users(self, step: int) -> None:
        was_raw = self._raw_users > 0
        self._raw_users += step
        if was_raw != (self._raw_users > 0):
            self._wire.outbox.post(Raw(self._wire.channel, not was_raw))

    async def _receive(self) -> bytes:
        mode = Mode.BYTES if self._raw_users else Mode.LINE if self.echo else Mode.HIDDEN
        return await read_in_turn(self, lambda: self._wire.ask(mode, realm=self._reader()))


def _line(data: bytes) -> str | None:
    return decode(data).removesuffix("\n") if data else None
