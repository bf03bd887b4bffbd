"""Whatever a case can be typed into."""

import asyncio
import time
from collections.abc import Sequence
from typing import Literal, Protocol

from pydantic import BaseModel

from evaluation.cases import Case
from shellgames.posix.controls import strip_escapes

OUTPUT_BYTES = 1 << 20  # a command that prints more is interrupted
UNFINISHED = "it did not return to the prompt"


class Answer(BaseModel):
    """What came of one line."""

    output: str = ""
    route: Literal["exact", "sandbox", "generator", "model", "target"]
    guard: Literal["passed", "blocked"] | None = None
    cached: bool = False
    fell_back: bool = False  # the model was asked, but a fallback program gave the output
    error: str | None = None
    ms: float = 0.0
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Terminal(Protocol):
    async def prepare(self, setup: Sequence[str]) -> None:
        """Log in, go to the empty working directory, and carry out these lines."""

    async def type(self, line: str) -> Answer: ...

    async def settle(self) -> None:
        """Wait for whatever the last line has left to do in the background."""

    async def close(self) -> None: ...


async def play(case: Case, terminal: Terminal, think_s: float | None = None) -> list[Answer]:
    """Type a case. Without `think_s`, each line waits until the last one's work is done."""
    answers = []
    try:
        await terminal.prepare(case.setup)
        for step in case.steps:
            if think_s:
                await asyncio.sleep(think_s)
            started = time.perf_counter()
            answers.append(await terminal.type(step.input))
            answers[-1].ms = round((time.perf_counter() - started) * 1000, 2)
            if think_s is None and len(answers) < len(case.steps):
                await terminal.settle()
    finally:
        await terminal.close()
    return answers


def plain(shown: bytes | bytearray) -> str:
    """Return a terminal's text without its colours and carriage returns."""
    return strip_escapes(shown).decode(errors="backslashreplace")
