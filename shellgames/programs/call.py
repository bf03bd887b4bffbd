"""One run of one program: its arguments, streams and memory, and GNU's way of complaining."""

import contextlib
import re
from collections.abc import AsyncIterator, Iterator, Sequence

from shellgames.kernel.process import Process
from shellgames.kernel.streams import LINE_BYTES, Stream
from shellgames.posix.errors import Killed
from shellgames.posix.options import Options
from shellgames.posix.quoting import curly, quoted, quoted_if_needed
from shellgames.posix.text import decode, decode_bytes, encode, is_c_locale

_QUOTED = re.compile("‘([^‘’]{1,4096})’|'([^']{1,4096})'")


class Call:
    def __init__(self, process: Process, program: str, failure_status: int = 1) -> None:
        self.process = process
        self.program = program  # what it is, such as "ls"
        self.name = process.argv[0]  # what it was called as, such as "/bin/ls"
        self.arguments = list(process.argv[1:])
        self.options = Options()
        self.operands = self.arguments
        self.files = process.files
        self.memory = process.memory
        self.environ = process.environ
        self.stdin, self.stdout, self.stderr = map(process.stream, range(3))
        self.checkpoint = process.budget.checkpoint
        self.failure_status = failure_status
        self.status = 0
        self.decode = decode  # for the text that it works on

    @property
    def in_c_locale(self) -> bool:
        return is_c_locale(self.environ.get)

    def as_characters(self, text: str) -> str:
        """Split characters into their bytes in the C locale, where none of those is printable."""
        return text if text.isascii() or not self.in_c_locale else decode_bytes(encode(text))

    async def write(self, data: bytes | str) -> None:
        await self.stdout.write(encode(data) if isinstance(data, str) else data)
        await self.checkpoint()

    async def print(self, *lines: str) -> None:
        """Write each of `lines` with a newline."""
        await self.write("".join(f"{line}\n" for line in lines))

    def write_error(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a closed or full stderr has nowhere to be reported
            self.stderr.write_now(encode(text))

    def warn(self, message: str) -> None:
        """Print `name: message` on stderr."""
        if self.in_c_locale and not message.isascii():
            message = _QUOTED.sub(self._requoted, message)
            message = message.replace("‘", "'").replace("’", "'")
        self.write_error(f"{self.name}: {message}\n")

    def _requoted(self, found: re.Match[str]) -> str:
        name = found[1] or found[2]
        if name.isascii():
            return found[0]
        return (curly if found[1] else quoted)(self.as_characters(name))

    def fail(self, message: str) -> None:
        """Warn, and go on, to end with the program's failure status."""
        self.warn(message)
        self.status = self.failure_status

    @contextlib.contextmanager
    def reporting(self, template: str, *paths: str) -> Iterator[None]:
        """Turn an `OSError` into `name: template: reason`, and go on after the block.

        Each `{}` in the template takes a path, quoted as GNU does: always within a phrase, and
        only if needed when the template is just `{}`.
        """
        try:
            yield
        except OSError as error:
            quote = quoted_if_needed if template == "{}" else quoted
            subject = template.format(*map(quote, paths)) if paths else template
            self.fail(f"{subject}: {error.strerror}")

    def require_memory(self, size: int) -> None:
        """Call before holding `size` bytes: too many end the program as the OOM killer would."""
        self.process.hold_memory(size)

    async def open_input(self, path: str, *, invent: bool = True) -> Stream:
        """Open a file, or stdin for `-`, for the caller to `release`."""
        return self.stdin.hold() if path == "-" else await self.process.open(path, invent=invent)

    @contextlib.asynccontextmanager
    async def reading(self, path: str, *, invent: bool = True) -> AsyncIterator[Stream]:
        stream = await self.open_input(path, invent=invent)
        try:
            yield stream
        finally:
            stream.release()

    def inputs(self, paths: Sequence[str] | None = None) -> Sequence[str]:
        """Return the operands (or `paths`), or `-` if there are none."""
        return (self.operands if paths is None else paths) or ("-",)

    async def chunks(self, stream: Stream) -> AsyncIterator[bytes]:
        while chunk := await stream.read():
            yield chunk
            await self.checkpoint()

    async def line_batches(
        self, stream: Stream, delimiter: bytes = b"\n"
    ) -> AsyncIterator[list[bytes]]:
        """Yield the lines that have arrived, each with its delimiter, which the last may lack."""
        partial = bytearray()
        async for chunk in self.chunks(stream):
            *lines, rest = chunk.split(delimiter)
            if lines:
                lines[0] = bytes(partial) + lines[0]
                partial.clear()
                yield [line + delimiter for line in lines]
            partial += rest
            if len(partial) > LINE_BYTES:
                raise Killed
        if partial:
            yield [bytes(partial)]

    async def read_all(self, stream: Stream) -> bytes:
        content = bytearray()
        async for chunk in self.chunks(stream):
            content += chunk
            self.require_memory(len(content))
        return bytes(content)

    async def read_file(self, path: str, *, invent: bool = True) -> bytes:
        async with self.reading(path, invent=invent) as stream:
            return await self.read_all(stream)
