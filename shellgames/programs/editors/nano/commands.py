"""What nano's keys do."""

import re
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from shellgames.posix.patterns import Pattern, PatternError, Syntax, compile_pattern
from shellgames.posix.text import decode, encode
from shellgames.programs.editors.buffer import counted
from shellgames.programs.editors.display import BACKSPACE, ENTER, is_text
from shellgames.programs.editors.nano.dialogue import Cancelled, Nano
from shellgames.programs.launchers.launch import output_of

Command: TypeAlias = Callable[[Nano, str], Awaitable[None]]

_commands: dict[str, Command] = {}
_editing_keys: set[str] = set()
_ALIASES = {
    "\x10": "Up",
    "\x0e": "Down",
    "\x02": "Left",
    "\x06": "Right",
    "\x01": "Home",
    "\x05": "End",
    "\x19": "PageUp",
    "\x16": "PageDown",
    "\x04": "Delete",
    "\x1e": "M-a",
    "M-g": "\x1f",
    "M-r": "\x1c",
    "M-^": "M-6",
    "M-#": "M-n",
}
_VERTICAL = ("Up", "Down", "PageUp", "PageDown")
_CUTS = ("\x0b", "M-6")


def _command(*keys: str, edits: bool = False) -> Callable[[Command], Command]:
    def register(command: Command) -> Command:
        _commands.update(dict.fromkeys(keys, command))
        _editing_keys.update(keys if edits else ())
        return command

    return register


async def press(nano: Nano, key: str) -> None:
    key, buffer, screen = _ALIASES.get(key, key), nano.buffer, nano.screen
    types = is_text(key) or key == ENTER
    screen.count_keys(1)
    if screen.read_only and (types or key in _editing_keys):
        screen.status = "Key is invalid in view mode"
        return
    if key != nano.last_key and not (is_text(key) and is_text(nano.last_key)):
        buffer.end_change()
    try:
        await (_type if types else _commands.get(key, _unbound))(nano, key)
    except Cancelled:
        screen.status = "Cancelled"
    except PatternError as error:
        screen.status = f'Bad regex "{nano.needle}": {error}'
    if buffer.text[-1:] not in ("", "\n"):
        cursor, end = buffer.cursor, len(buffer.text)
        buffer.replace(end, end, "\n")
        buffer.cursor = cursor
    screen.follow(buffer, centre=key not in _VERTICAL and not types)
    if key not in _VERTICAL:
        nano.column = buffer.column_of(buffer.cursor)
    nano.last_key = key


async def _unbound(nano: Nano, key: str) -> None:
    nano.screen.status = "Unbound key"


async def _type(nano: Nano, key: str) -> None:
    """A paste goes in at once, but for its last line, which an undo takes back alone."""
    buffer = nano.buffer
    head, newline, tail = (key + nano.screen.display.pasted()).rpartition(ENTER)
    nano.screen.count_keys(len(head + newline + tail) - 1)
    if newline:
        buffer.label = "line break"
        buffer.insert(head.replace(ENTER, "\n") + "\n")
        buffer.end_change()
    buffer.label = "addition"
    buffer.insert(tail)


@_command("Left", "Right", "Home", "End", "M-\\", "M-/")
async def _move(nano: Nano, key: str) -> None:
    buffer, cursor = nano.buffer, nano.buffer.cursor
    buffer.cursor = {
        "Left": max(cursor - 1, 0),
        "Right": min(cursor + 1, len(buffer.text)),
        "Home": buffer.line_start(cursor),
        "End": buffer.line_end(cursor),
        "M-\\": 0,
        "M-/": len(buffer.text),
    }[key]


@_command(*_VERTICAL)
async def _move_vertically(nano: Nano, key: str) -> None:
    buffer, screen = nano.buffer, nano.screen
    step = -1 if key.endswith("Up") else 1
    row = buffer.row_of(buffer.cursor) + step
    if key.startswith("Page"):
        row = max(screen.top + step * (screen.height - 2), 0)
        screen.top = row if row <= buffer.row_of(len(buffer.text)) else screen.top
    buffer.cursor = buffer.at_column(buffer.start_of_row(row), nano.column)


@_command(BACKSPACE, "Delete", edits=True)
async def _delete(nano: Nano, key: str) -> None:
    buffer = nano.buffer
    start = buffer.cursor - (key == BACKSPACE)
    buffer.label = "deletion"
    if 0 <= start < len(buffer.text):
        buffer.replace(start, start + 1)


@_command("M-a")
async def _mark(nano: Nano, key: str) -> None:
    was_set = nano.buffer.marks.pop("mark", None) is not None
    if not was_set:
        nano.buffer.marks["mark"] = nano.buffer.cursor
    nano.screen.status = "Mark Unset" if was_set else "Mark Set"


@_command(*_CUTS, edits=True)
async def _cut(nano: Nano, key: str) -> None:
    buffer, cursor = nano.buffer, nano.buffer.cursor
    if (mark := buffer.marks.pop("mark", None)) is not None:
        start, end = sorted((mark, cursor))
    else:
        start, end = buffer.line_start(cursor), min(buffer.line_end(cursor) + 1, len(buffer.text))
    adds = mark is None and nano.last_key == key
    nano.clipboard = nano.clipboard * adds + buffer.text[start:end]
    buffer.label, buffer.cursor, nano.screen.status = "cut", end, ""
    if key == "\x0b":
        buffer.replace(start, end)


@_command("\x15", edits=True)
async def _paste(nano: Nano, key: str) -> None:
    nano.buffer.label = "paste"
    nano.buffer.insert(nano.clipboard)
    nano.screen.status = "" if nano.clipboard else "Cutbuffer is empty"


@_command("M-3", edits=True)
async def _comment(nano: Nano, key: str) -> None:
    buffer = nano.buffer
    start, cursor = buffer.line_start(buffer.cursor), buffer.cursor
    has_mark = buffer.text.startswith("#", start)
    buffer.label = "uncomment" if has_mark else "comment"
    buffer.replace(start, start + has_mark, "#" * (not has_mark))
    buffer.cursor = start if cursor == start else cursor + (-1 if has_mark else 1)


@_command("M-u", "M-e", edits=True)
async def _undo(nano: Nano, key: str) -> None:
    verb = "un" if key == "M-u" else "re"
    change = await (nano.buffer.undo() if key == "M-u" else nano.buffer.redo())
    nano.screen.status = f"{verb.title()}did {change.label}" if change else f"Nothing to {verb}do"


@_command("\x0c")
async def _refresh(nano: Nano, key: str) -> None:
    nano.screen.display.forget()


@_command("M-n")
async def _number_lines(nano: Nano, key: str) -> None:
    nano.screen.numbers ^= True
    nano.screen.status = f"Line numbering {'enabled' if nano.screen.numbers else 'disabled'}"


@_command("\x03")
async def _locate(nano: Nano, key: str) -> None:
    buffer, cursor = nano.buffer, nano.buffer.cursor
    row, rows = buffer.row_of(cursor) + 1, buffer.row_of(len(buffer.text)) + 1
    column, columns = buffer.column_of(cursor) + 1, buffer.column_of(buffer.line_end(cursor)) + 1
    size = len(buffer.text)
    nano.screen.status = (
        f"line {row:{len(str(rows)) + 1}}/{rows} ({100 * row // rows:2}%), "
        f"col {column:2}/{columns:2} ({100 * column // columns:3}%), "
        f"char {cursor:{len(str(size))}}/{size} ({100 * cursor // max(size, 1):2}%)"
    )


@_command("\x1f")
async def _ask_for_line(nano: Nano, key: str) -> None:
    go_to(nano, await nano.ask("Enter line number, column number", "line"))


def go_to(nano: Nano, place: str) -> None:
    if not (numbers := re.fullmatch(r"(\d{1,9})(?:[, .;:]+(\d{1,9}))?", place)):
        nano.screen.status = "Invalid line or column number" if place else "Cancelled"
        return
    start = nano.buffer.start_of_row(int(numbers[1]) - 1)
    nano.buffer.cursor = nano.buffer.at_column(start, int(numbers[2] or 1) - 1)


async def _ask_for_needle(nano: Nano, question: str, menu: str) -> None:
    last = f" [{nano.needle}]" if nano.needle else ""
    nano.needle = await nano.ask(question + last, menu) or nano.needle
    if not nano.needle:
        raise Cancelled


def _pattern(nano: Nano) -> Pattern:
    syntax = Syntax.EXTENDED if "M-r" in nano.toggles else Syntax.FIXED
    return compile_pattern(
        nano.needle, syntax, ignore_case="M-c" not in nano.toggles, multiline=True
    )


@_command("\x17", "\x11", "M-w", "M-q")
async def _search(nano: Nano, key: str) -> None:
    if not (key.startswith("M-") and nano.needle):
        await _ask_for_needle(nano, "Search", "search")
    buffer, cursor = nano.buffer, nano.buffer.cursor
    backward = key in ("\x11", "M-q") or (key == "\x17" and "M-b" in nano.toggles)
    found = await buffer.find(_pattern(nano), cursor + (not backward), backward=backward)
    if not found:
        nano.screen.status = f'"{nano.needle}" not found'
    elif found.start() == cursor:
        nano.screen.status = "This is the only occurrence"
    else:
        buffer.cursor = found.start()
        nano.screen.status = "Search Wrapped" if (buffer.cursor < cursor) != backward else ""


@_command("\x1c", edits=True)
async def _replace(nano: Nano, key: str) -> None:
    await _ask_for_needle(nano, "Search (to replace)", "replace")
    replacement, pattern = await nano.ask("Replace with", "with"), _pattern(nano)
    buffer, choice, count = nano.buffer, "", 0
    buffer.label, origin = "replacement", buffer.cursor
    for start, tail in ((origin, 0), (0, len(buffer.text) - origin)):
        while (found := pattern.search(buffer.text, start)) and (
            found.start() < len(buffer.text) - tail
        ):
            buffer.cursor, start = found.span()
            if choice != "a":
                choice = await nano.choose("Replace this instance?", "yna")
            if choice != "n":
                buffer.replace(*found.span(), replacement)
                start, count = buffer.cursor, count + 1
            start += not found[0]
            await nano.call.checkpoint()
    buffer.cursor = min(origin, len(buffer.text))
    done = f"Replaced {counted(count, 'occurrence')}"
    nano.screen.status = done if choice else f'"{nano.needle}" not found'


@_command("\x12", edits=True)
async def _insert_file(nano: Nano, key: str) -> None:
    if not (path := await nano.ask("File to insert [from ./]", "read")):
        raise Cancelled
    try:
        text, _ = await nano.read(path)
    except OSError as error:
        nano.screen.status = f"Error reading {path}: {error.strerror}"
        return
    nano.buffer.label = "insertion"
    nano.buffer.insert(text)
    lines = text.count("\n")
    nano.screen.status = f"Read {counted(lines, 'line')}"


@_command("\x14", edits=True)
async def _execute(nano: Nano, key: str) -> None:
    if not (command := await nano.ask("Command to execute", "execute")):
        raise Cancelled
    _, output = await output_of(nano.call, ["/bin/sh", "-c", command])
    nano.buffer.label = "insertion"
    nano.buffer.insert(decode(output))


@_command("\x13", "\x0f", edits=True)
async def _save(nano: Nano, key: str) -> None:
    name = nano.name
    if key != "\x13" or not name:
        name = await _ask_for_name(nano)
    text = nano.buffer.text
    try:
        nano.call.files.write(name, encode(text.replace("\n", "\r\n") if nano.is_dos else text))
    except OSError as error:
        nano.screen.status = f"Error writing {name}: {error.strerror}"
        return
    nano.name, nano.done, lines = name, key == "\x18", text.count("\n")
    nano.buffer.mark_saved()
    nano.screen.status = f"Wrote {counted(lines, 'line')}"


async def _ask_for_name(nano: Nano) -> str:
    name = nano.name
    while name := await nano.ask("File Name to Write", "write", name):
        questions = [
            *["Save file under DIFFERENT NAME? "] * bool(nano.name),
            *[f'File "{name}" exists; OVERWRITE? '] * bool(nano.call.files.probe(name)),
        ]
        for question in questions if name != nano.name else ():
            if await nano.choose(question) == "n":
                break
        else:
            return name
    raise Cancelled


@_command("\x18")
async def _leave(nano: Nano, key: str) -> None:
    if nano.buffer.modified and await nano.choose("Save modified buffer? ") == "y":
        await _save(nano, key)
    else:
        nano.done = True
