"""wc."""

import codecs
import errno
from collections import Counter

from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Failure
from shellgames.posix.text import decode
from shellgames.posix.widths import display_width
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.inputs import (
    all_records,
    complaint,
    is_directory,
    open_each,
    required_input,
)

PIPE_COLUMNS = 7  # the width of a count when an input's size is unknown
_CONTROLS = dict.fromkeys([*range(9), *range(14, 32), *range(127, 160)])
_UNPRINTABLE = bytes([*range(9), *range(14, 32), *range(127, 256)])
_MARKS = b" " * 33 + b"x" * 223  # for blanks and for the characters of words


@program(
    "wc", options="c|bytes m|chars l|lines L|max-line-length w|words files0-from=", files_only=True
)
async def wc(call: Call) -> int:
    shown = [each for each in "lwmcL" if each in call.options] or ["l", "w", "c"]
    listing = call.options.get("files0-from")
    if listing is not None:
        async with required_input(call, listing, "cannot open {quoted} for reading") as stream:
            call.operands = [decode(each) for each in await all_records(call, stream, b"\0")]
        if not call.operands:
            return 0
    if call.operands == [""]:
        raise Failure("invalid zero-length file name")
    alone = len(shown) == 1 and len(call.operands) < 2
    width = 1 if alone or listing == "-" else await _column_width(call)

    def row(counts: Counter[str], name: str) -> str:
        return " ".join([*(f"{counts[each]:{width}}" for each in shown), *filter(None, [name])])

    total: Counter[str] = Counter()
    async for path, stream in open_each(call, cannot_read=None):
        counts: Counter[str] = Counter()
        if is_directory(stream):
            call.fail(complaint("{}", path, errno.EISDIR))
        else:
            await _count(call, stream, shown, counts)
        await call.print(row(counts, path if call.operands else ""))
        widest = max(total["L"], counts["L"])
        total.update(counts)
        total["L"] = widest
    if len(call.operands) > 1:
        await call.print(row(total, "total"))
    return call.status


async def _column_width(call: Call) -> int:
    size, least = 0, 1
    for path in call.inputs():
        await call.checkpoint()
        piped = path in ("-", "/dev/stdin") or path.startswith("/dev/fd/")
        inode = call.stdin.inode if path in ("-", "/dev/stdin") else call.files.probe(path)
        if inode and inode.is_file:
            size += inode.size
        elif inode or piped:
            least = PIPE_COLUMNS
    return max(len(str(size)), least)


async def _count(call: Call, stream: Stream, shown: list[str], counts: Counter[str]) -> None:
    decoder = codecs.getincrementaldecoder("ascii" if call.in_c_locale else "utf-8")("ignore")
    in_word, column = False, 0
    async for chunk in call.chunks(stream):
        counts["c"] += len(chunk)
        counts["l"] += chunk.count(b"\n") if "l" in shown else 0
        if not {"w", "m", "L"}.intersection(shown):
            continue
        if "L" not in shown and (call.in_c_locale or chunk.isascii()):
            counts["m"] += len(chunk)
            if marks := chunk.translate(_MARKS, _UNPRINTABLE):
                counts["w"] += marks.count(b" x") + (not in_word and marks.startswith(b"x"))
                in_word = marks.endswith(b"x")
            continue
        text = decoder.decode(chunk)
        counts["m"] += len(chunk if call.in_c_locale else text)
        if text := text.translate(_CONTROLS):
            counts["w"] += len(text.split()) - (in_word and not text[0].isspace())
            in_word = not text[-1].isspace()
        if "L" in shown:
            first, *others = text.replace("\r", "\n").replace("\f", "\n").split("\n")
            padding = " " * (column % 8)  # keeps tab stops in place across chunks
            widths = [column - len(padding) + display_width((padding + first).expandtabs())]
            widths += [display_width(line.expandtabs()) for line in others]
            counts["L"], column = max(counts["L"], *widths), widths[-1]
