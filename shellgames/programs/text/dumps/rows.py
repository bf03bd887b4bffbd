"""The stretch of input that a dump shows, in rows."""

from collections.abc import AsyncIterator, Callable, Iterator

from shellgames.kernel.streams import Stream
from shellgames.programs.call import Call
from shellgames.programs.text.inputs import BLOCK_BYTES, slices, write_pieces

_VISIBLE = bytes(each if 32 <= each < 127 else ord(".") for each in range(256))
_ESCAPES = dict(zip(b"\0\a\b\f\n\r\t\v", "0abfnrtv", strict=True))


def visible(data: bytes) -> str:
    return data.translate(_VISIBLE).decode()


def c_character(byte: int) -> str:
    if byte in _ESCAPES:
        return f"\\{_ESCAPES[byte]}"
    return chr(byte) if 32 <= byte < 127 else f"{byte:03o}"


class Dump:
    def __init__(self, call: Call, width: int, skip: int, length: int | None) -> None:
        call.require_memory(width * 4096)
        self.offset = 0
        self._call = call
        self._width = width
        self._skip = skip
        self._end = None if length is None else skip + length
        self._previous = b""
        self._starred = False

    async def write(
        self,
        inputs: AsyncIterator[tuple[str, Stream]],
        show: Callable[[int, bytes], str],
        *,
        squeeze: bool,
    ) -> None:
        """Show each row. With `squeeze`, a star stands for rows that repeat."""

        def lines(data: bytes) -> Iterator[bytes]:
            for row in slices(data, self._width):
                repeated = squeeze and row == self._previous
                if not (repeated and self._starred):
                    yield (
                        b"*\n" if repeated else show(self.offset, row).encode("latin-1", "replace")
                    )
                self._previous, self._starred = row, repeated
                self.offset += len(row)

        held, position = b"", 0
        async for _, stream in inputs:
            while position != self._end:
                left = BLOCK_BYTES if self._end is None else self._end - position
                if not (chunk := await stream.read(min(BLOCK_BYTES, left))):
                    break
                held += chunk[max(self._skip - position, 0) :]
                position += len(chunk)
                self.offset = max(self.offset, min(position, self._skip))
                whole = len(held) - len(held) % self._width
                await write_pieces(self._call, lines(held[:whole]))
                await self._call.checkpoint()
                held = held[whole:]
        await write_pieces(self._call, lines(held))


def parse_offset(text: str) -> str:
    """Rewrite a count in hexadecimal or octal as a decimal one."""
    try:
        return str(int(text[:20], 16 if "x" in text else 8)) if text.startswith("0") else text
    except ValueError:
        return text
