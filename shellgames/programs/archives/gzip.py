"""gzip, gunzip and zcat."""

import errno

from shellgames.memory.inode import os_error
from shellgames.posix.dates import strftime
from shellgames.posix.errors import Failure
from shellgames.posix.text import decode, encode
from shellgames.programs.archives.codecs import Damage, GzipHeader
from shellgames.programs.archives.compressing import COMMON_OPTIONS, Compressor, Job
from shellgames.programs.call import Call
from shellgames.programs.files.common import base_name, confirm, directory_name, join
from shellgames.programs.files.walking import Step, walk
from shellgames.programs.registry import program

GZIP_DAMAGE = {
    Damage.FORMAT: "not in gzip format",
    Damage.TRUNCATED: "unexpected end of file",
    Damage.CORRUPT: "invalid compressed data--format violated",
    Damage.CHECKSUM: "invalid compressed data--crc error",
    Damage.GARBAGE: "decompression OK, trailing garbage ignored",
}
_WARNING = 2


class _Gzip(Compressor):
    codec = "gzip"

    def __init__(self, call: Call) -> None:
        self.suffixes = {".gz": "", ".z": "", "-gz": "", ".Z": "", ".tgz": ".tar", ".taz": ".tar"}
        super().__init__(call)
        self.listed: list[Job] = []

    async def run(self) -> int:
        for path in self.call.inputs():
            if "r" in self.options and self.call.files.is_directory(path):
                async for entry in walk(self.call, path, "H"):
                    if entry.step is Step.FILE and bool(self.suffix_of(entry.path)) == self.unpacks:
                        await self.process(Job(entry.path))
            else:
                await self.process(Job(path))
        if len(self.listed) > 1 and "q" not in self.options:
            total = Job("(totals)", header=self.listed[-1].header)
            total.plain_bytes = sum(job.plain_bytes for job in self.listed)
            total.packed_bytes = sum(job.packed_bytes for job in self.listed)
            await self.call.print(" " * 28 * ("v" in self.options) + _row(total, total.path))
        return self.call.status

    def examine(self, job: Job) -> None:
        files, usual = self.call.files, next(iter(self.suffixes))
        if (
            self.unpacks
            and not self.suffix_of(job.path)
            and not files.probe(job.path, follow=False)
        ):
            job.path += usual
        path = job.path
        inode = job.inode = files.stat(path, follow=self.streams or self.forces)
        if inode.is_symlink:
            raise os_error(errno.ELOOP, path)
        if inode.is_directory:
            raise Failure(f"{path} is a directory -- ignored", _WARNING)
        if not self.streams and not inode.is_file:
            raise Failure(f"{path} is not a directory or a regular file - ignored", _WARNING)
        if not self.streams and not self.forces and (others := inode.links - 1):
            raise Failure(
                f"{path} has {others} other link{'s' * (others > 1)} -- file ignored", _WARNING
            )
        if self.unpacks and not self.streams and not self.suffix_of(path):
            raise Failure(f"{path}: unknown suffix -- ignored", _WARNING)
        if self.options.last_of("n", "N") != "n":
            job.header = GzipHeader(encode(base_name(path)), int(inode.mtime))

    def _plain_name(self, job: Job) -> str:
        if "N" in self.options and job.header.name:
            stored = base_name(decode(job.header.name))
            return join(directory_name(job.path), stored) if "/" in job.path else stored
        suffix = self.suffix_of(job.path)
        return job.path.removesuffix(suffix) + self.suffixes[suffix] if suffix else job.path

    async def name_output(self, job: Job) -> str:
        call, suffix = self.call, self.suffix_of(job.path)
        if suffix and not self.unpacks and not self.forces:
            message = f"{job.path} already has {suffix} suffix -- unchanged"
            raise Failure("" if "q" in self.options else message, 0)
        output = self._plain_name(job) if self.unpacks else job.path + next(iter(self.suffixes))
        if call.files.probe(output, follow=False) and not self.forces:
            call.write_error(f"gzip: {output} already exists;")
            question = " do you wish to overwrite (y or n)? "
            if not (call.stdin.is_terminal and await confirm(call, question)):
                call.write_error("\tnot overwritten\n")
                raise Failure("", _WARNING)
        return output

    def terminal_refusal(self) -> str:
        way, work = (
            ("read from", "decompression") if self.unpacks else ("written to", "compression")
        )
        advice = f"Use -f to force {work}.\nFor help, type: gzip -h"
        return f"compressed data not {way} a terminal. {advice}"

    def describe_error(self, path: str, error: OSError) -> str:
        if error.filename is None:
            self.call.write_error("\n")
        return super().describe_error(path, error)

    def report_damage(self, job: Job, damage: Damage) -> None:
        self.call.write_error("\n")
        name = "stdin" if job.path == "-" else job.path
        self.complain(f"{name}: {GZIP_DAMAGE[damage]}", _WARNING if damage is Damage.GARBAGE else 1)

    async def report_success(self, job: Job) -> None:
        if "l" in self.options:
            await self._list(job)
        elif "v" in self.options:
            verb = "created" if "k" in self.options else "replaced with"
            outcome = " OK" if self.tests else f"{_ratio(job)} -- {verb} {job.output or 'stdout'}"
            unnamed = " OK\n" if self.tests else "" if self.unpacks else f"{_ratio(job)}\n"
            self.call.write_error(f"{job.path}:\t{outcome}\n" if job.inode else unnamed)

    async def _list(self, job: Job) -> None:
        verbose = "v" in self.options
        if not self.listed and "q" not in self.options:
            columns = f"{'compressed':>19} {'uncompressed':>19}  ratio uncompressed_name"
            await self.call.print("method  crc     date  time  " * verbose + columns)
        self.listed.append(job)
        details = ""
        if verbose and job.inode:
            trailer = self.call.memory.tree.read(job.inode, job.inode.size - 8, 4)
            checksum = int.from_bytes(trailer, "little")
            details = f"defla {checksum:08x} {strftime('%b %e %H:%M', job.inode.mtime)} "
        await self.call.print(details + _row(job, self._plain_name(job) if job.inode else "stdout"))


def _ratio(job: Job) -> str:
    saved = job.plain_bytes - job.packed_bytes + job.header.overhead
    return f"{100 * saved / job.plain_bytes if job.plain_bytes else 0:5.1f}%"


def _row(job: Job, name: str) -> str:
    return f"{job.packed_bytes:19} {job.plain_bytes:19} {_ratio(job)} {name}"


@program(
    "gzip",
    "gunzip",
    "zcat",
    "uncompress",
    options=f"{COMMON_OPTIONS} l|list n|no-name N|name r|recursive S|suffix= rsyncable synchronous",
    lacks="h L V",
    files_only=True,
)
async def gzip(call: Call) -> int:
    call.name = "gzip"  # the others are scripts that run it
    return await _Gzip(call).run()
