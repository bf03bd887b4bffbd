"""Keeping the index near the end of the log, so that commands are quick and no first-seen date is
lost to rotation."""

import asyncio
import contextlib
import logging
import os
import sys
import time
from pathlib import Path

from shellgames.log_format import LOG_NAME, log_files

CHECK_S, EVERY_S = 60, 300
GROWTH_BYTES = 1 << 20  # less is indexed in no time by whoever reads next
LOWEST_PRIORITY = 19

logger = logging.getLogger(__name__)


async def keep_indexing(data_dir: Path) -> None:
    """Run until cancelled. The work has a process of its own, which no visitor waits for."""
    indexed, due = set[Path](), time.monotonic() + EVERY_S
    size_then = 0
    while True:
        await asyncio.sleep(CHECK_S)
        rotated = {path for path in log_files(data_dir) if path.name != LOG_NAME}
        size = _size_of(data_dir / LOG_NAME)
        if rotated - indexed or (time.monotonic() >= due and abs(size - size_then) >= GROWTH_BYTES):
            await _run_indexer(data_dir)
            indexed, size_then, due = rotated, size, time.monotonic() + EVERY_S


def _size_of(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.stat().st_size
    return 0


async def _run_indexer(data_dir: Path) -> None:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "cluster", "index", "--data-dir", data_dir),
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        os.setpriority(os.PRIO_PROCESS, process.pid, LOWEST_PRIORITY)
        _, complaint = await process.communicate()
        if process.returncode:
            logger.warning(
                "Cannot index the logs: %s", complaint.decode(errors="replace")[-300:].strip()
            )
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
