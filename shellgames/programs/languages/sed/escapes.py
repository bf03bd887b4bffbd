"""Backslashes in sed's patterns, replacements and texts."""

import re

from shellgames.posix.text import decode

_CODE = r"[afnrtv]|d[0-9]{1,3}|o[0-7]{1,3}|x[0-9a-fA-F]{1,2}|c[^\\]"
_ESCAPE = re.compile(rf"\\(?:({_CODE})|(.))|&", re.DOTALL)
_CONTROLS = dict(zip("afnrtv", "\a\f\n\r\t\v", strict=True))


def _character(code: str) -> str:
    if code in _CONTROLS:
        return _CONTROLS[code]
    if code[0] == "c":
        return chr(ord(code[1].upper()[0]) & 0x7F ^ 0x40)
    return decode(bytes([int(code[1:], {"d": 10, "o": 8, "x": 16}[code[0]]) & 0xFF]))


def _rejoin(text: str) -> str:
    """Let bytes that were spelled one by one form characters."""
    return text if text.isascii() else decode(text.encode("utf-8", "surrogateescape"))


def unescape_pattern(source: str) -> str:
    return _rejoin(_ESCAPE.sub(lambda each: _character(each[1]) if each[1] else each[0], source))


def unescape_text(source: str) -> str:
    return _rejoin(
        _ESCAPE.sub(lambda each: _character(each[1]) if each[1] else each[2] or "&", source)
    )


def parse_replacement(source: str) -> list[str | int | tuple[str]]:
    parts: list[str | int | tuple[str]] = []
    done = 0
    for each in _ESCAPE.finditer(source):
        parts.append(source[done : each.start()])
        done, letter = each.end(), each[2] or "0"
        if each[1]:
            parts.append(_character(each[1]))
        elif letter in "0123456789":
            parts.append(int(letter))
        else:
            parts.append((letter,) if letter in "LUluE" else letter)
    return [each for each in (*parts, source[done:]) if each != ""]
