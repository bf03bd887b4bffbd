"""Shell commands that a script starts, as by `system` and `popen`."""

import asyncio
from collections.abc import Mapping

from shellgames.kernel.streams import Stream, pipe
from shellgames.programs.call import Call

CANNOT_START = 127


async def system(call: Call, command: str, descriptors: Mapping[int, Stream] | None = None) -> int:
    try:
        return await call.process.run(
            ["sh", "-c", command], path="/bin/sh", descriptors=descriptors
        )
    except OSError:
        return CANNOT_START


class PipedCommand:
    """A running command; `stream` is the other end of its stdin (0) or its stdout (1)."""

    def __init__(self, call: Call, command: str, descriptor: int) -> None:
        ends = pipe()
        theirs, self.stream = ends[descriptor], ends[1 - descriptor]
        self._task = asyncio.create_task(system(call, command, {descriptor: theirs}))
        self._task.add_done_callback(lambda _: theirs.release())

    async def close(self) -> int:
        self.stream.release()
        return await self._task

    def abandon(self) -> None:
        self.stream.release()
        self._task.cancel()
