"""flock. A lock lasts as long as the open file that took it."""

import asyncio
import os
import time
import weakref

from shellgames.kernel.process import Context
from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Failure, UsageError
from shellgames.programs.call import Call
from shellgames.programs.launchers.launch import reason
from shellgames.programs.launchers.timing import FOREVER_S, interval
from shellgames.programs.registry import program

RETRY_S = 0.05
EX_USAGE, EX_DATAERR, EX_NOINPUT, EX_UNAVAILABLE = 64, 65, 66, 69
_locks: weakref.WeakKeyDictionary[Context, dict[Stream, bool]] = weakref.WeakKeyDictionary()


@program(
    "flock",
    options="+s|shared x|e|exclusive u|unlock n|nb|nonblock w|wait|timeout= o|close F|no-fork "
    "E|conflict-exit-code= verbose",
    lacks="h V",
    failure_status=EX_USAGE,
    short_name=True,
)
async def flock(call: Call) -> int:
    if not call.arguments:
        raise UsageError("not enough arguments")
    if not call.operands:
        raise Failure("requires file descriptor, file or directory")
    target, *argv = call.operands
    if not argv:
        if not target.isdecimal() or len(target) > 9:
            raise Failure(f"bad file descriptor: '{target}'")
        if (stream := call.process.descriptors.get(int(target))) is None:
            raise Failure(f"{target}: Bad file descriptor", EX_DATAERR)
        return await _lock(call, stream)
    if argv[0] in ("-c", "--command"):
        if len(argv) != 2:
            raise Failure(f"{argv[0]} requires exactly one command argument")
        argv = [call.environ.get("SHELL", "/bin/sh"), "-c", argv[1]]
    try:
        flags = os.O_RDONLY | (0 if call.files.is_directory(target) else os.O_CREAT)
        stream = await call.process.open(target, flags, invent=False)
    except OSError as error:
        raise Failure(f"cannot open lock file {target}: {error.strerror}", EX_NOINPUT) from None
    try:
        return await _lock(call, stream) or int(await call.process.run(argv))
    except OSError as error:
        raise Failure(f"failed to execute {argv[0]}: {reason(error)}", EX_UNAVAILABLE) from None
    finally:
        stream.release()


async def _lock(call: Call, stream: Stream) -> int:
    held = _locks.setdefault(call.process.context, {})
    held.pop(stream, None)
    if (kind := call.options.last_of("s", "x", "u")) == "u":
        return 0
    patience_s = 0 if "n" in call.options else interval(call.options.get("w", str(FOREVER_S)))
    if patience_s is None:
        raise Failure(f"invalid timeout value: '{call.options.get('w')}'")
    deadline = time.monotonic() + patience_s
    while _conflicts(held, stream, exclusive=kind != "s"):
        if time.monotonic() >= deadline:
            status = call.options.get("E", "1")
            return int(status[:3]) & 0xFF if status.isdecimal() else 1
        await asyncio.sleep(RETRY_S)
    held[stream] = kind != "s"
    return 0


def _conflicts(held: dict[Stream, bool], stream: Stream, *, exclusive: bool) -> bool:
    for closed in [other for other in held if not other.is_open]:
        del held[closed]
    return any(
        other.inode and stream.inode and other.inode.number == stream.inode.number
        for other, is_exclusive in held.items()
        if exclusive or is_exclusive
    )
