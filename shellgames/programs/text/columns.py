"""column and pr."""

import itertools
import re
import time
from collections.abc import Iterator

from shellgames.posix.dates import local_zone, strftime
from shellgames.posix.errors import Failure
from shellgames.posix.options import Grammar
from shellgames.posix.text import decode, encode
from shellgames.posix.widths import display_width
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.counts import is_number, parse_count
from shellgames.programs.text.inputs import all_records, open_each, records, write_pieces
from shellgames.programs.text.layout import TAB_COLUMNS, parse_with_old_number, with_tabs

CELL_BYTES = 128
WIDEST_PAGE = 1 << 16
MARGIN_LINES = 5  # above and below each of pr's pages


@program(
    "column",
    short_name=True,
    options="t|table s|separator= o|output-separator= c|output-width= x|fillrows N|table-columns= "
    "R|table-right= n|table-name= e|table-header-repeat L|keep-empty-lines d|table-noheadings "
    "H|table-hide= l|table-columns-limit=",
    lacks="J|json O|table-order= T|table-truncate= W|table-wrap= E= r= i= p= h V",
    files_only=True,
)
async def column(call: Call) -> int:
    table, rows, size = "t" in call.options, [], 0
    if table and "x" in call.options:
        raise Failure("mutually exclusive arguments: --table --fillrows")
    if not table and call.options.last_of(*"NRHn"):
        raise Failure("option --table required for all --table-*")
    most = parse_count(call.options.get("l", "0"), "invalid columns limit argument") % (1 << 31) - 1
    separators = call.options.get("s")
    splitter = re.compile(f"[{re.escape(separators)}]") if separators else None
    async for _, stream in open_each(call, cannot_open="{bare}"):
        async for batch in records(call, stream):
            for line in map(decode, batch):
                if line.strip() or "L" in call.options:
                    call.require_memory(size + len(line) * CELL_BYTES)
                    rows.append(
                        [line]
                        if not table
                        else splitter.split(line, max(most, 0))
                        if splitter
                        else line.split(None, most)
                    )
                    size += len(line) + CELL_BYTES * len(rows[-1])
    if rows:
        await write_pieces(call, map(encode, (_table if table else _grid)(call, rows)))
    return call.status


def _table(call: Call, rows: list[list[str]]) -> Iterator[str]:
    names = call.options.get("N", "").split(",")
    if "N" in call.options and "d" not in call.options:
        rows.insert(0, names)
    if hidden := {*filter(None, call.options.get("H", "").split(","))}:
        for row in rows:
            row[:] = [
                c for at, c in enumerate(row) if not {str(at + 1), *names[at : at + 1]} & hidden
            ]
            yield ""
    widths: dict[int, int] = {}
    for row in rows:
        for index, cell in enumerate(row):
            widths[index] = max(widths.get(index, 0), display_width(cell))
        yield ""
    wanted = call.options.get("R", "").split(",")
    right = {at for at in widths if {str(at + 1), *filter(None, names[at : at + 1])} & {*wanted}}
    glue = call.options.get("o", "  ")
    for row in rows:
        for index, cell in enumerate(row + [""] * (len(widths) - len(row))):
            padding, last = (
                " " * (widths[index] - display_width(cell)),
                index == len(widths) - 1,
            )
            yield padding + cell if index in right else cell if last else cell + padding
            yield "\n" if last else glue


def _grid(call: Call, rows: list[list[str]]) -> Iterator[str]:
    terminal = call.process.terminal if call.stdout.is_terminal else None
    width = call.options.get(
        "c", str(terminal.columns) if terminal else call.environ.get("COLUMNS", "80")
    )
    if not is_number(width):
        raise Failure(f"invalid columns argument: '{width}'")
    cells = [row[0] for row in rows]
    pitch = (max(map(display_width, cells)) // TAB_COLUMNS + 1) * TAB_COLUMNS
    across = max(int(width) // pitch, 1)
    down = -(-len(cells) // across)
    for index in range(down):
        *padded, last = (
            cells[index * across : (index + 1) * across]
            if "x" in call.options
            else cells[index::down]
        )
        yield from (
            each + "\t" * -((display_width(each) - pitch) // TAB_COLUMNS) for each in padded
        )
        yield last + "\n"


_PR = Grammar(
    "columns= a|across d|double-space h|header= l|length= m|merge n=?|number-lines=? o|indent= "
    "s=?|separator=? t|omit-header T|omit-pagination w|width= W|page-width= r|no-file-warnings "
    "D|date-format= F|f|form-feed N|first-line-number= pages=",
    lacks="c e=? i=? J S=? v",
)


@program("pr", files_only=True)
async def pr(call: Call) -> int:
    parse_with_old_number(call, _PR, "--columns=", "admrtT")
    if "a" in call.options and "m" in call.options:
        raise Failure("cannot specify both printing across and printing in parallel")
    wanted = [each[1:] for each in call.operands if re.match(r"\+[0-9]", each)]
    call.operands = [each for each in call.operands if not re.match(r"\+[0-9]", each)]
    pages, merged = _Pages(call, [call.options.get("pages", "1"), *wanted][-1]), []
    async for path, stream in open_each(call):
        lines = await all_records(call, stream)
        if "m" in call.options:
            merged.append(lines)
            call.require_memory(sum(map(len, merged)) * CELL_BYTES)
        else:
            named = path != "-" and stream.inode
            title, moment = (path, named.mtime) if named else ("", time.time())
            await write_pieces(call, pages.of(lines, title, moment))
    if merged:
        pages.columns, pages.across = len(merged), True
        cells = itertools.chain(*itertools.zip_longest(*merged, fillvalue=b""))
        await write_pieces(call, pages.of(list(cells), "", time.time()))
    return call.status


class _Pages:
    def __init__(self, call: Call, wanted: str) -> None:
        first, _, last = wanted.partition(":")
        start, stop = (parse_count(each, "invalid page range") for each in (first, last or "1E"))
        self._wanted, self._warn = range(start, stop + 1), call.warn
        self._options = options = call.options
        self._zone = local_zone(call.environ)
        self.columns = self._number("columns", "1", "invalid number of columns")
        self.across = "a" in options
        self._length = self._number("l", "66", "'-l PAGE_LENGTH' invalid number of lines")
        self._width = self._number(
            options.last_of("w", "W") or "w", "72", "'-w PAGE_WIDTH' invalid number of characters"
        )
        self._indent = b" " * self._number("o", "0", "'-o MARGIN' invalid line offset")
        self._margins = not options.last_of("t", "T") and self._length > 2 * MARGIN_LINES

    def _number(self, option: str, default: str, what: str) -> int:
        return min(
            parse_count(self._options.get(option, default), what, least=option != "o"), WIDEST_PAGE
        )

    def of(self, lines: list[bytes], title: str, moment: float) -> Iterator[bytes]:
        spacing = 1 + ("d" in self._options)
        height = self._length - 2 * MARGIN_LINES * self._margins
        capacity = max(height // spacing, 1) * self.columns
        starts, first = (
            range(0, len(lines), capacity),
            self._number("N", "1", "invalid line number"),
        )
        if lines and self._wanted.start > len(starts):
            self._warn(
                f"starting page number {self._wanted.start} exceeds page count {len(starts)}"
            )
        for page, start in enumerate(starts, 1):
            if page not in self._wanted:
                continue
            cells = [
                self._numbered(*each)
                for each in enumerate(lines[start : start + capacity], start + first)
            ]
            if self._margins:
                date, number = (
                    strftime(self._options.get("D", "%Y-%m-%d %H:%M"), moment, self._zone),
                    f"Page {page}",
                )
                title = self._options.get("h", title)
                room = max(self._width - len(date + title + number), 0)
                gaps = " " * max(room // 2, 1), " " * max(room - room // 2, 1)
                yield self._indent + b"\n\n" + self._indent
                yield encode(f"{date}{gaps[0]}{title}{gaps[1]}{number}\n\n\n")
            rows = self._rows(cells)
            yield from (self._row(row) + b"\n" * spacing for row in rows)
            foot = b"\n" * (height - len(rows) * spacing + MARGIN_LINES)
            yield (b"\f" if "F" in self._options else foot) * self._margins

    def _numbered(self, number: int, line: bytes) -> bytes:
        found = re.fullmatch(r"(\D?)([0-9]{0,2})", self._options.get("n", "no"))
        return encode(f"{number:{found[2] or 5}}{found[1] or chr(9)}") + line if found else line

    def _rows(self, cells: list[bytes]) -> list[list[bytes]]:
        if self.across:
            return [cells[at : at + self.columns] for at in range(0, len(cells), self.columns)]
        full, extra = divmod(len(cells), self.columns)
        starts = [index * full + min(index, extra) for index in range(self.columns)]
        rows = [[cells[start + row] for start in starts] for row in range(full)]
        return rows + [[cells[start + full] for start in starts[:extra]]] * bool(extra)

    def _row(self, cells: list[bytes]) -> bytes:
        if self.columns == 1:
            return self._indent + (cells[0][: self._width] if "W" in self._options else cells[0])
        if "s" in self._options:
            return self._indent + encode(self._options.get("s", "")[:64] or "\t").join(cells)
        room = (self._width - self.columns + 1) // self.columns
        if room < 1:
            raise Failure("page width too narrow")
        *padded, last = (cell.expandtabs()[:room] for cell in cells)
        return with_tabs(self._indent + b" ".join([*(each.ljust(room) for each in padded), last]))
