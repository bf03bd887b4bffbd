"""The disk, its partitions, the table of mounts, and how full each is."""

import functools
import re
from typing import NamedTuple

from shellgames.memory.devices import DISK as DISK
from shellgames.memory.devices import total_ram_kb
from shellgames.memory.image import Image
from shellgames.memory.machine import Machine, Mount
from shellgames.memory.pages import PAGE_BYTES
from shellgames.memory.tree import FileTree

DISK_MAJOR = 8
ROOT_DEVICE = f"/dev/{DISK}1"
_SEALED = "rw,nosuid,nodev,noexec,relatime"
_WITHOUT_SYSTEMD = ("/", "/sys", "/proc", "/dev", "/dev/pts", "/dev/shm", "/run")
_SIZE = re.compile(r"\bsize=(\d{1,12})([kmg])", re.IGNORECASE | re.ASCII)


class Partition(NamedTuple):
    name: str
    minor: int
    size_kb: int
    kind: str  # empty for the whole disk
    target: str


class Space(NamedTuple):
    total_kb: int = 0
    used_kb: int = 0
    available_kb: int = 0
    inodes: int = 0
    used_inodes: int = 0


def partitions(machine: Machine) -> list[Partition]:
    hardware = machine.persona.hardware
    disk_kb, swap_kb = hardware.disk_gb << 20, hardware.swap_mb << 10
    return [
        Partition(DISK, 0, disk_kb, "", ""),
        Partition(f"{DISK}1", 1, disk_kb - swap_kb - 2048, "ext4", "/"),
        *[Partition(f"{DISK}2", 2, swap_kb, "swap", "[SWAP]")] * bool(swap_kb),
    ]


def mounts(machine: Machine) -> list[Mount]:
    ram_kb = total_ram_kb(machine)
    devices = f"size={ram_kb // 8 * 4 - 9000}k,nr_inodes={ram_kb // 8 - 2250},mode=755,inode64"
    tenth = f"size={ram_kb // 40 * 4}k"
    user = f"rw,nosuid,nodev,relatime,{tenth},nr_inodes={ram_kb // 40},mode=700,inode64"
    at_boot = [
        Mount("sysfs", "/sys", "sysfs", _SEALED),
        Mount("proc", "/proc", "proc", _SEALED),
        Mount("udev", "/dev", "devtmpfs", f"rw,nosuid,relatime,{devices}"),
        Mount(
            "devpts", "/dev/pts", "devpts", "rw,nosuid,noexec,relatime,gid=5,mode=620,ptmxmode=000"
        ),
        Mount("tmpfs", "/run", "tmpfs", f"{_SEALED},{tenth},mode=755,inode64"),
        Mount(ROOT_DEVICE, "/", "ext4", "rw,relatime,discard,errors=remount-ro"),
        Mount("securityfs", "/sys/kernel/security", "securityfs", _SEALED),
        Mount("tmpfs", "/dev/shm", "tmpfs", "rw,nosuid,nodev,inode64"),
        Mount("tmpfs", "/run/lock", "tmpfs", f"{_SEALED},size=5120k,inode64"),
        Mount("cgroup2", "/sys/fs/cgroup", "cgroup2", f"{_SEALED},nsdelegate,memory_recursiveprot"),
        Mount("pstore", "/sys/fs/pstore", "pstore", _SEALED),
        Mount("bpf", "/sys/fs/bpf", "bpf", f"{_SEALED},mode=700"),
        Mount("hugetlbfs", "/dev/hugepages", "hugetlbfs", "rw,relatime,pagesize=2M"),
        Mount("mqueue", "/dev/mqueue", "mqueue", _SEALED),
        Mount("debugfs", "/sys/kernel/debug", "debugfs", _SEALED),
        Mount("tracefs", "/sys/kernel/tracing", "tracefs", _SEALED),
        Mount("configfs", "/sys/kernel/config", "configfs", _SEALED),
        Mount("fusectl", "/sys/fs/fuse/connections", "fusectl", _SEALED),
        *(
            Mount(
                "ramfs",
                f"/run/credentials/systemd-{name}.service",
                "ramfs",
                f"ro{_SEALED[2:]},mode=700",
            )
            for name in ("sysctl", "sysusers", "tmpfiles-setup-dev", "tmpfiles-setup")
        ),
        Mount("tmpfs", "/run/user/0", "tmpfs", user),
    ]
    if not machine.has_systemd:
        at_boot = [mount for mount in at_boot if mount.target in _WITHOUT_SYSTEMD]
    table = {**{mount.target: mount for mount in at_boot}, **machine.changed_mounts}
    return [mount for mount in table.values() if mount]


def mount_of(machine: Machine, real_path: str) -> Mount:
    """Return the mount that holds a path."""
    above = (m for m in mounts(machine) if f"{real_path}/".startswith(f"{m.target.rstrip('/')}/"))
    return max(above, key=lambda mount: len(mount.target))


def space(machine: Machine, tree: FileTree, mount: Mount) -> Space:
    if mount.source == ROOT_DEVICE:
        return _root_space(machine, tree)
    if not mount.kind.endswith("tmpfs"):
        return Space()
    ram_kb, size = total_ram_kb(machine), _SIZE.search(mount.options)
    total_kb = int(size[1]) << 10 * "kmg".index(size[2].lower()) if size else ram_kb // 8 * 4
    used_kb = machine.decoy.number("run", 130, 200) * 4 * (mount.target == "/run")
    return Space(total_kb, used_kb, max(0, total_kb - used_kb), ram_kb // 8, used_kb or 1)


def spare_blocks(machine: Machine) -> int:
    """Return how many blocks of the root file system an untouched host has free."""
    return max(0, _root_sizes(machine)[1] - _image_kb(machine.image)) // 4


def _root_sizes(machine: Machine) -> tuple[int, int]:
    size_kb = partitions(machine)[1].size_kb
    total_kb = size_kb * 982 // 4000 * 4
    return total_kb, total_kb - size_kb // 80 * 4  # ext4 keeps a twentieth for root


def _root_space(machine: Machine, tree: FileTree) -> Space:
    total_kb, usable_kb = _root_sizes(machine)
    used_kb = _image_kb(machine.image) + tree.added_blocks * 4
    if tree.used_bytes + PAGE_BYTES > tree.quota.bytes * 0.99:  # "No space left" needs a cause
        used_kb = usable_kb
    inodes = len(machine.image.inodes) + sum(n not in tree.image for n, _ in tree.layer())
    most_inodes = partitions(machine)[1].size_kb // 2**17 * 8192
    return Space(total_kb, used_kb, max(0, usable_kb - used_kb), most_inodes, inodes)


@functools.lru_cache(maxsize=8)
def _image_kb(image: Image) -> int:
    """With a little for the logs, which are empty in the image."""
    return sum(inode.blocks for inode in image.inodes.values()) // 2 * 103 // 400 * 4
