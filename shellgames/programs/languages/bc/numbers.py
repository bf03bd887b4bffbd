"""bc's arithmetic, with its rules for the scale of each result."""

import decimal
import string
from collections.abc import Callable, Iterator
from decimal import Decimal

from shellgames.posix.errors import Killed

MOST_DIGITS = 20_000  # one operation cannot yield
ZERO, ONE = Decimal(0), Decimal(1)
EXACT = decimal.Context(8 * MOST_DIGITS, decimal.ROUND_DOWN, decimal.MIN_EMIN, decimal.MAX_EMAX)
_DIGITS = string.digits + string.ascii_uppercase


class RunError(Exception):
    """Ends the line that is running. `place` is filled in by the code that meets it first."""

    place = ""


def scale_of(value: Decimal) -> int:
    return max(-int(EXACT.multiply(value, 0).as_tuple().exponent), 0)


def size_of(value: Decimal) -> int:
    return max(value.adjusted() + 1, 0) + scale_of(value)


def checked(value: Decimal) -> Decimal:
    if abs(value.adjusted()) > MOST_DIGITS:
        raise Killed
    return value


def truncated(value: Decimal, scale: int) -> Decimal:
    if scale > MOST_DIGITS:
        raise Killed
    return EXACT.quantize(checked(value), ONE.scaleb(-scale, EXACT))


def multiply(left: Decimal, right: Decimal, scale: int) -> Decimal:
    scales = scale_of(left), scale_of(right)
    return truncated(EXACT.multiply(left, right), min(sum(scales), max(scale, *scales)))


def divide(left: Decimal, right: Decimal, scale: int) -> Decimal:
    if not right:
        raise RunError("Divide by zero")
    if scale > MOST_DIGITS:
        raise Killed
    return truncated(
        EXACT.divide_int(left.scaleb(scale, EXACT), right).scaleb(-scale, EXACT), scale
    )


def modulo(left: Decimal, right: Decimal, scale: int) -> Decimal:
    if not right:
        raise RunError("Modulo by zero")
    rest = EXACT.subtract(left, EXACT.multiply(divide(left, right, scale), right))
    return truncated(rest, max(scale_of(left), scale_of(right) + scale))


def power(base: Decimal, exponent: Decimal, scale: int) -> Decimal:
    if exponent.adjusted() > 18:
        raise RunError("exponent too large in raise")
    count = int(exponent)
    if not count:
        return ONE
    digits = float(decimal.Context(9).log10(base.copy_abs() or ONE)) + scale_of(base)
    if max(digits, scale_of(base)) * abs(count) > 4 * MOST_DIGITS:
        raise Killed
    result = EXACT.power(base, abs(count))
    if count < 0 and not base:
        raise RunError("divide by zero")
    if count < 0:
        return divide(ONE, result, scale)
    return truncated(result, min(scale_of(base) * count, max(scale, scale_of(base))))


def square_root(value: Decimal, scale: int) -> Decimal:
    if value < 0:
        raise RunError("Square root of a negative number")
    if value in (0, 1):
        return truncated(value, 0)
    scale = max(scale, scale_of(value))
    if scale > MOST_DIGITS:
        raise Killed
    return truncated(decimal.Context(size_of(value) + scale + 20).sqrt(value), scale)


OPERATIONS: dict[str, Callable[[Decimal, Decimal, int], Decimal]] = {
    "+": lambda left, right, _: checked(EXACT.add(left, right)),
    "-": lambda left, right, _: checked(EXACT.subtract(left, right)),
    "*": multiply,
    "/": divide,
    "%": modulo,
    "^": power,
}


def parse(text: str, base: int) -> Decimal:
    if len(text) == 1:
        return Decimal(_DIGITS.index(text))
    if len(text) > MOST_DIGITS // (1 if base == 10 else 5):
        raise Killed
    clamped = text.translate(str.maketrans(dict.fromkeys(_DIGITS[base:], _DIGITS[base - 1])))
    if base == 10:
        return Decimal(clamped)
    whole, _, fraction = clamped.partition(".")
    return divide(
        Decimal(int(whole + fraction, base)), Decimal(base ** len(fraction)), len(fraction)
    )


def spell(value: Decimal, base: int) -> Iterator[str]:
    """Yield a number's text in pieces, between which the caller may pause."""
    if not value:
        yield "0"
        return
    yield "-" * (value < 0)
    if base == 10:
        yield f"{value.copy_abs():f}".lstrip("0")
        return
    unit = 10 ** scale_of(value)
    whole, fraction = divmod(int(value.copy_abs().scaleb(scale_of(value), EXACT)), unit)

    def digit(number: int) -> str:
        return _DIGITS[number] if base <= 16 else f" {number:0{len(str(base - 1))}}"

    digits = []
    while whole:
        whole, last = divmod(whole, base)
        digits.append(digit(last))
        yield ""
    yield "".join(reversed(digits))
    weight = 1
    while weight < unit:
        first, fraction = divmod(fraction * base, unit)
        yield "." + digit(first).lstrip() if weight == 1 else digit(first)
        weight *= base
