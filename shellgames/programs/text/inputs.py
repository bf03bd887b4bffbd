"""How filters open their operands and cut what they read into lines."""

import asyncio
import contextlib
import errno
import os
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from shellgames.kernel.streams import CHUNK_BYTES, LINE_BYTES, Stream
from shellgames.memory.files import WRITE_FLAGS
from shellgames.posix.errors import Failure, Killed, UsageError
from shellgames.posix.quoting import curly, quoted, quoted_if_needed
from shellgames.programs.call import Call

BLOCK_BYTES = 1 << 13  # little enough that work on each of its lines fits between checkpoints
BULK_BYTES = 1 << 15  # the same, for work that takes well under a microsecond a line
LINE_OVERHEAD_BYTES = 48  # charged for each line that a program holds
POLL_S = 0.001  # between looks at the budget, whose clock is slower to read than the wall's
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def complaint(template: str, path: str, code: int | None) -> str:
    """Word a failure. `{}` is the path quoted if need be, `{quoted}` always, `{bare}` never."""
    subject = template.format(quoted_if_needed(path), quoted=quoted(path), bare=path)
    return f"{subject}: {os.strerror(code or errno.EIO)}"


def is_directory(stream: Stream) -> bool:
    return stream.inode is not None and stream.inode.is_directory


async def open_each(
    call: Call,
    paths: Sequence[str] | None = None,
    *,
    cannot_open: str = "{}",
    cannot_read: str | None = "{}",
) -> AsyncIterator[tuple[str, Stream]]:
    """Yield each operand, open; report the others by a `complaint` and go on.

    With `cannot_read=None`, directories are yielded too.
    """
    for path in call.inputs(paths):
        await call.checkpoint()
        try:
            # No hold on stdin: a loop that is left early finalizes this generator only later.
            stream = call.stdin if path == "-" else await call.open_input(path)
        except OSError as error:
            call.fail(complaint(cannot_open, path, error.errno))
            continue
        try:
            if cannot_read and is_directory(stream):
                call.fail(complaint(cannot_read, path, errno.EISDIR))
            else:
                yield path, stream
        finally:
            if path != "-":
                stream.release()


@contextlib.asynccontextmanager
async def required_input(
    call: Call, path: str, cannot_open: str = "{}", cannot_read: str = "{}"
) -> AsyncIterator[Stream]:
    """Open an operand without which the program cannot go on."""
    try:
        stream = await call.open_input(path)
    except OSError as error:
        raise Failure(complaint(cannot_open, path, error.errno)) from None
    try:
        if is_directory(stream):
            raise Failure(complaint(cannot_read, path, errno.EISDIR))
        yield stream
    finally:
        stream.release()


@contextlib.asynccontextmanager
async def redirected(call: Call, path: str | None, cannot_open: str = "{}") -> AsyncIterator[None]:
    """Send `call.write` to a new file within the block, unless there is no path."""
    if path is None:
        yield
        return
    try:
        stream = await call.process.open(path, WRITE_FLAGS)
    except OSError as error:
        raise Failure(complaint(cannot_open, path, error.errno)) from None
    before, call.stdout = call.stdout, stream
    try:
        yield
    finally:
        call.stdout = before
        stream.release()


def limit_operands(call: Call, most: int, least: int = 0) -> None:
    if len(call.operands) > most:
        raise UsageError(f"extra operand {curly(call.operands[most])}")
    if len(call.operands) < least:
        after = f" after {curly(call.operands[-1])}" if call.operands else ""
        raise UsageError(f"missing operand{after}")


def line_end(call: Call) -> bytes:
    return b"\0" if "z" in call.options else b"\n"


async def paced(
    call: Call, work: Callable[[_Item], _Result], items: Iterable[_Item]
) -> list[_Result]:
    """Map `work` over `items`, any of which may be slow, and let others run meanwhile."""
    results, clock = [], time.perf_counter
    due, deadline = call.process.budget.due, clock() + POLL_S
    for item in items:
        results.append(work(item))
        if clock() > deadline:
            if due():
                await asyncio.sleep(0)
                due()  # which starts the next turn
            deadline = clock() + POLL_S
    return results


async def blocks(
    call: Call, stream: Stream, end: bytes = b"\n", size: int = BLOCK_BYTES
) -> AsyncIterator[bytes]:
    """Yield whole lines as they arrive, many at a time. The last may lack its `end`."""
    partial = bytearray()
    while chunk := await stream.read(size):
        if cut := chunk.rfind(end) + 1:
            yield bytes(partial) + chunk[:cut]
            partial.clear()
        partial += chunk[cut:]
        if len(partial) > LINE_BYTES:
            raise Killed
        await call.checkpoint()
    if partial:
        yield bytes(partial)


async def records(
    call: Call, stream: Stream, end: bytes = b"\n", size: int = BLOCK_BYTES
) -> AsyncIterator[list[bytes]]:
    """Yield batches of lines without their `end`."""
    async for block in blocks(call, stream, end, size):
        yield block.removesuffix(end).split(end)


async def all_records(call: Call, stream: Stream, end: bytes = b"\n") -> list[bytes]:
    lines: list[bytes] = []
    size = 0
    async for batch in records(call, stream, end):
        lines += batch
        size += sum(map(len, batch)) + LINE_OVERHEAD_BYTES * len(batch)
        call.require_memory(size)
    return lines


async def each_record(call: Call, stream: Stream, end: bytes = b"\n") -> AsyncIterator[bytes]:
    async for batch in records(call, stream, end):
        for line in batch:
            yield line


async def fixed_blocks(call: Call, stream: Stream, unit: int) -> AsyncIterator[bytes]:
    """Yield multiples of `unit` bytes, and then whatever is left."""
    held = bytearray()
    while chunk := await stream.read(BLOCK_BYTES):
        held += chunk
        call.require_memory(len(held))
        if whole := len(held) - len(held) % unit:
            yield bytes(held[:whole])
            del held[:whole]
        await call.checkpoint()
    if held:
        yield bytes(held)


def slices(data: bytes | bytearray, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    return (bytes(data[start : start + size]) for start in range(0, len(data), size))


async def write_pieces(call: Call, pieces: Iterable[bytes]) -> None:
    """Write what a generator makes, which may be endless, and let others run meanwhile."""
    held = bytearray()
    due = call.process.budget.due
    try:
        for count, piece in enumerate(pieces):
            held += piece
            if len(held) >= CHUNK_BYTES:
                full, held = held, bytearray()
                await call.write(bytes(full))
            elif count % 32 == 0 and due():
                await asyncio.sleep(0)
    except Failure:
        await call.write(bytes(held))
        raise
    if held:
        await call.write(bytes(held))


async def convert_lines(
    call: Call, convert: Callable[[bytes], Iterable[bytes]], cannot_open: str = "{}"
) -> int:
    """Write the pieces that `convert` makes of each line of the operands, newline included."""
    async for _, stream in open_each(call, cannot_open=cannot_open):
        async for batch in call.line_batches(stream):
            await write_pieces(call, (piece for line in batch for piece in convert(line)))
    return call.status
