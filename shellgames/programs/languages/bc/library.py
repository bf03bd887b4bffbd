"""The functions of `bc -l`, as series over whole numbers with guard digits."""

import math
from collections.abc import Callable
from decimal import Decimal

from shellgames.posix.errors import Killed
from shellgames.programs.languages.bc.numbers import EXACT, ONE, ZERO, size_of, truncated
from shellgames.programs.languages.closures import Pace

GUARD_DIGITS = 15
WORKING_DIGITS = 12_000
ARITIES = {"s": 1, "c": 1, "a": 1, "l": 1, "e": 1, "j": 2}


async def calculate(name: str, arguments: list[Decimal], scale: int, pace: Pace) -> Decimal:
    value = arguments[-1]
    if name == "l" and value <= 0:
        return truncated(EXACT.subtract(ONE, ONE.scaleb(min(scale, WORKING_DIGITS), EXACT)), scale)
    growth = float(value.copy_abs()) / 2 if name in "ej" else 0  # digits that cancel or are gained
    growth += scale / 3 if name in "sc" else 0
    digits = scale + GUARD_DIGITS + size_of(value) + int(min(growth, WORKING_DIGITS))
    if digits > WORKING_DIGITS or (name == "j" and arguments[0].copy_abs() > 1000):
        raise Killed
    series, x = _Series(10**digits, pace), int(value.scaleb(digits, EXACT))
    if name == "j":
        result = await series.bessel(int(arguments[0]), x)
    elif name in "sc":
        places = scale * 12 // 10 if name == "c" else scale
        result = await series.sine(x, places, quarter_turns=name == "c")
    else:
        result = await {"a": series.arctangent, "l": series.logarithm, "e": series.exponential}[
            name
        ](x)
    # Rounding off the noisy digits first lets an exact result, such as c(0), come out exact.
    rounded = Decimal(round(result, -(GUARD_DIGITS // 2)))
    return truncated(rounded.scaleb(-digits, EXACT), scale) or ZERO


class _Series:
    """Every number is a multiple of 1 / `one`."""

    def __init__(self, one: int, pace: Pace) -> None:
        self._one = one
        self._pace = pace

    async def _sum(self, term: int, factor: int, ratio: Callable[[int], tuple[int, int]]) -> int:
        """Add up terms, of which the n-th is the last one times `factor` and `ratio(n)`."""
        total = count = 0
        while abs(term) > 1:
            total, count = total + term, count + 1
            top, bottom = ratio(count)
            term = term * factor // self._one * top // bottom
            if self._pace.due():
                await self._pace.pause()
        return total

    async def _odd_powers(self, x: int, sign: int) -> int:
        return await self._sum(x, sign * x * x // self._one, lambda n: (2 * n - 1, 2 * n + 1))

    async def _root(self, square: int) -> int:
        await self._pace.pause()
        return math.isqrt(square)

    async def exponential(self, x: int) -> int:
        grown = await self._sum(self._one, abs(x), lambda n: (1, n))
        return grown if x >= 0 else self._one**2 // grown

    async def arctangent(self, x: int) -> int:
        one, halvings = self._one, 0
        while abs(x) > one >> 12:
            x, halvings = x * one // (one + await self._root(one**2 + x**2)), halvings + 1
        return await self._odd_powers(x, -1) << halvings

    async def logarithm(self, x: int) -> int:
        one, roots = self._one, 0
        while abs(x - one) > one >> 4:
            x, roots = await self._root(x * one), roots + 1
        return await self._odd_powers((x - one) * one // (x + one), 1) << roots + 1

    async def sine(self, x: int, places: int, quarter_turns: int) -> int:
        """Cut each step as short as bc does: that decides between 1 and .999 at the peaks."""
        one, eighth = self._one, await self.arctangent(self._one)

        def cut(number: int, digits: int) -> int:
            size = abs(number) - abs(number) % max(1, one // 10**digits)
            return size if number >= 0 else -size

        wide = places * 11 // 10 + 2
        x += 2 * quarter_turns * cut(eighth, places)
        half_turns = (abs(x) // cut(eighth, wide) + 2) // 4
        sign = (-1) ** (half_turns + (x < 0))
        total = term = abs(x) - 4 * half_turns * cut(eighth, wide)
        factor, step = -cut(term * term // one, wide), 1
        while term:
            step += 2
            term = cut(term * cut(factor // (step * (step - 1)), places + 2) // one, wide)
            total += term
            if self._pace.due():
                await self._pace.pause()
        return cut(total, places) * int(sign)

    async def bessel(self, order: int, x: int) -> int:
        first, size = self._one, abs(order)
        for step in range(1, size + 1):
            first = first * x // (2 * step * self._one)
            self._pace.pulse()
        total = await self._sum(first, -x * x // (4 * self._one), lambda n: (1, n * (n + size)))
        return -total if order < 0 and order % 2 else total
