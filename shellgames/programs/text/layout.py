"""nl, fold, expand, unexpand, colrm and col: programs that move text sideways."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterator

from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.options import Grammar
from shellgames.posix.patterns import PatternError, compile_pattern
from shellgames.posix.quoting import curly
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.counts import is_number, parse_count
from shellgames.programs.text.inputs import blocks, convert_lines, open_each, slices, write_pieces

TAB_COLUMNS = 8
_SECTIONS = {"h": "header", "b": "body", "f": "footer"}


def parse_with_old_number(call: Call, grammar: Grammar, option: str, flags: str) -> None:
    """Parse the arguments, taking `-30` for `option` with that value, even amid `flags`."""
    words: list[str] = []
    for before, word in itertools.pairwise(["", *call.arguments]):
        found = before != option and re.fullmatch(f"-([{flags}]*)([0-9][0-9,]*)(.*)", word)
        if found:
            words += [option + found[2], *(f"-{each}" for each in (found[1], found[3]) if each)]
        else:
            words.append(word)
    call.options, call.operands = grammar.parse(words)


@program(
    "nl",
    options="b|body-numbering= d|section-delimiter= f|footer-numbering= h|header-numbering= "
    "i|line-increment= l|join-blank-lines= n|number-format= p|no-renumber s|number-separator= "
    "v|starting-line-number= w|number-width=",
    files_only=True,
)
async def nl(call: Call) -> int:
    options = call.options
    styles = {key: _style(options.get(key, "t" if key == "b" else "n"), key) for key in _SECTIONS}
    width = parse_count(options.get("w", "6"), "invalid line number field width", least=1)
    call.require_memory(width * 64)
    layout = {"ln": b"%-*d", "rn": b"%*d", "rz": b"%0*d"}.get(options.get("n", "rn"))
    if layout is None:
        raise UsageError(f"invalid line numbering format: {curly(options.get('n', ''))}")
    first = _signed(options.get("v", "1"), "invalid starting line number")
    step = _signed(options.get("i", "1"), "invalid line number increment")
    joined = parse_count(options.get("l", "1"), "invalid line number of blank lines", least=1)
    separator, mark = encode(options.get("s", "\t")), encode(options.get("d", "\\:"))
    mark += b":" * (len(mark) == 1)
    marks = {mark * 3: "h", mark * 2: "b", mark: "f"} if mark else {}
    section, number, blanks = "b", first, 0

    def numbered(line: bytes) -> Iterator[bytes]:
        nonlocal section, number, blanks
        text = line.removesuffix(b"\n")
        blanks = 0 if text else blanks + 1
        if text in marks:
            section, number = marks[text], number if "p" in options else first
            yield b"\n"
        elif styles[section](text) and not blanks % joined:
            yield layout % (width, number) + separator + text + b"\n"
            number += step
        else:
            yield b" " * (width + len(separator)) + text + b"\n"

    plain = options.get("b", "t") in ("a", "t") and joined == 1 and width + len(separator) < 32
    async for _, stream in open_each(call):
        async for block in blocks(call, stream):
            lines = block.removesuffix(b"\n").split(b"\n")
            if plain and section == "b" and all(lines) and not (mark and mark in block):
                cells: list[int | bytes] = [width, 0, separator, b""] * len(lines)
                cells[1::4] = itertools.islice(itertools.count(number, step), len(lines))
                cells[3::4], number = lines, number + step * len(lines)
                await call.write((layout + b"%b%b\n") * len(lines) % tuple(cells))
            else:
                await write_pieces(call, (each for line in lines for each in numbered(line)))
    return call.status


def _signed(text: str, what: str) -> int:
    if not is_number(text.removeprefix("-")):
        raise Failure(f"{what}: {curly(text)}")
    return int(text)


def _style(text: str, section: str) -> Callable[[bytes], bool]:
    if text.startswith("p"):
        try:
            pattern = compile_pattern(text[1:])
        except PatternError as error:
            raise Failure(str(error)) from None
        return lambda line: pattern.test(decode(line))
    if text[:1] not in ("a", "t", "n"):
        raise UsageError(f"invalid {_SECTIONS[section]} numbering style: {curly(text)}")
    return lambda line: text[0] == "a" or (text[0] == "t" and bool(line))


def with_tabs(line: bytes) -> bytes:
    """Write runs of spaces as tabs, as far as they reach."""

    def tabbed(blanks: re.Match[bytes]) -> bytes:
        tabs = blanks.end() // TAB_COLUMNS - blanks.start() // TAB_COLUMNS
        return b"\t" * tabs + b" " * (blanks.end() % TAB_COLUMNS) if tabs else blanks[0]

    return re.sub(rb"  +", tabbed, line)


def _advance(column: int, byte: int) -> int:
    if byte == ord("\t"):
        return column + TAB_COLUMNS - column % TAB_COLUMNS
    return max(column - 1, 0) if byte == ord("\b") else 0 if byte == ord("\r") else column + 1


_FOLD = Grammar("b|bytes s|spaces w|width=")


@program("fold", files_only=True)
async def fold(call: Call) -> int:
    parse_with_old_number(call, _FOLD, "-w", "bs")
    width = parse_count(call.options.get("w", "80"), "invalid number of columns", least=1)
    by_bytes, at_blanks = "b" in call.options, "s" in call.options

    def folded(line: bytes) -> Iterator[bytes]:
        text, start = line.removesuffix(b"\n"), 0
        plain = by_bytes or not re.search(rb"[\t\b\r]", text)
        while True:
            end, column = min(start + width, len(text)) if plain else start, 0
            while (
                not plain
                and end < len(text)
                and ((column := _advance(column, text[end])) <= width or end == start)
            ):
                end += 1
                yield b""
            if end == len(text):
                break
            if at_blanks:
                end = max(text.rfind(each, start, end) for each in b" \t") + 1 or end
            yield text[start:end] + b"\n"
            start = end
        yield line[start:]

    return await convert_lines(call, folded)


def _tab_stops(call: Call) -> Callable[[int], int | None]:
    """Return a function from a column to the next stop, if there is one."""
    texts = re.findall(r"[^, \t]+", ",".join(call.options.all("t"))) or [str(TAB_COLUMNS)]
    if {"/", "+"} <= {each[0] for each in texts}:
        raise Failure("'/' specifier is mutually exclusive with '+'")
    texts.sort(key=lambda each: each[0] in "/+")
    if stray := re.search(r"[^0-9,/+].*", ",".join(texts)):
        raise Failure(f"tab size contains invalid character(s): {curly(stray[0])}")
    stops = [parse_count(each.lstrip("/"), "tab stop is too large") for each in texts]
    if 0 in stops:
        raise Failure("tab size cannot be 0")
    call.require_memory(max(stops) * 64)
    period = stops.pop() if len(stops) == 1 or texts[-1][0] in "/+" else 0
    origin = stops[-1] if stops and texts[-1][0] == "+" else 0
    if stops != sorted(set(stops)):
        raise Failure("tab sizes must be ascending")

    def next_stop(column: int) -> int | None:
        if (index := bisect.bisect_right(stops, column)) < len(stops):
            return stops[index]
        return column + period - (column - origin) % period if period else None

    return next_stop


_EXPAND = Grammar("i|initial t|tabs=")
_UNEXPAND = Grammar("a|all first-only t|tabs=")


@program("expand", files_only=True)
async def expand(call: Call) -> int:
    parse_with_old_number(call, _EXPAND, "-t", "i")
    next_stop = _tab_stops(call)

    def expanded(line: bytes) -> Iterator[bytes]:
        end = len(line) - len(line.lstrip(b" \t")) if "i" in call.options else len(line)
        column = 0
        for found in re.finditer(rb"\t|[^\t]+", line[:end]):
            piece = found[0]
            if piece == b"\t":
                piece = b" " * ((next_stop(column) or column + 1) - column)
            column = max(column + len(piece) - 2 * piece.count(b"\b"), 0)
            yield piece
        yield line[end:]

    return await convert_lines(call, expanded)


@program("unexpand", files_only=True)
async def unexpand(call: Call) -> int:
    parse_with_old_number(call, _UNEXPAND, "-t", "a")
    next_stop = _tab_stops(call)
    everywhere = call.options.last_of("a", "t") and "first-only" not in call.options

    def squeezed(line: bytes) -> Iterator[bytes]:
        column = 0
        for run in re.finditer(rb"([ \t]+)|[^ \t]+", line):
            if not run[1] or (run.start() and (not everywhere or run[1] == b" ")):
                column += len(run[0])
                yield run[0]
                continue
            spaces = 0
            for byte in run[1]:
                stop = next_stop(column)
                column = stop if stop and byte == ord("\t") else column + 1
                tab = column == stop or byte == ord("\t")
                spaces = 0 if tab else spaces + 1
                yield b"\t" * tab
            yield b" " * spaces

    return await convert_lines(call, squeezed)


@program("colrm", options="", lacks="h V", short_name=True, files_only=True)
async def colrm(call: Call) -> int:
    names = zip(call.operands, ("first", "second"), strict=False)
    first, last = [*(_column(text, which) for text, which in names), 0, 0][:2]
    call.operands = []

    def remove(line: bytes) -> Iterator[bytes]:
        text = decode(line).removesuffix("\n")
        if first and not 0 < last < first:
            text = text[: first - 1] + (text[last:] if last else "")
        yield encode(text) + b"\n" * line.endswith(b"\n")

    return await convert_lines(call, remove)


def _column(text: str, which: str) -> int:
    if not is_number(text):
        raise Failure(f"{which} argument: '{text}'")
    return int(text)


@program(
    "col",
    options="b|no-backspaces p|pass x|spaces h|tabs f|fine l|lines=",
    lacks="H V",
    files_only=True,
)
async def col(call: Call) -> int:
    """Resolve overstriking within a line. Motion between lines is dropped."""
    if call.operands:
        raise UsageError("bad usage")

    def resolve(line: bytes) -> Iterator[bytes]:
        cells: dict[int, str] = {}
        column = 0
        for piece in slices(line, 256):
            for character in decode(piece):
                if character > " " and character != "\x7f":
                    under = (
                        ""
                        if "b" in call.options or column not in cells
                        else cells[column][-8:] + "\b"
                    )
                    cells[column] = under + character
                if character >= " " or character in "\t\b\r":
                    column = _advance(column, ord(character))
            call.require_memory(column * 512)
            yield b""
        text = "".join(cells.get(each, " ") for each in range(max(cells, default=-1) + 1))
        if "x" not in call.options:
            text = "".join(re.sub("  +$", "\t", each) for each in re.findall(".{1,8}", text))
        yield encode(text) + b"\n"

    return await convert_lines(call, resolve)
