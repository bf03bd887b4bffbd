"""Replies, and how Redis writes requests and replies as bytes."""

import re
from collections.abc import Sequence
from typing import TypeAlias

from shellgames.posix.text import decode, encode

_WORD = re.compile(r"""\s*+([^\s"']*+)(?:"((?:[^"\\]|\\.)*+)"|'((?:[^'\\]|\\.)*+)')?(?=\s|$)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "a": "\a"}


class Status(str):
    """A short answer such as OK, which a client prints without quotes."""


class Refusal(Exception):
    """An error reply."""


Reply: TypeAlias = "int | str | Refusal | Sequence[Reply] | None"
OK = Status("OK")


def words_of(line: str) -> list[str] | None:
    """Split a line as redis-cli and the server do. None means that its quotes do not balance."""
    words, position, line = [], 0, line.rstrip()
    while position < len(line):
        if not (word := _WORD.match(line, position)):
            return None
        escaped = re.sub(r"\\(x[\da-fA-F]{2}|.)", _unescaped, word[2] or "")
        words.append(decode(encode(word[1] + escaped + (word[3] or "").replace("\\'", "'"))))
        position = word.end()
    return words


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return decode(bytes.fromhex(code[1:])) if len(code) == 3 else _ESCAPES.get(code, code)


def quoted(text: str) -> str:
    spelt = {ord(character): f"\\{letter}" for letter, character in _ESCAPES.items()}
    others = {byte: f"\\x{byte:02x}" for byte in (*range(32), *range(127, 256))}
    table = others | spelt | {ord('"'): '\\"', ord("\\"): "\\\\"}
    return '"' + encode(text).decode("latin-1").translate(table) + '"'


def on_the_wire(reply: Reply) -> bytes:
    if reply is None:
        return b"$-1\r\n"
    if isinstance(reply, Status | Refusal | int):
        mark = {Status: "+", Refusal: "-"}.get(type(reply), ":")
        return encode(mark + re.sub("[\r\n]", " ", str(reply)) + "\r\n")
    if isinstance(reply, str):
        return b"$%d\r\n%s\r\n" % (len(encode(reply)), encode(reply))
    return b"*%d\r\n" % len(reply) + b"".join(map(on_the_wire, reply))
