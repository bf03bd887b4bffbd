"""curl's `{a,b}` and `[1-9]` in a URL."""

import ipaddress
import itertools
import re
from collections.abc import Iterator

MOST_CHOICES = 100  # no run fetches more
_SPECIAL = re.compile(r"\\[][{}]|\[\]|[][{}]")
_NUMBERS = re.compile(r"\[([0-9]{1,18})-(?:([0-9]{1,18})(?::([0-9]{1,18}))?\])?")
_LETTERS = re.compile(r"\[([a-zA-Z])-([a-zA-Z])(?::([0-9]{1,3}))?\]")


class BadGlob(ValueError):
    def __init__(self, problem: str, text: str, index: int) -> None:
        super().__init__(f"{problem} in URL position {index + 1}:\n{text}\n{' ' * index}^")


def expand(text: str) -> Iterator[str]:
    pieces, position = [], 0
    while special := _SPECIAL.search(text, position):
        pieces.append([text[position : special.start()]])
        if special[0] in ("}", "]"):
            raise BadGlob("unmatched close brace/bracket", text, special.start())
        if len(special[0]) == 2:
            choices, position = [special[0].removeprefix("\\")], special.end()
        else:
            choices, position = (_set if special[0] == "{" else _range)(text, special.start())
        pieces.append(choices)
    return map("".join, itertools.product(*pieces, [text[position:]]))


def _set(text: str, start: int) -> tuple[list[str], int]:
    end = _SPECIAL.search(text, start + 1)
    if end is None:
        raise BadGlob("unmatched brace", text, start)
    if end[0] != "}":
        raise BadGlob(
            "unexpected close bracket" if end[0] == "]" else "nested brace", text, end.start()
        )
    if end.start() == start + 1:
        raise BadGlob("empty string within braces", text, end.start())
    return text[start + 1 : end.start()].split(","), end.end()


def _range(text: str, start: int) -> tuple[list[str], int]:
    inside = text[start + 1 :].partition("]")[0]
    if _is_ipv6(inside):
        return [f"[{inside}]"], start + len(inside) + 2
    match = _NUMBERS.match(text, start) or _LETTERS.match(text, start)
    if match is None:
        problem = "bad range" if inside[:1].isalnum() else "bad range specification"
        raise BadGlob(problem, text, start + 1)
    numeric = match[1].isdigit()
    first, last = (int(each) if numeric else ord(each) for each in (match[1], match[2] or "-1"))
    if first > last or not (step := int(match[3] or 1)):
        raise BadGlob("bad range", text, match.end() if numeric else start + 1)
    values = range(first, last + 1, step)[:MOST_CHOICES]
    return [f"{each:0{len(match[1])}}" if numeric else chr(each) for each in values], match.end()


def _is_ipv6(text: str) -> bool:
    try:
        ipaddress.IPv6Address(text)
    except ValueError:
        return False
    return True
