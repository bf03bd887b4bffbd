"""paste, comm and join: programs that read several files side by side."""

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator

from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Failure, Killed
from shellgames.posix.options import Options
from shellgames.posix.quoting import curly
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.counts import is_number
from shellgames.programs.text.inputs import (
    each_record,
    limit_operands,
    line_end,
    open_each,
    records,
    required_input,
    write_pieces,
)

MOST_FIELDS = 1 << 14  # of a line that is joined, which happens without a pause
_DELIMITERS = {b"\\n": b"\n", b"\\t": b"\t", b"\\r": b"\r", b"\\0": b""}


@contextlib.asynccontextmanager
async def _opened(call: Call) -> AsyncIterator[list[Stream]]:
    """Open all operands. Each `-` gives the same stream, and takes its turn at its lines."""
    async with contextlib.AsyncExitStack() as stack:
        call.require_memory(len(call.inputs()) << 16)
        yield [
            await stack.enter_async_context(required_input(call, each)) for each in call.inputs()
        ]


@contextlib.asynccontextmanager
async def _side_by_side(call: Call) -> AsyncIterator[list[AsyncIterator[bytes]]]:
    async with _opened(call) as streams:
        sources = {stream: each_record(call, stream, line_end(call)) for stream in streams}
        yield [sources[stream] for stream in streams]


@program("paste", options="d|delimiters= s|serial z|zero-terminated", files_only=True)
async def paste(call: Call) -> int:
    given, end = call.options.get("d", "\t"), line_end(call)
    spellings = re.findall(rb"\\.|.", encode(given), re.DOTALL) or [b"\\0"]
    if spellings[-1] == b"\\":
        raise Failure(f"delimiter list ends with an unescaped backslash: {given}")
    delimiters = [_DELIMITERS.get(each, each[-1:]) for each in spellings]

    def glues() -> Iterator[bytes]:
        return itertools.chain([b""], itertools.cycle(delimiters))

    if "s" in call.options:
        async for _, stream in open_each(call):
            glue = glues()
            async for batch in records(call, stream, end):
                await call.write(b"".join([next(glue) + line for line in batch]))
            await call.write(end)
        return call.status
    async with _opened(call) as streams:
        readers = {stream: records(call, stream, end) for stream in streams}
        held: dict[Stream, list[bytes]] = {stream: [] for stream in streams}
        shares = Counter(streams)
        while True:
            for stream, lines in held.items():
                while len(lines) < shares[stream] and (more := await anext(readers[stream], None)):
                    lines += more
                    call.require_memory(sum(map(len, more)) * len(streams))
            if not any(held.values()):
                return 0
            rows = min(max(len(lines) // shares[each], 1) for each, lines in held.items() if lines)
            rows = min(rows, max(MOST_FIELDS // len(streams), 1))
            turns: Counter[Stream] = Counter()
            columns: list[Iterable[bytes]] = []
            for stream, delimiter in zip(streams, glues(), strict=False):
                cells = held[stream][turns[stream] : rows * shares[stream] : shares[stream]]
                columns += [[delimiter] * rows, cells + [b""] * (rows - len(cells))]
                turns[stream] += 1
            for stream, lines in held.items():
                del lines[: rows * shares[stream]]
            table = zip(*columns, [end] * rows, strict=True)
            await call.write(b"".join(itertools.chain.from_iterable(table)))


class _Sorted:
    """One of two files that should be sorted. `line` is None at its end."""

    def __init__(
        self, call: Call, source: AsyncIterator[bytes], key: Callable[[bytes], bytes], number: int
    ) -> None:
        self.line: bytes | None = None
        self.key = b""
        self.disordered = False
        self._call, self._source, self._key_of, self._number = call, source, key, number
        self._count = 0

    async def advance(self, *, suspicious: bool) -> None:
        """Disorder goes unmentioned until some line has lacked a partner."""
        call, previous = self._call, self.key
        self.line = await anext(self._source, None)
        if self.line is None:
            return
        self.key, self._count = self._key_of(self.line), self._count + 1
        choice = call.options.last_of("check-order", "nocheck-order")
        checked = choice == "check-order" or (suspicious and not choice)
        if checked and self.key < previous and not self.disordered:
            self.disordered = True
            message = f"file {self._number + 1} is not in sorted order"
            if call.program == "join":
                place = f"{call.operands[self._number]}:{self._count}"
                message = f"{place}: is not sorted: {decode(self.line)}"
            if choice:
                raise Failure(message)
            call.warn(message)


async def _start(
    call: Call, sources: list[AsyncIterator[bytes]], keys: list[Callable[[bytes], bytes]]
) -> list[_Sorted]:
    files = [_Sorted(call, sources[side], keys[side], side) for side in (0, 1)]
    for file in files:
        await file.advance(suspicious=False)
    return files


def _next_sides(files: list[_Sorted]) -> list[int]:
    """Return the sides that hold the least line."""
    left, right = files
    if left.line is None or right.line is None:
        return [side for side in (0, 1) if files[side].line is not None]
    return [0, 1] if left.key == right.key else [int(left.key > right.key)]


def _verdict(files: list[_Sorted]) -> int:
    if any(file.disordered for file in files):
        raise Failure("input is not in sorted order")
    return 0


@program(
    "comm",
    options="1 2 3 check-order nocheck-order output-delimiter= total z|zero-terminated",
    files_only=True,
)
async def comm(call: Call) -> int:
    limit_operands(call, 2, least=2)
    glue, end = encode(call.options.get("output-delimiter", "\t")) or b"\0", line_end(call)
    shown, totals = [each not in call.options for each in "123"], [0, 0, 0]
    async with _side_by_side(call) as sources:
        files = await _start(call, sources, [bytes, bytes])
        while sides := _next_sides(files):
            column = 2 if len(sides) == 2 else sides[0]
            totals[column] += 1
            if shown[column]:
                await call.write(glue * sum(shown[:column]) + files[sides[0]].key + end)
            for side in sides:
                await files[side].advance(suspicious=any(totals[:2]))
    if "total" in call.options:
        await call.write(glue.join([*(b"%d" % each for each in totals), b"total"]) + end)
    return _verdict(files)


class _Joiner:
    def __init__(self, call: Call) -> None:
        options = call.options
        separator = options.get("t")
        if separator is not None and len(encode(separator)) > 1 and separator != "\\0":
            raise Failure(f"multi-character tab {curly(separator)}")
        self._separator = (
            None if separator is None else encode(separator.replace("\\0", "\0") or "\n")
        )
        self._columns = [_field_number(options.get(each, options.get("j", "1"))) for each in "12"]
        self._fold, self._end = "i" in options, line_end(call)
        self._filler = encode(options.get("e", ""))
        self.automatic = options.all("o") == ["auto"]
        specs = (
            []
            if self.automatic
            else re.findall(r"[^, \t]+", ",".join(options.all("o")).replace("auto", ""))
        )
        self._layout = [_output_field(each) for each in specs]

    def fields(self, line: bytes | None) -> list[bytes]:
        if not line:
            return []
        if sum(map(line.count, self._separator or b" \t")) > MOST_FIELDS:
            raise Killed
        return (
            line.split(self._separator)
            if self._separator
            else re.split(rb"[ \t]+", line.lstrip(b" \t"))
        )

    def key(self, side: int) -> Callable[[bytes], bytes]:
        def key(line: bytes) -> bytes:
            field = b"".join(self.fields(line)[self._columns[side] :][:1])
            return field.lower() if self._fold else field

        return key

    def layout_of(self, *lines: bytes | None) -> list[tuple[int, int] | None]:
        counts = [len(self.fields(line)) for line in lines]
        others = [
            (side, at) for side in (0, 1) for at in range(counts[side]) if at != self._columns[side]
        ]
        return [None, *others]

    def fix_layout(self, *lines: bytes | None) -> None:
        self._layout = self.layout_of(*lines)

    def row(self, *lines: bytes | None) -> bytes:
        fields, present = [self.fields(line) for line in lines], int(lines[0] is None)
        places = (
            each or (present, self._columns[present])
            for each in self._layout or self.layout_of(*lines)
        )
        cells = (b"".join(fields[side][at : at + 1]) or self._filler for side, at in places)
        return (self._separator or b" ").join(cells) + self._end


def _field_number(text: str) -> int:
    if not is_number(text) or not int(text):
        raise Failure(f"invalid field number: {curly(text)}")
    return int(text) - 1


def _output_field(spec: str) -> tuple[int, int] | None:
    if spec == "0":
        return None
    if spec[0] not in "012":
        raise Failure(f"invalid file number in field spec: {curly(spec)}")
    if spec[:2] not in ("1.", "2."):
        raise Failure(f"invalid field specifier: {curly(spec)}")
    return int(spec[0]) - 1, _field_number(spec[2:])


@program(
    "join",
    options="a= e= i|ignore-case j= o= t= v= 1= 2= check-order nocheck-order header "
    "z|zero-terminated",
    files_only=True,
)
async def join(call: Call) -> int:
    if "o" in call.options and len(call.operands) > 2:  # its list may go on as operands
        listed = {each: None for each in call.operands if re.fullmatch(r"0|[12]\.[0-9]+", each)}
        call.options = Options([*call.options.given, *(("o", each) for each in listed)])
        call.operands = [each for each in call.operands if each not in listed]
    joiner = _Joiner(call)
    loners = {_field_number(each) for each in call.options.all("a") + call.options.all("v")}
    limit_operands(call, 2, least=2)
    if call.operands == ["-", "-"]:
        raise Failure("both files cannot be standard input")
    async with _side_by_side(call) as sources:
        files = await _start(call, sources, [joiner.key(0), joiner.key(1)])
        if joiner.automatic:
            joiner.fix_layout(files[0].line, files[1].line)
        if "header" in call.options and _next_sides(files):
            await call.write(joiner.row(files[0].line, files[1].line))
            for file in files:
                await file.advance(suspicious=False)
        suspicious = False
        while sides := _next_sides(files):
            if len(sides) == 2:
                groups = [await _group(call, file, suspicious) for file in files]
                if "v" not in call.options:
                    await write_pieces(
                        call, itertools.starmap(joiner.row, itertools.product(*groups))
                    )
                continue
            if sides[0] in loners:
                await call.write(
                    joiner.row(*(files[each].line if each in sides else None for each in (0, 1)))
                )
            await files[sides[0]].advance(suspicious=suspicious)
            suspicious |= files[1 - sides[0]].line is not None
    return _verdict(files)


async def _group(call: Call, file: _Sorted, suspicious: bool) -> list[bytes]:
    key, lines, size = file.key, [], 0
    while file.line is not None and file.key == key:
        lines.append(file.line)
        call.require_memory(size := size + len(file.line) + 64)
        await file.advance(suspicious=suspicious)
    return lines
