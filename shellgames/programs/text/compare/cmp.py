"""cmp."""

import re
from collections.abc import AsyncIterator, Iterator

from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Failure, UsageError
from shellgames.programs.call import Call
from shellgames.programs.formats import parse_size
from shellgames.programs.registry import program
from shellgames.programs.text.inputs import BLOCK_BYTES, required_input, write_pieces


def check_operands(call: Call, least: int, most: int) -> None:
    if len(call.operands) < least:
        raise UsageError(f"missing operand after '{[call.name, *call.arguments][-1]}'")
    if len(call.operands) > most:
        raise UsageError(f"extra operand '{call.operands[most]}'")


@program(
    "cmp",
    options="b|print-bytes i|ignore-initial= l|verbose n|bytes= s|quiet|silent",
    failure_status=2,
    files_only=True,
)
async def cmp(call: Call) -> int:
    if "l" in call.options and "s" in call.options:
        raise UsageError("options -l and -s are incompatible")
    check_operands(call, 1, 4)
    paths = [*call.operands, "-"][:2]
    skips = (
        [*call.operands[2:], "0"]
        if call.operands[2:]
        else call.options.get("i", "0").split(":") * 2
    )
    limit = _size(call.options.get("n", "1E"), "bytes")
    try:
        async with (
            required_input(call, paths[0], "{bare}", "{bare}") as left,
            required_input(call, paths[1], "{bare}", "{bare}") as right,
        ):
            for stream, skip in zip((left, right), skips, strict=False):
                remaining = _size(skip, "ignore-initial")
                while remaining and (chunk := await stream.read(remaining)):
                    remaining -= len(chunk)
                    await call.checkpoint()
            return 0 if left is right else await _compare(call, paths, left, right, limit)
    except Failure:
        if "s" in call.options:
            return 2
        raise


def _size(text: str, option: str) -> int:
    if re.fullmatch("0[xX][0-9a-fA-F]{1,15}|0[0-7]{1,20}", text):
        return int(text, 8 if text.isdigit() else 16)
    if (size := parse_size(text)) is None:
        raise UsageError(f"invalid --{option} value '{text}'")
    return size


async def _pairs(
    call: Call, left: Stream, right: Stream, limit: int
) -> AsyncIterator[tuple[bytes, bytes]]:
    """Yield chunks of the same length, and last an empty one if only one stream has ended."""
    while limit:
        first, second = [await each.read(min(BLOCK_BYTES, limit)) for each in (left, right)]
        if not (size := min(len(first), len(second))):
            if first or second:
                yield first, second
            return
        left.unread(first[size:])
        right.unread(second[size:])
        yield first[:size], second[:size]
        limit -= size
        await call.checkpoint()


async def _compare(call: Call, paths: list[str], left: Stream, right: Stream, limit: int) -> int:
    offset, lines, status, last = 0, 0, 0, b""
    sizes = [each.inode.size for each in (left, right) if each.inode and each.inode.is_file]
    width = len(str(min([*sizes, limit])))
    async for first, second in _pairs(call, left, right, limit):
        if first != second and "s" in call.options:
            return 1
        if not (first and second):
            where = f", line {lines}" if last == b"\n" else f", in line {lines + 1}"
            where = (
                f"after byte {offset}{where * ('l' not in call.options)}"
                if offset
                else "which is empty"
            )
            call.write_error(f"cmp: EOF on {paths[bool(first)]} {where}\n")
            return 1
        if first != second and "l" in call.options:
            status = 1
            rows = (
                f"{offset + at + 1:{width}} {text}\n"
                for at, text in _differences(call, first, second)
            )
            await write_pieces(call, map(str.encode, rows))
        elif first != second:
            at, text = next(_differences(call, first, second))
            place = f"byte {offset + at + 1}, line {lines + first.count(10, 0, at) + 1}"
            await call.print(
                f"{paths[0]} {paths[1]} differ: {place}" + f" is {text}" * ("b" in call.options)
            )
            return 1
        offset, lines, last = offset + len(first), lines + first.count(b"\n"), first[-1:]
    return status


def _differences(call: Call, first: bytes, second: bytes) -> Iterator[tuple[int, str]]:
    for at, (one, other) in enumerate(zip(first, second, strict=True)):
        if one != other and "b" in call.options:
            width = 4 if "l" in call.options else 1
            yield at, f"{one:3o} {_shown(one):{width}} {other:3o} {_shown(other)}"
        elif one != other:
            yield at, f"{one:3o} {other:3o}"


def _shown(byte: int) -> str:
    low = byte & 127
    return "M-" * (byte > 127) + (chr(low) if 32 <= low < 127 else "^" + chr(low ^ 64))
