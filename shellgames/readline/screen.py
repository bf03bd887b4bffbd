"""Drawing a prompt and the line behind it, however they wrap."""

import re
from array import array
from collections.abc import Callable

from shellgames.posix.text import encode
from shellgames.posix.widths import display_width

TAB_COLUMNS = 8
PROMPT_CHARACTERS = 4096  # of a longer last line, the width is not worth knowing
_PIECES = re.compile(r"[ -~]+|.", re.DOTALL)
_INVISIBLE = re.compile("\x01[^\x02]*\x02?")


def text_width(text: str) -> int:
    return display_width(text, control=1)  # as readline counts


def caret(code: int) -> str:
    return f"^{chr(code ^ 0x40)}"


def shared_length(one: str, other: str) -> int:
    """Count the characters with which both start."""
    shorter, longer = sorted((one, other), key=len)
    if longer.startswith(shorter):
        return len(shorter)
    return next(index for index, character in enumerate(shorter) if character != longer[index])


class Screen:
    """A cell is a place on the screen, counted from the start of the prompt's last line."""

    def __init__(self, write: Callable[[bytes], None], columns: int) -> None:
        self.columns = columns
        self._write = write
        self._text = ""
        self._cells = array("L", [0])  # where each character starts, and where the last ends
        self._cursor_cell = 0

    def start(self, prompt: str) -> None:
        """Draw a prompt where the cursor is. As readline does, take that for the left margin."""
        self.print(prompt.replace("\x01", "").replace("\x02", ""))
        last_line = prompt.rpartition("\n")[2][:PROMPT_CHARACTERS]
        self._cursor_cell = text_width(_INVISIBLE.sub("", last_line))
        self._text, self._cells = "", array("L", [self._cursor_cell])
        if self._cursor_cell and not self._cursor_cell % self.columns:
            self.print(" \r")

    def restart(self, prompt: str) -> None:
        """Wipe the line, and draw the last line of another prompt in its place."""
        self.print("\r" + "\x1b[A" * (self._cursor_cell // self.columns) + "\x1b[J")
        self.start(prompt.rpartition("\n")[2])

    def resize(self, columns: int, prompt: str) -> None:
        """Restart at another width. The rows to wipe were drawn at the old one."""
        rows = self._cursor_cell // self.columns
        self.columns, self._cursor_cell = columns, rows * columns
        self.restart(prompt)

    def show(self, text: str, cursor: int) -> None:
        """Redraw from the first character that differs from what is shown."""
        if text != self._text:
            same = shared_length(self._text, text)
            old_end = self._cells[-1]
            self._move(self._cells[same])
            del self._cells[same + 1 :]
            self._text = text
            self._draw(text[same:])
            if self._cursor_cell < old_end:
                one_row = self._cursor_cell // self.columns == old_end // self.columns
                self.print("\x1b[K" if one_row else "\x1b[J")
        self._move(self._cells[cursor])

    def leave(self) -> None:
        """Put the cursor on a fresh row below the line."""
        self._move(end := self._cells[-1])
        self.print("\x1b[A\n" if end and not end % self.columns else "\n")

    def print(self, text: str) -> None:
        self._write(encode(text.replace("\n", "\r\n")))

    def _draw(self, text: str) -> None:
        cell, drawn = self._cursor_cell, []
        for piece in _PIECES.findall(text):
            if " " <= piece[0] <= "~":
                self._cells.extend(range(cell + 1, cell + len(piece) + 1))
                shown, cells = piece, len(piece)
            else:
                shown, cells = self._special(piece, cell % self.columns)
                self._cells.append(cell + cells)
            cell += cells
            # A terminal wraps only at the next character, and the cursor must be where we think.
            at_margin = cells and piece != "\n" and not cell % self.columns
            drawn.append(f"{shown} \r" if at_margin else shown)
        self._cursor_cell = cell
        self.print("".join(drawn))

    def _special(self, character: str, column: int) -> tuple[str, int]:
        """Return what stands for a character, and the cells that it takes."""
        room = self.columns - column
        if character == "\n":
            return "\x1b[K\n", room
        if character == "\t":
            cells = min(room, TAB_COLUMNS - column % TAB_COLUMNS)
            return " " * cells, cells
        if character.isascii():
            return caret(ord(character)), 2
        cells = text_width(character)
        return (f" {character}", cells + 1) if cells > room else (character, cells)

    def _move(self, cell: int) -> None:
        if cell == self._cursor_cell:
            return
        old_row, old_column = divmod(self._cursor_cell, self.columns)
        row, column = divmod(cell, self.columns)
        if row > old_row:
            old_column = 0
        vertical = "\n" * (row - old_row) + "\x1b[A" * (old_row - row)
        self.print(vertical + "\b" * (old_column - column) + "\x1b[C" * (column - old_column))
        self._cursor_cell = cell
