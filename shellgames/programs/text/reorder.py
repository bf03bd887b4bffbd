"""tac, rev, shuf and tsort."""

import errno
import os
import random
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence

from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Failure
from shellgames.posix.patterns import PatternError, Syntax, compile_pattern
from shellgames.posix.quoting import curly, quoted_if_needed
from shellgames.posix.text import decode, decode_bytes, encode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.counts import parse_count
from shellgames.programs.text.inputs import (
    BULK_BYTES,
    all_records,
    blocks,
    is_directory,
    limit_operands,
    line_end,
    open_each,
    records,
    redirected,
    required_input,
    write_pieces,
)

ENTRY_BYTES = 128  # charged for each entry of a table


@program("tac", options="b|before r|regex s|separator=", files_only=True)
async def tac(call: Call) -> int:
    separator = encode(call.options.get("s", "\n")) or b"\0"
    shift = 0 if "b" in call.options else len(separator)

    def backwards(data: bytes) -> Iterator[bytes]:
        end = searched = len(data)
        while (searched := data.rfind(separator, 0, searched)) >= 0:
            yield data[searched + shift : end]
            end = searched + shift
        yield data[:end]

    def backwards_by_pattern(data: bytes) -> Iterator[bytes]:
        """As GNU's does, take the last place at which a match begins, however short it is there."""
        try:
            pattern = compile_pattern(decode_bytes(separator), Syntax.EMACS, multiline=True)
        except PatternError as error:
            raise Failure(str(error)) from None
        text, end, limit = decode_bytes(data), len(data), len(data)
        for start in reversed(range(len(data))):
            if found := pattern.match(text[start : min(limit, start + 256)]):
                cut = start + found.end() * bool(shift)
                yield data[cut:end]
                end, limit = cut, start
            yield b""
        yield data[:end]

    reverse = backwards_by_pattern if "r" in call.options else backwards
    async for _, stream in open_each(
        call, cannot_open="failed to open {quoted} for reading", cannot_read="{}: read error"
    ):
        if shift == 1 and "r" not in call.options:
            await _reverse_lines(call, stream, separator)
        else:
            await write_pieces(call, reverse(await call.read_all(stream)))
    return call.status


async def _reverse_lines(call: Call, stream: Stream, end: bytes) -> None:
    held, size = [], 0
    async for block in blocks(call, stream, end, BULK_BYTES):
        held.append(block)
        call.require_memory(size := size + len(block) + 64)
    while held:
        *lines, unended = held.pop().split(end)
        await call.write(unended + end.join([*reversed(lines), b""]))


@program("rev", options="", lacks="h V", short_name=True, files_only=True)
async def rev(call: Call) -> int:
    async for path, stream in open_each(call, cannot_open="cannot open {bare}", cannot_read=None):
        if is_directory(stream):
            call.fail(f"{path}: 0: Is a directory")
            continue
        number = 0
        async for block in blocks(call, stream, size=BULK_BYTES):
            try:
                text, broken = block.decode("ascii" if call.in_c_locale else "utf-8"), False
            except UnicodeDecodeError as error:
                text, broken = block[: block.rfind(b"\n", 0, error.start) + 1].decode(), True
            body = text.removesuffix("\n")
            await call.write("\n".join(body[::-1].split("\n")[::-1]) + text[len(body) :])
            number += text.count("\n")
            if broken:
                name = "stdin" if path == "-" else path
                call.fail(f"{name}: {number}: {os.strerror(errno.EILSEQ)}")
                break
    return call.status


@program(
    "shuf",
    options="e|echo i|input-range= n|head-count= o|output= random-source= r|repeat "
    "z|zero-terminated",
    files_only=True,
)
async def shuf(call: Call) -> int:
    counts = [
        parse_count(each, "invalid line count", suffixes=False) for each in call.options.all("n")
    ]
    items, end = await _shuffled_items(call), line_end(call)
    if "r" in call.options and not items:
        raise Failure("no lines to repeat")

    def draws() -> Iterator[int]:
        moved: dict[int, int] = {}  # Fisher and Yates, without a list of a huge range
        for index in range(min([*counts, 1 << 62 if "r" in call.options else len(items)])):
            if "r" in call.options:
                yield random.randrange(len(items))
                continue
            pick = random.randrange(index, len(items))
            yield moved.get(pick, pick)
            moved[pick] = moved.pop(index, index)
            call.require_memory(len(moved) * ENTRY_BYTES)

    async with redirected(call, call.options.get("o")):
        chosen = (items[index] for index in draws())
        await write_pieces(
            call, ((each if isinstance(each, bytes) else b"%d" % each) + end for each in chosen)
        )
    return 0


async def _shuffled_items(call: Call) -> Sequence[bytes | int]:
    if "e" in call.options:
        return [encode(each) for each in call.operands]
    if (text := call.options.get("i")) is not None:
        limit_operands(call, 0)
        found = re.fullmatch("([0-9]{1,18})-([0-9]{1,18})", text)
        if not found or int(found[1]) > int(found[2]) + 1:
            raise Failure(f"invalid input range: {curly(text)}")
        return range(int(found[1]), int(found[2]) + 1)
    limit_operands(call, 1)
    async with required_input(call, call.inputs()[0], cannot_read="read error") as stream:
        return await all_records(call, stream, line_end(call))


@program("tsort", options="", files_only=True)
async def tsort(call: Call) -> int:
    limit_operands(call, 1)
    path, words = call.inputs()[0], []
    async with required_input(call, path) as stream:
        async for batch in records(call, stream):
            words += b" ".join(batch).split()
            call.require_memory(len(words) * 8 * ENTRY_BYTES)
    if len(words) % 2:
        raise Failure(f"{quoted_if_needed(path)}: input contains an odd number of tokens")
    after: dict[bytes, list[bytes]] = {word: [] for word in sorted(set(words))}
    for first, second in zip(words[::2], words[1::2], strict=True):
        after[first] += [second] * (first != second)
    waiting = Counter(each for followers in after.values() for each in followers)
    while after:
        ready = deque(word for word in after if not waiting[word])
        while ready:
            await call.write((word := ready.popleft()) + b"\n")
            for follower in reversed(after.pop(word)):
                waiting[follower] -= 1
                ready += [follower] * (not waiting[follower])
        if after:
            call.fail(f"{quoted_if_needed(path)}: input contains a loop:")
            waiting[_break_loop(call, after)] -= 1
            await call.checkpoint()
    return call.status


def _break_loop(call: Call, after: dict[bytes, list[bytes]]) -> bytes:
    """Name the members of a loop, cut one of its edges, and return that edge's end."""
    before = {follower: word for word in reversed(after) for follower in after[word]}
    trail: dict[bytes, None] = {}
    word = next(iter(after))
    while word not in trail:
        trail[word], word = None, before[word]
    members = [word, *reversed([*trail][[*trail].index(word) + 1 :])]
    for member in members:
        call.warn(decode(member))
    after[members[-1]].remove(word)
    return word
