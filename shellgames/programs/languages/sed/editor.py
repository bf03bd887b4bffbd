"""sed's cycle: read a line, run the commands that select it, print it."""

import contextlib
import functools
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from time import perf_counter as clock
from typing import Any, NamedTuple

from shellgames.kernel.streams import CHUNK_BYTES, LINE_BYTES, Buffer, Stream
from shellgames.posix.errors import Failure, Killed
from shellgames.posix.patterns import Pattern
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.languages.closures import Pace
from shellgames.programs.languages.commands import system
from shellgames.programs.languages.sed.bulk import edit_block
from shellgames.programs.languages.sed.channels import Sink, Source
from shellgames.programs.languages.sed.replacing import expand_replacement, quick_replacer
from shellgames.programs.languages.sed.script import Address, Command
from shellgames.programs.text.inputs import slices

_LISTED = [chr(code) if 32 <= code < 127 else f"\\{code:03o}" for code in range(256)]
for _code, _letter in zip(b"\\\a\b\f\n\r\t\v", "\\abfnrtv", strict=True):
    _LISTED[_code] = f"\\{_letter}"


class Flow(Enum):
    JUMP = auto()
    END = auto()  # of the script, as if its last command had run
    DELETE = auto()
    RESTART = auto()
    WAIT = auto()  # the command cannot be done without waiting


class _Step(NamedTuple):
    skips: Callable[[], object] | None
    act: Callable[[], Flow | None]
    command: Command


class Editor:
    def __init__(
        self, call: Call, commands: list[Command], end: str, files: dict[str, Sink], *, quiet: bool
    ) -> None:
        self.exit_status: int | None = None
        self._call = call
        self._commands = commands
        self._end = end
        self._files = files
        self._quiet = quiet
        self._looks_ahead = any(
            address and address.kind == "last"
            for command in commands
            for address in (command.first, command.last)
        )
        self._source = Source(call, [], end)
        self._sink = Sink(call.stdout, end)
        self._space = self._hold = ""
        self._ended = self._hold_ended = True
        self._name = "-"
        self._number = 0
        self._replaced = False
        self._last_pattern: Pattern | None = None
        self._appended: list[tuple[str, str]] = []
        self._appended_size = 0
        self._readers: dict[str, Stream | None] = {}
        self._waiting: dict[str, Callable[[Command], Awaitable[Flow | None]]] = {
            **dict.fromkeys("nN", self._next),
            **dict.fromkeys("wW", self._write),
            "s": self._substitute,
            "e": self._execute,
            "l": self._list,
            "r": self._read,
            "R": self._read_line,
        }
        self._steps = [_Step(self._skipper(each), self._action(each), each) for each in commands]
        self._pace = Pace(call.process, self._flush_if_full)
        self._remembers = any(  # the last pattern that was used, for an empty one
            each and each.pattern is None and getattr(each, "kind", "pattern") == "pattern"
            for command in commands
            for each in (command.first, command.last, command.substitution)
        )

    async def run(self, source: Source, sink: Sink) -> None:
        """Edit one source, whose lines are numbered from 1."""
        self._source, self._sink, self._number = source, sink, 0
        self._hold, self._hold_ended = "", True
        for command in self._commands:
            first = command.first
            command.in_range = bool(first and first.kind == "line" and not first.number)
            command.exhausted = False
        try:
            await self._cycles()
        except Failure:
            await sink.flush()
            raise
        finally:
            await source.close()
        await sink.flush()

    async def _cycles(self) -> None:
        """This is the hot loop, so it awaits nothing that it does not have to."""
        lines, sink, pace, steps = self._source.lines, self._sink, self._pace, self._steps
        count, quiet, flow = len(steps), self._quiet, None
        jump, end, restart, wait = Flow.JUMP, Flow.END, Flow.RESTART, Flow.WAIT
        while self.exit_status is None:
            if flow is not restart:
                if len(lines) > 1:
                    self._space, self._ended = lines.popleft(), True
                    self._number += 1
                elif not await self._begin_cycle():
                    return
                self._replaced = False
            index = 0
            while index < count:
                if clock() > pace.deadline or sink.size > CHUNK_BYTES:
                    await pace.pause()
                skips, act, command = steps[index]
                index += 1
                if skips and skips():
                    index = command.target if command.name == "{" else index
                    continue
                if (flow := act()) is wait:
                    flow = await self._waiting[command.name](command)
                    self._check_size()
                if flow is jump:
                    index = command.target
                elif flow is not None:
                    break
            else:
                flow = end
            if flow is end and not quiet:
                sink.line(self._space, ended=self._ended)
            if self._appended:
                await self._append()

    async def _begin_cycle(self) -> bool:
        source = self._source
        while not source.lines and await self._fill():
            block = source.block
            if self._looks_ahead:  # its last line may be the last of all
                block = block[: block.rfind("\n", 0, -1) + 1]
            if self._end != "\n" or self._remembers:
                break
            first, last = self._number + 1, self._number + block.count("\n")
            edited = await edit_block(
                self._call, self._commands, block, range(first, last + 1), quiet=self._quiet
            )
            if edited is None:
                break
            if edited:
                self._sink.text(edited)
            source.block, self._number = source.block[len(block) :], last
        line = await self._take()
        self._space = line or ""
        return line is not None

    async def _fill(self) -> bool:
        if not self._source.lines:
            await self._sink.flush()
        return await self._source.fill()

    async def _take(self) -> str | None:
        source = self._source
        if not await self._fill():
            return None
        source.split()
        line = source.lines.popleft()
        self._number += 1
        self._ended, self._name = source.ended or bool(source.lines), source.name
        if self._looks_ahead:
            await self._fill()
        return line

    async def _flush_if_full(self) -> None:
        if self._sink.size > CHUNK_BYTES:
            await self._sink.flush()

    def _check_size(self) -> None:
        if len(self._space) + len(self._hold) > LINE_BYTES:
            raise Killed

    def _skipper(self, command: Command) -> Callable[[], object] | None:
        first, negated = command.first, command.negated
        if first is None:
            return (lambda: True) if negated else None
        if command.last is None and (pattern := first.pattern):

            def skips() -> bool:
                self._last_pattern = pattern
                return pattern.test(self._space) == negated

            return skips
        return lambda: self._selects(command, first) == negated

    def _action(self, command: Command) -> Callable[[], Flow | None]:
        name = command.name
        if name == "s":
            return self._substitution(command)
        if name == "p":
            return lambda: self._sink.line(self._space, ended=self._ended)
        if name in "{}:db":
            flow = {"d": Flow.DELETE, "b": Flow.JUMP}.get(name)
            return lambda: flow
        act: Callable[[Command], Any] = self._apply
        if name in "nN":
            act = self._next_at_hand
        elif name in "gGhHxyz":
            act = self._move
        elif name in "Pic=F":
            act = self._print
        elif name in self._waiting:
            return lambda: Flow.WAIT
        return functools.partial(act, command)

    def _substitution(self, command: Command) -> Callable[[], Flow | None]:
        edit = command.substitution
        assert edit is not None
        pattern, prints, replace = edit.pattern, "p" in edit.flags, quick_replacer(edit)

        def substitute() -> Flow | None:
            if not (result := replace(self._space)):
                return Flow.WAIT
            self._last_pattern = pattern
            if result[1]:
                self._space, self._replaced = result[0], True
                if prints:
                    self._sink.line(self._space, ended=self._ended)
            return None

        return substitute

    def _selects(self, command: Command, first: Address) -> bool:
        last, number = command.last, self._number
        if last is None:
            return self._matches(first) or (command.in_range and number == 1)
        if command.in_range:
            if last.kind in ("line", "+", "~"):
                command.in_range = number < command.range_end
                return number <= command.range_end or self._selects(command, first)
            command.in_range = not self._matches(last)
            return True
        if first.kind == "line":
            skipped = last.kind == "line" and number > max(first.number, last.number)
            if command.exhausted or number < first.number or skipped or not first.number:
                return False
            command.exhausted = True
        elif not self._matches(first):
            return False
        if last.kind in ("line", "+", "~"):
            rounded = number + -number % (last.number or 1)
            command.range_end = {"+": number + last.number, "~": rounded}.get(
                last.kind, last.number
            )
            command.in_range = number < command.range_end
        else:
            command.in_range = last.kind == "pattern" or not self._matches(last)
        return True

    def _matches(self, address: Address) -> bool:
        if address.kind == "pattern":
            return self._use(address.pattern).test(self._space)
        if address.kind == "last":
            return not (self._source.lines or self._source.block)
        beyond = self._number - address.number
        return beyond == 0 or (beyond > 0 and address.step > 0 and beyond % address.step == 0)

    def _use(self, pattern: Pattern | None) -> Pattern:
        self._last_pattern = pattern or self._last_pattern
        if self._last_pattern is None:
            raise Failure("-e expression #1, char 0: no previous regular expression", 1)
        return self._last_pattern

    def _apply(self, command: Command) -> Flow | None:
        name = command.name
        if name == "a":
            self._queue("text", command.text)
        elif name in "tT":
            replaced, self._replaced = self._replaced, False
            return Flow.JUMP if replaced == (name == "t") else None
        elif name in "qQ":
            self.exit_status = (command.number or 0) & 0xFF
            if name == "Q":
                self._appended.clear()
            return Flow.END if name == "q" else Flow.DELETE
        elif name == "D" and self._end in self._space:
            self._space = self._space.partition(self._end)[2]
            return Flow.RESTART
        return Flow.DELETE if name == "D" else None

    def _print(self, command: Command) -> Flow | None:
        name, sink = command.name, self._sink
        if name == "P":
            first, end, _ = self._space.partition(self._end)
            sink.line(first, ended=self._ended or bool(end))
        elif name == "=":
            sink.line(str(self._number))
        elif name == "F":
            sink.line(self._name)
        elif command.text and (name == "i" or not command.in_range):
            sink.line(command.text[:-1])
        return Flow.DELETE if name == "c" else None

    def _move(self, command: Command) -> None:
        match command.name:
            case "g":
                self._space, self._ended = self._hold, self._hold_ended
            case "G":
                self._space += self._end + self._hold
                self._ended = self._hold_ended
            case "h":
                self._hold, self._hold_ended = self._space, self._ended
            case "H":
                hold, self._hold = self._hold, ""  # taken out, so that it can grow in place
                hold += self._end + self._space
                self._hold = hold
                self._hold_ended = self._ended
            case "x":
                self._space, self._hold = self._hold, self._space
                self._ended, self._hold_ended = self._hold_ended, self._ended
            case "y":
                self._space = self._space.translate(command.table)
            case _:
                self._space = ""
        self._check_size()

    def _next_at_hand(self, command: Command) -> Flow | None:
        if len(self._source.lines) < 2 or self._appended:
            return Flow.WAIT
        if command.name == "n" and not self._quiet:
            self._sink.line(self._space, ended=self._ended)
        self._number, self._ended = self._number + 1, True
        self._put(command, self._source.lines.popleft())
        return None

    async def _next(self, command: Command) -> Flow | None:
        if not await self._fill():
            return Flow.END
        if command.name == "n" and not self._quiet:
            self._sink.line(self._space, ended=self._ended)
        if self._appended:
            await self._append()
        self._put(command, await self._take() or "")
        return None

    def _put(self, command: Command, line: str) -> None:
        space, self._space = self._space, line  # taken out, so that it can grow in place
        if command.name == "N":
            space += self._end + line
            self._space = space
            self._check_size()

    async def _substitute(self, command: Command) -> None:
        edit, space = command.substitution, self._space
        assert edit is not None
        pace, pieces, done, size = self._pace, [], 0, 0
        for count, found in enumerate(self._use(edit.pattern).matches(space), 1):
            if count >= edit.occurrence:
                pieces += [space[done : found.start()], expand_replacement(edit.replacement, found)]
                done, size = found.end(), size + len(pieces[-1]) + 8
                if size > LINE_BYTES:
                    raise Killed
                if "g" not in edit.flags:
                    break
            if pace.due():
                await pace.pause()
        if not pieces:
            return
        self._space, self._replaced = "".join(pieces) + space[done:], True
        if "e" in edit.flags:
            await self._execute(Command("e"))
        if "p" in edit.flags:
            self._sink.line(self._space, ended=self._ended)
        if "w" in edit.flags:
            await self._write(command)

    async def _execute(self, command: Command) -> None:
        output = Buffer()
        await self._sink.flush()
        await system(self._call, command.text or self._space, {1: output})
        if command.text:
            self._sink.text(decode(output.written))
        else:
            self._space = decode(output.written).removesuffix(self._end)

    async def _write(self, command: Command) -> None:
        first, end, _ = (
            self._space.partition(self._end) if command.name == "W" else (self._space, "", "")
        )
        file = self._files[command.text]
        await self._sink.flush()
        file.line(first, ended=self._ended or bool(end))
        await file.flush()

    async def _list(self, command: Command) -> None:
        width = command.number
        if width is None:
            width = int(self._call.options.get("l", "70"))
        column = 0
        for chunk in slices(encode(self._space), 4096):
            for shown in map(_LISTED.__getitem__, chunk):
                if width and column + len(shown) >= width:
                    self._sink.text("\\\n")
                    column = 0
                self._sink.text(shown)
                column += len(shown)
            await self._sink.flush()
            await self._call.checkpoint()
        self._sink.line("$")

    async def _read(self, command: Command) -> None:
        if command.in_range and command.last is None:  # `0r` goes before the first line
            await self._copy(command.text)
        else:
            self._queue("file", command.text)

    async def _read_line(self, command: Command) -> None:
        if command.text not in self._readers:
            self._readers[command.text] = None
            with contextlib.suppress(OSError):
                self._readers[command.text] = await self._call.open_input(command.text)
        if stream := self._readers[command.text]:
            with contextlib.suppress(OSError):
                if line := await stream.readline(encode(self._end)):
                    self._queue("text", decode(line))

    def _queue(self, kind: str, text: str) -> None:
        self._appended.append((kind, text))
        self._appended_size += len(text) + 64
        self._call.require_memory(self._appended_size)

    async def _append(self) -> None:
        appended, self._appended, self._appended_size = self._appended, [], 0
        for kind, text in appended:
            if kind == "file":
                await self._copy(text)
            else:
                self._sink.text(text)
            if self._pace.due():
                await self._pace.pause()

    async def _copy(self, path: str) -> None:
        self._sink.text("")
        with contextlib.suppress(OSError):
            async with self._call.reading(path) as stream:
                async for chunk in self._call.chunks(stream):
                    self._sink.text(decode(chunk))
                    await self._sink.flush()

    def close(self) -> None:
        for stream in filter(None, self._readers.values()):
            stream.release()
