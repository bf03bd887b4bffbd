"""GNU xargs."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass

from shellgames.kernel.streams import Device, Stream
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly, quoted_if_needed
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.launchers.launch import not_started, signal_of
from shellgames.programs.registry import program

COMMAND_BYTES = 1 << 17
LONGEST_COMMAND_BYTES = 2_094_502
PARALLEL_CHILDREN = 16
SOME_FAILED, ABORTED, SIGNALLED = 123, 124, 125
_PIECE = re.compile(r"""([ \t]+)|([^ \t'"\\]+)|'([^'\n]*)'|"([^"\n]*)"|\\(.?)|(['"])""", re.DOTALL)
_ESCAPES = dict(zip("abfnrtv\\", b"\a\b\f\n\r\t\v\\", strict=True))
_RIVALS = {  # how a warning names each way of grouping: as the earlier one, and as the later
    "n": ("--max-args", "--max-args/-n"),
    "L": ("--max-lines", "-L"),
    "l": ("--max-lines", "--max-lines/-l"),
    "I": ("--replace", "--replace/-I/-i"),
    "i": ("--replace", "--replace/-I/-i"),
}


@dataclass
class Grouping:
    """How many items go into one command. At most one field is set."""

    items: int = 0
    lines: int = 0
    placeholder: str | None = None


@program(
    "xargs",
    options="+0|null a|arg-file= d|delimiter= E= e=?|eof=? I= i=?|replace=? L= l=?|max-lines=? "
    "n|max-args= o|open-tty P|max-procs= p|interactive process-slot-var= r|no-run-if-empty "
    "s|max-chars= t|verbose x|exit",
    lacks="show-limits",
)
async def xargs(call: Call) -> int:
    grouping, runner = _grouping(call), _Runner(call)
    room = min(_number("s", call.options.get("s", str(COMMAND_BYTES))), LONGEST_COMMAND_BYTES)
    command = call.operands or ["echo"]
    if _size(command) > room:
        raise Failure("cannot fit single argument within argument list size limit")
    path = call.options.get("a", "-")
    try:
        stream = await call.open_input(path)
    except OSError as error:
        raise Failure(f"Cannot open input file {curly(path)}: {error.strerror}") from None
    try:
        items = _items(call, stream, whole_lines=grouping.placeholder is not None)
        if grouping.placeholder is None:
            await _run_batches(runner, command, items, grouping, room)
        else:
            await _run_each(runner, command, items, grouping.placeholder, room)
        await runner.wait(0)
    finally:
        runner.cancel()
        stream.release()
    return runner.status


def _size(words: list[str]) -> int:
    return sum(len(encode(word)) + 1 for word in words)


def _number(letter: str, text: str, least: int = 1) -> int:
    if not re.fullmatch(r"\s*[-+]?\d{1,18}", text):
        raise UsageError(f'invalid number "{text}" for -{letter} option')
    if int(text) < least:
        raise UsageError(f"value {text} for -{letter} option should be >= {least}")
    return int(text)


def _grouping(call: Call) -> Grouping:
    grouping, earlier = Grouping(), None
    for key, value in call.options.given:
        if key not in _RIVALS:
            continue
        if key == "n" and grouping.placeholder is not None and _number(key, value) == 1:
            continue
        if key == "n":
            grouping = Grouping(items=_number(key, value))
        elif key in "Ll":
            grouping = Grouping(lines=_number(key, value or "1"))
        else:
            grouping = Grouping(placeholder=value or "{}")
        if earlier not in (None, _RIVALS[key][0]):
            call.warn(
                f"warning: options {earlier} and {_RIVALS[key][1]} are mutually exclusive, "
                f"ignoring previous {earlier} value"
            )
        earlier = _RIVALS[key][0]
    return grouping


def _delimiter(text: str) -> bytes:
    if len(encode(text)) == 1:
        return encode(text)
    if not text.startswith("\\"):
        raise Failure(
            f"Invalid input delimiter specification {text}: the delimiter must be either a single "
            "character or an escape sequence starting with \\."
        )
    if text[1] in _ESCAPES:
        return bytes([_ESCAPES[text[1]]])
    if match := re.fullmatch(r"\\(?:x([0-9a-fA-F]{1,2})|([0-3]?[0-7]{1,2}))", text):
        return bytes([int(match[1], 16) if match[1] else int(match[2], 8)])
    raise Failure(f"Invalid escape sequence {text} in input delimiter specification.")


async def _items(call: Call, stream: Stream, whole_lines: bool) -> AsyncIterator[tuple[str, bool]]:
    """Yield each item, and whether it ends its line."""
    options = call.options
    if kind := options.last_of("0", "d"):
        delimiter = b"\0" if kind == "0" else _delimiter(options.get("d", ""))
        async for batch in call.line_batches(stream, delimiter):
            for raw in batch:
                yield decode(raw.removesuffix(delimiter)).partition("\0")[0], True
        return
    last_item = options.get(options.last_of("E", "e") or "E") or None
    async for line in _logical_lines(call, stream):
        for item, ends_line in _split(line, whole_lines):
            if item == last_item:
                return
            yield item.partition("\0")[0], ends_line


async def _logical_lines(call: Call, stream: Stream) -> AsyncIterator[str]:
    """Yield lines, joined where a backslash protects the newline."""
    started = ""
    warned = False
    async for batch in call.line_batches(stream):
        for raw in batch:
            if b"\0" in raw and not warned:
                warned = True
                call.warn(
                    "WARNING: a NUL character occurred in the input.  It cannot be passed through "
                    "in the argument list.  Did you mean to use the --null option?"
                )
            line = decode(raw).removesuffix("\n")
            if (len(line) - len(line.rstrip("\\"))) % 2 and raw.endswith(b"\n"):
                started += line + "\n"
                if len(started) > LONGEST_COMMAND_BYTES:
                    raise Failure("argument line too long")
            else:
                yield started + line
                started = ""
    if started:
        yield started


def _split(line: str, whole: bool) -> Iterator[tuple[str, bool]]:
    pieces: list[str] = []
    for match in _PIECE.finditer(line.lstrip(" \t")):
        if match[6]:
            raise Failure(
                f"unmatched {'double' if match[6] == chr(34) else 'single'} quote; by default "
                "quotes are special to xargs unless you use the -0 option"
            )
        if match[1] and not whole:
            yield "".join(pieces), False
            pieces = []
        else:
            pieces.append(match[match.lastindex or 0])
    if pieces:
        yield "".join(pieces), True


async def _run_each(
    runner: "_Runner",
    command: list[str],
    items: AsyncIterator[tuple[str, bool]],
    placeholder: str,
    room: int,
) -> None:
    uses = sum(word.count(placeholder) for word in command[1:])
    async for item, _ in items:
        if max(uses, 1) * len(item) > room:
            raise Failure("argument line too long")
        await runner.start([command[0], *(w.replace(placeholder, item) for w in command[1:])])


async def _run_batches(
    runner: "_Runner",
    command: list[str],
    items: AsyncIterator[tuple[str, bool]],
    grouping: Grouping,
    room: int,
) -> None:
    options = runner.call.options
    room -= _size(command)
    batch: list[str] = []
    used = lines = 0

    async def flush() -> None:
        nonlocal batch, used, lines
        argv, batch, used, lines = [*command, *batch], [], 0, 0
        await runner.start(argv)

    try:
        async for item, ends_line in items:
            size = _size([item])
            if size > room:
                raise Failure("argument line too long")
            if used + size > room:
                if grouping.lines or ("x" in options and grouping.items):
                    batch = []
                    raise Failure("argument list too long")
                await flush()
            batch.append(item)
            used, lines = used + size, lines + ends_line
            if len(batch) == grouping.items or lines == grouping.lines > 0:
                await flush()
            await runner.call.checkpoint()
    except Failure as failure:
        if not batch:
            raise
        runner.call.warn(failure.message)
        await flush()  # what was read before the bad input still runs
        raise Failure("") from None
    if batch or not (runner.started or "r" in options):
        await flush()


class _Runner:
    """Runs the commands, several at a time with -P, and sums up their statuses."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.status = 0
        self.started = False
        width = _number("P", call.options.get("P", "1"), least=0)
        self._width = min(width or PARALLEL_CHILDREN, PARALLEL_CHILDREN)
        self._running: list[asyncio.Task[None] | None] = [None] * self._width

    async def start(self, argv: list[str]) -> None:
        self.started = True
        if not await self._announce(argv):
            return
        if self._width == 1:
            await self._run(argv, 0)
        else:
            await self.wait(self._width - 1)
            slot = self._running.index(None)
            self._running[slot] = asyncio.create_task(self._run(argv, slot))
        await self.call.checkpoint()

    async def wait(self, at_most: int) -> None:
        while len(tasks := [task for task in self._running if task]) > at_most:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            self._running = [None if task in done else task for task in self._running]
            for error in [task.exception() for task in done]:
                if error:
                    raise error

    def cancel(self) -> None:
        for task in filter(None, self._running):
            task.cancel()

    async def _announce(self, argv: list[str]) -> bool:
        call = self.call
        if "p" in call.options:
            if call.process.terminal is None:
                raise Failure("failed to open /dev/tty for reading: No such device or address")
            prompt = " ".join(quoted_if_needed(word, "") for word in argv) + "?..."
            return (await call.process.terminal.ask(prompt, "xargs") or "")[:1] in ("y", "Y")
        if "t" in call.options:
            call.write_error(" ".join(quoted_if_needed(word, "") for word in argv) + "\n")
        return True

    async def _run(self, argv: list[str], slot: int) -> None:
        call, process = self.call, self.call.process
        stdin = call.stdin if call.options.get("a", "-") != "-" else Device()
        if "o" in call.options and process.terminal:
            stdin = process.terminal
        if variable := call.options.get("process-slot-var"):
            call.environ[variable] = str(slot)
        try:
            status = await process.run(argv, descriptors={0: stdin})
        except OSError as error:
            raise not_started(error, argv[0]) from None
        if number := signal_of(status):
            raise Failure(f"{argv[0]}: terminated by signal {number}", SIGNALLED)
        if status == 255:
            raise Failure(f"{argv[0]}: exited with status 255; aborting", ABORTED)
        if status:
            self.status = SOME_FAILED
