"""The decoy's answers to the system calls that would tell of the real machine."""

import errno
import os
import struct
from typing import Any

from .file_calls import DESCRIPTOR, PLAIN, FileCalls, Form
from .loop import Link
from .tracee import Handler, SystemCall

_UTSNAME, _SYSINFO = struct.Struct("65s" * 6), struct.Struct("l9LH2LI0L")
_STATFS, _BLOCK_BYTES, _RELATIME = struct.Struct("15l"), 4096, 0x1020
_MAGIC_NUMBERS = {"ext4": 0xEF53, "tmpfs": 0x1021994, "proc": 0x9FA0, "sysfs": 0x62656572}


def disguises(link: Link, machine: dict[str, Any], files: FileCalls) -> dict[str, Handler]:
    """`machine` is what `identity_of` gives, and is renewed with each program."""

    async def uname(call: SystemCall) -> int:
        names = (os.fsencode(name)[:64] for name in machine["uname"])
        call.thread.write(call.arguments[0], _UTSNAME.pack(*names))
        return 0

    async def sysinfo(call: SystemCall) -> int:
        now, _ = await link.ask("sysinfo", id=call.process.id)
        content = _SYSINFO.pack(now["uptime"], *now["loads"], *now["memory"], now["tasks"], 0, 0, 1)
        call.thread.write(call.arguments[0], content)
        return 0

    async def sched_getaffinity(call: SystemCall) -> int:
        _, room, address = call.arguments[:3]
        size: int = -(-machine["cpus"] // 64) * 8
        if room < size:
            return -errno.EINVAL
        call.thread.write(address, ((1 << machine["cpus"]) - 1).to_bytes(size, "little"))
        return size

    async def statfs(call: SystemCall, form: Form = PLAIN) -> int | None:
        if (node := (await files.find(call, form)).node) is None:
            return None
        disk, _ = await link.ask("disk", id=call.process.id, path=node.path)
        kind = _MAGIC_NUMBERS.get(disk["type"], _MAGIC_NUMBERS["tmpfs"])
        content = kind, _BLOCK_BYTES, *disk["counts"], 0, 255, _BLOCK_BYTES, _RELATIME, 0, 0, 0, 0
        call.thread.write(call.arguments[1], _STATFS.pack(*content))
        return 0

    async def fstatfs(call: SystemCall) -> int | None:
        return await statfs(call, DESCRIPTOR)

    return {each.__name__: each for each in (uname, sysinfo, sched_getaffinity, statfs, fstatfs)}
