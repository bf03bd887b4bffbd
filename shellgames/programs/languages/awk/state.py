"""What a running awk script holds: its variables and the current record, and their size."""

import re
import sys
from collections import defaultdict

from shellgames.kernel.streams import LINE_BYTES
from shellgames.posix.errors import Killed
from shellgames.posix.patterns import Pattern
from shellgames.programs.call import Call
from shellgames.programs.languages.awk.formatting import number_formatter
from shellgames.programs.languages.awk.values import (
    LARGEST_INTEGER,
    UNSET,
    Array,
    Input,
    RunError,
    Value,
    Variable,
    integer,
    regex_for,
)
from shellgames.programs.languages.closures import Pace

ELEMENT_BYTES = 128  # charged for an array's element or a field, short strings included
LONG_STRING = 256  # characters, from which on a string is charged by itself
_WORD = re.compile(r"[ \t\n]+")
_ODD_SPACE = re.compile("[\v\f\r\x1c-\x1f\x85\xa0]")  # blank to Python, and not to mawk
_DEFAULTS: dict[str, Value] = {
    **dict.fromkeys(["FS", "OFS"], " "),
    **dict.fromkeys(["RS", "ORS"], "\n"),
    **dict.fromkeys(["CONVFMT", "OFMT"], "%.6g"),
    **dict.fromkeys(["NR", "FNR", "RSTART"], 0.0),
    "RLENGTH": -1.0,
    "SUBSEP": "\x1c",
    "FILENAME": "",
}


class State:
    def __init__(self, call: Call, pace: Pace) -> None:
        self.pace = pace
        self.is_gnu = call.program == "gawk"
        self.variables: defaultdict[str, Variable] = defaultdict(Variable)
        self.variables.update({name: Variable(value) for name, value in _DEFAULTS.items()})
        self.elements = 0
        self.returned: Value = UNSET
        self._limit = call.process.context.limits.memory_bytes
        self._hold_memory = call.process.hold_memory
        self._long_strings: dict[int, str] = {}
        self._long_bytes = 0
        self._separator = self.variables["FS"]
        self._record: Value | None = ""  # None after a field has changed
        self._fields: list[Value] | None = []
        self._splitter: Value = " "  # FS as it was when the record was read
        self._joiner = " "

    def text(self, value: Value, conversion: str = "CONVFMT") -> str:
        if isinstance(value, str):
            return value
        if value.is_integer() and (abs(value) <= LARGEST_INTEGER or self.is_gnu):
            return str(int(value))
        template = self.variables[conversion].value
        return number_formatter(template if isinstance(template, str) else "%.6g")(value)

    def setting(self, name: str) -> str:
        return self.text(self.variables[name].value)

    def regex(self, value: Value | Pattern) -> Pattern:
        self.pace.pulse()
        return value if isinstance(value, Pattern) else regex_for(self.text(value))

    def made(self, text: str) -> str:
        """Charge for a string that was just made, for as long as anything refers to it."""
        if len(text) > LONG_STRING and id(text) not in self._long_strings:
            self.pace.pulse()
            self._long_strings[id(text)] = text
            self._long_bytes += len(text)
            self.grow(0)
        return text

    def join(self, glue: str, pieces: list[str]) -> str:
        if sum(map(len, pieces)) + len(glue) * len(pieces) > LINE_BYTES:
            raise Killed
        return self.made(glue.join(pieces))

    def grow(self, elements: int) -> None:
        self.elements += elements
        room = self._limit - self.elements * ELEMENT_BYTES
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

    def split(self, text: str, separator: Value | Pattern) -> list[str]:
        most = self._limit // ELEMENT_BYTES
        if isinstance(separator, float):
            separator = self.text(separator)
        if separator == " ":
            if text.isprintable() or not _ODD_SPACE.search(text):
                parts = text.split(None, most)
            else:
                parts = _WORD.split(text.strip(" \t\n"), most)
        elif not text or separator == "" or (isinstance(separator, Pattern) and separator.is_empty):
            parts = list(text[: most + 1])
        elif isinstance(separator, str) and len(separator) == 1:
            parts = text.split(separator, most)
        else:
            parts, done = [], 0
            for found in self.regex(separator).matches(text):
                self.pace.pulse()
                if found.end() > found.start():
                    parts.append(text[done : found.start()])
                    done = found.end()
            parts.append(text[done:])
        if len(parts) > most:
            raise Killed
        return parts

    def set_record(self, text: Value) -> None:
        self._record, self._fields, self._splitter = text, None, self._separator.value

    def record(self) -> str:
        if self._record is None:
            self._record = self.join(self._joiner, [*map(self.text, self.fields())])
        return self.text(self._record)

    def fields(self) -> list[Value]:
        if self._fields is None:
            text, splitter = self.record(), self._splitter
            if len(text) > LONG_STRING:
                self.pace.pulse()
            self._fields = [*map(Input, self.split(text, splitter))]
        return self._fields

    def field(self, index: int) -> Value:
        if index > 0:
            fields = self._fields or self.fields()
            value = fields[index - 1] if index <= len(fields) else Input("")
        elif index == 0:
            value = Input(self.record())
        else:
            raise RunError(f"negative field index ${index}")
        return value if isinstance(value, float) or len(value) <= LONG_STRING else self.made(value)

    def set_field(self, index: int, value: Value) -> None:
        if index < 0:
            raise RunError(f"negative field index ${index}")
        if index == 0:
            self.set_record(value)
            return
        self.set_field_count(float(max(index, len(self.fields()))))
        self.fields()[index - 1] = value

    def set_field_count(self, value: Value) -> None:
        fields, count = self.fields(), integer(value)
        if count < 0:
            raise RunError("negative value assigned to NF")
        if count * ELEMENT_BYTES > self._limit:
            raise Killed
        fields[count:] = [Input("")] * (count - len(fields))
        self._record, self._joiner = None, self.setting("OFS")
