"""Installing a package file that a visitor brought. Our own tar and shell do the work."""

import contextlib

from shellgames.images.control import describe, fields_of
from shellgames.images.debs import part_of
from shellgames.kernel.streams import Buffer
from shellgames.memory.packages import Package
from shellgames.posix.errors import Failure, Unsupported
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback

CONTROL_BYTES = 1 << 14
MOST_PACKAGES = 2000  # installed, in one view
STAGE = "/var/lib/dpkg/tmp.ci"
_TAR_FLAGS = {"gz": ["-z"], "xz": ["-J"], "bz2": ["-j"], "tar": []}


async def read_control(call: Call, content: bytes) -> tuple[Package, str] | None:
    """Unpack the package's own files into `STAGE`. Return None if it is no sound package."""
    with contextlib.suppress(OSError, ValueError, KeyError):
        call.files.make_directory(STAGE, parents=True)
        if len(call.memory.machine.packages) < MOST_PACKAGES and await unpack(
            call, content, "control.tar", STAGE
        ):
            inode = call.files.stat(f"{STAGE}/control")
            control = decode(call.memory.tree.read(inode, 0, CONTROL_BYTES))
            return describe(fields_of(control)), control
    return None


async def unpack(call: Call, content: bytes, part: str, directory: str) -> bool:
    return await _tar(call, content, part, "-x", "-C", directory)


async def _tar(call: Call, content: bytes, part: str, *words: str) -> bool:
    try:
        name, archive = part_of(content, part)
        flags = _TAR_FLAGS[name.rpartition(".")[2]]
    except (ValueError, KeyError):
        return False
    argv = ["tar", *flags, "-f", "-", *words]
    return not await call.process.run(argv, descriptors={0: Buffer(archive), 2: Buffer()})


@fallback("dpkg-deb", options="c|contents I|info f|field x|extract e|control", failure_status=2)
async def dpkg_deb(call: Call) -> int:
    if not ((verb := call.options.last_of(*"cIfxe")) and call.operands):
        raise Unsupported("error: need an action option")
    path, directory = (*call.operands, "DEBIAN")[:2]
    try:
        content = await call.read_file(path, invent=False)
    except OSError as error:
        raise Failure(f"error: failed to read archive '{path}': {error.strerror}") from None
    words = {"c": ("-tv",), **dict.fromkeys("If", ("-xO", "./control"))}.get(verb)
    if content.startswith(b"!<arch>\n") and not words:
        call.files.make_directory(directory, parents=True)
    part = "data.tar" if verb in "cx" else "control.tar"
    if not await _tar(call, content, part, *(words or ["-x", "-C", directory])):
        raise Failure(f"error: '{path}' is not a Debian format archive")
    return 0


async def run_script(call: Call, name: str, action: str) -> None:
    if call.files.probe(f"{STAGE}/{name}"):
        with contextlib.suppress(OSError):
            await call.process.run([f"{STAGE}/{name}", action])


async def clean_up(call: Call) -> None:
    with contextlib.suppress(OSError):
        await call.process.run(["rm", "-rf", STAGE])
