"""cut."""

import itertools
import operator
import re
from collections.abc import Callable

from shellgames.kernel.streams import CHUNK_BYTES
from shellgames.posix.errors import UsageError
from shellgames.posix.quoting import curly
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.counts import LARGEST_COUNT
from shellgames.programs.text.inputs import BULK_BYTES, blocks, line_end, open_each, write_pieces

ENDLESS = 1 << 62
FIELD_BYTES = 128
FEW_RANGES = 4


@program(
    "cut",
    options="b|bytes= c|characters= d|delimiter= f|fields= n complement s|only-delimited "
    "output-delimiter= z|zero-terminated",
    files_only=True,
)
async def cut(call: Call) -> int:
    lists = [(name, value) for name, value in call.options.given if name in ("b", "c", "f")]
    if len(lists) > 1:
        raise UsageError("only one list may be specified")
    if len(encode(call.options.get("d", ""))) > 1:
        raise UsageError("the delimiter must be a single character")
    if not lists:
        raise UsageError("you must specify a list of bytes, characters, or fields")
    by_field = lists[0][0] == "f"
    if not by_field and "d" in call.options:
        raise UsageError("an input delimiter may be specified only when operating on fields")
    if not by_field and "s" in call.options:
        raise UsageError(
            "suppressing non-delimited lines makes sense\n\tonly when operating on fields"
        )
    ranges = parse_ranges(lists[0][1], by_field=by_field)
    if "complement" in call.options:
        edges = [0, *(edge for each in ranges for edge in (each.start, each.stop)), ENDLESS]
        ranges = [slice(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]
    select = (_field_selector if by_field else _byte_selector)(call, ranges)
    end, select_all = line_end(call), _bulk_selector(call, ranges, by_field=by_field)
    async for _, stream in open_each(call):
        if call.options.get("d") == "\n" and end == b"\n":  # then a whole input is one line
            await call.write(select((await call.read_all(stream)).removesuffix(end)))
            continue
        async for block in blocks(call, stream, end, BULK_BYTES):
            lines = block.removesuffix(end).split(end)
            if select_all and len(block) <= CHUNK_BYTES:
                await call.write(end.join([*select_all(lines), b""]))
            else:
                await write_pieces(call, map(select, lines))
    return call.status


def parse_ranges(text: str, *, by_field: bool) -> list[slice]:
    """Read a list such as `1,3-5,7-` into slices that are in order and do not overlap."""
    ranges: list[slice] = []
    for start, stop in sorted(_parse_range(each, by_field) for each in re.split("[, \t]", text)):
        if ranges and start < ranges[-1].stop:
            ranges[-1] = slice(ranges[-1].start, max(stop, ranges[-1].stop))
        else:
            ranges.append(slice(start, stop))
    return ranges


def _parse_range(text: str, by_field: bool) -> tuple[int, int]:
    if stray := re.search("[^-0-9].*", text):
        what = "field value" if by_field else "byte/character position"
        raise UsageError(f"invalid {what} {curly(stray[0])}")
    low, dash, high = text.partition("-")
    if "-" in high:
        raise UsageError(f"invalid {'field' if by_field else 'byte or character'} range")
    if text == "-":
        raise UsageError("invalid range with no endpoint: -")
    for number in (low, high):
        if int(number[:30] or 0) >= LARGEST_COUNT:
            what = "field number" if by_field else "byte/character offset"
            raise UsageError(f"{what} {curly(number)} is too large")
    start = int(low[:30] or bool(dash))
    if start == 0:
        raise UsageError(
            f"{'fields' if by_field else 'byte/character positions'} are numbered from 1"
        )
    stop = int(high[:30] or ENDLESS) if dash else start
    if stop < start:
        raise UsageError("invalid decreasing range")
    return start - 1, stop


def _output_delimiter(call: Call, default: bytes) -> bytes:
    given = call.options.get("output-delimiter")
    return default if given is None else encode(given) or b"\0"


def _bulk_selector(
    call: Call, ranges: list[slice], *, by_field: bool
) -> Callable[[list[bytes]], list[bytes]] | None:
    """Return a function for many short lines at once, if the list is a usual one."""
    if not 0 < len(ranges) <= FEW_RANGES or "output-delimiter" in call.options:
        return None
    first, needed = ranges[0], ranges[-1].stop
    if not by_field:
        if len(ranges) == 1:
            return lambda lines: [line[first] for line in lines]
        return lambda lines: [*map(b"".join, map(operator.itemgetter(*ranges), lines))]
    delimiter = encode(call.options.get("d", "\t")) or b"\0"
    join, only_delimited = delimiter.join, "s" in call.options

    def select(lines: list[bytes]) -> list[bytes]:
        lines = [line for line in lines if delimiter in line] if only_delimited else lines
        # Not a list: so many lists at once would set off the garbage collector.
        rows = map(bytes.split, lines, itertools.repeat(delimiter), itertools.repeat(needed))
        if len(ranges) == 1:
            return [join(row[first]) if len(row) > 1 else row[0] for row in rows]
        pick = operator.itemgetter(*ranges)
        return [join(sum(pick(row), [])) if len(row) > 1 else row[0] for row in rows]  # noqa: RUF017

    return select


def _byte_selector(call: Call, ranges: list[slice]) -> Callable[[bytes], bytes]:
    glue, end = _output_delimiter(call, b""), line_end(call)

    def select(line: bytes) -> bytes:
        call.require_memory(min(len(line), len(ranges)) * len(glue))
        return glue.join([line[each] for each in ranges if each.start < len(line)]) + end

    return select


def _field_selector(call: Call, ranges: list[slice]) -> Callable[[bytes], bytes]:
    delimiter = encode(call.options.get("d", "\t")) or b"\0"
    glue, end = _output_delimiter(call, delimiter), line_end(call)
    only_delimited = "s" in call.options
    needed = min(ranges[-1].stop, ENDLESS) if ranges else 1

    def select(line: bytes) -> bytes:
        if len(line) > CHUNK_BYTES:
            call.require_memory(min(line.count(delimiter), needed) * FIELD_BYTES)
        fields = line.split(delimiter, needed)
        if len(fields) == 1:
            return b"" if only_delimited else line + end
        if len(glue) > 1:
            call.require_memory(len(fields) * len(glue))
        return glue.join([field for each in ranges for field in fields[each]]) + end

    return select
