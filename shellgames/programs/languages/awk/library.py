"""awk's built-in functions, on values that are already evaluated."""

import calendar
import math
import re
import secrets
import time
from collections import deque
from collections.abc import Callable

from shellgames.kernel.streams import LINE_BYTES
from shellgames.posix.errors import Killed
from shellgames.posix.patterns import Pattern
from shellgames.programs.languages.awk import gnu
from shellgames.programs.languages.awk.formatting import formatted
from shellgames.programs.languages.awk.state import State
from shellgames.programs.languages.awk.values import (
    LARGEST_INTEGER,
    Array,
    Input,
    Value,
    as_c_does,
    integer,
    number,
)

TIME_FORMAT_CHARACTERS = 128
_REPLACEMENT = re.compile(r"(\\[\\&]|&)")


class Random:
    """The GNU C library's `random`, so that a seed gives the numbers that it really gives."""

    def __init__(self, seed: int) -> None:
        words = [seed or 1]
        while len(words) < 31:
            words.append(16807 * words[-1] % LARGEST_INTEGER)
        self._words = deque(words + words[:3], maxlen=31)
        for _ in range(310):
            self.next()

    def next(self) -> float:
        self._words.append((self._words[0] + self._words[-3]) & 0xFFFFFFFF)
        return (self._words[-1] >> 1) / LARGEST_INTEGER


class Library:
    def __init__(self, state: State) -> None:
        self._state = state
        self._seed = float(int(time.time()))
        self._random: Random | None = None
        text = state.text
        self.functions: dict[str, Callable[..., Value]] = {
            **gnu.functions(state),
            "atan2": as_c_does(math.atan2),
            "cos": as_c_does(math.cos),
            "exp": as_c_does(math.exp),
            "index": lambda whole, part: float(text(whole).find(text(part)) + 1),
            "int": lambda value: math.modf(number(value))[1],
            "length": lambda value: float(len(text(value))),
            "log": as_c_does(math.log),
            "match": self._match,
            "mktime": self._mktime,
            "rand": self._rand,
            "sin": as_c_does(math.sin),
            "split": self._split,
            "sprintf": self.sprintf,
            "sqrt": as_c_does(math.sqrt),
            "srand": self._srand,
            "strftime": self._strftime,
            "substr": self._substr,
            "systime": lambda: float(int(time.time())),
            "tolower": lambda value: self._recase(value, bytes.lower),
            "toupper": lambda value: self._recase(value, bytes.upper),
        }

    def sprintf(self, template: Value, *values: Value, name: str = "sprintf") -> str:
        state, result = self._state, ""
        state.pace.pulse()
        for piece in formatted(name, state.text(template), values, state.text, gnu=state.is_gnu):
            result += piece
            if len(result) > LINE_BYTES:
                raise Killed
        return state.made(result)

    def substitute(
        self, regex: Value | Pattern, replacement: Value, target: Value, *, every: bool
    ) -> tuple[int, str]:
        """Return the number of replacements, and the new text."""
        state = self._state
        text, parts = state.text(target), _REPLACEMENT.split(state.text(replacement))
        pieces: list[str] = []
        done = size = 0
        for found in state.regex(regex).matches(text):
            new = parts.copy()
            new[1::2] = [found[0] if each == "&" else each[1] for each in parts[1::2]]
            pieces += [text[done : found.start()], state.join("", new)]
            done, size = found.end(), size + len(pieces[-1])
            if size > LINE_BYTES:
                raise Killed
            if not every:
                break
            state.pace.pulse()
        return len(pieces) // 2, state.join("", [*pieces, text[done:]])

    def _recase(self, value: Value, change: Callable[[bytes], bytes]) -> str:
        return self._state.made(change(self._state.text(value).encode("latin-1")).decode("latin-1"))

    def _substr(self, value: Value, start: Value, length: Value | None = None) -> str:
        text, first = self._state.text(value), integer(start) - 1
        count = len(text) if length is None else integer(length)
        if first < 0:  # mawk lengthens the result where others shorten it
            first, count = 0, count if self._state.is_gnu else count - first - 1
        return self._state.made(text[first : first + max(count, 0)])

    def _match(self, value: Value, regex: Value | Pattern) -> float:
        state = self._state
        found = state.regex(regex).search(state.text(value))
        start = state.variables["RSTART"].value = float(found.start() + 1 if found else 0)
        state.variables["RLENGTH"].value = float(len(found[0]) if found else -1)
        return start

    def _split(self, value: Value, array: Array, separator: Value | Pattern | None = None) -> float:
        state = self._state
        state.pace.pulse()
        parts = state.split(
            state.text(value), state.setting("FS") if separator is None else separator
        )
        state.clear(array)
        state.grow(len(parts))
        array.update((str(index), state.made(Input(part))) for index, part in enumerate(parts, 1))
        return float(len(parts))

    def _rand(self) -> float:
        self._random = self._random or Random(secrets.randbelow(LARGEST_INTEGER))
        return self._random.next()

    def _srand(self, seed: Value | None = None) -> float:
        previous = self._seed
        self._seed = float(int(time.time())) if seed is None else number(seed)
        self._state.pace.pulse()
        self._random = Random(abs(integer(self._seed)))
        return previous

    def _mktime(self, value: Value) -> float:
        try:
            year, month, *rest = map(int, self._state.text(value)[:99].split()[:6])
            years, month = divmod(month - 1, 12)
            return float(calendar.timegm((year + years, month + 1, *rest)))
        except (ValueError, OverflowError):
            return -1.0

    def _strftime(self, template: Value = "%c", moment: Value | None = None, _: Value = "") -> str:
        seconds = time.time() if moment is None else integer(moment)
        text = self._state.text(template)[:TIME_FORMAT_CHARACTERS].partition("\0")[0]
        return time.strftime(re.sub(r"%[-_0^#]*[0-9]+", "%", text), time.gmtime(seconds))
