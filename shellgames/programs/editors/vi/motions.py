"""Where vi's motions lead, and what its text objects cover."""

import re
from typing import Literal, NamedTuple

from shellgames.programs.editors.display import BACKSPACE, ENTER, is_text
from shellgames.programs.editors.vi.state import Refused, Span, Vi

SCANNED = 100_000  # how far a motion looks for a word or a bracket
ALIASES = {
    "Left": "h",
    "Right": "l",
    "Up": "k",
    "Down": "j",
    "Home": "0",
    "End": "$",
    " ": "l",
    BACKSPACE: "h",
    ENTER: "+",
    "\x0e": "j",
    "\x10": "k",
}
_WORDS = {False: re.compile(r"\w+|[^\w\s]+|^$", re.M), True: re.compile(r"\S+|^$", re.M)}
_PAIRS = ("()", "[]", "{}", "<>")


class Motion(NamedTuple):
    place: int
    kind: Literal["exclusive", "inclusive", "lines"] = "exclusive"


async def motion(vi: Vi, key: str, count: int) -> Motion:
    """`count` is 0 if none was typed."""
    buffer, cursor, times = vi.buffer, vi.buffer.cursor, count or 1
    start, end = buffer.line_start(cursor), buffer.line_end(cursor)
    key += await vi.key() if key == "g" else ""
    within_line = {
        "h": max(cursor - times, start),
        "l": min(cursor + times, end),
        "0": start,
        "^": vi.first_word(vi.row),
        "$": end,
        "|": min(start + times - 1, end),
    }
    if key in within_line:
        return Motion(within_line[key])
    if key in ("w", "W", "b", "B", "e", "E", "{", "}"):
        for _ in range(times):
            cursor = _paragraph(vi, key, cursor) if key in "{}" else _word(vi, key, cursor)
            await vi.call.checkpoint()
        return Motion(cursor, "inclusive" if key in "eE" else "exclusive")
    if key in ("f", "F", "t", "T", ";", ","):
        return await _character(vi, key, times)
    if key in ("/", "?", "n", "N", "*", "#"):
        return await _search(vi, key, times)
    if key in ("'", "`"):
        if (mark := buffer.marks.get(await vi.key())) is None:
            raise Refused("E20: Mark not set")
        return Motion(mark) if key == "`" else Motion(vi.first_word(buffer.row_of(mark)), "lines")
    if key == "%" and not count:
        return Motion(_partner(vi, cursor), "inclusive")
    return _to_row(vi, key, count)


def _to_row(vi: Vi, key: str, count: int) -> Motion:
    times, bottom = count or 1, min(vi.top + vi.height - 1, vi.last_row)
    steps = {"j": times, "+": times, "k": -times, "-": -times, "_": times - 1}
    rows = {
        **{name: vi.row + step for name, step in steps.items()},
        "G": count - 1 if count else vi.last_row,
        "gg": times - 1,
        "H": vi.top,
        "M": (vi.top + bottom) // 2,
        "L": bottom,
        "%": (times * (vi.last_row + 1) - 1) // 100,
    }
    if key not in rows:
        raise Refused
    row = min(max(rows[key], 0), vi.last_row)
    if steps.get(key) and row == vi.row:
        raise Refused
    if key in ("j", "k"):
        return Motion(vi.buffer.at_column(vi.buffer.start_of_row(row), vi.column), "lines")
    return Motion(vi.first_word(row), "lines")


def _word(vi: Vi, key: str, place: int) -> int:
    text, words = vi.buffer.text, _WORDS[key.isupper()]
    if key in "bB":
        start = vi.buffer.line_start(place)
        before = vi.buffer.line_start(len(text[:start].rstrip(" \t\n")))
        found = words.finditer(text, max(before, place - SCANNED), place + 1)
        return max((each.start() for each in found if each.start() < place), default=0)
    for each in words.finditer(text, place):
        target = each.end() - 1 if key in "eE" else each.start()
        if target > place and (each[0] or key in "wW"):
            return min(target, len(text) - 1)
    return len(text) - 1


def _paragraph(vi: Vi, key: str, place: int) -> int:
    text = vi.buffer.text
    if key == "{":
        return text.rfind("\n\n", 0, len(text[:place].rstrip("\n"))) + 1
    found = text.find("\n\n", len(text) - len(text[place:].lstrip("\n")))
    return found + 1 if found >= 0 else len(text) - 1


async def _character(vi: Vi, key: str, times: int) -> Motion:
    if key not in ";,":
        vi.last_find = key + await vi.key()
    if not is_text(wanted := vi.last_find[1:]):
        raise Refused
    how = vi.last_find[0].swapcase() if key == "," else vi.last_find[0]
    buffer, place = vi.buffer, vi.buffer.cursor
    start, end = buffer.line_start(place), buffer.line_end(place)
    for _ in range(times):
        if how.islower():
            place = buffer.text.find(wanted, place + 1, end)
        else:
            place = buffer.text.rfind(wanted, start, place)
        if place < 0:
            raise Refused
    place += {"t": -1, "T": 1}.get(how, 0)
    return Motion(place, "inclusive" if how.islower() else "exclusive")


async def _search(vi: Vi, key: str, times: int) -> Motion:
    source = ""
    if key in "/?":
        source = await vi.read_line(key)
    elif key in "*#":
        start, end, _ = text_object(vi, "i", "w")
        source = rf"\<{vi.buffer.text[start:end]}\>"
    vi.backward = vi.backward if key in "nN" else key in "?#"
    return Motion(await search(vi, source, times, backward=vi.backward != (key == "N")))


async def search(vi: Vi, source: str, times: int = 1, *, backward: bool = False) -> int:
    pattern, place = vi.pattern(source), vi.buffer.cursor
    vi.message = "/?"[backward] + vi.needle
    for _ in range(times):
        if not (found := await vi.buffer.find(pattern, place + (not backward), backward=backward)):
            raise Refused(f"E486: Pattern not found: {vi.needle}")
        if found.start() >= place if backward else found.start() <= place:
            ends = ("TOP", "BOTTOM") if backward else ("BOTTOM", "TOP")
            vi.message = "search hit {}, continuing at {}".format(*ends)
        place = min(found.start(), len(vi.buffer.text) - 1)
        await vi.call.checkpoint()
    return place


def _partner(vi: Vi, place: int) -> int:
    text = vi.buffer.text
    if not (found := re.compile(r"[][(){}]").search(text, place, vi.buffer.line_end(place))):
        raise Refused
    pair = next(each for each in _PAIRS if found[0] in each)
    step = 1 if found[0] == pair[0] else -1
    return _unmatched(text, found.start() + step, pair[::step], step)


def _unmatched(text: str, place: int, pair: str, step: int) -> int:
    """Return where `pair[1]` first closes more than `pair[0]` has opened."""
    depth = 0
    for index in range(place, len(text) if step > 0 else -1, step)[:SCANNED]:
        depth += (text[index] == pair[0]) - (text[index] == pair[1])
        if depth < 0:
            return index
    raise Refused


def text_object(vi: Vi, extent: str, kind: str) -> Span:
    """`extent` is "i" for the inside, or "a" for all of it."""
    buffer, text, cursor = vi.buffer, vi.buffer.text, vi.buffer.cursor
    inside = extent == "i"
    if pair := next((each for each in _PAIRS if kind in {*each}), None):
        start = _unmatched(text, cursor - (text[cursor] == pair[1]), pair[::-1], -1)
        return Span(start + inside, _unmatched(text, start + 1, pair, 1) + (not inside))
    shapes = {"w": r"\w+|[^\w\s]+|[ \t]+", "W": r"\S+|[ \t]+"}
    shapes |= {quote: f"{quote}[^{quote}]*{quote}" for quote in "\"'`"}
    if kind not in shapes:
        raise Refused
    start = max(buffer.line_start(cursor), cursor - SCANNED)
    for found in re.compile(shapes[kind]).finditer(text, start, buffer.line_end(cursor)):
        if found.end() > cursor:
            start, end = found.span()
            if inside:
                return Span(start, end) if kind in "wW" else Span(start + 1, end - 1)
            return Span(start, end + (text[end] == " "))
    raise Refused
