"""dd. A block is passed on in pieces, so its size costs no memory."""

import contextlib
import math
import os
import re
import time

from shellgames.kernel.streams import CHUNK_BYTES, Device, FileStream, Stream
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.quoting import curly, quoted
from shellgames.programs.call import Call
from shellgames.programs.formats import LARGEST_SIZE, parse_size
from shellgames.programs.registry import program
from shellgames.programs.text.inputs import slices

_NUMBERS = ("bs", "ibs", "obs", "cbs", "count", "skip", "seek", "iseek", "oseek")
_FLAGS = "append direct directory dsync sync fullblock nonblock noatime nocache noctty nofollow "
_FLAGS += "binary text count_bytes skip_bytes seek_bytes"
_CONVERSIONS = "lcase ucase sparse swab sync excl nocreat notrunc noerror fdatasync fsync"
_CONVERSIONS += " block unblock"
_WORDS = {
    "conv": ("conversion", _CONVERSIONS),
    "iflag": ("input flag", _FLAGS),
    "oflag": ("output flag", _FLAGS),
    "status": ("status level", "none noxfer progress"),
}
_LACKING = {"ascii", "ebcdic", "ibm"}
_FACTORS = 8


class _Transfer:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.paths: dict[str, str] = {}
        self.numbers: dict[str, int] = {}
        self.words: set[str] = set()  # such as "conv=sync"
        for operand in call.operands:
            self._take(operand)
        self.in_size = self.numbers.get("bs") or self.numbers.get("ibs", 512)
        self.out_size = self.numbers.get("bs") or self.numbers.get("obs", 512)
        self.whole = self.partial = self.written = 0
        self._record = bytearray()  # for `block` and `unblock`: the one that is unfinished
        self._truncated = 0
        self._cut_short = 0  # the size of a block that was read but could not be written

    def _take(self, operand: str) -> None:
        key, equals, value = operand.partition("=")
        if not equals or key not in ("if", "of", *_NUMBERS, *_WORDS):
            raise UsageError(f"unrecognized operand {curly(operand)}")
        if key in _WORDS:
            kind, valid = _WORDS[key]
            for word in value.split(","):
                if word not in valid.split():
                    refusal = Unsupported if word in _LACKING else UsageError
                    raise refusal(f"invalid {kind}: {curly(word)}")
                self.words.add(f"{key}={word}")
        elif key in _NUMBERS:
            key = {"iseek": "skip", "oseek": "seek"}.get(key, key)
            self.numbers[key] = _number(value, positive=key.endswith("bs"))
            if value.endswith("B") and not key.endswith("bs"):
                self.words.add(f"{'o' if key == 'seek' else 'i'}flag={key}_bytes")
        else:
            self.paths[key] = value

    def _bytes(self, key: str, side: str) -> int:
        block = self.in_size if side == "i" else self.out_size
        return self.numbers.get(key, 0) * (1 if f"{side}flag={key}_bytes" in self.words else block)

    async def open(self, key: str, flags: int) -> Stream:
        if key not in self.paths:
            return (self.call.stdin if key == "if" else self.call.stdout).hold()
        try:
            return await self.call.process.open(self.paths[key], flags)
        except OSError as error:
            raise Failure(f"failed to open {quoted(self.paths[key])}: {error.strerror}") from None

    def output_flags(self) -> int:
        flags = os.O_WRONLY | os.O_CREAT * ("conv=nocreat" not in self.words)
        flags |= os.O_EXCL * ("conv=excl" in self.words) | os.O_APPEND * (
            "oflag=append" in self.words
        )
        return flags | os.O_TRUNC * (
            "conv=notrunc" not in self.words and not self._bytes("seek", "o")
        )

    async def position(self, source: Stream, target: Stream) -> None:
        skip, seek = self._bytes("skip", "i"), self._bytes("seek", "o")
        if isinstance(source, FileStream):
            source.seek(source.tell() + skip)
            skip = max(0, source.tell() - source.inode.size) if source.inode.size else 0
        else:
            while skip and (data := await source.read(min(skip, CHUNK_BYTES))):
                skip -= len(data)
                await self.call.checkpoint()
        if skip and "status=none" not in self.words:
            name = self.paths.get("if", "'standard input'")
            self.call.warn(f"{name}: cannot skip to specified offset")
        if seek and isinstance(target, FileStream):
            if "conv=notrunc" not in self.words and "of" in self.paths:
                self.call.files.resize(target.inode, seek)
            target.seek(target.tell() + seek)

    async def copy(self, source: Stream, target: Stream) -> None:
        wanted = self._bytes("count", "i") if "count" in self.numbers else LARGEST_SIZE
        while wanted > 0 and (size := await self._block(source, target, min(wanted, self.in_size))):
            wanted -= self.in_size
            self.whole += size == self.in_size
            self.partial += size < self.in_size
            while "conv=sync" in self.words and size < self.in_size:
                padding = min(self.in_size - size, CHUNK_BYTES)
                await self._write(target, bytes(padding))
                size += padding
        if self._record:
            await self._write(target, b"\n" if "conv=block" in self.words else b" ", is_last=True)

    def _reblocked(self, data: bytes, size: int, *, is_last: bool) -> bytes:
        self._record += data
        self.call.require_memory(max(len(self._record), size * self._record.count(b"\n")) * 8)
        if "conv=block" in self.words:
            *lines, self._record = self._record.split(b"\n")
            self._truncated += sum(len(line) > size for line in lines)
            return b"".join(line[:size].ljust(size) for line in lines)
        whole = len(self._record) - (1 if is_last else len(self._record) % size)
        records, self._record = self._record[:whole], self._record[whole:]
        return b"".join(each.rstrip(b" ") + b"\n" for each in slices(records, size))

    async def _block(self, source: Stream, target: Stream, size: int) -> int:
        fills = isinstance(source, FileStream | Device) or "iflag=fullblock" in self.words
        done = 0
        while done < size:
            try:
                data = await source.read(min(size - done, CHUNK_BYTES))
            except OSError as error:
                name = quoted(self.paths.get("if", "standard input"))
                raise Failure(f"error reading {name}: {error.strerror}") from None
            self._cut_short = size if fills and len(data) == CHUNK_BYTES else done + len(data)
            await self._write(target, data)
            self._cut_short = 0
            done += len(data)
            if not data or not fills:
                break
        return done

    async def _write(self, target: Stream, data: bytes, *, is_last: bool = False) -> None:
        if "cbs" in self.numbers and self.words & {"conv=block", "conv=unblock"}:
            data = self._reblocked(data, self.numbers["cbs"], is_last=is_last)
        if "conv=ucase" in self.words or "conv=lcase" in self.words:
            data = data.upper() if "conv=ucase" in self.words else data.lower()
        if "conv=swab" in self.words:
            swapped, even = bytearray(data), len(data) & ~1
            swapped[0:even:2], swapped[1:even:2] = data[1:even:2], data[0:even:2]
            data = bytes(swapped)
        try:
            if (
                "conv=sparse" in self.words
                and isinstance(target, FileStream)
                and not data.strip(b"\0")
            ):
                target.seek(target.tell() + len(data))
                if target.tell() > self.call.files.current(target.inode).size:
                    self.call.files.resize(target.inode, target.tell())
            else:
                await target.write(data)
        except OSError as error:
            name = quoted(self.paths.get("of", "standard output"))
            action = (
                "error writing"
                if "bs" in self.numbers or len(data) < self.out_size
                else "writing to"
            )
            raise Failure(f"{action} {name}: {error.strerror}") from None
        self.written += len(data)
        await self.call.checkpoint()

    def report(self, elapsed_s: float) -> None:
        if "status=none" in self.words:
            return
        whole, rest = divmod(self.written, self.out_size)
        out = f"{whole}+{int(rest > 0)}"
        if "bs" in self.numbers and "conv=sync" not in self.words:
            out = f"{self.whole}+{self.partial}"
        self.whole += self._cut_short == self.in_size
        self.partial += 0 < self._cut_short < self.in_size
        self.call.write_error(f"{self.whole}+{self.partial} records in\n{out} records out\n")
        if self._truncated:
            self.call.write_error(
                f"{self._truncated} truncated record{'s' * (self._truncated > 1)}\n"
            )
        if "status=noxfer" not in self.words:
            size = self.written
            sizes = [_scaled(size, base) for base in (1000, 1024) if size >= base]
            aside = f" ({', '.join(sizes)})" if sizes else ""
            rate = _scaled(size / elapsed_s, 1000)
            amount = f"{size} byte{'s' * (size != 1)}{aside}"
            self.call.write_error(f"{amount} copied, {elapsed_s:g} s, {rate}/s\n")


def _number(text: str, *, positive: bool) -> int:
    factors = []
    for factor in text.split("x", _FACTORS):
        unit = re.fullmatch(r"([0-9]+)([cwbB])", factor)
        size = parse_size(unit[1] if unit else factor)
        factors.append(-1 if size is None else size * {"w": 2, "b": 512}.get(factor[-1], 1))
    if min(factors) < positive:
        raise Failure(f"invalid number: {curly(text)}")
    if math.prod(factors) > LARGEST_SIZE:
        raise Failure(f"invalid number: {curly(text)}: Value too large for defined data type")
    return math.prod(factors)


def _scaled(size: float, base: int) -> str:
    for unit in ("kB", "MB", "GB", "TB") if base == 1000 else ("KiB", "MiB", "GiB", "TiB"):
        size /= base
        if size < base - 0.5 or unit[0] == "T":
            break
    return f"{size:.1f} {unit}" if size < 9.95 else f"{size:.0f} {unit}"


@program("dd", options="", files_only=True)
async def dd(call: Call) -> int:
    transfer = _Transfer(call)
    with contextlib.ExitStack() as streams:
        source = await transfer.open("if", os.O_RDONLY)
        streams.callback(source.release)
        target = await transfer.open("of", transfer.output_flags())
        streams.callback(target.release)
        started = time.perf_counter()
        try:
            await transfer.position(source, target)
            await transfer.copy(source, target)
        except Failure as failure:
            call.fail(failure.message)
        transfer.report(max(time.perf_counter() - started, 1e-6))
    return call.status
