"""uniq."""

import itertools
import operator
import re
from collections.abc import Callable
from itertools import compress

from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.options import Grammar
from shellgames.programs.call import Call
from shellgames.programs.formats import choose
from shellgames.programs.registry import program
from shellgames.programs.text.counts import is_number
from shellgames.programs.text.inputs import (
    BLOCK_BYTES,
    BULK_BYTES,
    limit_operands,
    line_end,
    records,
    redirected,
    required_input,
)

_GRAMMAR = Grammar(
    "c|count d|repeated D|all-repeated=? f|skip-fields= group=? i|ignore-case s|skip-chars= "
    "u|unique z|zero-terminated w|check-chars="
)
_NUMBERS = {"f": "fields to skip", "s": "bytes to skip", "w": "bytes to compare"}


@program("uniq", files_only=True)
async def uniq(call: Call) -> int:
    arguments = list(call.arguments)
    if arguments and re.fullmatch("-[0-9]+", arguments[0]):
        arguments[0] = f"-f{arguments[0][1:]}"
    arguments = [re.sub(r"^\+([0-9]+)$", r"-s\1", each) for each in arguments]
    call.options, call.operands = _GRAMMAR.parse(arguments)
    limit_operands(call, 2)
    if "group" in call.options and call.options.last_of("c", "d", "D", "u"):
        raise UsageError("--group is mutually exclusive with -c/-d/-D/-u")
    if "c" in call.options and "D" in call.options:
        raise UsageError("printing all duplicated lines and repeat counts is meaningless")
    source, target = [*call.operands, "-", "-"][:2]
    key = _key(call)
    async with (
        required_input(call, source, cannot_read="error reading {quoted}") as stream,
        redirected(call, None if target == "-" else target),
    ):
        whole_groups = call.options.last_of("D", "group")
        await (_print_groups if whole_groups else _print_firsts)(call, stream, key)
    return 0


def _key(call: Call) -> Callable[[bytes], bytes] | None:
    if not call.options.last_of("f", "s", "w", "i"):
        return None
    numbers = {}
    for option, what in _NUMBERS.items():
        if (text := call.options.get(option)) is not None:
            if not is_number(text):
                raise Failure(f"{text}: invalid number of {what}")
            numbers[option] = min(int(text), 1 << 30)
    skip = re.compile(rb"(?:[ \t]*+[^ \t]++){0,%d}+" % numbers.get("f", 0))
    fold = "i" in call.options

    def key(line: bytes) -> bytes:
        compared = skip.sub(b"", line, 1)[numbers.get("s", 0) :][: numbers.get("w")]
        return compared.upper() if fold else compared

    return key


async def _print_firsts(call: Call, stream: Stream, key: Callable[[bytes], bytes] | None) -> None:
    end, counted = line_end(call), "c" in call.options
    singles, repeats = "d" not in call.options, "u" not in call.options

    def rows(counts: list[int], lines: list[bytes]) -> bytes:
        if not (singles and repeats):
            wanted = [repeats if each > 1 else singles for each in counts]
            counts, lines = [*compress(counts, wanted)], [*compress(lines, wanted)]
        if not counted:
            return end.join([*lines, b""])
        cells: list[int | bytes] = [0] * (2 * len(lines))
        cells[::2], cells[1::2] = counts, lines
        return (b"%7d %b" + end) * len(lines) % tuple(cells)

    held: list[bytes] = []  # the first line of the last group, which may go on in the next batch
    held_count = 1
    async for batch in records(call, stream, end, BLOCK_BYTES if key else BULK_BYTES):
        batch[:0] = held
        keys = [*map(key, batch)] if key else batch
        changes = [True, *map(operator.ne, keys, keys[1:])]
        firsts, counts = [*compress(batch, changes)], [1]
        if counted or not (singles and repeats):
            starts = [*compress(itertools.count(), changes), len(batch)]
            counts = [*map(operator.sub, starts[1:], starts)]
        counts[0] += held_count - 1
        held, held_count = [firsts.pop()], counts.pop()
        await call.write(rows(counts, firsts))
    await call.write(rows([held_count] * len(held), held))


async def _print_groups(call: Call, stream: Stream, key: Callable[[bytes], bytes] | None) -> None:
    end, everything = line_end(call), "group" in call.options
    method = call.options.get("group" if everything else "D") or ("separate" * everything)
    if everything:
        method = choose(method, "--group", "prepend append separate both")
    elif method:
        method = choose(method, "--all-repeated", "none prepend separate")
    previous, first, size, shown = None, b"", 0, 0
    async for batch in records(call, stream, end):
        lines: list[bytes] = []
        for line in batch:
            compared = key(line) if key else line
            size = size + 1 if compared == previous else 1
            if size == 1:
                previous, first = compared, line
            if size == (1 if everything else 2):
                parted = method in ("prepend", "both") or (shown and method not in ("", "none"))
                lines += [b"", first] if parted else [first]
                shown += 1
            if size > 1:
                lines.append(line)
        await call.write(end.join([*lines, b""]))
    if shown and method in ("append", "both"):
        await call.write(end)
