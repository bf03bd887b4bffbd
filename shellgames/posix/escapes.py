"""Backslash escapes such as `\\n` and `\\x41`, in each of the dialects that programs read."""

import re
from typing import NamedTuple

from shellgames.posix.errors import Killed

ESCAPE_COUNT = 400_000  # in one string, which is converted without a pause

_LETTERS = dict(zip(b"abefnrtvE", b"\a\b\x1b\f\n\r\t\v\x1b", strict=True))
_HEX = rb"x[0-9a-fA-F]{1,2}"
_UNICODE = rb"u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}"


def _dialect(*forms: bytes) -> re.Pattern[bytes]:
    return re.compile(rb"\\(" + b"|".join(forms) + b")", re.DOTALL)


BASH_ECHO = _dialect(rb"[abceEfnrtv\\]", rb"0[0-7]{0,3}", _HEX, _UNICODE)
GNU_ECHO = _dialect(rb"[abcefnrtv\\]", rb"0?[0-7]{1,3}", _HEX)  # busybox's too
DASH_ECHO = _dialect(rb"[abcefnrtv\\]", rb"0?[0-7]{1,3}")
PRINTF_ARGUMENT = _dialect(rb"[abceEfnrtv\\]", rb"0?[0-7]{1,3}", _HEX, _UNICODE)  # of %b
BASH_FORMAT = _dialect(rb"""[abeEfnrtv\\"'?]""", rb"[0-7]{1,3}", _HEX, _UNICODE)
GNU_FORMAT = _dialect(rb'[abcefnrtv\\"]', rb"[0-7]{1,3}", _HEX, _UNICODE)
DASH_FORMAT = _dialect(rb"[abefnrtv\\]", rb"[0-7]{1,3}")
ANSI_C = _dialect(rb"""[abeEfnrtv\\"'?]""", rb"[0-7]{1,3}", _HEX, _UNICODE, rb"c.")  # $'...'


class Unescaped(NamedTuple):
    data: bytes
    stopped: bool  # by `\c`, which ends all output


def unescape(data: bytes, dialect: re.Pattern[bytes]) -> Unescaped:
    """Replace the escapes that `dialect` knows, and keep the others as they are."""
    pieces = dialect.split(data, ESCAPE_COUNT)
    if len(pieces) > 2 * ESCAPE_COUNT:
        raise Killed
    codes = pieces[1::2]
    stopped = b"c" in codes
    if stopped:
        codes = codes[: codes.index(b"c")]
        pieces = pieces[: 2 * len(codes) + 1]
    meanings = {code: _meaning(code) for code in set(codes)}
    pieces[1::2] = map(meanings.__getitem__, codes)
    return Unescaped(b"".join(pieces), stopped)


def _meaning(code: bytes) -> bytes:
    kind = code[:1]
    if kind.isdigit():
        return bytes([int(code, 8) & 0xFF])
    if kind == b"x":
        return bytes([int(code[1:], 16)])
    if kind in b"uU":
        point = int(code[1:], 16)
        return chr(point).encode("utf-8", "surrogatepass") if point <= 0x10FFFF else b""
    if kind == b"c":
        return b"\x7f" if code == b"c?" else bytes([code[1] & 0x1F])
    return bytes([_LETTERS.get(code[0], code[0])])
