"""nano's screen: the title, the text, the status line and two rows of shortcuts."""

from typing import NamedTuple

from shellgames.posix.widths import display_width
from shellgames.programs.editors.buffer import Buffer, drawn
from shellgames.programs.editors.display import Display, Frame, cells, reverse

BRAND = "  GNU nano 7.2"
BARS = 4  # rows that show no text
STATUS_KEYS = 20  # a message goes after this many keys
MENUS = {
    "main": "^G Help|^X Exit|^O Write Out|^R Read File|^W Where Is|^\\ Replace|^K Cut|^U Paste|"
    "^T Execute|^J Justify|^C Location|^/ Go To Line|M-U Undo|M-E Redo|M-A Set Mark|M-6 Copy",
    "write": "^G Help|^C Cancel|M-D DOS Format|M-M Mac Format|M-A Append|M-P Prepend|"
    "M-B Backup File|^T Browse",
    "search": "^G Help|^C Cancel|M-C Case Sens|M-R Reg.exp.|M-B Backwards|^R Replace|^P Older|"
    "^N Newer|^T Go To Line",
    "replace": "^G Help|^C Cancel|M-C Case Sens|M-R Reg.exp.|M-B Backwards|^R No Replace|"
    "^P Older|^N Newer",
    "with": "^G Help|^C Cancel|^P Older|^N Newer",
    "line": "^G Help|^C Cancel|^W Begin of Paragr.|^O End of Paragraph|^Y First Line|"
    "^V Last Line|^T Go To Text",
    "read": "^G Help|^C Cancel|M-F New Buffer|M-N No Conversion|^X Execute Command|^T Browse",
    "execute": "^G Help|^C Cancel|^P Older|^N Newer",
    "yes or no": " Y Yes| N No||^C Cancel",
    "yes, no or all": " Y Yes| N No| A All|^C Cancel",
}


class Prompt(NamedTuple):
    text: str
    menu: str
    back: int = 0  # how far the cursor is from the end


class Screen:
    def __init__(self, display: Display) -> None:
        self.display = display
        self.top = 0  # the first line that shows
        self._status, self._keys_left = "", 0
        self.prompt: Prompt | None = None
        self.numbers = False
        self.read_only = False

    @property
    def status(self) -> str:
        return self._status if self._keys_left > 0 else ""

    @status.setter
    def status(self, message: str) -> None:
        self._status, self._keys_left = message, STATUS_KEYS

    def count_keys(self, count: int) -> None:
        self._keys_left -= count

    @property
    def height(self) -> int:
        return self.display.rows - BARS

    def follow(self, buffer: Buffer, *, centre: bool = False) -> None:
        row = buffer.row_of(buffer.cursor)
        if not self.top <= row < self.top + self.height:
            nearest = row if row < self.top else row - self.height + 1
            self.top = max(row - self.height // 2, 0) if centre else nearest

    def frame(self, buffer: Buffer, name: str) -> Frame:
        self.follow(buffer)
        row, column = buffer.row_of(buffer.cursor) - self.top, buffer.column_of(buffer.cursor)
        margin = max(len(str(buffer.row_of(len(buffer.text)) + 1)), 2) + 1 if self.numbers else 0
        width = self.display.columns - margin
        # Only the cursor's line scrolls sideways, by a screen less eight columns at a time.
        shift = 0 if column + 2 < width else column - 6 - (column - 6) % max(width - 8, 1)
        body = [
            (reverse(f"{self.top + index + 1:{margin - 1}}") + " " if margin else "")
            + _visible_part(drawn(line), shift if index == row else 0, width)
            for index, line in enumerate(buffer.lines_from(self.top, self.height))
        ]
        rows = [self._title(name, buffer.modified), *body, *[""] * (self.height - len(body))]
        columns = self.display.columns
        if self.prompt:
            text = drawn(self.prompt.text)[1 - columns :]
            rows += [reverse(text.ljust(columns)), *self._menu(self.prompt.menu)]
            return rows, self.height + 1, display_width(text) - self.prompt.back
        status = cells(drawn(f"[ {self.status} ]"), 0, columns) if self.status else ""
        rows.append(" " * ((columns - display_width(status)) // 2) + reverse(status))
        return [*rows, *self._menu("main")], row + 1, margin + column - shift

    def _title(self, name: str, modified: bool) -> str:
        columns, state = self.display.columns, "View  " * self.read_only
        path = drawn(name or "New Buffer")[-(columns - 4) :]
        brand = BRAND if len(BRAND) + len(path) + len(state) + 6 <= columns else ""
        room = columns - len(brand) - 1 - len(path) - (7 if state else 10)
        title = f"{brand} {' ' * (room // 2)}{path}{' *' * modified}"
        return reverse(cells(title.ljust(columns - len(state)) + state, 0, columns))

    def _menu(self, name: str) -> list[str]:
        columns = self.display.columns
        entries = MENUS[name].split("|")[: (columns + 40) // 20 * 2]
        pitch = (
            min(16, columns // 2) if name.startswith("yes") else columns // -(len(entries) // -2)
        )
        rows = ["", ""]
        for index, entry in enumerate(entries):
            text = entry.ljust(pitch)[: pitch + (columns % pitch) * (index + 2 >= len(entries))]
            split = text.index(" ", 1) if entry else 0
            rows[index % 2] += reverse(text[:split]) + text[split:]
        return rows


def _visible_part(line: str, shift: int, width: int) -> str:
    left = reverse("<") if shift else ""
    goes_on = display_width(line) > shift + width
    part = cells(line, shift + bool(shift), width - bool(shift) - goes_on)
    return left + part + reverse(">") * goes_on
