"""The limits that `ulimit` sets, a child inherits and /proc/PID/limits shows."""

from collections.abc import Mapping
from typing import NamedTuple

from shellgames.memory.machine import Machine

UNLIMITED = "unlimited"
_BY_MEMORY = "by memory"  # the kernel derives these limits from the size of RAM


class Resource(NamedTuple):
    name: str  # to bash, like `unit`
    unit: str
    kernel_name: str
    kernel_unit: str
    soft: str = UNLIMITED
    hard: str = ""  # if it differs

    @property
    def scale(self) -> int:
        """The kernel's units in one of bash's."""
        return 1024 if self.unit in ("blocks", "kbytes") else 1


# By the letter of `ulimit`, in the kernel's order.
RESOURCES = {
    "t": Resource("cpu time", "seconds", "cpu time", "seconds"),
    "f": Resource("file size", "blocks", "file size", "bytes"),
    "d": Resource("data seg size", "kbytes", "data size", "bytes"),
    "s": Resource("stack size", "kbytes", "stack size", "bytes", "8192", UNLIMITED),
    "c": Resource("core file size", "blocks", "core file size", "bytes", "0", UNLIMITED),
    "m": Resource("max memory size", "kbytes", "resident set", "bytes"),
    "u": Resource("max user processes", "", "processes", "processes", _BY_MEMORY),
    "n": Resource("open files", "", "open files", "files", "1024", "1048576"),
    "l": Resource("max locked memory", "kbytes", "locked memory", "bytes", "8192"),
    "v": Resource("virtual memory", "kbytes", "address space", "bytes"),
    "x": Resource("file locks", "", "file locks", "locks"),
    "i": Resource("pending signals", "", "pending signals", "signals", _BY_MEMORY),
    "q": Resource("POSIX message queues", "bytes", "msgqueue size", "bytes", "819200"),
    "e": Resource("scheduling priority", "", "nice priority", "", "0"),
    "r": Resource("real-time priority", "", "realtime priority", "", "0"),
    "R": Resource("real-time non-blocking time", "microseconds", "realtime timeout", "us"),
    "p": Resource("pipe size", "512 bytes", "", "", "8"),
}


def limit_of(machine: Machine, changed: Mapping[str, str], key: str) -> str:
    """Return a limit in bash's units. `key` is "S" for soft or "H" for hard, and its letter."""
    resource = RESOURCES[key[1]]
    usual = (key[0] == "H" and resource.hard) or resource.soft
    if usual == _BY_MEMORY:
        usual = str(machine.persona.hardware.memory_mb * 385 // 100)
    return changed.get(key, usual)


def lowered_limit(changed: Mapping[str, str], letter: str) -> int | None:
    """Return a soft limit in the kernel's units, if a visitor has set one."""
    value = changed.get(f"S{letter}", UNLIMITED)
    return None if value == UNLIMITED else int(value) * RESOURCES[letter].scale
