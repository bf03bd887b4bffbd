"""An open file in vi: its text, registers, options and screen."""

import itertools
from typing import NamedTuple

from shellgames.posix.patterns import Pattern, PatternError, compile_pattern
from shellgames.posix.widths import display_width
from shellgames.programs.call import Call
from shellgames.programs.editors.buffer import TEXT_CHARACTERS, Buffer, drawn
from shellgames.programs.editors.display import (
    BACKSPACE,
    ENTER,
    ESCAPE,
    INTERRUPT,
    Display,
    Frame,
    cells,
    is_text,
)

RULER_COLUMNS = 18
REPORTED_LINES = 2  # a command says how many lines it changed, if they are more
COMMAND_CHARACTERS = 4096
CONTINUE = "Press ENTER or type command to continue"


class Refused(Exception):
    """A command fails with this message, or without one with a beep."""


class Span(NamedTuple):
    start: int
    end: int
    linewise: bool = False


class Register(NamedTuple):
    text: str
    linewise: bool


class Vi:
    """The text always ends in a newline, and the cursor stands before it."""

    def __init__(self, call: Call, display: Display, *, compatible: bool) -> None:
        self.call = call
        self.display = display
        self.compatible = compatible  # with the original vi, as Debian sets up the tiny build
        self.options = set() if compatible else {"ruler", "showmode"}
        self.buffer = Buffer(call, "\n")
        self.is_empty = True  # which differs from holding one empty line
        self.name = ""
        self.registers: dict[str, Register] = {}
        self.needle, self.backward = "", False
        self.last_find = ""  # such as "fx", for `;`
        self.message = ""
        self.mode = ""  # such as "INSERT"
        self.selected = 0  # lines, or characters of one line
        self.typed: list[str] = []  # the keys of this command, for `.`
        self.top = self.column = 0
        self.status: int | None = None  # set to leave
        self._command_line: str | None = None

    @property
    def last_row(self) -> int:
        return self.buffer.row_of(len(self.buffer.text) - 1)

    @property
    def row(self) -> int:
        return self.buffer.row_of(self.buffer.cursor)

    @property
    def height(self) -> int:
        return self.display.rows - 1

    @property
    def has_no_lines(self) -> bool:
        return self.is_empty and self.buffer.text == "\n"

    async def key(self) -> str:
        self.typed.append(key := await self.display.key(self._frame))
        return key

    async def read_line(self, prompt: str) -> str:
        line = prompt
        while line:
            self._command_line = line
            key = await self.key()
            self._command_line, self.message = None, ""
            if key == ENTER:
                self.message = line
                return line[1:]
            if key in (ESCAPE, INTERRUPT):
                break
            if is_text(key) and len(line) < COMMAND_CHARACTERS:
                line += key
            line = {BACKSPACE: line[:-1], "\x15": prompt}.get(key, line)
        raise Refused

    async def pause(self, *lines: str) -> None:
        """Show a message of several lines until a key is pressed."""
        rows = [*self._frame()[0][:-1], *map(drawn, lines), CONTINUE][-self.display.rows :]
        key = await self.display.key(lambda: (rows, self.height, len(CONTINUE)))
        self.message = ""
        if key not in (ENTER, " "):
            self.display.pending.appendleft(key)

    def pattern(self, source: str) -> Pattern:
        self.needle = source or self.needle
        if not self.needle:
            raise Refused("E35: No previous regular expression")
        ignore_case = "ignorecase" in self.options or "\\c" in self.needle
        source = self.needle.replace("\\c", "").replace("\\d", "[0-9]").replace("\\t", "\t")
        try:
            return compile_pattern(
                source.replace("\\r", "\r"), ignore_case=ignore_case, multiline=True
            )
        except PatternError:
            raise Refused(f"E383: Invalid search string: {self.needle}") from None

    def first_word(self, row: int) -> int:
        start = self.buffer.start_of_row(min(row, self.last_row))
        line = self.buffer.line_at(start)
        return start + len(line) - len(line.lstrip(" \t"))

    def lines(self, first: int, last: int) -> Span:
        buffer = self.buffer
        return Span(buffer.start_of_row(first), buffer.start_of_row(last + 1), linewise=True)

    def yank(self, span: Span, name: str = '"') -> None:
        text = self.buffer.text[span.start : span.end]
        self.registers['"'] = self.registers[name] = Register(text, span.linewise)
        self.call.require_memory(sum(len(each.text) for each in self.registers.values()))

    def delete(self, span: Span) -> None:
        buffer = self.buffer
        if span.end - span.start == len(buffer.text):
            self.is_empty = True
            buffer.replace(0, span.end, "\n")
        else:
            buffer.replace(span.start, span.end)
        if span.linewise:
            buffer.cursor = self.first_word(buffer.row_of(span.start))

    def repeated(self, text: str, count: int) -> str:
        if len(text) * count > TEXT_CHARACTERS:
            raise Refused("E1240: Resulting text too long")
        return text * count

    def report(self, lines_before: int) -> None:
        if not (growth := self.last_row + (not self.has_no_lines) - lines_before):
            return
        if self.has_no_lines:
            self.message = "--No lines in buffer--"
        elif abs(growth) > REPORTED_LINES:
            self.message = f"{abs(growth)} {'more' if growth > 0 else 'fewer'} lines"
        else:
            self.message = ""  # the screen has scrolled

    def settle(self) -> None:
        """Put the cursor on a character, as it is outside insert mode."""
        buffer = self.buffer
        buffer.cursor = cursor = min(buffer.cursor, len(buffer.text) - 1)
        if buffer.text[cursor] == "\n" and cursor > buffer.line_start(cursor):
            buffer.cursor -= 1

    def follow(self) -> None:
        """Scroll so that the cursor's line shows, with Vim's five lines around it if they fit."""
        row, height = self.row, self.height
        context = 0 if self.compatible else min(5, (height - 1) // 2)
        if not self.top - height // 2 <= row < self.top + height + height // 2:
            self.top = min(row - height // 2, self.last_row - height + 1)
        self.top = max(
            min(self.top, row - context), min(row + context, self.last_row) - height + 1, 0
        )

    def _frame(self) -> Frame:
        self.follow()
        buffer, columns, row = self.buffer, self.display.columns, self.row
        digits = max(len(str(self.last_row + 1)), 7 if self.compatible else 3)
        margin = digits + 1 if "number" in self.options else 0
        width, rows, cursor = columns - margin, list[str](), (0, 0)
        shown = min(self.height, self.last_row + 1 - self.top)
        for number, line in enumerate(map(drawn, buffer.lines_from(self.top, shown)), self.top):
            if number == row:
                down, across = divmod(self._cursor_column(), width)
                cursor = len(rows) + down, margin + across
            starts = range(0, max(display_width(line), 1), width)
            for start in itertools.islice(starts, 2 * self.height):
                label = f"{number + 1} " if margin and not start else ""
                rows.append(label.rjust(margin) + cells(line, start, width))
            if number >= row and len(rows) >= self.height:
                break
        hidden = max(cursor[0] - self.height + 1, 0)  # lines that wrap have pushed the cursor down
        rows = [*rows[hidden:], *["~"] * self.height][: self.height]
        if self._command_line is not None:
            line = drawn(self._command_line)[1 - columns :]
            return [*rows, line], self.height, display_width(line)
        return [*rows, self._status_line()], cursor[0] - hidden, cursor[1]

    def _cursor_column(self) -> int:
        cursor = self.buffer.cursor
        on_tab = self.buffer.text[cursor] == "\t" and self.mode != "INSERT"
        return self.buffer.column_of(cursor + on_tab) - on_tab

    def _status_line(self) -> str:
        columns, buffer = self.display.columns, self.buffer
        mode = self.mode + " (paste)" * (self.mode == "INSERT" and "paste" in self.options)
        text = f"-- {mode} --" if mode and "showmode" in self.options else drawn(self.message)
        room = columns - RULER_COLUMNS
        if self.selected and not self.compatible:
            text = f"{text:{max(room - 10, 0)}}{self.selected}"
        if "ruler" not in self.options or "paste" in self.options or display_width(text) >= room:
            return cells(text, 0, columns - 1)
        has_character = buffer.line_at(buffer.cursor) or self.mode == "INSERT"
        byte = buffer.cursor - buffer.line_start(buffer.cursor) + bool(has_character)
        cell = self._cursor_column() + 1
        place = f"{0 if self.has_no_lines else self.row + 1},{byte}" + f"-{cell}" * (cell != byte)
        above, below = self.top, max(self.last_row + 1 - self.top - self.height, 0)
        ends = {(False, False): "All", (False, True): "Top", (True, False): "Bot"}
        part = ends.get((above > 0, below > 0)) or f"{100 * above // (above + below):2}%"
        return f"{text}{' ' * (room - display_width(text))}{place:14}{part}"
