"""uniq."""

import itertools
import re
from collections.abc import Callable

from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.options import Grammar
from shellgames.posix.quoting import curly
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.counts import is_number
from shellgames.programs.text.inputs import (
    limit_operands,
    line_end,
    records,
    redirected,
    required_input,
)

_GRAMMAR = Grammar(
    "c|count d|repeated D|all-repeated=? f|skip-fields= group=? i|ignore-case s|skip-chars= "
    "u|unique z|zero-terminated w|check-chars="
)
_NUMBERS = {"f": "fields to skip", "s": "bytes to skip", "w": "bytes to compare"}


@program("uniq", files_only=True)
async def uniq(call: Call) -> int:
    arguments = list(call.arguments)
    if arguments and re.fullmatch("-[0-9]+", arguments[0]):
        arguments[0] = f"-f{arguments[0][1:]}"
    call.options, call.operands = _GRAMMAR.parse(arguments)
    limit_operands(call, 2)
    if "group" in call.options and call.options.last_of("c", "d", "D", "u"):
        raise UsageError("--group is mutually exclusive with -c/-d/-D/-u")
    if "c" in call.options and "D" in call.options:
        raise UsageError("printing all duplicated lines and repeat counts is meaningless")
    source, target = [*call.operands, "-", "-"][:2]
    key = _key(call)
    async with (
        required_input(call, source, cannot_read="error reading {quoted}") as stream,
        redirected(call, None if target == "-" else target),
    ):
        whole_groups = call.options.last_of("D", "group")
        await (_print_groups if whole_groups else _print_firsts)(call, stream, key)
    return 0


def _key(call: Call) -> Callable[[bytes], bytes] | None:
    if not call.options.last_of("f", "s", "w", "i"):
        return None
    numbers = {}
    for option, what in _NUMBERS.items():
        if (text := call.options.get(option)) is not None:
            if not is_number(text):
                raise Failure(f"{text}: invalid number of {what}")
            numbers[option] = min(int(text), 1 << 30)
    skip = re.compile(rb"(?:[ \t]*+[^ \t]++){0,%d}+" % numbers.get("f", 0))
    fold = "i" in call.options

    def key(line: bytes) -> bytes:
        compared = skip.sub(b"", line, 1)[numbers.get("s", 0) :][: numbers.get("w")]
        return compared.upper() if fold else compared

    return key


async def _print_firsts(call: Call, stream: Stream, key: Callable[[bytes], bytes] | None) -> None:
    end, counted = line_end(call), "c" in call.options
    singles, repeats = "d" not in call.options, "u" not in call.options

    def rows(groups: list[tuple[int, bytes]]) -> bytes:
        if not (singles and repeats):
            groups = [each for each in groups if (repeats if each[0] > 1 else singles)]
        lines = [b"%7d %b" % each for each in groups] if counted else [each[1] for each in groups]
        return end.join([*lines, b""])

    pending: list[tuple[int, bytes]] = []  # the last group, which may go on in the next batch
    async for batch in records(call, stream, end):
        if key is None and len(set(batch)) == len(batch):
            groups = list(zip(itertools.repeat(1), batch))
        else:
            runs = (list(run) for _, run in itertools.groupby(batch, key))
            groups = [(len(run), run[0]) for run in runs]
        for count, line in pending:
            if key(line) == key(batch[0]) if key else line == batch[0]:
                groups[0] = (count + groups[0][0], line)
            else:
                groups.insert(0, (count, line))
        pending = [groups.pop()]
        await call.write(rows(groups))
    await call.write(rows(pending))


async def _print_groups(call: Call, stream: Stream, key: Callable[[bytes], bytes] | None) -> None:
    end, everything = line_end(call), "group" in call.options
    method = call.options.get("group" if everything else "D") or ("separate" * everything)
    if method not in ("", "none", "separate", "prepend", "append", "both"):
        option = "--group" if everything else "--all-repeated"
        raise UsageError(f"invalid argument {curly(method)} for {curly(option)}")
    previous, first, size, shown = None, b"", 0, 0
    async for batch in records(call, stream, end):
        lines: list[bytes] = []
        for line in batch:
            compared = key(line) if key else line
            size = size + 1 if compared == previous else 1
            if size == 1:
                previous, first = compared, line
            if size == (1 if everything else 2):
                parted = method in ("prepend", "both") or (shown and method not in ("", "none"))
                lines += [b"", first] if parted else [first]
                shown += 1
            if size > 1:
                lines.append(line)
        await call.write(end.join([*lines, b""]))
    if shown and method in ("append", "both"):
        await call.write(end)
