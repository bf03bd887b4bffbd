"""awk's `printf`."""

import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from shellgames.kernel.streams import LINE_BYTES
from shellgames.posix.errors import Killed
from shellgames.posix.printf import format_float, format_integer
from shellgames.programs.languages.awk.values import (
    LARGEST_INTEGER,
    RunError,
    Value,
    comparable,
    integer,
    number,
)

_DIRECTIVE = re.compile(r"%%|%'?([-+ #0]*+)(\*|[0-9]*)(?:\.(\*|[0-9]*))?[lh]*+(.?)", re.DOTALL)
_PLAIN_DIRECTIVE = re.compile(
    r"%%|%-?[1-9]?[0-9]?(?:\.[0-9]{1,2})?(s)|%[-+ 0]{0,2}[0-9]{0,2}(?:d|(?:\.[0-9]{1,2})?[efg])"
)
_LARGEST_UNSIGNED = 2**32 - 1
_SHORT = 256


class Template:
    """A format that Python's `%` fills as C does, if the values are ordinary."""

    def __init__(self, text: str, kinds: str) -> None:
        self._text = text
        self.kinds = kinds  # `s` or `n` for each value
        self._strings, self._numbers = (
            [at for at, kind in enumerate(kinds) if kind == each] for each in "sn"
        )

    def fill(self, values: tuple[Any, ...]) -> str | None:
        for at in self._numbers:
            if not -LARGEST_INTEGER < values[at] < LARGEST_INTEGER:
                return None
        for at in self._strings:
            if len(values[at]) > _SHORT:
                return None
        return text if len(text := self._text % values) <= _SHORT else None


def plain_template(text: str) -> Template | None:
    if len(text) > _SHORT or "%" in _PLAIN_DIRECTIVE.sub("", text):
        return None
    found = _PLAIN_DIRECTIVE.finditer(text)
    return Template(text, "".join(each[1] or "n" for each in found if each[0] != "%%"))


def formatted(
    name: str,
    template: str,
    values: Sequence[Value],
    text: Callable[[Value], str],
    *,
    gnu: bool = False,
) -> Iterator[str]:
    """Yield the output piece by piece, so that what precedes an error is printed."""
    remaining, done = iter(values), 0

    def take() -> Value:
        if (value := next(remaining, None)) is None:
            raise RunError(f'not enough arguments passed to {name}("{template}")')
        return value

    for count, found in enumerate(_DIRECTIVE.finditer(template), 1):
        yield template[done : found.start()]
        done = found.end()
        if found[0] == "%%":
            yield "%"
            continue
        flags, kind = found[1], found[4]
        width = _size(found[2], take)
        precision = -1 if found[3] is None else _size(found[3], take)
        value = take()
        if not kind or kind not in "csdiouxXeEfgG":
            raise RunError(f'improper conversion(number {count}) in {name}("{template}")')
        flags += "-" * (width < 0)
        layout = flags, abs(width), None if precision < 0 else precision, kind
        if gnu and kind in "diouxX" and math.isfinite(number(value)):  # it has no 32-bit limit
            yield format_integer(int(number(value)), *layout)
        else:
            yield _convert(text(value) if kind == "s" else value, *layout)
    yield template[done:]


def _size(given: str, take: Callable[[], Value]) -> int:
    size = integer(take()) if given == "*" else int(given[:12] or 0)
    if abs(size) > LINE_BYTES:
        raise Killed
    return size


def _convert(value: Value, flags: str, width: int, precision: int | None, kind: str) -> str:
    if kind in "di":
        return format_integer(integer(value), flags, width, precision, kind)
    if kind in "ouxX":
        unsigned = int(min(number(value), _LARGEST_UNSIGNED)) if number(value) > 0 else 0
        return format_integer(unsigned, flags, width, precision, kind)
    if kind not in "cs":
        return _float(number(value), flags, width, precision, kind)
    if kind == "s":
        text = str(value)[:precision]
    else:
        text = (str(value)[:1] or "\0") if comparable(value) is None else chr(integer(value) & 0xFF)
    return text.ljust(width) if "-" in flags else text.rjust(width)


def _float(value: float, flags: str, width: int, precision: int | None, kind: str) -> str:
    if math.isnan(value):
        text = "-nan" if math.copysign(1, value) < 0 else "nan"
        return text.ljust(width) if "-" in flags else text.rjust(width)
    return format_float(value, flags, width, precision, kind)


@functools.lru_cache(16)
def number_formatter(template: str) -> Callable[[float], str]:
    """Return the conversion that CONVFMT or OFMT asks for."""
    plain = re.fullmatch(r"%\.[0-9]{1,2}[efg]", template)

    def convert(value: float) -> str:
        if plain and math.isfinite(value):
            return template % value
        return "".join(formatted("sprintf", template, [value], str))

    return convert
