"""expr."""

import re
from collections import deque

from shellgames.posix.errors import Failure, Killed, Unsupported, UsageError
from shellgames.posix.patterns import PatternError, compile_pattern
from shellgames.posix.quoting import curly
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.languages.closures import COMPARISONS, Pace
from shellgames.programs.registry import program

MOST_DIGITS = 2000  # so that a product is still within what Python prints
_COMPARISONS = COMPARISONS | {"=": COMPARISONS["=="]}
_LEVELS = [("|",), ("&",), tuple(_COMPARISONS), ("+", "-"), ("*", "/", "%"), (":",)]


@program("expr", failure_status=2, files_only=True)
async def expr(call: Call) -> int:
    if call.arguments in (["--help"], ["--version"]):
        raise Unsupported(f"unrecognized option '{call.arguments[0]}'")
    words = call.arguments[call.arguments[:1] == ["--"] :]
    if not words:
        raise UsageError("missing operand")
    value = _Evaluation(
        [*map(call.as_characters, words)], Pace(call.process, call.checkpoint)
    ).result()
    await call.print(value)
    return int(_is_null(value))


def _is_null(value: str) -> bool:
    return re.fullmatch("(-?0+)?", value) is not None


def _integer(value: str) -> int | None:
    if not re.fullmatch("-?[0-9]+", value):
        return None
    if len(value) > MOST_DIGITS:
        raise Killed
    return int(value)


class _Evaluation:
    def __init__(self, words: list[str], pace: Pace) -> None:
        self._words = deque(words)
        self._pace = pace
        self._last = ""

    def result(self) -> str:
        value = self._binary(0, live=True)
        if self._words:
            raise Failure(f"syntax error: unexpected argument {curly(self._words[0])}")
        return value

    def _take(self) -> str:
        if not self._words:
            raise Failure(f"syntax error: missing argument after {curly(self._last)}")
        self._pace.pulse()
        self._last = self._words.popleft()
        return self._last

    def _binary(self, level: int, *, live: bool) -> str:
        """A side that is not `live` is parsed, and its errors of arithmetic do not count."""
        if level == len(_LEVELS):
            return self._primary(live=live)
        left = self._binary(level + 1, live=live)
        while self._words and self._words[0] in _LEVELS[level]:
            symbol = self._take()
            decided = symbol == ("&" if _is_null(left) else "|")
            right = self._binary(level + 1, live=live and not decided)
            left = _apply(symbol, left, right) if live else left
        return left

    def _primary(self, *, live: bool) -> str:
        word = self._take()
        if word == "+":
            return self._take()
        if word == ")":
            raise Failure("syntax error: unexpected ')'")
        if word == "(":
            value = self._binary(0, live=live)
            if not self._words:
                raise Failure(f"syntax error: expecting ')' after {curly(self._last)}")
            if self._take() != ")":
                raise Failure(f"syntax error: expecting ')' instead of {curly(self._last)}")
            return value
        if word not in ("length", "match", "index", "substr"):
            return word
        text = self._primary(live=live)
        if word == "length":
            return str(len(text))
        second = self._primary(live=live)
        if word == "match":
            return _match(text, second)
        if word == "index":
            wanted = set(second)
            return str(next((at for at, each in enumerate(text, 1) if each in wanted), 0))
        start, length = _integer(second) or 0, _integer(self._primary(live=live)) or 0
        return text[start - 1 : start - 1 + length] if start > 0 and length > 0 else ""


def _apply(symbol: str, left: str, right: str) -> str:
    if symbol == "|":
        return next((each for each in (left, right) if not _is_null(each)), "0")
    if symbol == "&":
        return "0" if _is_null(left) or _is_null(right) else left
    if symbol == ":":
        return _match(left, right)
    first, second = _integer(left), _integer(right)
    if symbol in _COMPARISONS:
        sides = (encode(left), encode(right)) if None in (first, second) else (first, second)
        return str(int(_COMPARISONS[symbol](*sides)))
    if first is None or second is None:
        raise Failure("non-integer argument")
    if symbol in "+-*":
        return str({"+": first + second, "-": first - second, "*": first * second}[symbol])
    if not second:
        raise Failure("division by zero")
    quotient = abs(first) // abs(second) * (1 if (first < 0) == (second < 0) else -1)
    return str(quotient if symbol == "/" else first - quotient * second)


def _match(text: str, source: str) -> str:
    try:
        pattern = compile_pattern(source)
    except PatternError as error:
        raise Failure(str(error)) from None
    found = pattern.match(text)
    if pattern.groups:
        return (found[1] or "") if found else ""
    return str(found.end() if found else 0)
