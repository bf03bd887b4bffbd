"""What a sandbox must know to pass for the decoy, and which of its software is the session's."""

import contextlib
import itertools
import posixpath
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shellgames.kernel.process import Process
from shellgames.memory.files import Files
from shellgames.memory.inode import Credentials
from shellgames.posix.text import decode, encode
from shellgames.programs.system.identity import ARCHITECTURE
from shellgames.sandbox.agent.layout import IN_SOFTWARE, SOFTWARE

MASK_BYTES = 100_000
OWN_FILES = 500
OWN_PATH_BYTES, OWN_PATH_DEPTH = 200, 10  # a sandbox is told all of them in one frame
NAMED_PATHS = 32
_MASKED = """
    /proc/cpuinfo /proc/meminfo /proc/version /proc/uptime /proc/loadavg /proc/cmdline /proc/stat
    /proc/mounts /proc/modules /proc/partitions /proc/diskstats /proc/swaps /proc/filesystems
    /proc/1/cmdline /proc/1/comm /proc/1/cgroup /proc/1/stat /proc/1/statm /proc/1/status
    /proc/1/mounts /proc/1/mountinfo /proc/sys/kernel/osrelease /proc/sys/kernel/ostype
    /proc/sys/kernel/version /proc/sys/kernel/hostname /proc/sys/kernel/pid_max
    /proc/sys/kernel/random/boot_id /sys/class/dmi/id/product_name /sys/class/dmi/id/sys_vendor
    /sys/devices/system/cpu/online /sys/devices/system/cpu/possible /sys/devices/system/cpu/present
"""
_SYSINFO_FIELDS = ("MemTotal", "MemFree", "Shmem", "Buffers", "SwapTotal", "SwapFree")
_PATH_IN_CODE = re.compile(r"(?<![\w./-])/(?:usr|s?bin|lib\w*)/[\w./+-]+")


class OwnSoftware(NamedTuple):
    """The session's files among the real software. A sandbox takes them only when it starts."""

    shown: frozenset[str] = frozenset()  # with the directories above them
    replaced: frozenset[str] = frozenset()  # those that hide a real file of the same name

    def covers(self, other: "OwnSoftware") -> bool:
        return other.shown <= self.shown and other.replaced <= self.replaced


class Likeness(NamedTuple):
    who: Credentials
    masks: dict[str, str]  # files of /proc and /sys, and what they are to show
    machine: dict[str, Any]
    software: OwnSoftware

    @classmethod
    def of(cls, process: Process, software: OwnSoftware) -> "Likeness":
        masks = _masks_of(process.files)
        return cls(process.files.credentials, masks, _machine_of(process, masks), software)

    def fields(self) -> dict[str, Any]:
        return {
            "uid": self.who.uid,
            "gid": self.who.gid,
            "masks": self.masks,
            "machine": self.machine,
            "shown": [*self.software.shown],
            "replaced": [*self.software.replaced],
        }


def _masks_of(files: Files) -> dict[str, str]:
    masks = {}
    for path in _MASKED.split():
        with contextlib.suppress(OSError):
            masks[path] = decode(files.read(path)[:MASK_BYTES])
    return masks


def _machine_of(process: Process, masks: dict[str, str]) -> dict[str, Any]:
    """Return the answers to the system calls that the agent disguises."""
    machine = process.memory.machine
    kilobytes = dict(re.findall(r"(\w+): +(\d+) kB", masks.get("/proc/meminfo", "")))
    return {
        "uname": ["Linux", machine.hostname, *machine.kernel, ARCHITECTURE, "(none)"],
        "booted": time.time() - float(masks.get("/proc/uptime", "0").split()[0]),
        "memory": [int(kilobytes.get(name, 0)) << 10 for name in _SYSINFO_FIELDS],
        "tasks": int(masks.get("/proc/loadavg", "/0").partition("/")[2].split()[0]),
        "cpus": machine.persona.hardware.cpus,
    }


def own_software(files: Files, arguments: Sequence[str]) -> OwnSoftware:
    """Find what the visitor has written there, and what the arguments and directory point at."""
    replaced = {*itertools.islice(filter(_fits, _written(files)), OWN_FILES)}
    shown, arguments = set(), arguments[:NAMED_PATHS]
    # Code such as `open("/usr/bin/new", "w")` names a file too.
    in_code = itertools.islice(_PATH_IN_CODE.finditer(" ".join(arguments)), NAMED_PATHS)
    for name in (".", *arguments, *(each[0] for each in in_code if not files.probe(each[0]))):
        with contextlib.suppress(OSError):
            path, inode = files.real_path(name), files.probe(name)
            if f"{path}/".startswith(IN_SOFTWARE) and _fits(path):
                shown.add(path)
                if inode and inode.is_file and not inode.listed:
                    replaced.add(path)
    for path in shown | replaced:
        while (path := posixpath.dirname(path)) != "/usr" and path not in shown:
            shown.add(path)
    return OwnSoftware(frozenset(shown | replaced), frozenset(replaced))


def _fits(path: str) -> bool:
    return len(encode(path)) <= OWN_PATH_BYTES and path.count("/") <= OWN_PATH_DEPTH


def _written(files: Files) -> Iterator[str]:
    tree = files.tree
    own = {number for number, each in tree.layer() if each and not each.listed and each.is_file}
    pending = [(top, inode) for top in SOFTWARE if (inode := files.probe(top, follow=False))]
    for above, directory in pending:
        entries = directory.entries or {}
        if not own.isdisjoint(entries.values()):
            yield from (f"{above}/{name}" for name, number in entries.items() if number in own)
        unfound = directory.links - 2  # most files are in directories that have no others in them
        for name, number in entries.items():
            if unfound <= 0:
                break
            if (inode := tree.get(number)) and inode.entries is not None:
                pending.append((f"{above}/{name}", inode))
                unfound -= 1
