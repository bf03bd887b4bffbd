"""/sys, and the terminals in /dev/pts."""

import os
import stat
from functools import partial
from typing import TYPE_CHECKING

from shellgames.kernel import disks, network
from shellgames.kernel.processes import terminal_leaders
from shellgames.kernel.procfs.nodes import Device, Directory, Entries, Link, Node, Text, nested
from shellgames.memory.inode import Credentials
from shellgames.memory.machine import Machine
from shellgames.memory.processors import cpu_range

if TYPE_CHECKING:
    from shellgames.kernel.process import Process

_EMPTY = "bus/pci bus/scsi dev/block dev/char firmware/acpi fs/bpf fs/cgroup fs/ext4 fs/pstore \
hypervisor kernel/debug kernel/security kernel/tracing module power"
_TERMINAL_MAJOR, _TTY_GID = 136, 5


def sysfs_entries(viewer: "Process") -> Entries:
    machine = viewer.memory.machine
    paths: dict[str, Node] = {
        **{path: {} for path in _EMPTY.split()},
        "block": Directory(partial(_disks, machine)),
        "class/dmi/id": Link("../../devices/virtual/dmi/id"),
        "class/net": Directory(partial(_interfaces, machine)),
        "devices/system/cpu": Directory(partial(_processors, machine)),
        "devices/virtual/dmi/id": Directory(partial(_firmware, machine)),
        "kernel/mm/transparent_hugepage/enabled": Text(
            "[always] madvise never\n", 0o644, lambda _: None
        ),
    }
    return nested(paths, "/")


def terminal_entries(viewer: "Process") -> Entries:
    entries: dict[str, Node] = {"ptmx": Device(os.makedev(5, 2), stat.S_IFCHR)}
    for terminal, leader in terminal_leaders(viewer).items():
        number = terminal.removeprefix("pts/")
        owner = Credentials(leader.files.credentials.uid, _TTY_GID)
        entries[number] = Device(
            os.makedev(_TERMINAL_MAJOR, int(number)), stat.S_IFCHR | 0o620, owner
        )
    return entries


def _values(**values: object) -> dict[str, Node]:
    return {name: f"{value}\n" for name, value in values.items()}


def _disks(machine: Machine) -> Entries:
    disk, *parts = disks.partitions(machine)
    own = _values(dev=f"{disks.DISK_MAJOR}:0", size=disk.size_kb * 2, removable=0, ro=0)
    below = {each.name: _values(size=each.size_kb * 2, partition=each.minor) for each in parts}
    return {disk.name: {**own, **below, "queue": _values(rotational=0)}}


def _interfaces(machine: Machine) -> Entries:
    return {
        each.name: {
            **_values(address=each.mac, mtu=each.mtu, ifindex=each.number, carrier=1),
            **_values(operstate="unknown" if each.is_loopback else "up"),
            "statistics": {
                **_values(rx_bytes=each.received.bytes, rx_packets=each.received.packets),
                **_values(tx_bytes=each.sent.bytes, tx_packets=each.sent.packets),
            },
        }
        for each in network.interfaces(machine)
    }


def _processors(machine: Machine) -> Entries:
    hardware = machine.persona.hardware
    every = cpu_range(hardware)
    each = {f"cpu{number}": _values(online=1) for number in range(hardware.cpus)}
    return {**each, **_values(online=every, possible=every, present=every, offline="")}


def _firmware(machine: Machine) -> Entries:
    hardware = machine.persona.hardware
    bios = "SeaBIOS" if hardware.vendor == "QEMU" else hardware.vendor
    return {
        **_values(sys_vendor=hardware.vendor, product_name=hardware.product),
        **_values(chassis_vendor=hardware.vendor, bios_vendor=bios),
        "product_uuid": Text(f"{machine.decoy.uuid('product')}\n", 0o400),
    }
