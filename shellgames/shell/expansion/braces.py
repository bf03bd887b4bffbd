"""Brace expansion: `{a,b}` and `{1..9}`."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from shellgames.posix.errors import Killed
from shellgames.shell.limits import COMMAND_PIECES, FIELDS, SYNTAX_DEPTH
from shellgames.shell.syntax.tree import Parameter, Part, Text, Tilde
from shellgames.shell.syntax.words import NAME, TILDE

_MARK = "\0"  # surrounds the index of a part that is not plain text; no script contains it
_SYNTAX = re.compile(r"[{},]")
_NUMBERS = re.compile(r"([-+]?[0-9]{1,18})\.\.([-+]?[0-9]{1,18})(?:\.\.[-+]?([0-9]{1,18}))?")
_LETTERS = re.compile(r"([A-Za-z])\.\.([A-Za-z])(?:\.\.[-+]?([0-9]{1,18}))?")
_PADDED = re.compile(r"-?0[0-9]")
_MORE_TO_EXPAND = re.compile(r"[\0~*?\[($]")
_LATE_PARAMETER = re.compile(rf"\$({NAME.pattern})")
_Pairs: TypeAlias = dict[int, list[int]]  # by opening brace: its commas, then its closing brace


def has_braces(parts: Sequence[Part]) -> bool:
    return any(isinstance(part, Text) and not part.quoted and "{" in part.value for part in parts)


def expand_braces(parts: Sequence[Part]) -> Iterator[list[Part] | str]:
    """Yield the parts of each word, or just its text if no other expansion could change that."""
    text = "".join(
        part.value if isinstance(part, Text) and not part.quoted else f"{_MARK}{index}{_MARK}"
        for index, part in enumerate(parts)
    )
    pairs = _pairs(text)
    if _count(text, pairs, 0, len(text), 0) > FIELDS:
        raise Killed
    results = _expand(text, pairs, 0, len(text))
    if _MORE_TO_EXPAND.search(text):
        return (_parts_of(result, parts) for result in results)
    return filter(None, results)


def _parts_of(result: str, parts: Sequence[Part]) -> list[Part]:
    expanded: list[Part] = []
    if home := TILDE.match(result):
        expanded, result = [Tilde(home[1])], result[home.end() :]
    for index, piece in enumerate(result.split(_MARK)):
        last = expanded[-1] if expanded and not index % 2 else None
        if isinstance(last, Parameter) and last.bare and (name := NAME.match(last.name + piece)):
            expanded[-1], piece = Parameter(name[0]), piece[name.end() - len(last.name) :]
        if not index % 2 and (late := _LATE_PARAMETER.search(piece)):  # as from `{$,}name`
            expanded += [Text(piece[: late.start()]), Parameter(late[1])]
            piece = piece[late.end() :]
        if piece:
            expanded.append(parts[int(piece)] if index % 2 else Text(piece))
    return expanded


def _pairs(text: str) -> _Pairs:
    pairs: _Pairs = {}
    unclosed: list[list[int]] = []
    for count, match in enumerate(_SYNTAX.finditer(text)):
        if count > COMMAND_PIECES:
            raise Killed
        if match[0] == "{":
            unclosed.append([match.start()])
        elif unclosed:
            unclosed[-1].append(match.start())
            if match[0] == "}":
                start, *marks = unclosed.pop()
                if marks[1:] or _sequence(text, start, marks[0]):
                    pairs[start] = marks
    return pairs


def _sequence(text: str, start: int, end: int) -> tuple[range, str] | None:
    """Return the numbers of a `{x..y..step}`, and how each is formatted."""
    if match := _NUMBERS.fullmatch(text, start + 1, end):
        first, last = int(match[1]), int(match[2])
        padded = _PADDED.match(match[1]) or _PADDED.match(match[2])
        form = f"0{max(len(match[1]), len(match[2]))}d" if padded else "d"
    elif match := _LETTERS.fullmatch(text, start + 1, end):
        first, last, form = ord(match[1]), ord(match[2]), "c"
    else:
        return None
    direction = 1 if first <= last else -1
    return range(first, last + direction, (int(match[3] or 1) or 1) * direction), form


def _next_pair(text: str, pairs: _Pairs, start: int, end: int) -> int:
    while (start := text.find("{", start, end)) >= 0 and start not in pairs:
        start += 1
    return start


def _choices(pairs: _Pairs, opener: int) -> Iterator[tuple[int, int]]:
    return ((left + 1, right) for left, right in itertools.pairwise([opener, *pairs[opener]]))


def _count(text: str, pairs: _Pairs, start: int, end: int, depth: int) -> int:
    opener = _next_pair(text, pairs, start, end)
    if opener < 0:
        return 1
    if depth > SYNTAX_DEPTH:
        raise Killed
    closer = pairs[opener][-1]
    if sequence := _sequence(text, opener, closer):
        count = len(sequence[0])
    else:
        count = sum(_count(text, pairs, *span, depth + 1) for span in _choices(pairs, opener))
    return count * _count(text, pairs, closer + 1, end, depth + 1)


def _expand(text: str, pairs: _Pairs, start: int, end: int) -> Iterator[str]:
    opener = _next_pair(text, pairs, start, end)
    if opener < 0:
        yield text[start:end]
        return
    closer = pairs[opener][-1]
    if sequence := _sequence(text, opener, closer):
        numbers, form = sequence
        middles: Iterator[str] = map(format, numbers, itertools.repeat(form))
    else:
        middles = (each for span in _choices(pairs, opener) for each in _expand(text, pairs, *span))
    head, rest = text[start:opener], text[closer + 1 : end]
    for middle in middles:
        for tail in _expand(text, pairs, closer + 1, end) if "{" in rest else (rest,):
            yield head + middle + tail
