"""factor and numfmt."""

import itertools
import math
import re
from collections.abc import AsyncIterator
from fractions import Fraction

from shellgames.posix.errors import Failure
from shellgames.posix.quoting import curly
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.formats import choose
from shellgames.programs.registry import program
from shellgames.programs.text.counts import is_number, parse_count
from shellgames.programs.text.cut import parse_ranges
from shellgames.programs.text.inputs import each_record

_SMALL_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41)
_UNITS = "KMGTPEZY"
_AMOUNT = re.compile(r"(-?(?:[0-9]{1,27}(?:\.([0-9]{1,27}))?|\.([0-9]{1,27})))(.*)", re.DOTALL)
_FORMAT = re.compile(r"([^%]*)%'?(-?)(0?)([0-9]{0,4})(?:\.([0-9]{0,2}))?f([^%]*)")


async def _lines(call: Call) -> AsyncIterator[str]:
    for operand in call.operands:
        yield operand
    if not call.operands:
        async for line in each_record(call, call.stdin):
            yield decode(line)


@program("factor", options="", files_only=True)
async def factor(call: Call) -> int:
    async for line in _lines(call):
        call.require_memory(len(line) * 64)
        for word in [line.strip()] if call.operands else line.split():
            await call.checkpoint()
            if is_number(word.removeprefix("+")):
                await call.print(
                    " ".join([f"{int(word)}:", *map(str, await _factors(call, int(word)))])
                )
            else:
                call.fail(f"{curly(word)} is not a valid positive integer")
    return call.status


async def _factors(call: Call, number: int) -> list[int]:
    primes, pending = [], [number] * (number > 1)
    while pending:
        number = pending.pop()
        divisor = next((each for each in _SMALL_PRIMES if number % each == 0), None)
        if divisor == number or (divisor is None and _is_prime(number)):
            primes.append(number)
        else:
            divisor = divisor or await _divisor(call, number)
            pending += [divisor, number // divisor]
    return sorted(primes)


def _is_prime(number: int) -> bool:
    """Miller and Rabin's test."""
    twos = ((number - 1) & (1 - number)).bit_length() - 1
    for base in _SMALL_PRIMES:
        power = pow(base, (number - 1) >> twos, number)
        if power != 1 and all(pow(power, 1 << each, number) != number - 1 for each in range(twos)):
            return False
    return True


async def _divisor(call: Call, number: int) -> int:
    """Pollard's rho."""
    offset, divisor = 0, number
    while divisor == number:
        offset, slow, fast = offset + 1, 2, 2
        for step in itertools.count():
            slow, fast = (slow**2 + offset) % number, ((fast**2 + offset) ** 2 + offset) % number
            if (divisor := math.gcd(slow - fast, number)) > 1:
                break
            if step % 256 == 0:
                await call.checkpoint()
    return divisor


@program(
    "numfmt",
    options="d|delimiter= field= format= from= from-unit= grouping header=? padding= round= "
    "suffix= to= to-unit=",
    lacks="debug invalid= z|zero-terminated",
    files_only=True,
)
async def numfmt(call: Call) -> int:
    scaler = _Scaler(call)
    fields = parse_ranges(re.sub("^-$", "1-", call.options.get("field", "1")), by_field=True)
    headers = parse_count(call.options.get("header", "0") or "1", "invalid header value")
    delimiter = call.options.get("d")
    async for line in _lines(call):
        if (headers := headers - 1) >= 0:
            await call.print(line)
            continue
        call.require_memory(len(line) * 1024)
        cells = (
            line.split(delimiter)
            if delimiter
            else re.findall(r"([ \t]*+[^ \t]++)[ \t]?", line) or [""]
        )
        for span in fields:
            for index in range(len(cells))[span]:
                aligned = not delimiter and (index or cells[0][:1].isspace())
                cells[index] = scaler.convert(cells[index].strip(), len(cells[index]) * aligned)
                await call.checkpoint()
        await call.print((delimiter or " ").join(cells))
    return 0


class _Scaler:
    def __init__(self, call: Call) -> None:
        options = call.options
        self._from = choose(options.get("from", "none"), "--from", "none auto si iec iec-i")
        self._to = choose(options.get("to", "none"), "--to", "none si iec iec-i")
        self._method = choose(
            options.get("round", "from-zero"), "--round", "up down from-zero towards-zero nearest"
        )
        units = (
            parse_count(options.get(each, "1"), "invalid unit size", least=1)
            for each in ("from-unit", "to-unit")
        )
        self._factor = Fraction(*units)
        self._suffix = options.get("suffix", "")
        padding = options.get("padding", "")
        if not re.fullmatch("-?[0-9]{0,4}", padding):
            raise Failure(f"invalid padding value {curly(padding)}")
        template = options.get("format", f"%{padding}f")
        if not (layout := _FORMAT.fullmatch(template)):
            raise Failure(
                f"invalid format {curly(template)}, directive must be %[0]['][-][N][.][N]f"
            )
        self._layout = layout

    def _round(self, value: Fraction, decimals: int) -> Fraction:
        scaled, sign = value * 10**decimals, -1 if value < 0 else 1
        whole = {
            "up": math.ceil(scaled),
            "down": math.floor(scaled),
            "from-zero": sign * math.ceil(abs(scaled)),
            "towards-zero": math.trunc(scaled),
        }.get(self._method, sign * math.floor(abs(scaled) + Fraction(1, 2)))
        return Fraction(whole, 10**decimals)

    def _read(self, text: str) -> tuple[Fraction, int]:
        if not (found := _AMOUNT.fullmatch(text.removesuffix(self._suffix))):
            raise Failure(f"invalid number: {curly(text)}", 2)
        value, unit = Fraction(found[1]) * self._factor, found[4]
        if not unit:
            return value, len(found[2] or found[3] or "")
        if unit[0] in _UNITS and self._from == "none":
            raise Failure(f"rejecting suffix in input: {curly(text)} (consider using --from)", 2)
        if unit[0] not in _UNITS or unit[1:] not in ("", "i"):
            raise Failure(f"invalid suffix in input: {curly(text)}", 2)
        base = 1024 if unit[1:] or self._from.startswith("iec") else 1000
        return value * base ** (_UNITS.index(unit[0]) + 1), 0

    def convert(self, text: str, width: int) -> str:
        before, left, zeros, given_width, precision, after = self._layout.groups()
        (value, decimals), power = self._read(text), 0
        if self._to != "none":
            base = 1000 if self._to == "si" else 1024
            while power < len(_UNITS) and abs(self._round(value, 0)) >= base:
                value, power = value / base, power + 1
            decimals = int(power > 0 and abs(self._round(value, 1)) < 10)
        decimals = decimals if precision is None else int(precision or 0)
        value, width = self._round(value, decimals), int(given_width or width)
        shown = f"{float(value):.{decimals}f}" if decimals else str(value)
        unit = _UNITS[power - 1] + "i" * (self._to == "iec-i") if power else ""
        shown = shown.zfill(width if zeros else 0) + unit + self._suffix
        return f"{before}{shown.ljust(width) if left else shown.rjust(width)}{after}"
