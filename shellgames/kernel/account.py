"""What one session uses of its source's processor time and memory.

Only the gateway sees all of a source's sessions, so it decides which to unload. A session tells it
when its footprint has moved, and its processes wait if they get far ahead of what it was told. That
bounds memory however slow the gateway or the store is.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from shellgames.shares import TimeShare

REPORT_BYTES = 256 << 10  # plus a 32nd of the footprint
UNREPORTED_BYTES = 2 << 20  # plus an eighth of the footprint
_Result = TypeVar("_Result")


class Account:
    """Without a share, as in an evaluation, nothing is scheduled."""

    def __init__(
        self,
        share: TimeShare | None = None,
        footprint: Callable[[], int] = lambda: 0,
        ask_to_report: Callable[[], None] = lambda: None,
    ) -> None:
        self.share = share
        self.program_bytes = 0  # what the running programs hold
        self.shell_bytes = 0  # variables, functions and the like
        self.released = asyncio.Event()
        self.released.set()
        self._footprint, self._ask_to_report = footprint, ask_to_report
        self._reported = 0
        self._asked = self._closed = False

    async def run(
        self, work: Awaitable[_Result], is_long: Callable[[], bool] = lambda: False
    ) -> _Result:
        """Await `work` in the source's time."""
        if not self.share:
            return await work
        return await self.share.metered(work, lambda: is_long() and not self._closed, self)

    def call(self, work: Callable[[], None]) -> None:
        """Call `work` in the source's time, unless the session has closed by then."""

        def step() -> bool:
            if not self._closed:
                work()
            return False

        if self.share:
            self.share.run(step)
        else:
            step()

    def check(self) -> None:
        growth = self._footprint() - self._reported
        if growth >= UNREPORTED_BYTES + self._reported // 8:
            self.released.clear()
            self._ask_to_report()
        elif not self._asked and abs(growth) >= REPORT_BYTES + self._reported // 32:
            self._asked = True
            self._ask_to_report()

    def report(self) -> int:
        """Return the footprint, for the gateway."""
        self._reported, self._asked = self._footprint(), False
        self.released.set()
        return self._reported

    def close(self) -> None:
        """Let the processes end promptly, although nobody will ask for a report."""
        self._footprint, self._closed = lambda: 0, True
        self.report()
