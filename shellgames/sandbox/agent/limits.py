"""What a sandbox's programs may use, each alone and all together."""

import contextlib
import os
import resource
import signal
from collections.abc import Iterable
from typing import NamedTuple

from .confinement import libc
from .tracee import Process

OPEN_FILES = 1024
NICENESS = 10
HEAP_BYTES = 8 << 20
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


class SandboxLimits(NamedTuple):
    memory_bytes: int
    cpu_seconds: int
    processes: int
    files: int


def prepare_agent() -> None:
    """Be the first that the kernel kills for memory, and have a descriptor for every stream."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4096), min(most, 4096)))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # New pages are dear under gVisor, so frames are read into a heap that is touched once and kept.
    libc.mallopt(_TRIM_THRESHOLD, 2 * HEAP_BYTES)
    libc.mallopt(_MMAP_THRESHOLD, 2 * HEAP_BYTES)
    bytearray(HEAP_BYTES)


def resource_limits(limits: SandboxLimits, *, owners: bool) -> dict[int, int]:
    """gVisor, which has owners, would show a limit on memory without enforcing it."""
    memory = {} if owners else {resource.RLIMIT_DATA: limits.memory_bytes}
    return {resource.RLIMIT_NOFILE: OPEN_FILES, **memory}


class Watchdog:
    """Limits on one process can be dodged by starting more, so this adds them up."""

    def __init__(self, limits: SandboxLimits) -> None:
        self._limits = limits
        self.forgive()

    def forgive(self) -> None:
        """Start the count of CPU time anew."""
        self._spent_s = 0.0
        self._last_total_s: float | None = None

    def check(self, processes: Iterable[Process]) -> None:
        ticks = pages = 0
        for process in processes:
            with contextlib.suppress(OSError):
                fields = process.read("stat").rpartition(b")")[2].split()
                ticks += sum(map(int, fields[11:15]))
                pages += sum(map(int, fields[21:22]))
        # The agent's work for the programs counts, and so do the children that it has reaped.
        total_s = ticks / os.sysconf("SC_CLK_TCK") + sum(os.times()[:4])
        # The total falls when a child ends that nobody waits for, which must earn no credit.
        self._spent_s += max(0, total_s - (self._last_total_s or total_s))
        self._last_total_s = total_s
        memory_bytes = pages * resource.getpagesize()
        if self._spent_s > self._limits.cpu_seconds or memory_bytes > self._limits.memory_bytes:
            kill_everything()


def kill_everything() -> None:
    if os.getpid() != 1:  # elsewhere, this would reach processes that are not the sandbox's
        raise RuntimeError("the agent is not in a process namespace of its own")
    with contextlib.suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
