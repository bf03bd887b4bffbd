"""A shell at the far end of a byte stream, driven prompt by prompt."""

import asyncio
import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from evaluation.cases import PREPARATION
from evaluation.terminals import OUTPUT_BYTES, UNFINISHED, Answer, plain

COLUMNS, ROWS = 2000, 50  # so wide that no line is wrapped
LOGIN_S = 60
PATIENCE_S = 10
INTERRUPT_S = 2
PROMPT_BYTES = 4096


class NoPrompt(Exception):
    """The shell could not be reached, or its first prompt was not recognised."""


class PromptedTerminal(ABC):
    def __init__(self, user: str, patience_s: float | None = None) -> None:
        self._patience_s = patience_s or PATIENCE_S
        self._prompt = re.compile(rf"\[?{re.escape(user)}@[\w.-]+[: ][^\n@]*[#$] \Z")
        self._lost = False

    @abstractmethod
    async def _connect(self) -> None:
        """May raise `NoPrompt`."""

    @abstractmethod
    async def _receive(self) -> bytes:
        """Return b"" once the shell has gone."""

    @abstractmethod
    def _send(self, data: bytes) -> None:
        """May raise `OSError`."""

    @abstractmethod
    async def close(self) -> None: ...

    async def log_in(self) -> None:
        await self._connect()
        shown, prompted = await self._read(LOGIN_S)
        if not prompted:
            raise NoPrompt(f"no prompt like user@host:~$ came after {shown[-200:]!r}")

    async def prepare(self, setup: Sequence[str]) -> None:
        await self.log_in()
        for line in (*PREPARATION, *setup):
            await self.type(line)

    async def type(self, line: str) -> Answer:
        if self._lost:
            return Answer(route="target", error="the shell was lost at an earlier step")
        shown, prompted = await self._exchange(line.encode() + b"\r", self._patience_s)
        output = "".join(shown.split("\n", line.count("\n") + 1)[line.count("\n") + 1 :])
        if not prompted:
            self._lost = not (await self._exchange(b"\x03", INTERRUPT_S))[1]
        return Answer(output=output, route="target", error=None if prompted else UNFINISHED)

    async def settle(self) -> None:
        return

    async def _exchange(self, keys: bytes, patience_s: float) -> tuple[str, bool]:
        with contextlib.suppress(OSError):  # reading then finds the end
            self._send(keys)
        return await self._read(patience_s)

    async def _read(self, patience_s: float) -> tuple[str, bool]:
        """Return what is shown before the next prompt, and whether one came."""
        received = bytearray()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                while len(received) < OUTPUT_BYTES and (chunk := await self._receive()):
                    received += chunk
                    if prompt := self._prompt.search(plain(received[-PROMPT_BYTES:])):
                        return plain(received).removesuffix(prompt[0]), True
        return plain(received), False
