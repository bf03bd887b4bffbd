"""split and csplit."""

import contextlib
import itertools
import re
import string
from collections.abc import AsyncIterator, Iterator

from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.options import Grammar
from shellgames.posix.patterns import PatternError, compile_pattern
from shellgames.posix.quoting import curly, quoted
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.languages.commands import PipedCommand
from shellgames.programs.registry import program
from shellgames.programs.text.counts import is_number, parse_count
from shellgames.programs.text.inputs import (
    all_records,
    blocks,
    limit_operands,
    redirected,
    required_input,
    slices,
    write_pieces,
)
from shellgames.programs.text.layout import parse_with_old_number

LONGEST_SUFFIX = 255
_CANNOT_OPEN = "cannot open {quoted} for reading"
_SPLIT = Grammar(
    "a|suffix-length= additional-suffix= b|bytes= C|line-bytes= d|numeric-suffixes=? "
    "x|hex-suffixes=? e|elide-empty-files l|lines= n|number= t|separator= u|unbuffered verbose "
    "filter="
)


@program("split", files_only=True)
async def split(call: Call) -> int:
    parse_with_old_number(call, _SPLIT, "-l", "dexu")
    ways = [each for each in "bCln" if each in call.options] or ["l"]
    if len(ways) > 1:
        raise UsageError("cannot split in more than one way")
    way, given = ways[0], call.options.get(ways[0], "1000")
    *manner, given = given.split("/") if way == "n" else [given]
    unit = {"l": "lines", "n": "chunks"}.get(way, "bytes")
    count = parse_count(given, f"invalid number of {unit}", least=1, suffixes=unit == "bytes")
    limit_operands(call, 2)
    names = _names(call)
    async with required_input(call, call.inputs()[0], _CANNOT_OPEN) as stream:
        parts = (
            _chunks(call, stream, count, manner) if way == "n" else _parts(call, stream, way, count)
        )
        if manner and is_number(manner[-1]):
            async for number, data in parts:
                await call.write(data * (number + 1 == int(manner[-1])))
            return 0
        part = await anext(parts, None)
        while part:
            if (name := next(names, None)) is None:
                raise Failure("output file suffixes exhausted")
            async with _output(call, name):
                number = part[0]
                while part and part[0] == number:
                    await call.write(part[1])
                    part = await anext(parts, None)
    return 0


@contextlib.asynccontextmanager
async def _output(call: Call, name: str) -> AsyncIterator[None]:
    """Send `call.write` to the file of that name, or to a run of the filter."""
    command = call.options.get("filter")
    if "verbose" in call.options:
        action = f"executing with FILE={name}" if command else f"creating file {quoted(name)}"
        await call.print(action)
    if not command:
        async with redirected(call, name):
            yield
        return
    call.environ["FILE"] = name
    piped = PipedCommand(call, command, 0)
    before, call.stdout = call.stdout, piped.stream
    try:
        yield
    except BaseException:
        piped.abandon()
        raise
    finally:
        call.stdout = before
    if status := await piped.close():
        raise Failure(f"with FILE={name}, exit {status} from command: {command}", status)


def _names(call: Call) -> Iterator[str]:
    kind = call.options.last_of("d", "x")
    alphabet = {"d": string.digits, "x": string.hexdigits[:16]}.get(
        kind or "", string.ascii_lowercase
    )
    first = call.options.get(kind or "d") or "0"
    if not is_number(first):
        raise UsageError(f"{curly(first)}: invalid start value for numerical suffix")
    length = min(
        parse_count(call.options.get("a", "2"), "invalid suffix length") or 2, LONGEST_SUFFIX
    )
    grows = not call.options.last_of("a", "n") and not call.options.get(kind or "d")
    prefix, number = [*call.operands[1:], "x"][0], int(first)
    while True:
        # A suffix that can grow keeps its last letter to mark the longer ones.
        for index in range(number, (len(alphabet) - grows) * len(alphabet) ** (length - 1)):
            places = (
                index // len(alphabet) ** each % len(alphabet) for each in reversed(range(length))
            )
            yield (
                prefix
                + "".join(alphabet[each] for each in places)
                + call.options.get("additional-suffix", "")
            )
        if not grows:
            return
        prefix, length = prefix + alphabet[-1], length + 1


async def _parts(
    call: Call, stream: Stream, way: str, count: int
) -> AsyncIterator[tuple[int, bytes]]:
    """Yield pieces of the input, each with the number of its file."""
    end = encode(call.options.get("t", "\n").replace("\\0", "\0"))[:1] or b"\n"
    number, room = 0, count
    async for block in call.chunks(stream) if way == "b" else blocks(call, stream, end):
        while block:
            cut = min(room, len(block))
            if way == "l":
                cut = (
                    len(block) - len(block.split(end, cut)[-1])
                    if block.count(end) >= room
                    else len(block)
                )
            elif way == "C" and cut < len(block):
                cut = block.rfind(end, 0, cut) + 1 or cut * (room == count)
            if cut:
                yield number, block[:cut]
            room -= block.count(end, 0, cut) if way == "l" else cut
            if (block := block[cut:]) or not room:
                number, room = number + 1, count


async def _chunks(
    call: Call, stream: Stream, count: int, manner: list[str]
) -> AsyncIterator[tuple[int, bytes]]:
    if stream.inode is None and "r" not in manner:
        raise Failure("-: cannot determine file size")
    lines = await all_records(call, stream) if "r" in manner else []
    data, start = await call.read_all(stream), 0
    for number in range(count):
        end = len(data) if number == count - 1 else (number + 1) * max(len(data) // count, 1)
        if "l" in manner:
            end = data.find(b"\n", end - 1) + 1 or len(data)
        piece = b"\n".join([*lines[number::count], b""]) + data[start:end]
        for each in slices(piece) if piece or "e" in call.options else [b""]:
            yield number, each
        start = end
        await call.checkpoint()


@program(
    "csplit",
    options="b|suffix-format= f|prefix= k|keep-files n|digits= s|q|quiet|silent "
    "z|elide-empty-files suppress-matched",
    files_only=True,
)
async def csplit(call: Call) -> int:
    limit_operands(call, len(call.operands), least=2)
    digits = parse_count(call.options.get("n", "2"), "invalid number")
    suffix = call.options.get("b", f"%0{min(digits, LONGEST_SUFFIX)}d")
    if not re.fullmatch(r"[^%]*%[-0#]*[0-9]{0,3}(\.[0-9]{1,2})?[diuoxX][^%]*", suffix):
        raise Failure("missing % conversion specification in suffix")
    async with required_input(call, call.operands[0], _CANNOT_OPEN) as stream:
        lines = await all_records(call, stream)
    made: list[str] = []
    try:
        async for section in _sections(call, lines):
            if section or "z" not in call.options:
                made.append(call.options.get("f", "xx") + suffix % len(made))
                async with redirected(call, made[-1]):
                    await write_pieces(call, (line + b"\n" for line in section))
                if "s" not in call.options:
                    await call.print(str(sum(map(len, section)) + len(section)))
    finally:
        for path in made if call.status and "k" not in call.options else ():
            with call.reporting("{}", path):
                call.files.unlink(path)
    return call.status


async def _sections(call: Call, lines: list[bytes]) -> AsyncIterator[list[bytes]]:
    start = searched = 0
    for spec, following in itertools.pairwise([*call.operands[1:], ""]):
        if spec.startswith("{"):
            continue
        repeat = re.fullmatch(r"\{([0-9]{1,9}|\*)\}", following)
        for turn in range(
            1 if not repeat else len(lines) + 2 if repeat[1] == "*" else int(repeat[1]) + 1
        ):
            found, offset = await _find(call, lines, spec, searched, turn)
            if found is None and repeat and repeat[1] == "*" and not is_number(spec):
                break
            if found is None or not start <= found + offset <= len(lines):
                why = "line number out of range" if found or is_number(spec) else "match not found"
                call.fail(f"{curly(spec)}: {why}" + f" on repetition {turn}" * bool(turn))
                yield lines[start:]
                return
            if not spec.startswith("%"):
                yield lines[start : found + offset]
            start = found + offset + ("suppress-matched" in call.options)
            searched = max(start, found + (not is_number(spec)))
    yield lines[start:]


async def _find(
    call: Call, lines: list[bytes], spec: str, start: int, turn: int
) -> tuple[int | None, int]:
    if is_number(spec):
        index = int(spec) * (turn + 1) - 1
        return index if index < len(lines) else None, 0
    if not (parts := re.fullmatch(r"([/%])(.*)\1([-+]?[0-9]{1,9})?", spec)):
        raise Failure(f"{curly(spec)}: invalid pattern")
    try:
        pattern = compile_pattern(parts[2])
    except PatternError as error:
        raise Failure(f"{curly(spec)}: invalid regular expression: {error}") from None
    for index in range(start, len(lines)):
        if pattern.test(decode(lines[index])):
            return index, int(parts[3] or 0)
        await call.checkpoint()
    return None, 0
