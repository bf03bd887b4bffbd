"""awk's values: numbers, strings, input that may be either, and arrays."""

import math
import re
from collections.abc import Callable
from typing import TypeAlias

from shellgames.posix.patterns import Pattern, PatternError, Syntax, compile_pattern

LARGEST_INTEGER = 2**31 - 1  # mawk prints greater ones as it prints fractions
NAN = -math.nan  # the sign that x86 gives the result of an invalid operation
_NUMBER = re.compile(
    r"[ \t\n]*+(?:([-+]?0x[0-9a-f]{1,99})"
    r"|([-+]?(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?|inf|nan)))[ \t\n]*+",
    re.IGNORECASE,
)
_LACKS_OPERAND = re.compile(r"(?<!\\)(?:\(\)|\(\||\|\||\|\)|\|$)|^\|")
_REGEX_ERRORS = {
    "Unmatched (": "missing ')'",
    "Unmatched )": "missing '('",
    "Invalid preceding": "missing operand",
    "Regular expression too big": "resource exhaustion -- regular expression too large",
}

Value: TypeAlias = float | str


class RunError(Exception):
    """mawk's "run time error"."""


class Input(str):
    """Text from outside the script, which compares as a number if it looks like one."""

    __slots__ = ()


class Text(str):
    """Marks a string that the script assigned to a field, among fields that are unmarked input."""

    __slots__ = ()


UNSET = Input("")  # told from empty input by its identity


class Array(dict[str, Value]):
    """Its keys are kept in the order of their last use, on which mawk's own order depends."""

    __slots__ = ("keyed_by_text",)

    def __init__(self) -> None:
        self.keyed_by_text = False


class Variable:
    """A name has both a value and an array, so calls need not know which of them is meant."""

    __slots__ = ("array", "value")

    def __init__(self, value: Value = UNSET) -> None:
        self.value = value
        self.array = Array()


def number(value: Value) -> float:
    if isinstance(value, float):
        return value
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    found = _NUMBER.match(value)
    return _convert(found) if found else 0.0


def _convert(found: re.Match[str]) -> float:
    return float(int(found[1], 16)) if found[1] else float(found[2])


def comparable(value: Value) -> float | None:
    """Return the number as which a value compares, if it does."""
    if isinstance(value, float):
        return value
    if type(value) is not Input:
        return None
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    if value is UNSET:
        return 0.0
    found = _NUMBER.fullmatch(value)
    return _convert(found) if found and not found[0].rstrip().endswith(("nf", "an")) else None


def truth(value: Value) -> bool:
    numeric = comparable(value)
    return bool(value if numeric is None else numeric)


def integer(value: Value) -> int:
    """Truncate, and stop at the ends of a 32-bit range."""
    amount = value if type(value) is float else number(value)
    if -LARGEST_INTEGER < amount < LARGEST_INTEGER:
        return int(amount)
    return LARGEST_INTEGER if amount > 0 else -LARGEST_INTEGER


def divide(left: float, right: float) -> float:
    if right:
        return left / right
    return math.copysign(math.inf, left) if left else NAN


def remainder(left: float, right: float) -> float:
    try:
        return math.fmod(left, right)
    except ValueError:
        return NAN


def as_c_does(function: Callable[..., float]) -> Callable[..., float]:
    """Give infinity and not-a-number where Python's `math` raises."""

    def calculate(*operands: float) -> float:
        try:
            return float(function(*operands))
        except OverflowError:
            return math.inf
        except ValueError:
            if operands[0]:
                return NAN
            return -math.inf if function is math.log else math.inf

    return calculate


def bucket_order(array: Array) -> Callable[[str], int]:
    """Return a key's place in mawk's hash table, which hashes by FNV-1a."""
    buckets = 64
    while len(array) > 12 * buckets:
        buckets *= 2

    def bucket(key: str) -> int:
        state = 2166136261 % buckets
        for byte in key[:4096].encode("latin-1"):
            state = (state ^ byte) * 16777619 % buckets
        return state

    return bucket


def regex_for(
    source: str, error: Callable[[str], Exception] = RunError, *, gnu: bool, fold: bool = False
) -> Pattern:
    try:
        pattern = compile_pattern(source, Syntax.GAWK if gnu else Syntax.AWK, ignore_case=fold)
    except PatternError as refusal:
        known = (ours for theirs, ours in _REGEX_ERRORS.items() if str(refusal).startswith(theirs))
        reason = next(known, "bad class -- [], [^] or [")
        if source.startswith(("^*", "^+")):
            reason = "syntax error ^* or ^+"
    else:
        if gnu or ("|" not in source and "()" not in source):
            return pattern
        if not _LACKS_OPERAND.search(re.sub(r"\\.|\[\^?\]?[^]]*\]", "x", source)):
            return pattern
        reason = "missing operand"
    raise error(f"regular expression compile failed ({reason})\n{source}")
