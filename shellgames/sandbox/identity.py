"""What a sandbox must know to pass for the decoy, beside its files."""

import re
from typing import NamedTuple

from shellgames.kernel.disks import mount_of, space
from shellgames.kernel.process import Process
from shellgames.kernel.usage import load_averages
from shellgames.posix.text import decode

_SYSINFO_FIELDS = ("MemTotal", "MemFree", "Shmem", "Buffers", "SwapTotal", "SwapFree")


class SandboxIdentity(NamedTuple):
    """The answers to the system calls that the agent disguises."""

    uname: list[str]
    booted: float
    loads: list[int]
    memory: list[int]
    tasks: int
    cpus: int

    @classmethod
    def of(cls, process: Process) -> "SandboxIdentity":
        machine, files = process.memory.machine, process.files.acting_as()
        kilobytes = dict(re.findall(r"(\w+): +(\d+) kB", decode(files.read("/proc/meminfo"))))
        return cls(
            ["Linux", machine.hostname, *machine.kernel, machine.architecture, "(none)"],
            machine.boot_time,
            [int(load * 65536) for load in load_averages(machine)],
            [int(kilobytes.get(name, 0)) << 10 for name in _SYSINFO_FIELDS],
            int(decode(files.read("/proc/loadavg")).partition("/")[2].split()[0]),
            machine.persona.hardware.cpus,
        )


def disk_of(process: Process, path: str) -> dict[str, object]:
    """Return what `statfs` says of a path, in blocks of 4 KiB."""
    machine = process.memory.machine
    mount = mount_of(machine, path)
    total_kb, used_kb, available_kb, inodes, used = space(machine, process.memory.tree, mount)
    blocks = [total_kb // 4, (total_kb - used_kb) // 4, available_kb // 4]
    return {"type": mount.kind, "counts": [*blocks, inodes, inodes - used]}
