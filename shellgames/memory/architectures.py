"""The kinds of processor that a machine may have."""

import struct
from typing import NamedTuple

from shellgames.memory.binaries import ELF_MAGIC


class Architecture(NamedTuple):
    name: str  # Debian's
    uname: str
    triplet: str  # as bash's MACHTYPE
    bits: int
    elf_machines: tuple[int, ...]  # whose programs its kernel runs; its own first
    cpus: tuple[str, ...]  # the first is the usual one


_PC = ("epyc-7543", "xeon-gold-6248", "ryzen-7950x")
_ARM = ("cortex-a7", "cortex-a53")
ARCHITECTURES = {
    each.name: each
    for each in (
        Architecture("amd64", "x86_64", "x86_64-pc-linux-gnu", 64, (62, 3), _PC),
        Architecture("i386", "i686", "i686-pc-linux-gnu", 32, (3,), _PC),
        Architecture("arm64", "aarch64", "aarch64-unknown-linux-gnu", 64, (183, 40), _ARM[1:]),
        Architecture("armhf", "armv7l", "arm-unknown-linux-gnueabihf", 32, (40,), _ARM[:1]),
    )
}


def architecture_of(program: bytes) -> Architecture | None:
    """Tell from the start of an ELF file what it is for."""
    if not program.startswith(ELF_MAGIC) or len(program) < 20:
        return None
    (machine,) = struct.unpack_from("<H", program, 18)
    return next((each for each in ARCHITECTURES.values() if each.elf_machines[0] == machine), None)
