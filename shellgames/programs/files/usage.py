"""du."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from shellgames.posix.dates import local_zone, strftime
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly, quoted
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.files.common import matches_any
from shellgames.programs.files.ls.settings import time_formats
from shellgames.programs.files.walking import Entry, Step, walk
from shellgames.programs.formats import BlockSize, choose, device_of, identity, parse_size
from shellgames.programs.registry import program

_NAME_BYTES = 200  # what holding one more name costs, besides its text
_UNITS = {
    "b": BlockSize(1),
    "k": BlockSize(1 << 10),
    "m": BlockSize(1 << 20),
    "h": BlockSize(human=1024),
    "si": BlockSize(human=1000),
}


async def is_excluded(call: Call, patterns: Sequence[str], path: str) -> bool:
    """Match as --exclude does: the whole path, or any tail of it that follows a slash."""
    tails = [path, *(path[slash.end() :] for slash in re.finditer("/+", path))] if patterns else []
    return await matches_any(call, patterns, *tails)


async def read_names(call: Call, path: str, delimiter: str = "\n") -> list[str]:
    names: list[str] = []
    size = 0
    async with call.reading(path) as stream:
        async for lines in call.line_batches(stream, encode(delimiter)):
            names += (decode(line).removesuffix(delimiter) for line in lines)
            call.require_memory(size := size + sum(map(len, lines)) + _NAME_BYTES * len(lines))
    return [name for name in names if name]


@dataclass
class _Sum:
    size: int = 0
    newest: float = 0.0

    def add(self, other: "_Sum") -> None:
        self.size += other.size
        self.newest = max(self.newest, other.newest)


class _Meter:
    def __init__(self, call: Call) -> None:
        self.call, self.options = call, call.options
        self.depth = _depth(call)
        self.unit = _unit(call)
        self.threshold = _threshold(call.options.get("t", "0"))
        self.excluded = call.options.all("exclude")
        word = call.options.get("time")
        self.time = choose(word, "--time", "atime|access|use ctime|status") if word else "mtime"
        self.time_format = time_formats(call.options.get("time-style", "long-iso"))[0]
        self.seen: set[tuple[int, int]] = set()
        self.total = _Sum()

    async def measure(self, root: str) -> None:
        call, device = self.call, 0
        follow = (self.options.last_of("L", "H", "P") or "P")[0]
        open_directories: list[_Sum] = []
        async for entry in walk(call, root, follow):
            if entry.step is Step.MISSING:
                call.fail(f"cannot access {quoted(entry.path)}: {entry.reason}")
            elif entry.step in (Step.LEAVE, Step.UNREADABLE):
                if entry.reason:
                    call.fail(f"cannot read directory {quoted(entry.path)}: {entry.reason}")
                await self._close(entry, open_directories.pop(), open_directories)
            elif entry.step is not Step.LOOP:
                device = device or device_of(entry.inode)
                foreign = "x" in self.options and device_of(entry.inode) != device
                entry.pruned = foreign or not await self._counts(entry)
                if not entry.pruned and entry.step is Step.ENTER:
                    open_directories.append(self._own(entry))
                elif not entry.pruned:
                    await self._close(entry, self._own(entry), open_directories)

    async def _counts(self, entry: Entry) -> bool:
        key = identity(entry.inode)
        repeated = key in self.seen and "l" not in self.options
        if repeated or await is_excluded(self.call, self.excluded, entry.path):
            return False
        self.seen.add(key)
        return True

    def _own(self, entry: Entry) -> _Sum:
        apparent = "b" in self.options or "apparent-size" in self.options
        size = entry.inode.size if apparent else entry.inode.blocks * 512
        own = _Sum(1 if "inodes" in self.options else size, getattr(entry.inode, self.time))
        self.total.add(own)
        return own

    async def _close(self, entry: Entry, amount: _Sum, above: list[_Sum]) -> None:
        is_directory = entry.inode.is_directory
        if above and not (is_directory and "S" in self.options):
            above[-1].add(amount)
        listed = (is_directory or "a" in self.options) and entry.depth <= self.depth
        limit = self.threshold
        if (listed or not above) and (
            amount.size >= limit if limit >= 0 else amount.size <= -limit
        ):
            await self.print(amount, entry.path)

    async def print(self, amount: _Sum, name: str) -> None:
        fields = [self.unit.show(amount.size), name]
        if "time" in self.options:
            zone = local_zone(self.call.environ)
            fields.insert(1, strftime(self.time_format, amount.newest, zone))
        await self.call.write("\t".join(fields) + ("\0" if "0" in self.options else "\n"))


def _depth(call: Call) -> int:
    text, summary = call.options.get("d"), "s" in call.options
    if text is not None and not re.fullmatch("[0-9]{1,18}", text):
        raise UsageError(f"invalid maximum depth {curly(text)}")
    if summary and "a" in call.options:
        raise UsageError("cannot both summarize and show all entries")
    if summary and text:
        if int(text):
            raise UsageError(f"warning: summarizing conflicts with --max-depth={int(text)}")
        call.warn("warning: summarizing is the same as using --max-depth=0")
    return 0 if summary else int(text or sys.maxsize)


def _unit(call: Call) -> BlockSize:
    key = call.options.last_of("B", *_UNITS)
    if "inodes" in call.options and key not in ("h", "si"):
        return BlockSize()
    if key in _UNITS:
        return _UNITS[key]
    usual = call.environ.get("DU_BLOCK_SIZE") or call.environ.get("BLOCK_SIZE") or "1024"
    option = "--block-size" if any(word.startswith("--b") for word in call.arguments) else "-B"
    return BlockSize.parse(call.options.get("B", usual), option)


def _threshold(text: str) -> int:
    size = parse_size(text.removeprefix("-"))
    if size is None:
        raise Failure(f"invalid -t argument '{text}'")
    return -size if text.startswith("-") else size


@program(
    "du",
    options="0|null a|all apparent-size B|block-size= b|bytes c|total H|D|dereference-args "
    "d|max-depth= files0-from= h|human-readable inodes k L|dereference l|count-links m "
    "P|no-dereference S|separate-dirs si s|summarize t|threshold= time=? time-style= "
    "X|exclude-from= exclude= x|one-file-system",
    files_only=True,
)
async def du(call: Call) -> int:
    meter, roots = _Meter(call), call.operands or ["."]
    for path in call.options.all("X"):
        meter.excluded += await read_names(call, path)
    if (listing := call.options.get("files0-from")) is not None:
        try:
            roots = await read_names(call, listing, "\0")
        except OSError as error:
            raise Failure(f"cannot open {quoted(listing)} for reading: {error.strerror}") from None
    for root in roots:
        if root:
            await meter.measure(root)
        else:
            call.fail("invalid zero-length file name")
    if "c" in call.options:
        await meter.print(meter.total, "total")
    return call.status
