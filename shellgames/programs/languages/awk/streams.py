"""awk's main input, and the files and commands that a script reads and writes by name."""

import re
from collections import deque
from collections.abc import Iterator

from shellgames.kernel.process import Signalled
from shellgames.kernel.streams import LINE_BYTES, Stream
from shellgames.memory.files import APPEND_FLAGS, WRITE_FLAGS
from shellgames.posix.errors import Failure, Killed
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.languages.awk.lexer import unescape
from shellgames.programs.languages.awk.state import State
from shellgames.programs.languages.awk.values import Input, number
from shellgames.programs.languages.commands import PipedCommand, system

OPEN_STREAMS = 1021  # what `ulimit -n` leaves
STDIO_BYTES = 4096
ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)", re.DOTALL)
_BLANK_LINES = re.compile(r"\n\n+")


def to_awk(text: str) -> str:
    return encode(text).decode("latin-1")


def from_awk(text: str) -> str:
    return decode(text.encode("latin-1"))


class Reader:
    def __init__(self, stream: Stream, state: State) -> None:
        self.stream = stream
        self._state = state
        self._separator = state.variables["RS"]
        self._buffer = ""
        self._at = 0
        self._finished = False
        self.pending: Iterator[str] = iter(())  # cut from the buffer already

    def take(self) -> str | None:
        """Return the next record if it has arrived."""
        if (record := next(self.pending, None)) is not None:
            return record
        separator, start = self._separator.value, self._at
        if isinstance(separator, str) and len(separator) == 1:
            end = self._buffer.find(separator, start)
            after = end + 1
        else:
            start, end, after = self._search(self._state.text(separator))
        if end < 0:
            if not self._finished or start >= len(self._buffer):
                return None
            after = len(self._buffer)
            end = after - (separator == "" and self._buffer.endswith("\n"))
        self._at = after
        return self._buffer[start:end]

    def cut_records(self) -> int:
        """Make the records that have arrived `pending`, and return their number."""
        separator = self._separator.value
        if not (isinstance(separator, str) and len(separator) == 1):
            return 0
        end = self._buffer.rfind(separator, self._at)
        if end < 0:
            return 0
        block, self._at = self._buffer[self._at : end], end + 1
        records = block.split(separator)
        self._state.expect_records(block, records)
        self.pending = iter(records)
        return len(records)

    def _search(self, separator: str) -> tuple[int, int, int]:
        start = self._at
        if separator:
            found = self._state.regex(separator).search(self._buffer, start)
            span = found.span() if found else None
        else:
            while self._buffer.startswith("\n", start):
                start = self._at = start + 1
            span = blank.span() if (blank := _BLANK_LINES.search(self._buffer, start)) else None
        if not span or span[0] >= span[1] or (span[1] == len(self._buffer) and not self._finished):
            return start, -1, -1
        return start, *span

    async def read(self) -> str | None:
        while (record := self.take()) is None and not self._finished:
            try:
                chunk = await self.stream.read()
            except OSError as error:
                raise Failure(f"read error ({error.strerror})") from None
            self._finished = not chunk
            self._buffer, self._at = self._buffer[self._at :] + chunk.decode("latin-1"), 0
            if len(self._buffer) > LINE_BYTES:
                raise Killed
            if self._state.pace.due():
                await self._state.pace.pause()
        return record

    @property
    def held(self) -> int:
        return len(self._buffer)


class Writer:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.held = 0
        self._pieces: list[str] = []

    def write(self, text: str) -> None:
        self._pieces.append(text)
        self.held += len(text)
        if self.held > 4 * LINE_BYTES:
            raise Killed

    async def flush(self, *, whole_lines: bool = False) -> None:
        text = "".join(self._pieces)
        cut = text.rfind("\n") + 1 if whole_lines else len(text)
        self._pieces, self.held = [text[cut:]], len(text) - cut
        if cut:
            try:
                await self.stream.write(text[:cut].encode("latin-1"))
            except OSError as error:
                raise Failure(f"write failure ({error.strerror})") from None


class Streams:
    """Output is held back about as stdio would, which decides its order on the terminal."""

    def __init__(self, call: Call, state: State, stdout: Writer) -> None:
        self.stdout = stdout
        self.main: Reader | None = None
        self._call = call
        self._state = state
        self._readers: dict[str, Reader] = {}
        self._writers: dict[str, Writer] = {}
        self._commands: dict[Reader | Writer, PipedCommand] = {}
        self._next_argument = 1
        self._had_file = False

    async def settle(self) -> None:
        """Write what the real one would have written by now."""
        if self.stdout.held > STDIO_BYTES or self.stdout.stream.is_terminal:
            await self.stdout.flush(whole_lines=self.stdout.held <= STDIO_BYTES)

    async def next_record(self) -> str | None:
        """Read from the files that ARGV names, or from stdin if it names none."""
        while self.main or await self._open_next():
            assert self.main is not None
            if (record := self.main.take()) is None:
                await self.settle()
                record = await self.main.read()
            if record is not None:
                return record
            self.skip_file()
        return None

    def skip_file(self) -> None:
        if self.main:
            deque(self.main.pending, 0)
            self.main.stream.release()
            self.main = None

    async def _open_next(self) -> bool:
        state, variables = self._state, self._state.variables
        path = ""
        while not path and self._next_argument < number(variables["ARGC"].value):
            path = state.text(variables["ARGV"].array.get(str(self._next_argument), ""))
            self._next_argument += 1
            if assignment := ASSIGNMENT.fullmatch(path):
                variables[assignment[1]].value, path = Input(unescape(assignment[2])), ""
            if state.is_gnu and path and self._call.files.is_directory(from_awk(path)):
                self._call.warn(f"warning: command line argument `{path}' is a directory: skipped")
                path, self._had_file = "", True
            await self._call.checkpoint()
        if not path and self._had_file:
            return False
        self._had_file = True
        try:
            self.main = Reader(await self._call.open_input(from_awk(path or "-")), state)
        except OSError as error:
            raise Failure(f"cannot open {path} ({error.strerror})") from None
        variables["FILENAME"].value, variables["FNR"].value = path or "-", 0.0
        return True

    def _ends(self) -> list[Reader | Writer]:
        return [*self._readers.values(), *self._writers.values()]

    def _make_room(self, name: str) -> None:
        held = [each.held for each in self._ends()]
        self._call.require_memory(sum(held))
        if len(held) >= OPEN_STREAMS:
            raise Failure(f'cannot open "{name}" for output (Too many open files)')

    async def reader(self, name: str, mode: str) -> Reader | None:
        if name not in self._readers:
            self._make_room(name)
            if mode == "|":
                await self.flush()
                command = PipedCommand(self._call, from_awk(name), 1)
                self._readers[name] = Reader(command.stream, self._state)
                self._commands[self._readers[name]] = command
            else:
                try:
                    stream = await self._call.open_input(from_awk(name))
                except OSError:
                    return None
                self._readers[name] = Reader(stream, self._state)
        return self._readers[name]

    async def write(self, name: str, mode: str, text: str) -> None:
        if name == "/dev/stdout":
            self.stdout.write(text)
            return
        writer = self._writers.get(name) or await self._open_writer(name, mode)
        writer.write(text)
        if writer.held > STDIO_BYTES or name in ("/dev/stderr", "/dev/tty"):
            await self.settle()
            await writer.flush()

    async def _open_writer(self, name: str, mode: str) -> Writer:
        self._make_room(name)
        if mode == "|":
            await self.stdout.flush()
            command = PipedCommand(self._call, from_awk(name), 0)
            writer = Writer(command.stream)
            self._commands[writer] = command
        else:
            flags = WRITE_FLAGS if mode == ">" else APPEND_FLAGS
            try:
                writer = Writer(await self._call.process.open(from_awk(name), flags))
            except OSError as error:
                raise Failure(f'cannot open "{name}" for output ({error.strerror})') from None
        self._writers[name] = writer
        return writer

    async def flush(self) -> float:
        for writer in (self.stdout, *self._writers.values()):
            await writer.flush()
        return 0.0

    async def system(self, command: str) -> float:
        await self.flush()
        return _status(await system(self._call, from_awk(command)))

    async def close(self, name: str) -> float:
        status = -1.0
        if writer := self._writers.get(name):
            await self.settle()
            await writer.flush()
        for end in (self._writers.pop(name, None), self._readers.pop(name, None)):
            if end and (command := self._commands.pop(end, None)):
                status = _status(await command.close())
            elif end:
                end.stream.release()
                status = 0.0
        return status

    async def finish(self) -> None:
        for name in reversed([*self._writers]):
            await self.close(name)
        await self.stdout.flush()

    def abandon(self) -> None:
        self.skip_file()
        for end in self._ends():
            if end in self._commands:
                self._commands[end].abandon()
            else:
                end.stream.release()


def _status(status: int) -> float:
    return float(status + 128 if isinstance(status, Signalled) else status)
