"""A ticket's state: how urgent it is, when it runs out of time, and whether it was cancelled."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from shellgames.backends.contract import ModelError, Priority, Ticket


class Work:
    def __init__(self, ticket: Ticket) -> None:
        self.ticket = ticket
        self.priority = ticket.priority
        self._cancelled = False
        self._awaited_since: float | None = None  # by a visitor, on the event loop's clock
        self._timers: dict[asyncio.Timeout, float] = {}  # with the seconds that each allows

    def promote(self) -> None:
        """Start the visitor's clock. A guess's time so far does not count against it."""
        self.priority = Priority.COMMAND
        if self._awaited_since is None and not self._cancelled:
            self._awaited_since = asyncio.get_running_loop().time()
            for timer, seconds in self._timers.items():
                if not timer.expired():
                    timer.reschedule(self._awaited_since + seconds)

    def cancel(self) -> None:
        self._cancelled = True
        for timer in self._timers:
            if not timer.expired():
                timer.reschedule(0)

    def seconds_left(self, allowed: float) -> float:
        if self._awaited_since is None:
            return allowed
        return self._awaited_since + allowed - asyncio.get_running_loop().time()

    @contextlib.asynccontextmanager
    async def limited_to(self, seconds: float) -> AsyncIterator[None]:
        """End the block with a `ModelError` at the deadline, or when the ticket is cancelled."""
        if self._cancelled:
            raise ModelError("cancelled")
        if self.priority == Priority.COMMAND:
            self.promote()
        timer = asyncio.timeout(self.seconds_left(seconds))
        try:
            async with timer:
                self._timers[timer] = seconds
                yield
        except TimeoutError:
            if self._cancelled:
                raise ModelError("cancelled") from None
            raise ModelError("timeout", f"no answer within {seconds:g} s") from None
        finally:
            del self._timers[timer]
