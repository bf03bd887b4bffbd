"""What gzip, bzip2 and xz share: turning each file into another, or into standard output."""

import contextlib
import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from shellgames.kernel.streams import Device, Stream
from shellgames.memory.inode import Inode
from shellgames.posix.errors import Failure
from shellgames.programs.archives.codecs import (
    MAGIC,
    CodecError,
    Damage,
    GzipHeader,
    Packer,
    peek,
    unpack,
)
from shellgames.programs.call import Call
from shellgames.programs.files.copying import copy_attributes

LEVEL_OPTIONS = "1|fast 2 3 4 5 6 7 8 9|best"
COMMON_OPTIONS = f"{LEVEL_OPTIONS} c|stdout|to-stdout d|decompress|uncompress f|force k|keep "
COMMON_OPTIONS += "q|quiet t|test v|verbose"
_HEADER_BYTES = 1024


@dataclass
class Job:
    path: str  # "-" for standard input
    inode: Inode | None = None
    output: str | None = None  # None for standard output
    header: GzipHeader = field(default_factory=GzipHeader)
    plain_bytes: int = 0
    packed_bytes: int = 0


class Compressor(ABC):
    """A subclass gives the wording. Its checks skip a file by raising `Failure`."""

    codec: str
    suffixes: Mapping[str, str]  # what each becomes on decompressing; the first is the usual one
    default_level = 6

    def __init__(self, call: Call) -> None:
        self.call, self.options = call, call.options
        implied = "un" in call.program or call.program.endswith("cat")
        manner = self.options.last_of("d", "t", "l", "z")
        self.tests = manner in ("t", "l")
        self.unpacks = manner != "z" if manner else implied
        self.streams = "c" in self.options or call.program.endswith("cat") or self.tests
        self.forces = "f" in self.options
        self.level = int(self.options.last_of(*"0123456789") or self.default_level)
        if suffix := self.options.get("S"):
            self.suffixes = {suffix: "", **self.suffixes}

    @abstractmethod
    def examine(self, job: Job) -> None:
        """Find the input's inode, and refuse a file that should be left alone."""

    @abstractmethod
    async def name_output(self, job: Job) -> str: ...

    @abstractmethod
    def terminal_refusal(self) -> str: ...

    @abstractmethod
    def report_damage(self, job: Job, damage: Damage) -> None: ...

    @abstractmethod
    async def report_success(self, job: Job) -> None: ...

    def describe_error(self, path: str, error: OSError) -> str:
        return f"{path}: {error.strerror}".removeprefix(": ")

    def suffix_of(self, path: str) -> str | None:
        name = path.rpartition("/")[2]
        return next((each for each in self.suffixes if name[1:].endswith(each)), None)

    def complain(self, message: str, status: int) -> None:
        """Status 1, an error, outranks status 2, which for gzip and xz is a warning."""
        if message and not (status == 2 and "q" in self.options):
            self.call.warn(message)
        self.call.status = 1 if self.call.status == 1 else status or self.call.status

    async def run(self) -> int:
        for path in self.call.inputs():
            await self.process(Job(path))
        return self.call.status

    async def process(self, job: Job) -> None:
        await self.call.checkpoint()
        try:
            self._check_terminal(job)
            if job.path != "-":
                self.examine(job)
                job.inode = copy.copy(job.inode)  # with the access time from before we read it
            async with self.call.reading(job.path, invent=False) as source:
                if self.unpacks and self.codec == "gzip":
                    job.header = GzipHeader.read(await peek(source, _HEADER_BYTES))
                await self._convert(job, source)
        except Failure as refusal:
            self.complain(refusal.message, 1 if refusal.status is None else refusal.status)
        except CodecError as error:
            self.report_damage(job, error.damage)
        except OSError as error:
            subject = (job.output or "stdout") if error.filename is None else error.filename
            self.complain(self.describe_error(subject, error), 1)

    def _check_terminal(self, job: Job) -> None:
        if self.unpacks:
            blocked = job.path == "-" and self.call.stdin.is_terminal
        else:
            piped = job.path == "-" or (self.streams and self.codec != "gzip")
            blocked = piped and self.call.stdout.is_terminal
        if blocked and not self.forces:
            raise Failure(self.terminal_refusal())

    async def _convert(self, job: Job, source: Stream) -> None:
        call = self.call
        if job.inode is None or self.streams:
            await self._pump(job, source, Device() if self.tests else call.stdout)
        else:
            job.output = await self.name_output(job)
            if call.files.probe(job.output, follow=False):
                call.files.unlink(job.output)
            target = await call.process.open(
                job.output, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600
            )
            try:
                await self._pump(job, source, target)
            except BaseException:
                with contextlib.suppress(OSError):
                    call.files.unlink(job.output)
                raise
            finally:
                target.release()
            copy_attributes(call, job.inode, job.output)
            if self.codec == "bzip2":  # which keeps whole seconds
                call.files.set_times(job.output, job.inode.atime // 1, job.inode.mtime // 1)
            if self.codec == "gzip" and "N" in self.options and job.header.mtime:
                call.files.set_times(job.output, None, job.header.mtime)
            if "k" not in self.options:
                call.files.unlink(job.path)
        await self.report_success(job)

    async def _pump(self, job: Job, source: Stream, target: Stream) -> None:
        call, magic = self.call, MAGIC[self.codec]
        passes = self.forces and self.streams and not self.tests
        if not self.unpacks or (passes and await peek(source, len(magic)) != magic):
            packer = Packer(
                call, target, None if self.unpacks else self.codec, self.level, job.header
            )
            async for chunk in call.chunks(source):
                await packer.write(chunk)
            await packer.finish()
            job.plain_bytes, job.packed_bytes = packer.plain_bytes, packer.packed_bytes
            return
        counted = _Counted(source)
        try:
            async for piece in unpack(call, counted, self.codec):
                await target.write(piece)
                job.plain_bytes += len(piece)
        except CodecError as error:
            if error.damage is not Damage.GARBAGE:
                raise
            self.report_damage(job, error.damage)
        job.packed_bytes = counted.size


class _Counted(Stream):
    def __init__(self, source: Stream) -> None:
        super().__init__()
        self._source = source
        self.size = 0

    async def _receive(self) -> bytes:
        data = await self._source.read()
        self.size += len(data)
        return data
