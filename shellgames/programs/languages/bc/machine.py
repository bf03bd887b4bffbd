"""What a running bc holds: variables, arrays, functions and the output line."""

from collections import defaultdict
from decimal import Decimal
from typing import Any, NamedTuple

from shellgames.programs.call import Call
from shellgames.programs.languages.bc import library
from shellgames.programs.languages.bc.numbers import ZERO, RunError, parse, spell
from shellgames.programs.languages.closures import Code, Jump, Pace
from shellgames.programs.languages.tree import Node
from shellgames.programs.text.counts import is_number

LARGEST_INDEX = 16_777_215
ENTRY_BYTES = 96
_RANGES = {"scale": (0, 2**31 - 1), "ibase": (2, 36), "obase": (2, 2**31 - 1)}


class Function(NamedTuple):
    parameters: list[Node]
    others: list[Node]
    body: Code
    void: bool


class Machine:
    def __init__(self, call: Call) -> None:
        self.pace = Pace(call.process, self.flush)
        self.functions: dict[str, Function] = {}
        self.settings = {"scale": 20 if "l" in call.options else 0, "ibase": 10, "obase": 10}
        self.variables: dict[str, Decimal] = {}
        self.arrays: defaultdict[str, dict[int, Decimal]] = defaultdict(dict)
        self.returned = ZERO
        self._call = call
        self._held_bytes = 0
        self._output: list[tuple[bool, str]] = []  # with whether it is for stderr
        self._column = 0
        length = call.environ.get("BC_LINE_LENGTH", "70")
        self._line_length = int(length) if is_number(length) and length not in ("1", "2") else 70

    def get(self, name: str) -> Decimal:
        if name in self.settings:
            return Decimal(self.settings[name])
        return self.variables.get(name, ZERO)

    def set(self, name: str, value: Decimal, place: str) -> None:
        if name not in _RANGES:
            self.store(self.variables, name, value)
            return
        low, high = _RANGES[name]
        self.settings[name] = min(max(int(value), low), high)
        if value < low:
            self.warn(
                place,
                "negative scale, set to 0"
                if name == "scale"
                else f"{name} too small, set to {low}",
            )
        elif value >= high + 1:
            self.warn(place, f"{name} too large, set to {high}")

    def store(self, table: dict[Any, Decimal], key: object, value: Decimal) -> None:
        self._charge(_cost(value) - (_cost(table[key]) if key in table else 0))
        table[key] = value

    def _charge(self, size: int) -> None:
        self._held_bytes += size
        self._call.require_memory(self._held_bytes)

    def index(self, name: str, value: Decimal) -> int:
        if not 0 <= value <= LARGEST_INDEX:
            raise RunError(f"Array {name} subscript out of bounds.")
        return int(value)

    async def invoke(self, name: str, *arguments: Any) -> Decimal:
        """Call a function. Its variables hide their namesakes from all that it calls."""
        function = self.functions.get(name)
        if function is None and not ("l" in self._call.options and name in library.ARITIES):
            raise RunError(f"Function {name} not defined.")
        kinds = (
            [each.kind for each in function.parameters]
            if function
            else ["variable"] * library.ARITIES[name]
        )
        if len(kinds) != len(arguments):
            raise RunError("Parameter number mismatch")
        if kinds != ["array" if isinstance(each, dict) else "variable" for each in arguments]:
            raise RunError("Parameter type mismatch")
        if function is None:
            return await library.calculate(name, list(arguments), self.settings["scale"], self.pace)
        hidden, given = [], iter(arguments)
        try:
            for local in function.parameters + function.others:
                table: dict[str, Any] = self.arrays if local.kind == "array" else self.variables
                hidden.append((table, local.text, table.get(local.text)))
                value: Any = next(given, {} if local.kind == "array" else ZERO)
                copied = isinstance(value, dict) and not local.children  # unless it is `*a[]`
                table[local.text] = value.copy() if copied else value
                self._charge(_cost(value))
            return self.returned if await self.pace.enter(function.body) is Jump.RETURN else ZERO
        finally:
            for table, key, before in reversed(hidden):
                self._held_bytes -= _cost(table.pop(key))
                table.update({} if before is None else {key: before})

    async def read(self) -> Decimal:
        await self.flush()
        text = (await self._call.stdin.readline()).decode("latin-1").strip()
        digits = text.removeprefix("-")
        if not digits.replace(".", "", 1).isalnum() or not digits.isascii():
            return ZERO
        value = parse(digits.upper(), self.settings["ibase"])
        return value.copy_negate() if text != digits else value

    def show(self, value: Decimal, end: str = "") -> None:
        for piece in spell(value, self.settings["obase"]):
            self.pace.pulse()
            self.write(piece)
        self.write(end)
        self.store(self.variables, "last", value)

    def write(self, text: str) -> None:
        room = self._line_length - 2
        for line in text.replace("\n", "\n\0").split("\0"):
            while room > 0 and self._column + len(line.removesuffix("\n")) > room:
                cut, self._column = room - self._column, 0
                self._output.append((False, line[:cut] + "\\\n"))
                line = line[cut:]
            self._output.append((False, line))
            self._column = 0 if line.endswith("\n") else self._column + len(line)

    def warn(self, place: str, message: str, kind: str = "warning") -> None:
        self._output.append((True, f"Runtime {kind} {place}: {message}\n"))

    async def flush(self) -> None:
        output, self._output, text = self._output, [], ""
        for is_error, piece in [*output, (True, "")]:
            if is_error:
                await self._call.write(text.encode("latin-1"))
                self._call.write_error(piece)
            text = "" if is_error else text + piece


def _cost(value: Decimal | dict[int, Decimal]) -> int:
    if isinstance(value, dict):
        return sum(map(_cost, value.values()))
    return ENTRY_BYTES + value.__sizeof__()
