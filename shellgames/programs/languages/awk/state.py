"""What a running awk script holds: its variables and the current record, and their size."""

import itertools
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterable

from shellgames.kernel.streams import CHUNK_BYTES, LINE_BYTES
from shellgames.posix.errors import Killed
from shellgames.posix.patterns import Pattern
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.languages.awk.formatting import number_formatter
from shellgames.programs.languages.awk.values import (
    LARGEST_INTEGER,
    UNSET,
    Array,
    Input,
    RunError,
    Text,
    Value,
    Variable,
    integer,
    regex_for,
    truth,
)
from shellgames.programs.languages.closures import Pace

ELEMENT_BYTES = 128  # charged for an array's element or a field, short strings included
LONG_STRING = 256  # characters, from which on a string is charged by itself
CACHED_PATTERNS = 32
CHARGED_AHEAD = 256  # elements, so that most new ones need no accounting
_WORD = re.compile(r"[ \t\n]+")
_ODD_SPACES = "\v\f\r\x1c\x1d\x1e\x1f\x85\xa0"  # blank to Python, and not to mawk
_DEFAULTS: dict[str, Value] = {
    **dict.fromkeys(["FS", "OFS"], " "),
    **dict.fromkeys(["RS", "ORS"], "\n"),
    **dict.fromkeys(["CONVFMT", "OFMT"], "%.6g"),
    **dict.fromkeys(["NR", "FNR", "RSTART"], 0.0),
    "RLENGTH": -1.0,
    "SUBSEP": "\x1c",
    "FILENAME": "",
}


def _is_simple(line: str) -> bool:
    return len(line) <= LONG_STRING and line.isprintable()


class State:
    def __init__(self, call: Call, pace: Pace) -> None:
        self.pace = pace
        self.is_gnu = call.program == "gawk"
        # BusyBox's awk has gawk's functions and large integers, and its own words for errors.
        self.is_extended = self.is_gnu or posixpath.basename(call.process.executable) == "busybox"
        self.variables: defaultdict[str, Variable] = defaultdict(Variable)
        self.variables.update({name: Variable(value) for name, value in _DEFAULTS.items()})
        self.elements = 0
        self.returned: Value = UNSET
        self._limit = call.process.context.limits.memory_bytes
        self._hold_memory = call.process.hold_memory
        self._long_strings: dict[int, str] = {}
        self._long_bytes = 0
        self._separator = self.variables["FS"]
        self.may_fold = False  # whether gawk's IGNORECASE is ever set
        self._patterns: dict[str, Pattern] = {}
        self._charged_elements = 0
        self.line = ""  # the record, unless a field has changed
        self.parts: list[Value] | None = []  # its fields, once they are needed
        self._changed: list[Value] | None = None  # `parts`, if `line` is out of date
        self.needed = 0  # how many fields the script can ask for, or -1
        self.is_plain = False  # whether `line.split(cut)` gives the fields
        self.cut: str | None = None
        self._splitter: Value = " "  # FS as it was when the record was read
        self._joiner = " "

    def text(self, value: Value, conversion: str = "CONVFMT") -> str:
        if isinstance(value, str):
            return value
        if value.is_integer() and (abs(value) <= LARGEST_INTEGER or self.is_extended):
            return f"{int(value)}"
        template = self.variables[conversion].value
        return number_formatter(template if isinstance(template, str) else "%.6g")(value)

    def setting(self, name: str) -> str:
        return self.text(self.variables[name].value)

    def length(self, text: str) -> int:
        """gawk counts characters."""
        if self.is_gnu and not text.isascii():
            return len(decode(text.encode("latin-1")))
        return len(text)

    def regex(self, source: str | Pattern) -> Pattern:
        self.pace.pulse()
        if isinstance(source, Pattern):
            return source
        if self.may_fold and truth(self.variables["IGNORECASE"].value):
            return regex_for(source, gnu=True, fold=True)
        if source not in self._patterns:
            if len(self._patterns) >= CACHED_PATTERNS:
                self._patterns.clear()
            self._patterns[source] = regex_for(source, gnu=self.is_extended)
        return self._patterns[source]

    def made(self, text: str) -> str:
        """Charge for a string that was just made, for as long as anything refers to it."""
        if len(text) > LONG_STRING and id(text) not in self._long_strings:
            self.pace.pulse()
            if len(text) > LINE_BYTES:
                raise Killed
            self._long_strings[id(text)] = text
            self._long_bytes += len(text)
            self.grow(0)
        return text

    def join(self, glue: str, pieces: list[str]) -> str:
        if sum(map(len, pieces)) + len(glue) * len(pieces) > LINE_BYTES:
            raise Killed
        return self.made(glue.join(pieces))

    def add_key(self, key: str) -> None:
        self.elements += 1
        if self.elements > self._charged_elements or len(key) > LONG_STRING:
            self.made(key)
            self.grow(0)

    def grow(self, elements: int) -> None:
        self.elements += elements
        self._charged_elements = self.elements + CHARGED_AHEAD
        room = self._limit - self._charged_elements * ELEMENT_BYTES
        if self._long_bytes > room:
            # The table, the loop's variable and the argument are the three references to garbage.
            live = [each for each in self._long_strings.values() if sys.getrefcount(each) > 3]
            self._long_strings = {id(each): each for each in live}
            self._long_bytes = sum(map(len, live))
            if self._long_bytes > room - self._limit // 16:  # with less to spare, it would thrash
                raise Killed
        self._hold_memory(self._limit - room + self._long_bytes)

    def clear(self, array: Array) -> None:
        self.elements -= len(array)
        array.clear()
        array.keyed_by_text = False

    def fill(self, array: Array, parts: list[str]) -> float:
        """Make an array hold pieces of input under the keys from 1."""
        self.clear(array)
        self.elements += len(parts)
        if self.elements > self._charged_elements:
            self.grow(0)
        values: Iterable[str] = map(Input, parts)
        if max(map(len, parts), default=0) > LONG_STRING:
            values = map(self.made, values)
        array.update(zip(map(str, itertools.count(1)), values, strict=False))
        return float(len(parts))

    def split(self, text: str, separator: Value | Pattern) -> list[str]:
        most = self._limit // ELEMENT_BYTES
        if isinstance(separator, float):
            separator = self.text(separator)
        if separator == " ":
            if text.isprintable() or not any(map(text.__contains__, _ODD_SPACES)):
                parts = text.split(None, most)
            else:
                parts = _WORD.split(text.strip(" \t\n"), most)
        elif not text or separator == "" or (isinstance(separator, Pattern) and separator.is_empty):
            parts = list(text[: most + 1])
        elif isinstance(separator, str) and len(separator) == 1:
            parts = text.split(separator, most)
        else:
            parts = self._split_at(self.regex(separator), text)
        if len(parts) > most:
            raise Killed
        return parts

    def _split_at(self, pattern: Pattern, text: str) -> list[str]:
        finder = pattern.finder(text)
        if finder and pattern.for_extents and not pattern.for_extents.nullable:
            return finder.split(text)[:: finder.groups + 1]
        parts, done = [], 0
        for found in pattern.matches(text):
            self.pace.pulse()
            if found.end() > found.start():
                parts.append(text[done : found.start()])
                done = found.end()
        return [*parts, text[done:]]

    def need_field(self, index: int | None) -> None:
        """Note, while compiling, that the script reads a field, or with None any field."""
        self.needed = -1 if index is None or self.needed < 0 else max(self.needed, index)

    def expect_records(self, block: str, records: list[str]) -> None:
        """Prepare for a loop that sets only `line` and `parts`, with each of `records` in turn."""
        separator = self._splitter = self._separator.value
        self.cut = None if separator == " " else self.text(separator)
        if self.cut is None:
            self.is_plain = not any(map(block.__contains__, _ODD_SPACES))
        else:
            self.is_plain = len(self.cut) == 1 and all(records)
        self.is_plain &= len(block) <= 2 * CHUNK_BYTES and not self._described_fields("")[0]

    def set_record(self, text: str) -> None:
        self.line, self.parts, self.is_plain = text, None, False
        self._splitter = self._separator.value

    def record(self) -> str:
        if self._changed and self._changed is self.parts:
            try:
                self.line = self.join(self._joiner, self._changed)  # type: ignore[arg-type]
            except TypeError:  # some are numbers
                self.line = self.join(self._joiner, [*map(self.text, self._changed)])
            self._changed = None
        return self.line

    def fields(self) -> list[Value]:
        if self.parts is None:
            line = self.line
            if self.is_plain:
                self.parts = [*line.split(self.cut, self.needed)]
            elif self._splitter == " " and not self.is_extended and _is_simple(line):
                self.parts = [*line.split()]
            else:
                self.pace.pulse()
                described, parts = self._described_fields(self.line)
                self.parts = [*(parts if described else self.split(self.line, self._splitter))]
        return self.parts

    def _described_fields(self, line: str) -> tuple[bool, list[str]]:
        """Split as gawk does where its variables say what fields are, and tell whether they do."""
        if not self.is_extended:
            return False, []
        if widths := self.setting("FIELDWIDTHS")[:4096].split():
            sizes = (len(line) if each == "*" else max(integer(each), 0) for each in widths)
            edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
            return True, [line[start:end] for start, end in edges if start < len(line)]
        if pattern := self.setting("FPAT"):
            return True, self.matched_parts(pattern, line)
        if self.setting("RS") == "" and len(separator := self.text(self._splitter).strip()) == 1:
            return True, self.split(line.replace("\n", separator), separator)
        return False, []

    def matched_parts(self, regex: str | Pattern, text: str) -> list[str]:
        parts = []
        for found in self.regex(regex).matches(text):
            self.pace.pulse()
            parts.append(found[0])
        return parts

    def field(self, index: int) -> Value:
        if index > 0:
            fields = self.parts or self.fields()
            value = fields[index - 1] if index <= len(fields) else ""
        elif index == 0:
            value = self.record()[:]
        else:
            raise RunError(f"negative field index ${index}")
        if isinstance(value, float):
            return value
        value = Input(value) if type(value) is str else value[:] if type(value) is Text else value
        return value if len(value) <= LONG_STRING else self.made(value)

    def set_field(self, index: int, value: Value) -> None:
        if index < 0:
            raise RunError(f"negative field index ${index}")
        if index == 0:
            self.set_record(self.text(value))
            return
        fields = self.parts or self.fields()
        self._resize(fields, index if index > len(fields) else len(fields))
        if type(value) is str:
            value = Text(value) if len(value) <= LONG_STRING else self.made(Text(value))
        fields[index - 1] = value

    def set_field_count(self, value: Value) -> None:
        if (count := integer(value)) < 0:
            raise RunError("negative value assigned to NF")
        self._resize(self.fields(), count)

    def _resize(self, fields: list[Value], count: int) -> None:
        if count != len(fields):
            if count * ELEMENT_BYTES > self._limit:
                raise Killed
            fields[count:] = [""] * (count - len(fields))
        glue = self.variables["OFS"].value
        self.line, self._changed = "", fields
        self._joiner = glue if type(glue) is str else self.text(glue)
