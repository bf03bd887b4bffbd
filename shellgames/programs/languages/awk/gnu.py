"""What gawk has beyond mawk: more functions, and its own words for errors."""

import functools
import math
import operator
import re
from collections.abc import Callable

from shellgames.kernel.streams import LINE_BYTES
from shellgames.posix.errors import Killed
from shellgames.posix.patterns import Pattern
from shellgames.programs.languages.awk.state import State
from shellgames.programs.languages.awk.values import Value, integer, number

_MASK = (1 << 53) - 1
_REPLACEMENT = re.compile(r"(\\.|&)", re.DOTALL)
_REWORDINGS = {
    r'cannot open "?(.*?)"? \((.*)\)': r"fatal: cannot open file `\1' for reading: \2",
    r".*function (\w+) never defined": r"cmd. line:1: fatal: function `\1' not defined",
}


def reworded(message: str) -> str:
    for pattern, wording in _REWORDINGS.items():
        if match := re.fullmatch(pattern, message):
            return match.expand(wording)
    return message


def _bits(value: Value) -> int:
    return int(number(value)) & _MASK if math.isfinite(number(value)) else 0


def _bitwise(combine: Callable[[int, int], int]) -> Callable[..., Value]:
    return lambda *values: float(functools.reduce(combine, map(_bits, values)) & _MASK)


def _strtonum(state: State, value: Value) -> float:
    octal = re.fullmatch("0[0-7]{1,99}", state.text(value))
    return float(int(octal[0], 8)) if octal else number(value)


def _gensub(state: State, regex: Value | Pattern, new: Value, how: Value, target: Value) -> str:
    text, parts = state.text(target), _REPLACEMENT.split(state.text(new))
    only = None if state.text(how)[:1] in ("g", "G") else max(integer(how), 1)
    pieces: list[str] = []
    done = size = 0
    for count, found in enumerate(state.regex(regex).matches(text), 1):
        state.pace.pulse()
        if only in (None, count):
            groups = {f"\\{at}": found[at] if at < len(found) else "" for at in range(10)}
            groups["&"] = found[0]
            filled = parts.copy()
            filled[1::2] = [groups.get(each, each[1:]) or "" for each in parts[1::2]]
            pieces += [text[done : found.start()], state.join("", filled)]
            done, size = found.end(), size + len(pieces[-1]) + 8
            if size > LINE_BYTES:
                raise Killed
    return state.join("", [*pieces, text[done:]])


def functions(state: State) -> dict[str, Callable[..., Value]]:
    return {
        "and": _bitwise(operator.and_),
        "or": _bitwise(operator.or_),
        "xor": _bitwise(operator.xor),
        "compl": lambda value: float(_MASK - _bits(value)),
        "lshift": _bitwise(lambda bits, count: bits << min(count, 64)),
        "rshift": _bitwise(operator.rshift),
        "gensub": functools.partial(_gensub, state),
        "strtonum": functools.partial(_strtonum, state),
    }
