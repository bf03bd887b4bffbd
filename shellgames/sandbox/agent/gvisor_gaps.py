"""Calls that gVisor lacks, and that tmux and screen cannot do without."""

import errno
import math
import os
import struct
import termios
import time

from . import confinement
from .confinement import Condition, equal
from .tracee import Handler, SystemCall, as_int
from .tracer import Diverted

OPENING_S = 10  # for a child to open its terminal
_LAST_DESCRIPTOR = 0xFFFFFFFF


async def _close_range(call: SystemCall) -> int:
    """Without it, the C library reads /proc/self/fd until that is empty, which ours never is."""
    first, last, flags = (each & _LAST_DESCRIPTOR for each in call.arguments[:3])
    if flags:
        return -errno.ENOSYS
    if not (left := [each for each in call.process.descriptors() if first <= each <= last]):
        return 0
    call.substitute("close", left[0])
    await call.run()
    call.repeat()
    raise Diverted


async def _packet_mode(call: SystemCall) -> None:
    """Each read must then start with a status byte, so this descriptor's reads are traced too."""
    descriptor = as_int(call.arguments[0])
    if call.thread.unpack("i", call.arguments[2])[0]:
        call.process.silent_since[descriptor] = time.monotonic()
        code = confinement.tracing([("read", equal(0, descriptor))])
        program = struct.pack("HP", len(code) // 8, call.put(code))
        call.substitute("prctl", confinement.PR_SET_SECCOMP, 2, program, 0, 0)


async def _read_packet(call: SystemCall) -> int | None:
    descriptor, address, size = call.arguments[:3]
    if size < 2 or os.path.basename(call.process.link(f"fd/{as_int(descriptor)}")) != "ptmx":
        return None
    call.replace(1, address + 1)
    call.replace(2, size - 1)
    if (count := await call.run()) <= 0:
        # gVisor says that the other end is closed even before it has been opened.
        is_early = (
            time.monotonic()
            < call.process.silent_since.get(as_int(descriptor), -math.inf) + OPENING_S
        )
        return -errno.EAGAIN if count == -errno.EIO and is_early else None
    call.process.silent_since.pop(as_int(descriptor), None)
    call.thread.write(address, bytes([termios.TIOCPKT_DATA]))
    return count + 1


HANDLERS: dict[str, Handler] = {"close_range": _close_range, "read": _read_packet}
CONDITIONS: dict[str, list[Condition]] = {"read": []}  # until a program asks for packets
REQUESTS: dict[int, Handler] = {termios.TIOCPKT: _packet_mode}
