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
from shellgames.programs.text.layout import TAB_COLUMNS, parse_with_old_number

CELL_BYTES = 128
WIDEST_PAGE = 1 << 16
MARGIN_LINES = 5  # above and below each of pr's pages


@program(
    "column",
    short_name=True,
    options="t|table s|separator= o|output-separator= c|output-width= x|fillrows N|table-columns= "
    "R|table-right= n|table-name= e|table-header-repeat L|keep-empty-lines d|table-noheadings",
    lacks="J|json H|table-hide= O|table-order= T|table-truncate= W|table-wrap= E= l= r= i= p= h V",
    files_only=True,
)
async def column(call: Call) -> int:
    table, rows, size = "t" in call.options, [], 0
    separators = call.options.get("s")
    splitter = re.compile(f"[{re.escape(separators)}]") if separators else None
    async for _, stream in open_each(call, cannot_open="{bare}"):
        async for batch in records(call, stream):
            for line in map(decode, batch):
                if line.strip() or "L" in call.options:
                    call.require_memory(size + len(line) * CELL_BYTES)
                    rows.append(
                        [line] if not table else splitter.split(line) if splitter else line.split()
                    )
                    size += len(line) + CELL_BYTES * len(rows[-1])
    if rows:
        await write_pieces(call, map(encode, (_table if table else _grid)(call, rows)))
    return call.status


def _table(call: Call, rows: list[list[str]]) -> Iterator[str]:
    names = call.options.get("N", "").split(",")
    if "N" in call.options and "d" not in call.options:
        rows.insert(0, names)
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
    "s=?|separator=? t|omit-header T|omit-pagination w|width= W|page-width= r|no-file-warnings",
    lacks="c D= e=? F f i=? J N= S=? v pages=",
)


@program("pr", files_only=True)
async def pr(call: Call) -> int:
    parse_with_old_number(call, _PR, "--columns=", "admrtT")
    pages, merged = _Pages(call), []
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
    def __init__(self, call: Call) -> None:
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
        for page, start in enumerate(range(0, len(lines), capacity), 1):
            cells = [
                self._numbered(*each)
                for each in enumerate(lines[start : start + capacity], start + 1)
            ]
            if self._margins:
                date, number = strftime("%Y-%m-%d %H:%M", moment, self._zone), f"Page {page}"
                title = self._options.get("h", title)
                room = max(self._width - len(date + title + number), 0)
                gaps = " " * max(room // 2, 1), " " * max(room - room // 2, 1)
                yield encode(f"\n\n{date}{gaps[0]}{title}{gaps[1]}{number}\n\n\n")
            rows = self._rows(cells)
            yield from (self._indent + self._row(row) + b"\n" * spacing for row in rows)
            yield b"\n" * (height - len(rows) * spacing + MARGIN_LINES) * self._margins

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
            return cells[0][: self._width] if "W" in self._options else cells[0]
        if "s" in self._options:
            return encode(self._options.get("s", "")[:64] or "\t").join(cells)
        room = (self._width - self.columns + 1) // self.columns
        if room < 1:
            raise Failure("page width too narrow")
        *padded, last = (cell.expandtabs()[:room] for cell in cells)
        return re.sub(rb"  +", _tabbed, b" ".join([*(each.ljust(room) for each in padded), last]))


def _tabbed(blanks: re.Match[bytes]) -> bytes:
    tabs = blanks.end() // TAB_COLUMNS - blanks.start() // TAB_COLUMNS
    return b"\t" * tabs + b" " * (blanks.end() % TAB_COLUMNS) if tabs else blanks[0]
