"""Stopping and continuing processes, and who may read the terminal."""

import asyncio
import contextvars
import signal
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from shellgames.kernel.process import Process
    from shellgames.kernel.terminal import Terminal

STOP_SIGNALS = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
current_process: contextvars.ContextVar["Process"] = contextvars.ContextVar("process")
_Result = TypeVar("_Result")


class Gate:
    """Holds back one task while a process in it is stopped. A child shares its parent's task."""

    def __init__(self) -> None:
        self._stopped: set[int] = set()
        self._open = asyncio.Event()
        self._open.set()
        self.reader: asyncio.Task[Any] | None = None  # the task, while it waits for typing

    def close(self, pid: int) -> None:
        self._stopped.add(pid)
        self._open.clear()
        if reader := self.reader:
            self.reader = None
            reader.cancel()  # or it would take the shell's next line

    def open(self, pid: int) -> None:
        self._stopped.discard(pid)
        if not self._stopped:
            self._open.set()

    async def wait(self) -> None:
        while self._stopped:
            await self._open.wait()

    @types.coroutine
    def run(self, work: Coroutine[Any, Any, _Result]) -> Generator[Any, None, _Result]:
        """Await `work`, and resume it only while the gate is open. A cancellation gets through."""
        error: BaseException | None = None
        try:
            while True:
                awaited = work.throw(error) if error else work.send(None)
                error = None
                try:
                    yield awaited
                    if self._stopped:
                        yield from self.wait().__await__()
                except GeneratorExit:
                    work.close()
                    raise
                except BaseException as thrown:
                    error = thrown
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]


async def until_in_front(terminal: "Terminal", number: int = signal.SIGTTOU) -> None:
    """Stop a background job that needs the terminal, until `fg` hands it over."""
    process = current_process.get(None)
    while process and process.job not in (0, terminal.foreground):
        if process.is_running_now:  # and not a helper that reads ahead for it
            process.stop_job(number)
        await process.context.next_change()


async def read_in_turn(terminal: "Terminal", read: Callable[[], Awaitable[bytes]]) -> bytes:
    """Wait for typing in the foreground. A stop ends the wait, and `fg` starts it again."""
    process = current_process.get(None)
    while True:
        await until_in_front(terminal, signal.SIGTTIN)
        if not (process and (gate := process.gate) and process.is_running_now):
            return await read()
        await gate.wait()
        task = gate.reader = asyncio.current_task()
        try:
            return await read()
        except asyncio.CancelledError:
            if gate.reader or not task or task.uncancel():
                raise
        finally:
            gate.reader = None
        await gate.wait()
