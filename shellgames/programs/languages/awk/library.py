"""awk's built-in functions, on values that are already evaluated."""

import calendar
import functools
import math
import re
import secrets
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from shellgames.kernel.streams import LINE_BYTES
from shellgames.posix.errors import Killed
from shellgames.posix.patterns import Pattern
from shellgames.posix.text import decode, encode
from shellgames.programs.languages.awk import gnu
from shellgames.programs.languages.awk.formatting import formatted
from shellgames.programs.languages.awk.state import LONG_STRING, State
from shellgames.programs.languages.awk.values import (
    LARGEST_INTEGER,
    Array,
    Input,
    Value,
    as_c_does,
    integer,
)
from shellgames.programs.languages.sed.replacing import quick_replacer
from shellgames.programs.languages.sed.script import Substitution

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


def _replacer(pattern: Pattern, text: str, every: bool) -> Callable[[str], tuple[str, int] | None]:
    parts: list[Any] = _REPLACEMENT.split(text)
    parts[1::2] = [0 if each == "&" else each[1] for each in parts[1::2]]
    return quick_replacer(Substitution(pattern, parts, flags="g" * every))


class Library:
    def __init__(self, state: State) -> None:
        self._state = state
        self._seed = float(int(time.time()))
        self._random: Random | None = None
        self.replacer = functools.lru_cache(8)(_replacer)
        self.functions: dict[str, Callable[..., Any]] = {
            **gnu.functions(state),
            "atan2": math.atan2,
            "cos": as_c_does(math.cos),
            "exp": as_c_does(math.exp),
            "index": self._index,
            "int": lambda value: math.modf(value)[1],
            "length": lambda text: float(state.length(text) if state.is_gnu else len(text)),
            "log": as_c_does(math.log),
            "match": self._match,
            "mktime": self._mktime,
            "rand": self._rand,
            "sin": as_c_does(math.sin),
            "split": self._split,
            "sqrt": as_c_does(math.sqrt),
            "srand": self._srand,
            "strftime": self._strftime,
            "substr": self._gnu_substr if state.is_gnu else self._substr,
            "systime": lambda: float(int(time.time())),
            "tolower": functools.partial(self._recase, bytes.lower),
            "toupper": functools.partial(self._recase, bytes.upper),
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
        self, regex: str | Pattern, replacement: str, text: str, *, every: bool
    ) -> tuple[str, int]:
        """Return the new text, and the number of replacements."""
        state = self._state
        pattern = state.regex(regex)
        if len(replacement) < LONG_STRING and (
            done_at_once := self.replacer(pattern, replacement, every)(text)
        ):
            return done_at_once
        parts = _REPLACEMENT.split(replacement)
        pieces: list[str] = []
        done = size = 0
        for found in pattern.matches(text):
            new = parts.copy()
            new[1::2] = [found[0] if each == "&" else each[1] for each in parts[1::2]]
            pieces += [text[done : found.start()], state.join("", new)]
            done, size = found.end(), size + len(pieces[-1])
            if size > LINE_BYTES:
                raise Killed
            if not every:
                break
            state.pace.pulse()
        return state.join("", [*pieces, text[done:]]), len(pieces) // 2

    def _recase(self, change: Callable[[bytes], bytes], text: str) -> str:
        if self._state.is_gnu and not text.isascii():
            characters = getattr(decode(text.encode("latin-1")), change.__name__)()
            return self._state.made(encode(characters).decode("latin-1"))
        return self._state.made(change(text.encode("latin-1")).decode("latin-1"))

    def _index(self, whole: str, part: str) -> float:
        if len(whole) > LONG_STRING:
            self._state.pace.pulse()
        at = whole.find(part)
        return float((self._state.length(whole[:at]) if at > 0 and self._state.is_gnu else at) + 1)

    def _substr(self, text: str, start: float, length: float | None = None) -> str:
        first, count = integer(start) - 1, len(text) if length is None else integer(length)
        if first < 0:  # mawk lengthens the result where others shorten it
            first, count = 0, count - first - 1
        part = text[first : first + count] if count > 0 else ""
        return part if len(part) <= LONG_STRING else self._state.made(part)

    def _gnu_substr(self, text: str, start: float, length: float | None = None) -> str:
        characters, first = decode(text.encode("latin-1")), max(integer(start), 1) - 1
        count = len(text) if length is None else max(integer(length), 0)
        return self._state.made(encode(characters[first : first + count]).decode("latin-1"))

    def _match(self, text: str, regex: str | Pattern, groups: Array | None = None) -> float:
        state = self._state
        found = state.regex(regex).search(text)
        start = state.variables["RSTART"].value = float(found.start() + 1 if found else 0)
        state.variables["RLENGTH"].value = float(len(found[0]) if found else -1)
        if groups is not None:
            state.clear(groups)
            for at in range(found.re.groups + 1) if found else ():
                if found and found[at] is not None:
                    state.grow(3)
                    place = f"{at}{state.setting('SUBSEP')}"
                    groups[str(at)] = state.made(Input(found[at]))
                    groups[f"{place}start"] = float(found.start(at) + 1)
                    groups[f"{place}length"] = float(len(found[at]))
        return start

    def _split(self, text: str, array: Array, separator: str | Pattern | None = None) -> float:
        state = self._state
        state.pace.pulse()
        parts = state.split(text, state.setting("FS") if separator is None else separator)
        return state.fill(array, parts)

    def _rand(self) -> float:
        self._random = self._random or Random(secrets.randbelow(LARGEST_INTEGER))
        return self._random.next()

    def _srand(self, seed: float | None = None) -> float:
        previous = self._seed
        self._seed = float(int(time.time())) if seed is None else seed
        self._state.pace.pulse()
        self._random = Random(abs(integer(self._seed)))
        return previous

    def _mktime(self, text: str) -> float:
        try:
            year, month, *rest = map(int, text[:99].split()[:6])
            years, month = divmod(month - 1, 12)
            return float(calendar.timegm((year + years, month + 1, *rest)))
        except (ValueError, OverflowError):
            return -1.0

    def _strftime(self, template: str = "%c", moment: float | None = None, _: float = 0) -> str:
        seconds = time.time() if moment is None else integer(moment)
        text = template[:TIME_FORMAT_CHARACTERS].partition("\0")[0]
        return time.strftime(re.sub(r"%[-_0^#]*[0-9]+", "%", text), time.gmtime(seconds))
