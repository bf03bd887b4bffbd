"""Returning freed memory to the kernel.

glibc keeps what is freed in the middle of a heap, and each thread has a heap of its own. After a
flood, a process would stay as large as the sum of those heaps' peaks.
"""

import asyncio
import ctypes

TRIM_BYTES = 32 << 20


def trim_heap() -> None:
    ctypes.CDLL(None).malloc_trim(0)


class HeapTrimmer:
    def __init__(self) -> None:
        self._passed_bytes = 0
        self._trimming: asyncio.Future[None] | None = None

    def passed(self, size: int) -> None:
        """This much has been freed, or is about to be."""
        self._passed_bytes += size
        if self._passed_bytes >= TRIM_BYTES and (not self._trimming or self._trimming.done()):
            self._passed_bytes = 0
            self._trimming = asyncio.get_running_loop().run_in_executor(None, trim_heap)
