"""What a visitor sees on running a binary of their own. Nothing of it is executed."""

import errno
import hashlib
import signal
import struct
from collections.abc import Iterator
from typing import NamedTuple

from shellgames.memory.architectures import ARCHITECTURES, Architecture
from shellgames.memory.binaries import ELF_MAGIC
from shellgames.memory.inode import Inode, os_error
from shellgames.memory.pages import FREE_BYTES, Pages
from shellgames.posix.errors import Killed
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call

SCANNED_BYTES = 8 << 20
HASHED_AT_ONCE = 1 << 20
_LOAD, _INTERPRETER = 1, 3
_RUNNABLE_TYPES = (2, 3)  # a fixed or a position-independent executable
_MINER_MARKS = (b"stratum+", b"xmrig", b"XMRig", b"cryptonight", b"randomx", b"--donate-level")
# The layouts of the header's table fields, and of a segment.
_NARROW = struct.Struct("<28xI10xHH"), struct.Struct("<II8xI12x")
_WIDE = struct.Struct("<32xQ14xHH"), struct.Struct("<I4xQ16xQ16x")
_LAYOUTS = {e.elf_machines[0]: _WIDE if e.bits == 64 else _NARROW for e in ARCHITECTURES.values()}


class Segment(NamedTuple):
    kind: int
    offset: int
    size: int


async def run_foreign(call: Call, path: str, content: bytes | Pages, *, miner: bool) -> int:
    """Fail as the kernel would, or seem to become a daemon, as nearly all that bots bring does."""
    machine = call.memory.machine
    segments = _segments(content, ARCHITECTURES[machine.persona.system.architecture])
    if not segments:
        raise os_error(errno.ENOEXEC, path)
    for kind, offset, size in segments:
        if kind == _INTERPRETER:
            if offset + size > len(content):
                raise os_error(errno.EIO, path)
            if not call.files.probe(
                decode(content[offset : offset + min(size, 4096)].rstrip(b"\0"))
            ):
                raise os_error(errno.ENOENT, path)
    loaded = [segment for segment in segments if segment.kind == _LOAD]
    if not loaded or any(offset + size > len(content) for _, offset, size in loaded):
        raise Killed(signal.SIGSEGV)
    detach(call, path, miner=miner)
    return 0


def detach(call: Call, path: str, *, miner: bool) -> None:
    """Leave a process behind that only shows in listings."""
    machine = call.memory.machine
    load = machine.persona.hardware.cpus * 98.7 if miner else 0.1
    machine.detach(
        [*call.process.argv], call.files.credentials.uid, call.files.real_path(path), load
    )


def _segments(content: bytes | Pages, architecture: Architecture) -> list[Segment]:
    """Read the program headers. There are none in what this machine's kernel would refuse."""
    if not (head := content[:64]).startswith(ELF_MAGIC) or len(head) < 64:
        return []
    kind, processor = struct.unpack_from("<HH", head, 16)
    if kind not in _RUNNABLE_TYPES or processor not in architecture.elf_machines:
        return []
    header, segment = _LAYOUTS[processor]
    start, entry_size, count = header.unpack_from(head)
    table = content[start : start + min(entry_size * count, 1 << 17)]
    if entry_size != segment.size or not 0 < len(table) == entry_size * count <= 1 << 16:
        return []
    return [Segment(*fields) for fields in segment.iter_unpack(table)]


async def is_miner(call: Call, content: bytes | Pages) -> bool:
    """Packed miners show no marks, but their arguments may."""
    arguments = encode(" ".join(call.process.argv))
    start = content[:SCANNED_BYTES]
    for mark in _MINER_MARKS:
        if mark in arguments or mark in start:
            return True
        await call.checkpoint()
    return False


async def digest(call: Call, content: bytes | Pages) -> str:
    hashed = hashlib.sha256()
    for part in _parts(content):
        hashed.update(part)
        await call.checkpoint()
    return hashed.hexdigest()


def shasum_of(inode: Inode) -> str:
    """The same in one step, for a sandboxed program that waits for the answer."""
    hashed = hashlib.sha256()
    for part in _parts(inode.data):
        hashed.update(part)
    return hashed.hexdigest()


def _parts(content: bytes | Pages) -> Iterator[bytes]:
    """Yield it all, or the start of a file that is mostly holes and repetitions."""
    size = len(content) if isinstance(content, bytes) else content.stored + FREE_BYTES
    stop = min(size, len(content))
    return (content[at : min(at + HASHED_AT_ONCE, stop)] for at in range(0, stop, HASHED_AT_ONCE))
