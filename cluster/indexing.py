"""Indexing each rotated log before it is dropped, for the sake of first-seen dates."""

import asyncio
import contextlib
import logging
import os
import sys
from pathlib import Path

from shellgames.log_format import LOG_NAME, log_files

CHECK_S = 60
LOWEST_PRIORITY = 19

logger = logging.getLogger(__name__)


async def index_rotated_logs(data_dir: Path) -> None:
    """Run until cancelled. The work has a process of its own, which no visitor waits for."""
    indexed: set[Path] = set()
    while True:
        await asyncio.sleep(CHECK_S)
        rotated = {path for path in log_files(data_dir) if path.name != LOG_NAME}
        if rotated - indexed:
            indexed = rotated
            await _run_indexer(data_dir)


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
