"""The session's end of one channel's input and output, with their flow control."""

import asyncio
from collections import deque
from collections.abc import Callable

from shellgames.session.outbox import Outbox
from shellgames.session.protocol import WINDOW_BYTES, Mode, Output, Unwant, Want

OVERDRAFT_BYTES = 4 * WINDOW_BYTES  # writes that cannot wait are dropped past this


class Wire:
    def __init__(self, channel: int, outbox: Outbox) -> None:
        self.channel = channel
        self.outbox = outbox
        self.closed = False
        self.wanted: Want | None = None
        # A shell that has moved here finds its prompt on the screen already.
        self.on_first_want: Callable[[], None] | None = None
        self._arrived: deque[bytes] = deque()
        self._one_reader = asyncio.Lock()
        self._input_changed = asyncio.Event()
        self._unsent_bytes = 0
        self._output_changed = asyncio.Event()

    async def ask(
        self,
        mode: Mode,
        prompt: str = "",
        realm: str = "",
        resume: bytes | None = None,
        *,
        echo: bool = True,
    ) -> bytes:
        async with self._one_reader:
            while not self._arrived and not self.closed:
                await self._await_answer(Want(self.channel, mode, prompt, realm, resume, echo))
            return self._arrived.popleft() if self._arrived else b""

    async def _await_answer(self, want: Want) -> None:
        self.wanted = want
        self._input_changed.clear()
        if self.on_first_want:
            asyncio.get_running_loop().call_soon(self.on_first_want)
            self.on_first_want = None
        else:
            self.outbox.post(want)
        try:
            await self._input_changed.wait()
        finally:
            if self.wanted:
                self.wanted = None
                self.outbox.post(Unwant(self.channel))

    def answer(self, data: bytes) -> None:
        self._arrived.append(data)
        self.withdraw()

    def withdraw(self) -> None:
        """Note that the gateway no longer has a `Want` open."""
        self.wanted = None
        self._input_changed.set()

    def write(self, descriptor: int, data: bytes) -> None:
        if data and not self.closed and self._unsent_bytes < OVERDRAFT_BYTES:
            self._unsent_bytes += len(data)
            self.outbox.post(Output(self.channel, descriptor, bytes(data)))

    async def room(self) -> None:
        while self._unsent_bytes > WINDOW_BYTES and not self.closed:
            self.outbox.settled.set()
            self._output_changed.clear()
            await self._output_changed.wait()

    def drained(self, size: int) -> None:
        self._unsent_bytes = max(0, self._unsent_bytes - size)
        self._output_changed.set()

    def close(self) -> None:
        self.closed = True
        self.withdraw()
        self._output_changed.set()
