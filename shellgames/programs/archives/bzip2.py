"""bzip2, bunzip2 and bzcat."""

from shellgames.posix.errors import Failure
from shellgames.programs.archives.codecs import Damage
from shellgames.programs.archives.compressing import COMMON_OPTIONS, Compressor, Job
from shellgames.programs.call import Call
from shellgames.programs.registry import program

_DAMAGED = 2
_RECOVERY = (
    "\nYou can use the `bzip2recover' program to attempt to recover\n"
    "data from undamaged sections of corrupted files.\n\n"
)
_TEST_RESULTS = {
    Damage.FORMAT: "bad magic number (file not created by bzip2)",
    Damage.TRUNCATED: "file ends unexpectedly",
}


def describe_damage(name: str, damage: Damage, source: str, target: str) -> str:
    """Return all that bzip2, called as `name`, prints about a damaged file."""
    if damage is Damage.FORMAT:
        return f"{name}: {source} is not a bzip2 file.\n"
    if damage is Damage.GARBAGE:
        return f"\n{name}: {source}: trailing garbage after EOF ignored\n"
    cause = "Data integrity error when decompressing."
    if damage is Damage.TRUNCATED:
        cause = "Compressed file ends unexpectedly;\n\tperhaps it is corrupted?  *Possible* reason "
        cause += f"follows.\n{name}: Inappropriate ioctl for device"
    return (
        f"\n{name}: {cause}\n\tInput file = {source}, output file = {target}\n\n"
        "It is possible that the compressed file(s) have become corrupted.\n"
        f"You can use the -tvv option to test integrity of such files.\n{_RECOVERY}"
    )


class _Bzip2(Compressor):
    codec = "bzip2"
    default_level = 9

    def __init__(self, call: Call) -> None:
        self.suffixes = {".bz2": "", ".bz": "", ".tbz2": ".tar", ".tbz": ".tar"}
        super().__init__(call)

    def describe_error(self, path: str, error: OSError) -> str:
        if error.filename is None:
            reason = f"{self.call.name}: {error.strerror}"
            return f"I/O or other error, bailing out.  Possible reason follows.\n{reason}"
        action = "open input" if path in self.call.operands else "create output"
        return f"Can't {action} {'' if self.tests else 'file '}{path}: {error.strerror}."

    def examine(self, job: Job) -> None:
        path = job.path
        inode = job.inode = self.call.files.stat(path)
        if not self.unpacks and (suffix := self.suffix_of(path)):
            raise Failure(f"Input file {path} already has {suffix} suffix.")
        if inode.is_directory:
            raise Failure(f"Input file {path} is a directory.")
        if not self.streams and not self.forces:
            if not self.call.files.lstat(path).is_file:
                raise Failure(f"Input file {path} is not a normal file.")
            if others := inode.links - 1:
                raise Failure(f"Input file {path} has {others} other link{'s' * (others > 1)}.")

    async def name_output(self, job: Job) -> str:
        output = f"{job.path}.bz2"
        if self.unpacks and (suffix := self.suffix_of(job.path)):
            output = job.path.removesuffix(suffix) + self.suffixes[suffix]
        elif self.unpacks:
            output = f"{job.path}.out"
            self.call.warn(f"Can't guess original name for {job.path} -- using {output}")
        if self.call.files.probe(output) and not self.forces:
            raise Failure(f"Output file {output} already exists.")
        return output

    def terminal_refusal(self) -> str:
        name = self.call.name
        way = "read compressed data from" if self.unpacks else "write compressed data to"
        return f"I won't {way} a terminal.\n{name}: For help, type: `{name} --help'."

    def report_damage(self, job: Job, damage: Damage) -> None:
        call, source = self.call, job.path if job.inode else "(stdin)"
        if self.tests and damage is not Damage.GARBAGE:
            call.warn(
                f"{source}: {_TEST_RESULTS.get(damage, 'data integrity (CRC) error in data')}"
            )
            call.write_error(_RECOVERY)
        else:
            call.write_error(describe_damage(call.name, damage, source, job.output or "(stdout)"))
        if damage is not Damage.GARBAGE:
            call.status = _DAMAGED

    async def report_success(self, job: Job) -> None:
        if "v" not in self.options:
            return
        plain, packed = job.plain_bytes, job.packed_bytes
        if self.unpacks:
            outcome = "ok" if self.tests else "done"
        elif plain:
            outcome = f"{plain / packed:6.3f}:1, {8 * packed / plain:6.3f} bits/byte, "
            outcome += f"{100 * (1 - packed / plain):5.2f}% saved, {plain} in, {packed} out."
        else:
            outcome = " no data compressed."
        width = max(map(len, ["(stdin)", *self.call.operands]))
        label = f"{job.path if job.inode else '(stdin)'}:"
        self.call.write_error(f"  {label:{width + 1}} {outcome}\n")


@program(
    "bzip2",
    "bunzip2",
    "bzcat",
    options=f"{COMMON_OPTIONS} z|compress s|small",
    lacks="h L V",
    hint="",
    files_only=True,
)
async def bzip2(call: Call) -> int:
    call.name = call.program
    return await _Bzip2(call).run()
