"""The decoy's answers to the system calls that would tell of the real machine."""

import errno
import os
import struct
import time
from typing import Any

from .interception import Caller, Handler

_UTSNAME, _SYSINFO = struct.Struct("65s" * 6), struct.Struct("l9LH2LI0L")


def disguises(machine: dict[str, Any]) -> dict[str, Handler]:
    def uname(caller: Caller, address: int, *_: int) -> None:
        caller.write(address, _UTSNAME.pack(*(os.fsencode(name)[:64] for name in machine["uname"])))

    def sysinfo(caller: Caller, address: int, *_: int) -> None:
        uptime, loads = int(time.time() - machine["booted"]), (0, 0, 0)
        content = _SYSINFO.pack(uptime, *loads, *machine["memory"], machine["tasks"], 0, 0, 1)
        caller.write(address, content)

    def sched_getaffinity(caller: Caller, _pid: int, room: int, address: int, *_: int) -> int:
        size = -(-machine["cpus"] // 64) * 8
        if room < size:
            raise OSError(errno.EINVAL, "the caller's set of processors is too small")
        caller.write(address, ((1 << machine["cpus"]) - 1).to_bytes(size, "little"))
        return int(size)

    return {"uname": uname, "sysinfo": sysinfo, "sched_getaffinity": sched_getaffinity}
