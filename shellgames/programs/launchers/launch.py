"""The ways in which one program starts another."""

import asyncio
import contextlib
import errno
import os
from collections.abc import Awaitable, Callable, Sequence

from shellgames.kernel.process import Process, Signalled
from shellgames.kernel.streams import Buffer
from shellgames.posix.errors import Failure
from shellgames.programs.call import Call

OWN_FAILURE = 125  # the status that GNU's launchers keep for themselves
CANNOT_RUN = 126
NOT_FOUND = 127
_detached: set[asyncio.Task[int]] = set()  # the event loop alone would not keep them alive


def reason(error: OSError) -> str:
    """Word a failure to start as `execvp` does, which does not tell directories apart."""
    return os.strerror(errno.EACCES) if error.errno == errno.EISDIR else str(error.strerror)


def not_started(error: OSError, subject: str) -> Failure:
    status = NOT_FOUND if error.errno == errno.ENOENT else CANNOT_RUN
    return Failure(f"{subject}: {reason(error)}", status)


async def become(call: Call, argv: Sequence[str], subject: str) -> int:
    """Turn into another program. `subject` starts the complaint if that cannot be."""
    try:
        return await call.process.execute(call.process.locate(argv[0]), argv)
    except OSError as error:
        raise not_started(error, subject) from None


async def output_of(call: Call, argv: Sequence[str]) -> tuple[int, bytes]:
    """Run a program, and return its status and all that it printed."""
    collected = Buffer()
    status = await call.process.run(argv, descriptors={1: collected, 2: collected})
    return int(status), bytes(collected.written)


def detach(parent: Process, work: Callable[[Process], Awaitable[int]]) -> Process:
    """Start a daemon: a child with no terminal and a group of its own, that nobody waits for."""
    child = parent.fork()
    child.group, child.parent_pid, child.terminal = child.pid, 1, None

    async def live() -> int:
        with contextlib.suppress(OSError, Failure):
            return await child.supervise(lambda: work(child))
        return NOT_FOUND

    task = asyncio.create_task(live())
    _detached.add(task)
    task.add_done_callback(_detached.discard)
    return child


def signal_of(status: int) -> int | None:
    """Return the signal that ended a process, if one did."""
    return status - 128 if isinstance(status, Signalled) else None
