"""xz, lzma and their aliases."""

from shellgames.posix.errors import Failure
from shellgames.programs.archives.codecs import MAGIC, CodecError, Damage
from shellgames.programs.archives.compressing import COMMON_OPTIONS, Compressor, Job
from shellgames.programs.call import Call
from shellgames.programs.registry import program

XZ_DAMAGE = {
    Damage.FORMAT: "File format not recognized",
    Damage.TRUNCATED: "Unexpected end of input",
    Damage.CORRUPT: "Compressed data is corrupt",
    Damage.GARBAGE: "Unexpected end of input",
    Damage.MEMORY: "Cannot allocate memory",
}
_WARNING = 2


class _Xz(Compressor):
    def __init__(self, call: Call) -> None:
        old = "lz" in call.program or call.options.get("F") in ("lzma", "alone")
        self.codec = "lzma" if old else "xz"
        self.suffixes = {".lzma": "", ".tlz": ".tar"} if old else {".xz": "", ".txz": ".tar"}
        super().__init__(call)
        self._has_heading = False

    def examine(self, job: Job) -> None:
        inode = job.inode = self.call.files.stat(job.path, follow=self.streams or self.forces)
        fussy = not (self.streams or self.forces or "k" in self.options)
        reasons = {
            "Is a symbolic link": inode.is_symlink,
            "Is a directory": inode.is_directory,
            "Not a regular file": not inode.is_file and not self.streams,
            "Input file has more than one hard link": fussy and inode.links > 1,
        }
        for reason, holds in reasons.items():
            if holds:
                raise Failure(f"{job.path}: {reason}, skipping", _WARNING)

    async def name_output(self, job: Job) -> str:
        path, suffix = job.path, self.suffix_of(job.path)
        if self.unpacks and not suffix:
            if not self.call.files.read(path, 16).startswith(MAGIC[self.codec]):
                raise CodecError(Damage.FORMAT)
            raise Failure(f"{path}: Filename has an unknown suffix, skipping", _WARNING)
        if suffix and not self.unpacks:
            raise Failure(f"{path}: File already has `{suffix}' suffix, skipping", _WARNING)
        output = (
            path.removesuffix(suffix) + self.suffixes[suffix]
            if suffix
            else path + next(iter(self.suffixes))
        )
        if self.call.files.probe(output, follow=False) and not self.forces:
            raise Failure(f"{output}: File exists")
        return output

    def terminal_refusal(self) -> str:
        if self.unpacks:
            return "Compressed data cannot be read from a terminal"
        name = self.call.name
        hint = f"{name}: Try `{name} --help' for more information."
        return f"Compressed data cannot be written to a terminal\n{hint}"

    def report_damage(self, job: Job, damage: Damage) -> None:
        self.complain(f"{job.path if job.inode else '(stdin)'}: {XZ_DAMAGE[damage]}", 1)

    async def report_success(self, job: Job) -> None:
        packed, plain = _amount(job.packed_bytes), _amount(job.plain_bytes)
        ratio = job.packed_bytes / job.plain_bytes if job.plain_bytes else 10
        shown, name = f"{ratio:.3f}" if ratio < 10 else "", job.path if job.inode else "(stdin)"
        if "l" in self.options:
            if not self._has_heading:
                await self.call.print(
                    "Strms  Blocks   Compressed Uncompressed  Ratio  Check   Filename"
                )
                self._has_heading = True
            counts = f"{1:5} {int(job.plain_bytes > 0):7}"
            await self.call.print(
                f"{counts}  {packed:>11}  {plain:>11}  {shown or '---':>5}  CRC64   {name}"
            )
        elif "v" in self.options:
            sizes = f"{packed} / {plain} {f'= {shown}' if shown else '> 9.999'}"
            paths = self.call.inputs()
            heading = f"{name} ({paths.index(job.path) + 1}/{len(paths)})"
            progress = f"{heading}\n\r{'100 %':>7} {sizes:>35}{'':36}\n"
            self.call.write_error(
                progress if self.call.stderr.is_terminal else f"{name}: {sizes}\n"
            )


def _amount(size: int) -> str:
    if size < 10_000:
        return f"{size} B"
    return f"{size / 1024:.1f} KiB" if size < 10_000 << 10 else f"{size / (1 << 20):.1f} MiB"


@program(
    *("xz", "unxz", "xzcat", "lzma", "unlzma", "lzcat"),
    options=f"{COMMON_OPTIONS} 0 z|compress l|list e|extreme T|threads= S|suffix= F|format= "
    "C|check= M|memlimit= Q|no-warn",
    lacks="h H V robot",
    files_only=True,
)
async def xz(call: Call) -> int:
    return await _Xz(call).run()
