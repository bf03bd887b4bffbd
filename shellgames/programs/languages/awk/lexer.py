"""awk's tokens."""

import re
from collections.abc import Iterator

from shellgames.posix.errors import Failure
from shellgames.programs.languages.tree import Token

KEYWORDS = {
    *("BEGIN", "END", "break", "continue", "delete", "do", "else", "exit", "for", "function"),
    *("getline", "if", "in", "next", "nextfile", "print", "printf", "return", "while"),
}
# The least and the most arguments of each built-in function.
BUILTINS = {
    **dict.fromkeys(["close", "cos", "exp", "int", "log", "mktime", "sin", "sqrt"], (1, 1)),
    **dict.fromkeys(["system", "tolower", "toupper"], (1, 1)),
    **dict.fromkeys(["fflush", "length", "srand"], (0, 1)),
    **dict.fromkeys(["atan2", "index", "match"], (2, 2)),
    **dict.fromkeys(["gsub", "split", "sub", "substr"], (2, 3)),
    **dict.fromkeys(["rand", "systime"], (0, 0)),
    "sprintf": (1, 255),
    "strftime": (0, 3),
}
_GNU_BUILTINS = {
    **dict.fromkeys(["and", "or", "xor"], (2, 255)),
    **dict.fromkeys(["compl", "strtonum"], (1, 1)),
    **dict.fromkeys(["lshift", "rshift"], (2, 2)),
    "gensub": (3, 4),
}
BUILTINS |= _GNU_BUILTINS
_TOKEN = re.compile(
    r"""(?P<gap>[ \t\r\f\v]+|\\[ \t\r]*\n|\#[^\n]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]*)?)
    |(?P<name>[A-Za-z_][A-Za-z0-9_]*)
    |"(?P<string>(?:[^"\\\n]|\\.)*+)"
    |(?P<operator>&&|\|\||\+\+|--|>>|!~|[-+*/%^<>=!]=|[-+*/%^<>=!~?:,;(){}\[\]$|\n])""",
    re.VERBOSE | re.DOTALL,
)
_REGEX = re.compile(r"/((?:\[\^?\]?(?:\[:[a-z]+:\]|\\.|[^]\n])*+\]|\\.|[^[/\\\n])*+)/")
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
        if group != "gap":
            kind = _kind(group, text, called=source.startswith("(", at), gnu=gnu)
            yield Token(kind, text, line)
        line += found[0].count("\n")
    while True:
        yield Token("end", "", line)


def _kind(group: str, text: str, *, called: bool, gnu: bool) -> str:
    if group == "name":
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
