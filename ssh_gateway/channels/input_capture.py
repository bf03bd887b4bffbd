"""Capturing a command's input. A script that is piped to an interpreter is never a file."""

import asyncio
import uuid

from shellgames.log_format import STDIN
from shellgames.session.protocol import Captured, Drafted, DraftEnded
from ssh_gateway.channels.handler import ChannelIO

IN_MEMORY_BYTES = 2 << 20  # a longer input is in its draft alone


class InputCapture:
    """The command gets no byte before it is on disk, and so cannot acknowledge one."""

    def __init__(self, channel: ChannelIO) -> None:
        self.unkept = bytearray()
        self._channel = channel
        self._draft = uuid.uuid4().hex
        self._size = 0  # of the draft
        self._whole: bytearray | None = bytearray()
        self._ended = False
        self._writing: asyncio.Task[None] | None = None

    def add(self, data: bytes) -> None:
        if data and not self._ended:
            self.unkept += data
            if self._whole is not None and len(self._whole) + len(data) <= IN_MEMORY_BYTES:
                self._whole += data
            else:
                self._whole = None
            self._writing = self._writing or asyncio.create_task(self._write())

    def end(self) -> asyncio.Task[None] | None:
        """Return what is still to be waited for."""
        if not self._ended and (self._size or self.unkept):
            self._writing = self._writing or asyncio.create_task(self._write())
        self._ended = True
        return self._writing

    async def _write(self) -> None:
        channel = self._channel
        try:
            while self.unkept and not (self._ended and self._whole):
                piece = self._size, bytes(self.unkept)
                await channel.keep(Drafted(channel.number, self._draft, STDIN, [piece]))
                self._size += len(piece[1])
                del self.unkept[: len(piece[1])]
                channel.advance()
            if self._ended and self._whole:
                whole = [bytes(self._whole)]
                await channel.keep(Captured(channel.number, STDIN, whole, draft=self._draft))
            elif self._ended:
                await channel.keep(DraftEnded(channel.number, self._draft, keep=True))
        finally:
            self._writing = None
            self.unkept.clear()
            channel.advance()
