"""Rows as lines of text: PostgreSQL's COPY, and MariaDB's OUTFILE and LOAD DATA."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from shellgames.databases.sql.catalog import Value
from shellgames.databases.sql.results import SqlError
from shellgames.databases.sql.scanning import storable
from shellgames.posix.text import decode, encode

_LETTERS = {"\n": "n", "\r": "r", "\t": "t", "\0": "0"}
_CHARACTERS = {letter: character for character, letter in _LETTERS.items()}


class Layout(NamedTuple):
    separator: str = "\t"
    ending: str = "\n"
    enclosure: str = ""
    is_csv: bool = False
    spells_escapes: bool = True  # a newline is written as `\n`, and not as `\` and a newline

    def write(self, rows: Iterable[Sequence[str | None]]) -> bytes:
        return encode("".join(self.separator.join(map(self._field, r)) + self.ending for r in rows))

    def _field(self, text: str | None) -> str:
        if self.is_csv:
            return csv_field(text, self.separator)
        if text is None:
            return "\\N"
        marks = {"\\", "\0", self.enclosure or self.separator[:1], self.ending[:1]} - {""}
        spelt = _LETTERS if self.spells_escapes else {"\0": "0"}
        escapes = {ord(mark): f"\\{spelt.get(mark, mark)}" for mark in marks}
        return f"{self.enclosure}{text.translate(escapes)}{self.enclosure}"

    def read(self, data: bytes) -> Iterator[list[Value]]:
        text = decode(data)
        if self.is_csv:
            try:
                for row in csv.reader(io.StringIO(text), delimiter=self.separator[:1] or ","):
                    yield [storable(each) if each else None for each in row]
            except csv.Error:
                raise SqlError("too_long") from None
            return
        ending = self.ending or "\n"
        for line in text.removesuffix(ending).split(ending) if text else ():
            yield [self._value(each) for each in line.split(self.separator or "\t")]

    def _value(self, text: str) -> Value:
        if text == "\\N":
            return None
        bare = text.removeprefix(self.enclosure).removesuffix(self.enclosure)
        return storable(re.sub(r"\\(.)", lambda m: _CHARACTERS.get(m[1], m[1]), bare))


def csv_field(text: str | None, separator: str = ",") -> str:
    if text is None:
        return ""
    is_plain = text and not any(mark in text for mark in (separator, '"', "\n", "\r"))
    return text if is_plain else '"' + text.replace('"', '""') + '"'
