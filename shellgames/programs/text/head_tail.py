"""head and tail."""

import asyncio
import errno
import re
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass

from shellgames.kernel.streams import CHUNK_BYTES, FileStream, Stream
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.options import Grammar
from shellgames.posix.quoting import curly, quoted_if_needed
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.text.counts import is_number, parse_count
from shellgames.programs.text.inputs import complaint, is_directory, line_end, open_each

FOLLOW_INTERVAL_S = 0.1
FEW_LINES = 100
_SHARED = "c|bytes= n|lines= q|quiet|silent v|verbose z|zero-terminated 0|1|2|3|4|5|6|7|8|9"
_HEAD = Grammar(_SHARED)
_TAIL = Grammar(f"{_SHARED} f|follow=? F pid= retry s|sleep-interval= max-unchanged-stats=")


@dataclass
class _Extent:
    """A count of lines, or of bytes if there is no `end`."""

    count: int
    sign: str
    end: bytes | None

    def units(self, chunk: bytes) -> int:
        return chunk.count(self.end) if self.end else len(chunk)

    def offset(self, chunk: bytes, units: int) -> int:
        """Return where the first `units` of a chunk that has as many end."""
        if not self.end:
            return units
        if units > FEW_LINES and (after := self.units(chunk) - units) < units:
            return len(chunk.rsplit(self.end, after + 1)[0]) + 1
        return len(chunk) - len(chunk.split(self.end, units)[-1])


def _extent(call: Call) -> _Extent:
    option = call.options.last_of("c", "n") or "n"
    text = call.options.get(option, "10")
    unit = "bytes" if option == "c" else "lines"
    count = parse_count(text.removeprefix("-"), f"invalid number of {unit}")
    return _Extent(count, text[0], None if option == "c" else line_end(call))


class _Headers:
    def __init__(self, call: Call) -> None:
        choice = call.options.last_of("q", "v")
        self._call = call
        self._wanted = choice == "v" or (choice is None and len(call.operands) > 1)
        self.last: str | None = None

    async def show(self, path: str) -> None:
        if self._wanted:
            gap = "" if self.last is None else "\n"
            await self._call.print(f"{gap}==> {'standard input' if path == '-' else path} <==")
        self.last = path


async def _inputs(call: Call, headers: _Headers) -> AsyncIterator[tuple[str, Stream]]:
    cannot_open = "cannot open {quoted} for reading"
    async for path, stream in open_each(call, cannot_open=cannot_open, cannot_read=None):
        await headers.show(path)
        if is_directory(stream):
            call.fail(complaint("error reading {quoted}", path, errno.EISDIR))
        else:
            yield path, stream


async def _take_first(call: Call, stream: Stream, extent: _Extent, *, show: bool) -> bytes:
    """Read past the first units, and return what was read beyond them."""
    left = extent.count
    while left and (chunk := await (stream.read() if extent.end else stream.read(left))):
        units = extent.units(chunk)
        cut = extent.offset(chunk, left) if units >= left else len(chunk)
        await (call.write(chunk[:cut]) if show else call.checkpoint())
        if units >= left:
            return chunk[cut:]
        left -= units
    return b""


async def _keep_last(call: Call, stream: Stream, extent: _Extent, *, show: bool) -> deque[bytes]:
    """Return the last units, and `show` what comes before them."""
    held: deque[bytes] = deque()
    units = size = 0

    async def drop_down_to(wanted: int) -> None:
        nonlocal units, size
        while held and units > wanted:
            chunk = held.popleft()
            if extent.units(chunk) >= units - wanted:
                cut = extent.offset(chunk, units - wanted)
                held.appendleft(chunk[cut:])
                chunk = chunk[:cut]
            units, size = units - extent.units(chunk), size - len(chunk)
            if show:
                await call.write(chunk)

    async for chunk in call.chunks(stream):
        held.append(chunk)
        units, size = units + extent.units(chunk), size + len(chunk)
        await drop_down_to(extent.count)
        call.require_memory(size)
    if extent.end and held and held[-1] and not held[-1].endswith(extent.end):
        await drop_down_to(extent.count - 1)  # the unfinished line counts too
        if show and not extent.count:
            await call.write(b"".join(held))
    return held if extent.count else deque()


async def _skip_to_last(call: Call, stream: Stream, extent: _Extent) -> None:
    """In a long file, go to some place before the last units."""
    if not isinstance(stream, FileStream) or (end := _size(call, stream)) <= 2 * CHUNK_BYTES:
        return
    start, units = stream.tell(), 0
    while end > start and units <= extent.count:
        stream.seek(begin := max(end - CHUNK_BYTES, start))
        units, end = units + extent.units(await stream.read_exactly(end - begin)), begin
        await call.checkpoint()
    stream.seek(max(end, start))


@program("head", files_only=True)
async def head(call: Call) -> int:
    arguments = call.arguments
    if arguments and (old := re.fullmatch(r"-([0-9]+)([bkm]?)(.*)", arguments[0])):
        if stray := old[3].strip("clqvz"):
            raise UsageError(f"invalid trailing option -- {stray[0]}")
        flags = [f"-{each}" for each in old[3] if each in "qvz"]
        option = "-c" if old[2] or "c" in old[3] else "-n"
        arguments = [option, old[1] + old[2], *flags, *arguments[1:]]
    call.options, call.operands = _HEAD.parse(arguments)
    if "0" in call.options:
        raise UsageError(f"invalid trailing option -- {_stray_digit(arguments)}")
    extent = _extent(call)
    async for _, stream in _inputs(call, _Headers(call)):
        if extent.sign == "-":
            await _keep_last(call, stream, extent, show=True)
        else:
            rest = await _take_first(call, stream, extent, show=True)
            if isinstance(stream, FileStream):  # from a pipe, the real one loses what it read
                stream.unread(rest)
    return call.status


def _stray_digit(arguments: list[str]) -> str:
    digits = (re.match(r"-[qvzfF]*([0-9])", each) for each in arguments)
    return next((found[1] for found in digits if found), "0")


def _modern_tail_arguments(arguments: list[str]) -> list[str]:
    """Rewrite `tail -5 file` and `tail +2`, which are allowed before one file at most."""
    old = re.fullmatch(r"([-+])([0-9]+)([bcl]?)(f?)", arguments[0]) if arguments else None
    if not old or len(arguments) > 2 or re.match("-.", "".join(arguments[1:])):
        return arguments
    count = old[1] + old[2] + ("b" if old[3] == "b" else "")
    return ["-c" if old[3] in ("b", "c") else "-n", count, *["-f"] * len(old[4]), *arguments[1:]]


@program("tail", files_only=True)
async def tail(call: Call) -> int:
    call.options, call.operands = _TAIL.parse(_modern_tail_arguments(call.arguments))
    if "0" in call.options:
        raise Failure(f"option used in invalid context -- {_stray_digit(call.arguments)}")
    if not is_number(pid := call.options.get("pid", "0")):
        raise Failure(f"invalid PID: {curly(pid)}")
    extent, headers = _extent(call), _Headers(call)
    if any(value.startswith("+") for key, value in call.options.given if key in ("c", "n")):
        extent.sign = "+"  # a later count does not take that back
    follows = "f" in call.options or "F" in call.options
    followed: dict[str, FileStream] = {}
    if not (extent.count or follows or extent.sign == "+"):
        return 0
    if extent.sign == "+":
        extent.count = max(extent.count - 1, 0)
    async for path, stream in _inputs(call, headers):
        if extent.sign == "+":
            stream.unread(await _take_first(call, stream, extent, show=False))
            async for chunk in call.chunks(stream):
                await call.write(chunk)
        else:
            await _skip_to_last(call, stream, extent)
            for chunk in await _keep_last(call, stream, extent, show=False):
                await call.write(chunk)
        if isinstance(stream, FileStream):
            followed[path] = stream
    if follows and (followed or ("F" in call.options and call.operands)):
        await _follow(call, followed, headers, int(pid))
    elif follows and call.status:
        call.warn("no files remaining")
    return call.status


async def _follow(call: Call, streams: dict[str, FileStream], headers: _Headers, pid: int) -> None:
    by_name = "F" in call.options or call.options.get("f") == "name"
    while True:
        last_round = pid and pid not in call.process.context.running
        for path in call.operands if by_name else ():
            await _reopen(call, streams, path)
        for path, stream in streams.items():
            if not stream.inode.listed and 0 <= _size(call, stream) < stream.tell():
                call.warn(f"{quoted_if_needed(path)}: file truncated")
                stream.seek(0)
            async for chunk in call.chunks(stream):
                if headers.last != path:
                    await headers.show(path)
                await call.write(chunk)
        if last_round:
            return
        await call.stdout.write(b"")  # ends `tail -f | head -1` once the reader has gone
        await asyncio.sleep(FOLLOW_INTERVAL_S)


def _size(call: Call, stream: FileStream) -> int:
    """Return -1 for the files of /proc, whose size says nothing."""
    inode = call.files.tree.localized(call.files.current(stream.inode))
    return -1 if getattr(inode, "render", None) else inode.size


async def _reopen(call: Call, streams: dict[str, FileStream], path: str) -> None:
    inode, old = call.files.probe(path), streams.get(path)
    if not inode or not inode.is_file or (old and old.inode.number == inode.number):
        return
    with call.reporting("cannot open {} for reading", path):
        stream = await call.process.open(path)
        if isinstance(stream, FileStream):
            streams[path] = stream
            call.warn(f"'{path}' has {'been replaced' if old else 'appeared'};  following new file")
