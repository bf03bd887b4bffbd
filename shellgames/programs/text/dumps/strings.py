"""strings."""

import re

from shellgames.posix.errors import Failure
from shellgames.posix.options import Grammar
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.counts import is_number
from shellgames.programs.text.inputs import BULK_BYTES, write_pieces
from shellgames.programs.text.layout import parse_with_old_number

_GRAMMAR = Grammar(
    "a|all f|print-file-name n|bytes= o t|radix= s|output-separator=",
    lacks="d|data e|encoding= h T|target= U|unicode= v V w|include-all-whitespace",
)
_PRINTABLE = bytes([9, *range(32, 127)])


@program("strings", files_only=True)
async def strings(call: Call) -> int:
    parse_with_old_number(call, _GRAMMAR, "-n", "af")
    least = call.options.get("n", "4")
    if not is_number(least) or not 0 < int(least) < 1 << 20:
        raise Failure(f"invalid minimum string length {least}")
    run = re.compile(rb"(?<![\t -~])[\t -~]{%d,}" % int(least))
    radix = call.options.get("t", "o" * ("o" in call.options))[:1]
    layout, end = {"d": b"%7d ", "o": b"%7o ", "x": b"%7x "}.get(radix), call.options.get("s", "\n")

    async def show(path: str, data: bytes, offset: int) -> None:
        name = encode(f"{'{standard input}' if path == '-' else path}: ") * ("f" in call.options)
        await write_pieces(
            call,
            (
                name + (layout % (offset + each.start()) if layout else b"") + each[0] + encode(end)
                for each in run.finditer(data)
            ),
        )

    for path in call.inputs():
        if call.files.is_directory(path):
            call.fail(f"Warning: '{path}' is a directory")
            continue
        try:
            stream = await call.open_input(path)
        except OSError as error:
            exists = call.files.probe(path)
            call.fail(f"{path}: {error.strerror}" if exists else f"'{path}': No such file")
            continue
        held, offset = bytearray(), 0
        try:
            while chunk := await stream.read(BULK_BYTES):
                if whole := len(chunk.rstrip(_PRINTABLE)):  # the rest may go on in the next chunk
                    await show(path, bytes(held) + chunk[:whole], offset)
                    offset += len(held) + whole
                    held.clear()
                held += chunk[whole:]
                call.require_memory(8 * len(held))
                await call.checkpoint()
            await show(path, bytes(held), offset)
        finally:
            stream.release()
    return call.status
