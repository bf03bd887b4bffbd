"""Keeps rehearsals out of the way of real lines, which share their process and its one thread."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

REST = 2  # seconds without any rehearsal, for each CPU second that the process used during one
TURN_S = 0.5  # a rehearsal that takes longer is asleep, since it has less CPU time than this


class Turnstile:
    """Lets one rehearsal compute at a time. One for all sessions of a process."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def enter(self) -> None:
        await self._lock.acquire()

    def leave(self, cpu_s: float) -> None:
        asyncio.get_running_loop().call_later(cpu_s * REST, self._lock.release)


class Turn:
    """One rehearsal's right to compute. It gives that up while it waits for the model."""

    def __init__(self, turnstile: Turnstile) -> None:
        self.questions = 0  # that wait for the model now
        self.new_answers = 0  # that it has asked for, and no cache had
        self._turnstile = turnstile
        self._expiry: asyncio.TimerHandle | None = None
        self._cpu_before = 0.0

    async def take(self) -> None:
        if self._expiry is None:
            await self._turnstile.enter()
            self._cpu_before = time.thread_time()
            self._expiry = asyncio.get_running_loop().call_later(TURN_S, self.give_up)

    def give_up(self) -> None:
        if self._expiry:
            self._expiry.cancel()
            self._expiry = None
            self._turnstile.leave(time.thread_time() - self._cpu_before)

    @contextlib.asynccontextmanager
    async def asking(self) -> AsyncIterator[None]:
        self.give_up()
        self.questions += 1
        try:
            yield
        finally:
            self.questions -= 1
            task = asyncio.current_task()
            if task and not task.cancelling():
                await self.take()
