"""seq and yes."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal

from shellgames.kernel.streams import CHUNK_BYTES
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.options import Grammar
from shellgames.posix.quoting import curly
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.inputs import limit_operands, write_pieces

_GRAMMAR = Grammar("+f|format= s|separator= w|equal-width")
_NUMBER = re.compile(
    r"\s*[-+]?(?:(?:[0-9]{1,200}\.?[0-9]{0,200}|\.[0-9]{1,200})(?:e[-+]?[0-9]{1,3})?|inf(?:inity)?)",
    re.IGNORECASE,
)
_DIRECTIVE = re.compile(r"((?:[^%]|%%)*+)(%[-+#0 ']*[0-9]{0,4}(?:\.[0-9]{0,3})?L?(.?))?(.*)", re.S)


@program("seq", files_only=True)
async def seq(call: Call) -> int:
    call.options, call.operands = _GRAMMAR.parse(_shield_negatives(call.arguments))
    limit_operands(call, 3, least=1)
    if "f" in call.options and "w" in call.options:
        raise UsageError("format string may not be specified when printing equal width strings")
    numbers = [_parse(each) for each in call.operands]
    first = numbers[0] if len(numbers) > 1 else Decimal(1)
    step = numbers[1] if len(numbers) > 2 else Decimal(1)
    if not step:
        raise UsageError(f"invalid Zero increment value: {curly(call.operands[1])}")
    if not (first.is_finite() and step.is_finite()):
        raise UsageError(f"invalid floating point argument: {curly('inf')}")
    decimals = max(0, *(-int(each.as_tuple().exponent) for each in (first, step)))
    show = _formatter(call, decimals, first, numbers[-1])
    values = _scaled_values(first, step, numbers[-1], decimals)
    separator, lead = call.options.get("s", "\n"), ""
    if show is str and separator == "\n" and isinstance(values, range):
        await write_pieces(call, _whole_numbers(values))
        return 0
    texts = map(show, values)
    batch_size = max(CHUNK_BYTES // (len(separator) + len(show(0)) + 32), 1)
    started = False
    while batch := list(itertools.islice(texts, batch_size)):
        if separator == "\n":
            await call.write("\n".join(batch) + "\n")
        else:
            await call.write(lead + separator.join(batch))
            lead, started = separator, True
    if started:
        await call.write("\n")
    return 0


def _whole_numbers(values: range) -> Iterator[bytes]:
    while values:
        thousands, rest = divmod(values.start, 1000)
        batch = values[: 1000 - rest if values.step == 1 else 100]
        if values.step == 1 and thousands > 0:
            yield (b"%d" % thousands).join([b"", *_last_digits()[rest : rest + len(batch)]])
        else:
            yield b"%d\n" * len(batch) % tuple(batch)
        values = values[len(batch) :]


@functools.cache
def _last_digits() -> list[bytes]:
    return [b"%03d\n" % each for each in range(1000)]


def _shield_negatives(arguments: list[str]) -> list[str]:
    for index, word in enumerate(arguments):
        if index and arguments[index - 1] in ("-s", "-f", "--separator", "--format"):
            continue
        if re.match(r"-[0-9.]", word):
            return [*arguments[:index], "--", *arguments[index:]]
        if word == "--" or not word.startswith("-"):
            break
    return arguments


def _parse(text: str) -> Decimal:
    if re.fullmatch("0[xX][0-9a-fA-F]{1,16}", text):
        return Decimal(int(text, 16))
    if text.lower() == "nan":
        raise UsageError(f"invalid ‘not-a-number’ argument: {curly(text)}")
    if not _NUMBER.fullmatch(text):
        raise UsageError(f"invalid floating point argument: {curly(text)}")
    return Decimal(text)


def _scaled(number: Decimal, decimals: int, *, upward: bool = False) -> int:
    top, bottom = number.as_integer_ratio()
    top *= int(10**decimals)
    return -(-top // bottom) if upward else top // bottom


def _scaled_values(first: Decimal, step: Decimal, last: Decimal, decimals: int) -> Iterable[int]:
    start, stride = _scaled(first, decimals), _scaled(step, decimals)
    if last.is_infinite():
        return itertools.count(start, stride) if (last > 0) == (step > 0) else iter(())
    stop = _scaled(last, decimals, upward=step < 0) + (1 if step > 0 else -1)
    return range(start, stop, stride)


def _formatter(call: Call, decimals: int, first: Decimal, last: Decimal) -> Callable[[int], str]:
    if (template := call.options.get("f")) is not None:
        checked = _check_format(template)
        return lambda value: checked % float(Decimal(value).scaleb(-decimals))
    width = 0
    if "w" in call.options:
        typed = [each for each in call.operands[:1] + call.operands[-1:] if each.isdigit()]
        width = max(map(len, [f"{first:.{decimals}f}", f"{last:.{decimals}f}", *typed]))
    if not decimals:
        return (lambda value: str(value).zfill(width)) if width else str
    return lambda value: f"{Decimal(f'{value}e-{decimals}'):f}".zfill(width)


def _check_format(template: str) -> str:
    parts = _DIRECTIVE.fullmatch(template)
    assert parts is not None
    if not parts[2]:
        raise Failure(f"format {curly(template)} has no % directive")
    if not parts[3]:
        raise Failure(f"format {curly(template)} ends in %")
    if parts[3] not in "efgEFG":
        raise Failure(f"format {curly(template)} has unknown %{parts[3]} directive")
    if "%" in parts[4].replace("%%", ""):
        raise Failure(f"format {curly(template)} has too many % directives")
    return parts[1] + parts[2].replace("'", "") + parts[4]


@program("yes", options="", files_only=True)
async def yes(call: Call) -> int:
    line = encode(" ".join(call.operands or ["y"]) + "\n")
    block = line * max(CHUNK_BYTES // len(line), 1)
    try:
        while True:
            await call.write(block)
    except OSError as error:
        raise Failure(f"standard output: {error.strerror}") from None
