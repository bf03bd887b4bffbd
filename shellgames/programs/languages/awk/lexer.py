"""awk's tokens."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from shellgames.posix.errors import Failure
from shellgames.programs.languages.tree import Token

KEYWORDS = {
    *("BEGIN", "END", "break", "continue", "delete", "do", "else", "exit", "for", "function"),
    *("getline", "if", "in", "next", "nextfile", "print", "printf", "return", "while"),
}


class Builtin(NamedTuple):
    parameters: str  # each a `n`umber, a `s`tring, a `r`egular expression or an `a`rray
    least: int
    result: type = float
    most: int = 0  # if more numbers may follow


_GNU_BUILTINS = {
    **dict.fromkeys(["and", "or", "xor"], Builtin("nn", 2, most=255)),
    **dict.fromkeys(["lshift", "rshift"], Builtin("nn", 2)),
    **dict.fromkeys(["asort", "asorti"], Builtin("aas", 1)),
    "compl": Builtin("n", 1),
    "gensub": Builtin("rsss", 3, str),
    "patsplit": Builtin("sar", 3),
    "strtonum": Builtin("s", 1),
}
BUILTINS = _GNU_BUILTINS | {
    **dict.fromkeys(["cos", "exp", "int", "log", "sin", "sqrt"], Builtin("n", 1)),
    **dict.fromkeys(["close", "mktime", "system"], Builtin("s", 1)),
    **dict.fromkeys(["tolower", "toupper"], Builtin("s", 1, str)),
    **dict.fromkeys(["fflush", "length"], Builtin("s", 0)),
    **dict.fromkeys(["gsub", "sub"], Builtin("rss", 2)),
    **dict.fromkeys(["rand", "systime"], Builtin("", 0)),
    "atan2": Builtin("nn", 2),
    "index": Builtin("ss", 2),
    "match": Builtin("sra", 2),
    "split": Builtin("sar", 2),
    "sprintf": Builtin("s", 1, str, most=255),
    "srand": Builtin("n", 0),
    "strftime": Builtin("snn", 0, str),
    "substr": Builtin("snn", 2, str),
}
_TOKEN = re.compile(
    r"""(?P<gap>[ \t\r\f\v]+|\\[ \t\r]*\n|\#[^\n]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]*)?)
    |(?P<name>[A-Za-z_][A-Za-z0-9_]*)
    |"(?P<string>(?:[^"\\\n]|\\.)*+)"
    |(?P<operator>&&|\|\||\+\+|--|>>|!~|[-+*/%^<>=!]=|[-+*/%^<>=!~?:,;(){}\[\]$|\n])""",
    re.VERBOSE | re.DOTALL,
)
_REGEX = re.compile(r"/((?:\[\^?\]?(?:\[:[a-z]+:\]|\\.|[^]\n])*+\]|\\.|[^[/\\\n])*+)/")
_POWER = re.compile(r"\*(=?)")
_ESCAPE = re.compile(r'\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|([abfnrtv"\\\n]))')
_CONTROLS = dict(zip('abfnrtv"\\\n', [*'\a\b\f\n\r\t\v"\\', ""], strict=True))
_OPERANDS = {"number", "string", "name", "regex", "builtin", ")", "]", "++", "--"}


def unescape(text: str) -> str:
    def meaning(found: re.Match[str]) -> str:
        if found[3]:
            return _CONTROLS[found[3]]
        return chr((int(found[1], 8) if found[1] else int(found[2], 16)) & 0xFF)

    return _ESCAPE.sub(meaning, text)


def tokens(source: str, origin: str, *, gnu: bool) -> Iterator[Token]:
    """Yield the tokens of `source`, which ends in a newline, and then its end for ever."""
    at, line, kind = 0, 1, ""
    while at < len(source):
        is_regex = source[at] == "/" and kind not in _OPERANDS
        found = (_REGEX if is_regex else _TOKEN).match(source, at)
        if found is None:
            raise Failure(origin + _complaint(source[at:].partition("\n")[0], line))
        at, group = found.end(), found.lastgroup or "regex"
        text = found[found.lastindex or 0]
        if gnu and found[0] == "*" and (power := _POWER.match(source, at)):
            at, text = power.end(), f"^{power[1]}"
        if group != "gap":
            kind = _kind(group, text, called=source.startswith("(", at), gnu=gnu)
            yield Token(kind, text, line, found.start())
        line += found[0].count("\n")
    while True:
        yield Token("end", "", line, at)


def _kind(group: str, text: str, *, called: bool, gnu: bool) -> str:
    if group == "name":
        if gnu and text == "func":
            return "function"
        if text in KEYWORDS:
            return text
        is_builtin = text in BUILTINS and (gnu or text not in _GNU_BUILTINS)
        return "builtin" if is_builtin else "call" if called else "name"
    return text if group == "operator" else group


def _complaint(rest: str, line: int) -> str:
    if rest[0] in '"/':
        what = "string constant" if rest[0] == '"' else "regular expression"
        return f"line {line}: runaway {what} {rest[:11]} ..."
    shown = f"'{rest[0]}'" if " " < rest[0] < "\x7f" else f"0x{ord(rest[0]):02x}"
    return f"{line}: unexpected character {shown}"
