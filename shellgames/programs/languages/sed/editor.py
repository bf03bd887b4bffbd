"""sed's cycle: read a line, run the commands that select it, print it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from enum import Enum, auto

from shellgames.kernel.streams import CHUNK_BYTES, LINE_BYTES, Buffer, Stream
from shellgames.posix.errors import Failure, Killed
from shellgames.posix.patterns import Match, Pattern
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.languages.commands import system
from shellgames.programs.languages.sed.channels import Sink, Source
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

    async def run(self, source: Source, sink: Sink) -> None:
        """Edit one source, whose lines are numbered from 1."""
        self._source, self._sink, self._number = source, sink, 0
        for command in self._commands:
            first = command.first
            command.in_range = bool(first and first.kind == "line" and not first.number)
            command.exhausted = False
        flow = None
        try:
            while self.exit_status is None:
                if flow is not Flow.RESTART:
                    if (line := await self._take()) is None:
                        break
                    self._space, self._replaced = line, False
                flow = await self._cycle()
                if flow is Flow.END and not self._quiet:
                    sink.line(self._space, ended=self._ended)
                if self._appended:
                    await self._append()
        except Failure:
            await sink.flush()
            raise
        finally:
            await source.close()
        await sink.flush()

    async def _take(self) -> str | None:
        source = self._source
        if not source.lines:
            await self._sink.flush()
            if not await source.fill():
                return None
        line = source.lines.popleft()
        self._number += 1
        self._ended, self._name = source.ended or bool(source.lines), source.name
        if self._looks_ahead and not source.lines:
            await self._sink.flush()
            await source.fill()
        return line

    async def _cycle(self) -> Flow:
        commands, due, index = self._commands, self._call.process.budget.due, 0
        while index < len(commands):
            command = commands[index]
            index += 1
            if due():
                await asyncio.sleep(0)
            if self._sink.size > CHUNK_BYTES:
                await self._sink.flush()
            if (command.first is None or self._selects(command, command.first)) == command.negated:
                index = command.target if command.name == "{" else index
                continue
            waiting = self._waiting.get(command.name)
            flow = await waiting(command) if waiting else self._apply(command)
            if len(self._space) + len(self._hold) > LINE_BYTES:
                raise Killed
            if flow is Flow.JUMP:
                index = command.target
            elif flow:
                return flow
        return Flow.END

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
            return not self._source.lines
        beyond = self._number - address.number
        return beyond == 0 or (beyond > 0 and address.step > 0 and beyond % address.step == 0)

    def _use(self, pattern: Pattern | None) -> Pattern:
        self._last_pattern = pattern or self._last_pattern
        if self._last_pattern is None:
            raise Failure("-e expression #1, char 0: no previous regular expression", 1)
        return self._last_pattern

    def _apply(self, command: Command) -> Flow | None:
        name = command.name
        if name in "pPic=F":
            self._print(command)
        elif name in "gGhHxyz":
            self._move(command)
        elif name == "a":
            self._queue("text", command.text)
        elif name in "btT":
            replaced, self._replaced = self._replaced, self._replaced and name == "b"
            return Flow.JUMP if name == "b" or replaced == (name == "t") else None
        elif name in "qQ":
            self.exit_status = (command.number or 0) & 0xFF
            if name == "Q":
                self._appended.clear()
            return Flow.END if name == "q" else Flow.DELETE
        elif name == "D" and self._end in self._space:
            self._space = self._space.partition(self._end)[2]
            return Flow.RESTART
        return Flow.DELETE if name in "cdD" else None

    def _print(self, command: Command) -> None:
        name, sink = command.name, self._sink
        if name == "p":
            sink.line(self._space, ended=self._ended)
        elif name == "P":
            first, end, _ = self._space.partition(self._end)
            sink.line(first, ended=self._ended or bool(end))
        elif name == "=":
            sink.line(str(self._number))
        elif name == "F":
            sink.line(self._name)
        elif command.text and (name == "i" or not command.in_range):
            sink.line(command.text[:-1])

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
                self._hold += self._end + self._space
                self._hold_ended = self._ended
            case "x":
                self._space, self._hold = self._hold, self._space
                self._ended, self._hold_ended = self._hold_ended, self._ended
            case "y":
                self._space = self._space.translate(command.table)
            case _:
                self._space = ""

    async def _next(self, command: Command) -> Flow | None:
        if not self._source.lines:
            await self._sink.flush()
            if not await self._source.fill():
                return Flow.END
        if command.name == "n" and not self._quiet:
            self._sink.line(self._space, ended=self._ended)
        if self._appended:
            await self._append()
        line = await self._take() or ""
        # Taken out first, so that the string can grow in place.
        space, self._space = self._space if command.name == "N" else None, ""
        if space is not None:
            space += self._end + line
        self._space = line if space is None else space
        return None

    async def _substitute(self, command: Command) -> None:
        edit, space = command.substitution, self._space
        assert edit is not None
        due, pieces, done, size = self._call.process.budget.due, [], 0, 0
        for count, found in enumerate(self._use(edit.pattern).matches(space), 1):
            if count >= edit.occurrence:
                pieces += [space[done : found.start()], expand_replacement(edit.replacement, found)]
                done, size = found.end(), size + len(pieces[-1]) + 8
                if size > LINE_BYTES:
                    raise Killed
                if "g" not in edit.flags:
                    break
            if due():
                await asyncio.sleep(0)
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
            await self._call.checkpoint()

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


def expand_replacement(replacement: list[str | int | tuple[str]], found: Match) -> str:
    result = lasting = once = ""
    for part in replacement:
        if isinstance(part, tuple):
            lasting, once = (lasting, part[0]) if part[0] in "lu" else (part[0], once)
            continue
        text = part if isinstance(part, str) else (found[part] if part < len(found) else "") or ""
        if lasting in ("L", "U"):
            text = text.lower() if lasting == "L" else text.upper()
        if once and text:
            text, once = (text[0].lower() if once == "l" else text[0].upper()) + text[1:], ""
        result += text
        if len(result) > LINE_BYTES:
            raise Killed
    return result
