"""Cutting SQL into statements, lists, names and literals. Everything here takes linear time."""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from shellgames.databases.sql.catalog import Value
from shellgames.posix.text import decode, encode

STATEMENT_CHARACTERS = 2 << 20

_PLAIN, _ESCAPING = r"'(?:[^']++|'')*+'", r"'(?:[^'\\]++|\\.|'')*+'"
_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"}
_NUMBER = r"[-+]?\d{1,60}(?:\.\d{1,60})?"


class Syntax:
    """How one dialect quotes."""

    def __init__(self, *, mysql: bool) -> None:
        self.mysql = mysql
        if mysql:
            self.string = f"(?:{_ESCAPING}|{_ESCAPING.replace(chr(39), chr(34))})"
            self.name = r"(?:`[^`]{1,64}`|[\w$]{1,64}+)"
            self.marks = re.compile(r"""['"`;#\\]|--(?=\s|$)|/\*""")
        else:
            self.string = f"(?:[eE]{_ESCAPING}|{_PLAIN})"
            self.name = r'(?:"[^"]{1,63}"|[\w$]{1,63}+)'
            self.marks = re.compile(r"""\b[eE]'|['";()\\]|--|/\*|\$(?:[a-z_]{1,63})?\$""")
        self._pieces = re.compile(rf"{self.string}|{self.name}|[(),]", re.DOTALL)
        self._literal = re.compile(rf"(?is)\s*+({self.string}|{_NUMBER}|null)\s*+([,)])")

    def identifier(self, text: str) -> str:
        if text[:1] in ("`", '"', "'"):
            return text[1:-1]
        return text if self.mysql else text.lower()

    def identifiers(self, text: str) -> list[str]:
        """Return the name with which each item of a list starts."""
        names = (re.match(self.name, each) for each in self.split(text))
        return [self.identifier(name[0]) if name else "" for name in names]

    def unquote(self, literal: str) -> str:
        escaping, body = self.mysql or literal[0] in "eE", literal.lstrip("eE")
        doubled = body[0] * 2
        if not escaping:
            return body[1:-1].replace(doubled, body[0])
        return re.sub(rf"(?s)\\(.)|{doubled}", _unescaped, body[1:-1])

    def value(self, literal: str) -> Value:
        if literal[-1] in "'\"":
            return storable(self.unquote(literal))
        return None if literal.lower() == "null" else number_of(literal)

    def split(self, text: str) -> list[str]:
        """Split at the commas that are outside quotes and parentheses."""
        parts, start, depth = [], 0, 0
        for piece in self._pieces.finditer(text):
            depth += (piece[0] == "(") - (piece[0] == ")")
            if piece[0] == "," and not depth:
                parts.append(text[start : piece.start()].strip())
                start = piece.end()
        return [*parts, text[start:].strip()]

    def literal_rows(self, text: str) -> Iterator[list[Value] | None]:
        """Yield the rows of `(1, 'a'), (2, 'b')`, and None on meeting anything else."""
        position, opening = 0, re.compile(r"\s*+\(")
        while position < len(text):
            row, match = [], opening.match(text, position)
            while match and (match := self._literal.match(text, match.end())):
                row.append(self.value(match[1]))
                if match[2] == ")":
                    break
            if not match:
                yield None
                return
            yield row
            position, opening = match.end(), re.compile(r"\s*+,\s*+\(")


def _unescaped(match: re.Match[str]) -> str:
    if match[1] is None:
        return match[0][0]
    return match[0] if match[1] in "%_" else _ESCAPES.get(match[1], match[1])


def storable(text: str | bytes) -> str | bytes:
    """Return text if SQLite can hold it as that, and else its bytes."""
    data = encode(text) if isinstance(text, str) else text
    with contextlib.suppress(UnicodeDecodeError):
        return data if b"\0" in data else data.decode()
    return data


def text_of(value: Value) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return decode(value) if isinstance(value, bytes) else str(value)


def number_of(value: Value) -> int | float:
    """Convert as MariaDB does: text counts for the number that it starts with."""
    if isinstance(value, int | float):
        return value
    digits = re.match(_NUMBER, text_of(value).lstrip())
    if digits is None:
        return 0
    return float(digits[0]) if "." in digits[0] or len(digits[0]) > 18 else int(digits[0])


class Piece(NamedTuple):
    text: str
    ending: str  # ";", or the backslash command that ended it, with the rest of its line
    line: int  # where it began


class Splitter:
    """Takes a client's input line by line, and gives whole statements without their comments."""

    def __init__(self, syntax: Syntax) -> None:
        self.syntax = syntax
        self.delimiter = ";"
        self.line = 0
        self.clear()

    def clear(self) -> None:
        self.inside = ""  # the quote or comment that is open
        self.depth = 0
        self.size = 0
        self._parts: list[str] = []
        self._first_line = self.line

    def feed(self, line: str) -> Iterator[Piece]:
        """Yield what ends in this line. After a backslash command, the line is the caller's."""
        self.line += 1
        is_last = self.delimiter != ";" and line.rstrip().endswith(self.delimiter)
        line = line.rstrip().removesuffix(self.delimiter) if is_last else line
        position = 0
        while position < len(line):
            if self.inside:
                position = self._skip_quoted(line, position)
                continue
            mark = self.syntax.marks.search(line, position)
            self._add(line[position : mark.start() if mark else None])
            if mark is None or mark[0] in ("#", "--"):
                break
            position = mark.end()
            if mark[0] == "\\" and line[position : position + 1] != "N":
                if self.syntax.mysql and line[position : position + 1] in ("g", "G", "c"):
                    position += 1
                    yield self.finish(line[mark.start() : position])
                    continue
                text = "".join(self._parts).strip()
                yield Piece(text, line[mark.start() :].strip(), self.line)
                return
            if mark[0] == self.delimiter and self.depth <= 0:
                yield self.finish(";")
            else:
                self._open(mark[0])
        if is_last and not self.inside:
            yield self.finish(";")
        self._add("\n")

    def finish(self, ending: str = ";") -> Piece:
        piece = Piece("".join(self._parts).strip(), ending, self._first_line)
        self.clear()
        return piece

    def _add(self, text: str) -> None:
        if not self.size:
            text, self._first_line = text.lstrip(), self.line
        if text and self.size <= STATEMENT_CHARACTERS:  # the server refuses what is longer
            self._parts.append(text)
            self.size += len(text)

    def _open(self, mark: str) -> None:
        self.depth += (mark == "(") - (mark == ")")
        self.inside = "" if mark in "();\\" else mark
        if mark != "/*" or self.syntax.mysql:
            self._add(mark)

    def _skip_quoted(self, line: str, position: int) -> int:
        closing = {"/*": "*/", "e'": "'", "E'": "'"}.get(self.inside, self.inside)
        escapes = self.inside in (("'", '"') if self.syntax.mysql else ("e'", "E'"))
        ends = re.compile(r"\\.|" * escapes + re.escape(closing)).finditer(line, position)
        end = next((each.end() for each in ends if each[0] == closing), None)
        if self.syntax.mysql or self.inside != "/*":
            self._add(line[position:end])
        if end is not None:
            self.inside = ""
        return end or len(line)


def statements_of(script: str, syntax: Syntax) -> Iterator[str]:
    splitter = Splitter(syntax)
    for line in script.split("\n"):
        for piece in splitter.feed(line):
            yield piece.text if piece.ending == ";" else piece.ending
    yield splitter.finish().text
