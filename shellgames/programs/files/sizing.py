"""Programs that set how much of the disk a file takes: truncate, fallocate, shred and sync."""

import errno
import os
import re
from collections.abc import Callable

from shellgames.kernel import disks
from shellgames.kernel.streams import CHUNK_BYTES
from shellgames.memory.inode import BLOCK_BYTES, Inode, LiveInode, os_error
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly, quoted, quoted_if_needed
from shellgames.programs.call import Call
from shellgames.programs.files.common import base_name
from shellgames.programs.files.status import mount_of
from shellgames.programs.formats import LARGEST_SIZE, parse_size
from shellgames.programs.registry import program

_ADJUSTMENTS: dict[str, Callable[[int, int], int]] = {
    "": lambda old, size: size,
    "+": lambda old, size: old + size,
    "-": lambda old, size: max(0, old - size),
    "<": min,
    ">": max,
    "/": lambda old, size: old // size * size,
    "%": lambda old, size: -(-old // size) * size,
}


@program("truncate", options="c|no-create o|io-blocks r|reference= s|size=", files_only=True)
async def truncate(call: Call) -> int:
    options = call.options
    sign, size = _adjustment(call)
    if not call.operands:
        raise UsageError("missing file operand")
    reference = None
    if (model := options.get("r")) is not None:
        with call.reporting("cannot stat {}", model):
            reference = call.files.stat(model)
    for path in () if call.status else call.operands:
        await call.checkpoint()
        if "c" in options and not call.files.probe(path):
            continue
        action = f"cannot open {quoted(path)} for writing"
        try:
            inode = call.files.open(path, os.O_WRONLY | os.O_CREAT)
            wanted = _ADJUSTMENTS[sign]((reference or inode).size, size)
            action = f"failed to truncate {quoted(path)} at {wanted} bytes"
            if not inode.is_file:
                raise os_error(errno.EINVAL)
            call.files.resize(inode, wanted)
        except OSError as error:
            call.fail(f"{action}: {error.strerror}")
    return call.status


def _adjustment(call: Call) -> tuple[str, int]:
    if not call.options.last_of("s", "r"):
        raise UsageError("you must specify either ‘--size’ or ‘--reference’")
    text = call.options.get("s", "+0").lstrip()
    sign = text[:1] if text[:1] in _ADJUSTMENTS else ""
    size = parse_size(text[len(sign) :])
    if size is None or size > LARGEST_SIZE:
        reason = "" if size is None else ": Value too large for defined data type"
        raise Failure(f"Invalid number: {curly(text)}{reason}")
    if sign in ("/", "%") and not size:
        raise Failure("division by zero")
    if "r" in call.options and not sign:
        raise UsageError("you must specify a relative ‘--size’ with ‘--reference’")
    return sign, size * (BLOCK_BYTES if "o" in call.options else 1)


@program(
    "fallocate",
    options="l|length= o|offset= n|keep-size v|verbose x|posix c|collapse-range d|dig-holes "
    "i|insert-range p|punch-hole z|zero-range",
    lacks="h V",
    short_name=True,
    files_only=True,
)
async def fallocate(call: Call) -> int:
    if len(call.operands) != 1:
        raise Failure(
            "unexpected number of arguments" if call.operands else "no filename specified"
        )
    mode = call.options.last_of(*"cdipz")
    if "l" not in call.options and mode != "d":
        raise Failure("no length argument specified")
    length, offset = parse_size(call.options.get("l", "1P")), parse_size(call.options.get("o", "0"))
    if not length or offset is None:
        raise Failure(f"invalid {'offset' if length else 'length'} value specified")
    path, end, action = call.operands[0], offset + length, f"cannot open {call.operands[0]}"
    try:
        inode = call.files.open(path, os.O_RDWR | os.O_CREAT * (not mode))
        action = "fallocate failed"
        if not inode.is_file or isinstance(inode, LiveInode):
            raise os_error(errno.ENODEV)
        if mode:
            await _rearrange(call, path, mode, offset, end)
            return 0
        space = disks.space(call.memory.machine, call.memory.tree, mount_of(call, path))
        if length > space.available_kb << 10:
            raise os_error(errno.ENOSPC)
        if "n" not in call.options and end > inode.size:
            call.files.resize(inode, end)
        call.files.tree.allocate(inode.number, end)
    except OSError as error:
        call.fail(f"{action}: {error.strerror}")
    return call.status


async def _rearrange(call: Call, path: str, mode: str, start: int, end: int) -> None:
    """Write the file again, with holes where it had them or is to get them."""
    inode = call.files.stat(path)
    is_dense = inode.blocks * 512 >= inode.size
    if mode in "ci" and (start % BLOCK_BYTES or end % BLOCK_BYTES or start >= inode.size):
        raise os_error(errno.EINVAL)
    call.require_memory(2 * (inode.size + (end - start) * (mode in "iz")))
    content = bytearray(await call.read_file(path))
    if mode != "d":
        size = min(end, len(content)) - start if mode == "p" else 0 if mode == "c" else end - start
        content[start : start if mode == "i" else end] = bytes(max(size, 0))
    call.files.resize(inode, 0)
    for at in range(0, len(content), BLOCK_BYTES):
        block = bytes(content[at : at + BLOCK_BYTES])
        inside = start <= at <= end - BLOCK_BYTES and mode != "c"
        if block.strip(b"\0") or (mode == "z" if inside else is_dense):
            call.files.write_at(inode, at, block)
        await call.checkpoint()
    call.files.resize(inode, len(content))


@program(
    "shred",
    options="f|force n|iterations= random-source= s|size= u|remove=? v|verbose x|exact z|zero",
    files_only=True,
)
async def shred(call: Call) -> int:
    passes, size = call.options.get("n", "3"), call.options.get("s")
    if not re.fullmatch("[0-9]{1,9}", passes):
        raise Failure(f"invalid number of passes: {curly(passes)}")
    if size is not None and parse_size(size) is None:
        raise Failure(f"invalid file size: {curly(size)}")
    if not call.operands:
        raise UsageError("missing file operand")
    for path in call.operands:
        action = "failed to open for writing"
        try:
            if "f" in call.options and not call.files.access(path, os.W_OK):
                call.files.chmod(path, 0o200)
            inode = (path == "-" and call.stdout.inode) or call.files.open(path, os.O_WRONLY)
            action = "error writing at offset 0"
            await _overwrite(call, path, inode, int(passes))
            action = "failed to remove"
            if "u" in call.options:
                await _wipe_name(call, path)
        except OSError as error:
            call.fail(f"{quoted_if_needed(path)}: {action}: {error.strerror}")
    return call.status


async def _overwrite(call: Call, path: str, inode: Inode, passes: int) -> None:
    zeroes = "z" in call.options
    size = inode.size if "x" in call.options else -(-inode.size // BLOCK_BYTES) * BLOCK_BYTES
    size = parse_size(call.options.get("s", "")) or size
    for index in range(passes + zeroes if size and "v" in call.options else 0):
        pattern = "random" if index < passes else "000000"
        call.warn(f"{quoted_if_needed(path)}: pass {index + 1}/{passes + zeroes} ({pattern})...")
        await call.checkpoint()
    # Only the last pass leaves a trace, and none does in a file that is about to go.
    if inode.is_file and (passes or zeroes) and "u" not in call.options:
        for offset in range(0, size, CHUNK_BYTES):
            count = min(CHUNK_BYTES, size - offset)
            call.files.write_at(inode, offset, bytes(count) if zeroes else os.urandom(count))
            await call.checkpoint()


async def _wipe_name(call: Call, path: str) -> None:
    call.files.unlink(path)
    if "v" in call.options:
        name, directory = quoted_if_needed(path), path.removesuffix(base_name(path))
        call.warn(f"{name}: removing")
        previous = name
        for length in range(len(base_name(path)), 0, -1):
            call.warn(f"{previous}: renamed to {directory}{'0' * length}")
            previous = directory + "0" * length
        call.warn(f"{name}: removed")
    await call.checkpoint()


@program("sync", options="d|data f|file-system", files_only=True)
async def sync(call: Call) -> int:
    if "d" in call.options and not call.operands:
        raise Failure("--data needs at least one argument")
    for path in call.operands:
        with call.reporting("error opening {}", path):
            call.files.stat(path)
        await call.checkpoint()
    return call.status
