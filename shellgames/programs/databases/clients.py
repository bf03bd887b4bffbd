"""What the database clients share: reading lines, Ctrl-C, shell escapes, and the width of text."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from shellgames.kernel.streams import Stream
from shellgames.kernel.terminal import Terminal
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call

NESTED_SCRIPTS = 16


async def next_line(call: Call, stream: Stream, prompt: str) -> str | None:
    await call.checkpoint()
    if isinstance(stream, Terminal):
        return await stream.ask(prompt, call.program)
    line = await stream.readline()
    return decode(line.removesuffix(b"\n").removesuffix(b"\r")) if line else None


async def surviving_interrupts(
    call: Call,
    work: Callable[[], Coroutine[Any, Any, None]],
    interrupted: Callable[[], Awaitable[object]],
) -> None:
    """Run an interactive client. Ctrl-C drops what it was doing, and `work` begins again."""
    hits: list[int] = []
    while True:
        task = asyncio.ensure_future(call.process.context.account.run(work()))

        def handle(number: int, task: "asyncio.Future[None]" = task) -> bool:
            if number == signal.SIGINT and task.cancel():
                hits.append(number)
            return number == signal.SIGINT

        call.process.on_signal = handle
        try:
            return await task
        except asyncio.CancelledError:
            own = asyncio.current_task()
            if not hits or (own and own.cancelling()):
                raise
        hits.clear()
        await interrupted()


async def run_shell(call: Call, command: str) -> None:
    shell = ["/bin/sh", "-c", command] if command else [call.environ.get("SHELL", "/bin/sh")]
    with contextlib.suppress(OSError):
        await call.process.run(shell)


def remember(call: Call, name: str, line: str) -> None:
    """Add a typed line to the client's history file."""
    with contextlib.suppress(OSError):
        path = f"{call.environ.get('HOME', '')}/{name}"
        call.files.write(path, encode(f"{line}\n"), append=True, mode=0o600)


async def optional_text(call: Call, path: str) -> str:
    """Return a small file that the client reads by itself, or nothing."""
    inode = call.files.probe(path)
    if not inode or not inode.is_file or inode.size > 1 << 16:
        return ""
    try:
        return decode(await call.read_file(path, invent=False))
    except OSError:
        return ""
