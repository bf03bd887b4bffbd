"""fmt, which breaks a paragraph where the sum of GNU's costs is least."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from shellgames.posix.errors import Failure
from shellgames.posix.options import Grammar
from shellgames.posix.quoting import curly
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.counts import OUT_OF_RANGE, parse_count
from shellgames.programs.text.inputs import all_records, open_each, write_pieces
from shellgames.programs.text.layout import parse_with_old_number, with_tabs

WIDEST = 2500
PARAGRAPH_WORDS = 1000  # a longer paragraph is broken in parts
_GRAMMAR = Grammar(
    "s|split-only u|uniform-spacing w|width= g|goal= c|crown-margin p|prefix= t|tagged-paragraph"
)
_WORD = re.compile(rb"(\S+)(\s*)")


@dataclass
class _Word:
    text: bytes
    space: int
    period: bool
    final: bool  # of a sentence
    cost: int = 0  # of the best layout that starts a line here
    next_break: int = 0
    line_length: int = 0


class _Filler:
    def __init__(self, call: Call) -> None:
        self._options = options = call.options
        goal = options.get("g")
        self._goal = parse_count(goal or "0", "invalid width")
        self._width = parse_count(
            options.get("w", str(self._goal + 10) if goal else "75"), "invalid width"
        )
        if self._width > WIDEST:
            raise Failure(f"invalid width: {curly(str(self._width))}: {OUT_OF_RANGE}")
        if self._goal > self._width:
            raise Failure(f"invalid width: {curly(str(self._goal))}: {OUT_OF_RANGE}")
        self._goal = self._goal or self._width * 187 // 200
        self._has_tabs = False  # once the input has had one
        prefix = encode(options.get("p", "")).strip()
        self._margin = re.compile(rb"[ \t]*+%b[ \t]*+(?=.)" % re.escape(prefix))

    def fill(self, lines: list[bytes]) -> Iterator[bytes]:
        words: list[_Word] = []
        margins: list[bytes] = []
        for line in lines:
            found = self._margin.match(line)
            crown = "c" in self._options and len(margins) == 1
            tagged = "t" in self._options and len(margins) == 1
            goes_on = found and margins and (crown or (found[0] == margins[-1]) != tagged)
            if found and goes_on and "s" not in self._options:
                margins[1:] = [found[0]]
            else:
                yield from self._paragraph(words, margins)
                words, margins = [], [found[0]] if found else []
            if not found:
                yield line * bool(line.strip()) + b"\n"
                continue
            self._has_tabs |= b"\t" in line
            for word in self._words(line, found.end()):
                words.append(word)
                if len(words) == PARAGRAPH_WORDS:
                    yield from self._paragraph(words, margins)
                    words = []
            yield b""
        yield from self._paragraph(words, margins)

    def _words(self, line: bytes, start: int) -> Iterator[_Word]:
        line = line.expandtabs()
        for found in _WORD.finditer(line, len(line) - len(line[start:].lstrip())):
            last = found.end() == len(line)
            period = found[1].rstrip(b")]'\"").endswith((b".", b"?", b"!"))
            final = period and (last or len(found[2]) > 1)
            space = 1 + final if last or "u" in self._options else len(found[2])
            yield _Word(found[1], space, period, final)

    def _paragraph(self, words: list[_Word], margins: list[bytes]) -> Iterator[bytes]:
        if not words:
            return
        if "t" in self._options and len(margins) == 1:
            margins = [*margins, b"" if margins[0] else b"   "]
        words[-1].period = words[-1].final = True
        for start in reversed(range(len(words))):
            self._choose_break(words, start, len(margins[-bool(start)].expandtabs()))
            yield b""
        start = 0
        while start < len(words):
            line = words[start : words[start].next_break]
            text = b"".join(word.text + b" " * word.space for word in line)
            text = margins[-bool(start)] + text.rstrip(b" ")
            yield (with_tabs(text.expandtabs()) if self._has_tabs else text) + b"\n"
            start = words[start].next_break

    def _choose_break(self, words: list[_Word], start: int, indent: int) -> None:
        first, best = words[start], None
        length = indent + len(first.text)
        for end in range(start + 1, len(words) + 1):
            cost = 0
            if end < len(words):
                cost = words[end].cost + (10 * (self._goal - length)) ** 2
                if words[end].next_break < len(words):
                    cost += (10 * (length - words[end].line_length)) ** 2 // 2
            if best is None or cost < best:
                best, first.next_break, first.line_length = cost, end, length
            if end == len(words):
                break
            length += words[end - 1].space + len(words[end].text)
            if length >= self._width:
                break
        first.cost = (best or 0) + _break_cost(words, start)


def _break_cost(words: list[_Word], at: int) -> int:
    """Favour a line that starts a sentence, and avoid one word of it on a line's edge."""
    cost, word = 70**2, words[at]
    if at and words[at - 1].period:
        cost += -(50**2) if words[at - 1].final else 600**2
    elif at and re.match(rb"[!-/:-@\[-`{-~]", words[at - 1].text[-1:]):
        cost -= 40**2
    elif at > 1 and words[at - 2].final:
        cost += 200**2 // (len(words[at - 1].text) + 2)
    if word.text[0] in b"(['`\"":
        return cost - 40**2
    return cost + 150**2 // (len(word.text) + 2) if word.final else cost


@program("fmt", files_only=True)
async def fmt(call: Call) -> int:
    parse_with_old_number(call, _GRAMMAR, "-w", "cstu")
    filler = _Filler(call)
    async for _, stream in open_each(call, cannot_open="cannot open {quoted} for reading"):
        await write_pieces(call, filler.fill(await all_records(call, stream)))
    return call.status
