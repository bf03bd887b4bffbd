"""What a sandbox must know to pass for the decoy, beside its files."""

import re
from ipaddress import IPv4Interface, IPv6Interface
from typing import Any

from shellgames.kernel.disks import mount_of, space
from shellgames.kernel.network import interfaces
from shellgames.kernel.process import Process
from shellgames.kernel.processes import login_leaders
from shellgames.kernel.usage import load_averages
from shellgames.memory.resource_limits import RESOURCES, UNLIMITED, limit_of
from shellgames.posix.text import decode
from shellgames.sandbox.agent.interfaces import Interface

_INFINITY = 2**64 - 1
_SYSINFO_FIELDS = ("MemTotal", "MemFree", "Shmem", "Buffers", "SwapTotal", "SwapFree")


def identity_of(process: Process) -> dict[str, object]:
    machine = process.memory.machine
    return {
        "uname": ["Linux", machine.hostname, *machine.kernel, machine.architecture, "(none)"],
        "cpus": machine.persona.hardware.cpus,
    }


def sysinfo_of(process: Process) -> dict[str, object]:
    machine, files = process.memory.machine, process.files.acting_as()
    kilobytes = dict(re.findall(r"(\w+): +(\d+) kB", decode(files.read("/proc/meminfo"))))
    return {
        "uptime": int(machine.uptime_s),
        "loads": [round(load * 2048) << 5 for load in load_averages(machine)],  # as Linux has them
        "memory": [int(kilobytes.get(name, 0)) << 10 for name in _SYSINFO_FIELDS],
        "tasks": int(decode(files.read("/proc/loadavg")).partition("/")[2].split()[0]),
    }


def inherited_by(process: Process) -> dict[str, Any]:
    """Return what a program would have from the shell, and the sandbox can only show."""
    machine, changed = process.memory.machine, process.files.resource_limits

    def limit(key: str) -> int:
        value = limit_of(machine, changed, key)
        return (
            _INFINITY
            if value == UNLIMITED
            else min(int(value) * RESOURCES[key[1]].scale, _INFINITY)
        )

    leader = login_leaders(process).get(process.login)
    return {
        "session": leader.pid if leader else process.group,
        "niceness": process.niceness,
        "limits": [[limit(f"S{letter}"), limit(f"H{letter}")] for letter in RESOURCES],
    }


def interfaces_of(process: Process) -> list[Interface]:
    return [
        Interface(
            *(each.number, each.name, each.mac, each.mtu, each.is_up),
            [*map(_with_prefix, (each.ipv4, *each.more_ipv4)), _with_prefix(each.ipv6)],
        )
        for each in interfaces(process.memory.machine)
    ]


def _with_prefix(address: IPv4Interface | IPv6Interface) -> tuple[str, int]:
    return str(address.ip), address.network.prefixlen


def disk_of(process: Process, path: str) -> dict[str, object]:
    """Return what `statfs` says of a path, in blocks of 4 KiB."""
    machine = process.memory.machine
    mount = mount_of(machine, path)
    total_kb, used_kb, available_kb, inodes, used = space(machine, process.memory.tree, mount)
    blocks = [total_kb // 4, (total_kb - used_kb) // 4, available_kb // 4]
    return {"type": mount.kind, "counts": [*blocks, inodes, inodes - used]}
