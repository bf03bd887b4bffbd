"""How much one visitor may use, and the budget that keeps sessions out of each other's way."""

import asyncio
import time

from pydantic import Field

from shellgames.memory.tree import Quota
from shellgames.posix.errors import Killed
from shellgames.settings import Settings

SLICE_S = 0.004  # the longest that a process runs before other sessions get a turn
UNINTERRUPTED_S = 0.0001  # so short a time between two checkpoints was all spent running
LONG_S = 0.05  # a line that has used this much lets its source's newer lines pass
PROGRAMS_AT_THE_LIMIT = 2  # of `memory_mb`, that a session may run at once


class Limits(Settings):
    cpu_seconds: float = Field(
        default=300, gt=0, description="CPU time after which a command line is killed."
    )
    memory_mb: int = Field(default=64, gt=0, description="Data that one program may hold.")
    disk_mb: int = Field(default=256, gt=0, description="File content that one view may add.")
    files: int = Field(default=50_000, gt=0, description="Files that one view may add or change.")
    processes: int = Field(default=256, gt=1, description="Processes of one session at a time.")

    @property
    def memory_bytes(self) -> int:
        return self.memory_mb << 20

    @property
    def session_bytes(self) -> int:
        """The memory of a session whose files, programs and shells are all at their limits."""
        return (self.disk_mb << 20) + (PROGRAMS_AT_THE_LIMIT + 1) * self.memory_bytes

    @property
    def quota(self) -> Quota:
        return Quota(self.disk_mb << 20, self.files)


class Budget:
    """The CPU time of one command line, shared by all of its processes."""

    def __init__(self, seconds: float) -> None:
        self.left_s = seconds
        self.sandboxed_s = 0.0  # has a limit of its own, and only `time` adds it
        self._long_below_s = seconds - LONG_S
        self._mark: float | None = None  # None once the event loop has had a turn
        self._slice_end = self._wall = 0.0

    @property
    def is_long(self) -> bool:
        return self.left_s < self._long_below_s

    async def checkpoint(self) -> None:
        """Let others run if it is their turn; raise `Killed` if the budget is spent."""
        if self.due():
            await asyncio.sleep(0)

    def due(self) -> bool:
        """The same without the `await`, for hot loops: on True, `await asyncio.sleep(0)`."""
        wall = time.perf_counter()
        step, self._wall = wall - self._wall, wall
        if self._mark is not None and step < UNINTERRUPTED_S and self._mark < self._slice_end:
            self._mark += step  # the processor's own clock takes ten times as long to read
            self.left_s -= step
            if self.left_s > 0:
                return False
        now = time.thread_time()
        if self._mark is None:
            self._slice_end = now + SLICE_S
            asyncio.get_running_loop().call_soon(self._end_slice)
        else:
            self.left_s -= now - self._mark
        self._mark = now
        if self.left_s <= 0:
            raise Killed
        return now >= self._slice_end

    def _end_slice(self) -> None:
        self._mark = None
