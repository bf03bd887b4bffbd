"""What gawk has beyond mawk: more functions, orders of arrays, and its own words for errors."""

import functools
import heapq
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from shellgames.kernel.streams import LINE_BYTES
from shellgames.posix.errors import Killed
from shellgames.posix.patterns import Pattern
from shellgames.programs.languages.awk.state import State
from shellgames.programs.languages.awk.values import (
    Array,
    Input,
    Value,
    comparable,
    integer,
    number,
)

SORTED_AT_ONCE = 1 << 12
_MASK = (1 << 53) - 1
_REPLACEMENT = re.compile(r"(\\.|&)", re.DOTALL)
_ORDER = re.compile(r"@(ind|val)_(str|num|type)_(asc|desc)")
_REWORDINGS = {
    r'cannot open "(.*)" for output \((.*)\)': r"cmd. line:1: fatal: cannot redirect to `\1': \2",
    r'cannot open "?(.*?)"? \((.*)\)': r"fatal: cannot open file `\1' for reading: \2",
    r".*function (\w+) never defined": r"cmd. line:1: fatal: function `\1' not defined",
    r"line (\d+): illegal reference to (?:local )?variable (\w+)": (
        r"cmd. line:\1: fatal: attempt to use scalar `\2' as an array"
    ),
    r"line (\d+): illegal reference to (?:local )?array (\w+)": (
        r"cmd. line:\1: fatal: attempt to use array `\2' in a scalar context"
    ),
    r"line (\d+): runaway string .*": r"cmd. line:\1: unterminated string",
    r"negative field index \$(.*)": r"attempt to access field \1",
}


def reworded(message: str) -> str:
    for pattern, wording in _REWORDINGS.items():
        if match := re.fullmatch(pattern, message):
            return match.expand(wording)
    return message


def _bits(value: float) -> int:
    return int(value) & _MASK if math.isfinite(value) else 0


def _bitwise(combine: Callable[[int, int], int]) -> Callable[..., Value]:
    return lambda *values: float(functools.reduce(combine, map(_bits, values)) & _MASK)


def _strtonum(text: str) -> float:
    octal = re.fullmatch("0[0-7]{1,99}", text)
    return float(int(octal[0], 8)) if octal else number(text)


def _gensub(state: State, regex: str | Pattern, new: str, how: str, text: str) -> str:
    parts = _REPLACEMENT.split(new)
    only = None if how[:1] in ("g", "G") else max(integer(how), 1)
    pieces: list[str] = []
    done = size = 0
    for count, found in enumerate(state.regex(regex).matches(text), 1):
        state.pace.pulse()
        if only in (None, count):
            groups = {f"\\{at}": found[at] if at <= found.re.groups else "" for at in range(10)}
            groups["&"] = found[0]
            filled = parts.copy()
            filled[1::2] = [groups.get(each, each[1:]) or "" for each in parts[1::2]]
            pieces += [text[done : found.start()], state.join("", filled)]
            done, size = found.end(), size + len(pieces[-1]) + 8
            if size > LINE_BYTES:
                raise Killed
    return state.join("", [*pieces, text[done:]])


def _patsplit(state: State, text: str, array: Array, regex: str | Pattern) -> float:
    return state.fill(array, state.matched_parts(regex, text))


async def ordered_keys(state: State, array: Array, order: str) -> list[str] | None:
    """List an array's keys in one of the orders that `PROCINFO["sorted_in"]` can name."""
    if not (named := _ORDER.fullmatch(order)):
        return None

    def rank(key: str) -> tuple[Any, ...]:
        value = key if named[1] == "ind" else array[key]
        if named[2] == "type":
            numeric = comparable(value)
            return (1, 0.0, value, key) if numeric is None else (0, numeric, "", key)
        return (number(value) if named[2] == "num" else 0.0), state.text(value), key

    ranks: list[tuple[Any, ...]] = []
    keys = [*array]
    state.grow(len(keys))
    for start in range(0, len(keys), SORTED_AT_ONCE):
        ranks.append(tuple(sorted(map(rank, keys[start : start + SORTED_AT_ONCE]))))
        await state.pace.pause()
    keys.clear()
    for each in heapq.merge(*ranks):
        keys.append(each[-1])
        if state.pace.due():
            await state.pace.pause()
    state.elements -= len(keys)
    return keys[::-1] if named[3] == "desc" else keys


async def _sort(
    state: State, by: str, source: Array, target: Array | None = None, order: str = ""
) -> float:
    usual = "@ind_str_asc" if by == "ind" else "@val_type_asc"
    keys = (
        await ordered_keys(state, source, order) or await ordered_keys(state, source, usual) or []
    )
    values: list[Value] = [*keys] if by == "ind" else [source[key] for key in keys]
    target = source if target is None else target
    state.clear(target)
    state.grow(len(values))
    for index, value in enumerate(values, 1):
        target[str(index)] = str(value) if by == "ind" and type(value) is Input else value
        if state.pace.due():
            await state.pace.pause()
    return float(len(values))


def functions(state: State) -> dict[str, Callable[..., Any]]:
    return {
        "and": _bitwise(operator.and_),
        "or": _bitwise(operator.or_),
        "xor": _bitwise(operator.xor),
        "compl": lambda value: float(_MASK - _bits(value)),
        "lshift": _bitwise(lambda bits, count: bits << min(count, 64)),
        "rshift": _bitwise(operator.rshift),
        "asort": functools.partial(_sort, state, "val"),
        "asorti": functools.partial(_sort, state, "ind"),
        "gensub": functools.partial(_gensub, state),
        "patsplit": functools.partial(_patsplit, state),
        "strtonum": _strtonum,
    }
