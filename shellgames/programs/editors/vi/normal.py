"""vi's normal, visual and insert modes."""

import re

from shellgames.programs.editors.buffer import TAB_COLUMNS, counted
from shellgames.programs.editors.display import BACKSPACE, ENTER, ESCAPE, INTERRUPT, is_text
from shellgames.programs.editors.vi import ex
from shellgames.programs.editors.vi.motions import ALIASES, Motion, motion, text_object
from shellgames.programs.editors.vi.state import REPORTED_LINES, Refused, Span, Vi

COUNT_DIGITS = 7
_OPERATORS = ("d", "c", "y", "<", ">")
_SHORTHANDS = {"x": "dl", "X": "dh", "D": "d$", "C": "c$", "s": "cl", "S": "cc", "Y": "yy"}
_SCROLLS = {"\x06": 1, "PageDown": 1, "\x02": -1, "PageUp": -1, "\x04": 0.5, "\x15": -0.5}
_VISUAL = {"v": "VISUAL", "V": "VISUAL LINE"}
_ERASED = {BACKSPACE: r"(?s).\Z", "\x17": r"(\w+|[^\w\s]+)? *\Z", "\x15": r".*\Z"}


class NormalMode:
    def __init__(self, vi: Vi) -> None:
        self._vi = vi
        self._register = '"'
        self._last_change: list[str] = []
        self._redoes = False  # the original vi's `u` takes back an undo too

    async def step(self) -> None:
        """Read one command and carry it out."""
        vi = self._vi
        vi.typed, self._register = [], '"'
        count, key = await self._count()
        if key == '"':
            self._register = await vi.key()
            count, key = await self._count()
        buffer, text, top = vi.buffer, vi.buffer.text, vi.top
        lines = vi.last_row + (not vi.has_no_lines)
        try:
            await self._carry_out("x" if key == "Delete" else key, count)
        except Refused as refusal:
            vi.message = str(refusal) or vi.message
        vi.settle()
        buffer.end_change()
        if vi.buffer is buffer and buffer.text is not text and key not in ("u", "\x12"):
            self._redoes = False
            if key != ":":
                self._last_change = vi.typed
                vi.report(lines)
        if ALIASES.get(key, key) not in ("j", "k"):
            at_end = ALIASES.get(key, key) == "$"
            vi.column = len(text) * TAB_COLUMNS if at_end else vi.buffer.column_of(vi.buffer.cursor)
        vi.follow()
        if (
            vi.top != top
            and 2 - vi.height < vi.top - top < vi.height - 1
            and key not in (":", "/", "?", "n", "N")
        ):
            vi.message = ""  # it has scrolled away

    async def _count(self) -> tuple[int, str]:
        digits = ""
        while (key := await self._vi.key()) in {*"123456789", *"0" * bool(digits)}:
            digits = (digits + key)[:COUNT_DIGITS]
        return int(digits or 0), key

    async def _carry_out(self, key: str, count: int) -> None:
        vi = self._vi
        if key in _SHORTHANDS:
            operator, key = _SHORTHANDS[key][0], _SHORTHANDS[key][1]
            await self._operate(operator, await self._span(operator, key, count))
        elif key in _OPERATORS:
            more, target = await self._count()
            count = count * more or count or more
            await self._operate(key, await self._span(key, ALIASES.get(target, target), count))
        elif key in ("i", "a", "I", "A", "o", "O", "R"):
            await self._start_insert(key, count or 1)
        elif key in ("p", "P"):
            self._put(key, count or 1)
        elif key in ("r", "~", "J"):
            await self._change_in_place(key, count or 1)
        elif key in ("u", "\x12"):
            await self._undo(key)
        elif key in _VISUAL:
            await self._select(key)
        elif key in _SCROLLS:
            self._scroll(_SCROLLS[key])
        elif key == ".":
            vi.display.pending.extendleft(reversed(self._last_change))
        else:
            await self._other(key, count)

    async def _other(self, key: str, count: int) -> None:
        vi = self._vi
        if key == ":":
            await ex.run(vi, await vi.read_line(":"))
        elif key == "Z":
            await ex.run(vi, {"Z": "x", "Q": "q!"}.get(await vi.key(), ""))
        elif key == "\x07":
            await ex.run(vi, "file")
        elif key == "m":
            if re.fullmatch("[a-zA-Z]", name := await vi.key()):
                vi.buffer.marks[name] = vi.buffer.cursor
        elif key == INTERRUPT:
            how = ":qa!  and press <Enter> to abandon all changes and"
            how = how if vi.buffer.modified else ":qa  and press <Enter> to"
            vi.message = f"Type  {how} exit Vim"
        else:
            vi.buffer.cursor = (await motion(vi, ALIASES.get(key, key), count)).place

    async def _span(self, operator: str, key: str, count: int) -> Span:
        vi, buffer, cursor = self._vi, self._vi.buffer, self._vi.buffer.cursor
        if key in ("i", "a"):
            return text_object(vi, key, await vi.key())
        if operator == "c" and key in ("w", "W") and not buffer.text[cursor].isspace():
            end = text_object(vi, "i", key).end
            if count > 1:
                buffer.cursor = end - 1
                end = (await motion(vi, "e" if key == "w" else "E", count - 1)).place + 1
            return Span(cursor, end)
        target = await motion(vi, "_" if key == operator else key, count)
        if key in ("w", "W") and target.place > buffer.line_end(cursor) > cursor:
            start = buffer.line_start(target.place)
            leads = not buffer.text[start : target.place].strip()
            target = Motion(start - 1) if leads else target  # the end of the line stays
        return self._between(cursor, target)

    def _between(self, origin: int, target: Motion) -> Span:
        vi, buffer = self._vi, self._vi.buffer
        start, end = sorted((origin, target.place))
        if target.kind == "lines":
            return vi.lines(buffer.row_of(start), buffer.row_of(end))
        return Span(start, min(end + (target.kind == "inclusive"), len(buffer.text) - 1))

    async def _operate(self, operator: str, span: Span) -> None:
        vi, buffer = self._vi, self._vi.buffer
        if operator in "<>":
            await ex.shift(vi, buffer.row_of(span.start), buffer.row_of(span.end - 1), operator)
            return
        if span.end > span.start:
            vi.yank(span, self._register)
        if operator == "d":
            vi.delete(span)
        elif operator == "c":
            buffer.replace(span.start, span.end - span.linewise)
            await self._insert()
        else:
            buffer.cursor = min(
                buffer.cursor, buffer.line_end(span.start) if span.linewise else span.start
            )
            if (lines := buffer.text.count("\n", span.start, span.end)) > REPORTED_LINES:
                vi.message = f"{lines} lines yanked"

    async def _select(self, key: str) -> None:
        vi, buffer, origin = self._vi, self._vi.buffer, self._vi.buffer.cursor
        vi.mode, vi.message = _VISUAL[key], ""
        try:
            while True:
                first, last = sorted((origin, buffer.cursor))
                rows = buffer.text.count("\n", first, last)
                vi.selected = rows + 1 if rows or key == "V" else last - first + 1
                count, pressed = await self._count()
                if pressed in (ESCAPE, INTERRUPT, key):
                    return
                if pressed in (*_OPERATORS, "x", ":"):
                    break
                try:
                    buffer.cursor = (await motion(vi, ALIASES.get(pressed, pressed), count)).place
                except Refused:
                    continue
                vi.settle()
        finally:
            vi.mode, vi.selected = "", 0
        span = self._between(origin, Motion(buffer.cursor, "lines" if key == "V" else "inclusive"))
        if pressed == ":":
            buffer.marks |= {"<": span.start, ">": max(span.end - 1, span.start)}
            vi.display.pending.extendleft(reversed(":'<,'>"))
        else:
            await self._operate("d" if pressed == "x" else pressed, span)

    async def _start_insert(self, key: str, count: int) -> None:
        vi, buffer, cursor = self._vi, self._vi.buffer, self._vi.buffer.cursor
        start, end = buffer.line_start(cursor), buffer.line_end(cursor)
        places = {"a": min(cursor + 1, end), "I": vi.first_word(vi.row), "A": end, "o": end}
        buffer.cursor = places.get(key, cursor)
        if key in "oO":
            buffer.cursor = end if key == "o" else start
            buffer.insert("\n")
            buffer.cursor -= key == "O"
        await self._insert(count, overwrite=key == "R")

    async def _insert(self, count: int = 1, *, overwrite: bool = False) -> None:
        vi, buffer = self._vi, self._vi.buffer
        vi.mode, start = "REPLACE" if overwrite else "INSERT", buffer.cursor
        vi.message = vi.message * vi.compatible
        while (key := await vi.key()) not in (ESCAPE, INTERRUPT):
            cursor = buffer.cursor
            if is_text(key) or key == ENTER:
                vi.typed += (pasted := vi.display.pasted())
                text = (key + pasted).replace(ENTER, "\n")
                end = min(cursor + len(text), buffer.line_end(cursor)) if overwrite else cursor
                buffer.replace(cursor, end, text)
                vi.is_empty = False
            elif key in _ERASED:
                before = buffer.text[max(cursor - 200, 0) : cursor]
                erased = re.search(_ERASED[key], before)
                buffer.replace(cursor - len(erased[0] if erased else ""), cursor)
            elif key == "Delete":
                buffer.replace(cursor, min(cursor + 1, len(buffer.text) - 1))
            elif len(key) > 1 and key in ALIASES:
                vi.column = buffer.column_of(cursor)
                try:
                    buffer.cursor = start = (await motion(vi, ALIASES[key], 0)).place
                except Refused:
                    continue
        vi.mode = ""
        buffer.insert(vi.repeated(buffer.text[start : buffer.cursor], count - 1))
        buffer.cursor = max(buffer.cursor - 1, buffer.line_start(buffer.cursor))

    def _put(self, key: str, count: int) -> None:
        vi, buffer, cursor = self._vi, self._vi.buffer, self._vi.buffer.cursor
        if not (register := vi.registers.get(self._register)):
            raise Refused(f"E353: Nothing in register {self._register}")
        text = vi.repeated(register.text, count)
        if register.linewise:
            row = vi.row + (key == "p")
            start = buffer.start_of_row(row)
            buffer.replace(start, start, text)
            buffer.cursor = vi.first_word(row)
        else:
            start = min(cursor + (key == "p"), buffer.line_end(cursor))
            buffer.replace(start, start, text)
            buffer.cursor -= 1

    async def _change_in_place(self, key: str, count: int) -> None:
        vi, buffer, cursor = self._vi, self._vi.buffer, self._vi.buffer.cursor
        end = min(cursor + count, buffer.line_end(cursor))
        if key == "J":
            await ex.join(vi, vi.row, vi.row + max(count - 1, 1))
        elif key == "~":
            buffer.replace(cursor, end, buffer.text[cursor:end].swapcase())
        elif (is_text(typed := await vi.key()) or typed == ENTER) and end == cursor + count:
            buffer.replace(cursor, end, "\n" if typed == ENTER else typed * count)
            buffer.cursor -= typed != ENTER

    async def _undo(self, key: str) -> None:
        vi, rows = self._vi, self._vi.last_row
        redoes = key != "u" or (vi.compatible and self._redoes)
        if not (change := await (vi.buffer.redo() if redoes else vi.buffer.undo())):
            raise Refused(f"Already at {'newest' if redoes else 'oldest'} change")
        self._redoes = not redoes
        vi.settle()
        growth = vi.last_row - rows
        more = "more line" if growth == 1 else "more lines"
        fewer = "line less" if growth == -1 else "fewer lines"
        what = f"{abs(growth)} {more if growth > 0 else fewer}" if growth else "1 change"
        age = counted(change.age_s, "second")
        vi.message = f"{what}; {'after' if redoes else 'before'} #{change.number}  {age} ago"

    def _scroll(self, pages: float) -> None:
        vi, row = self._vi, self._vi.row
        distance = int(pages * (vi.height - 2)) if abs(pages) == 1 else int(pages * vi.height)
        vi.top = min(max(vi.top + distance, 0), vi.last_row)
        context = 0 if vi.compatible or not vi.top else min(5, (vi.height - 1) // 2)
        row += distance * (abs(pages) < 1)
        row = min(max(row, vi.top + context), vi.top + vi.height - 1 - context)
        vi.buffer.cursor = vi.first_word(max(row, 0))
