"""Answering system calls in the kernel's stead. No wall rests on the answers.

The seccomp filter hands these calls to the agent, which therefore must never make one itself.
"""

import contextlib
import errno
import fcntl
import os
import struct
from collections.abc import Callable
from typing import NamedTuple

PATH_BYTES = 4096
_REQUEST, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_RECEIVE, _SEND = 0xC0502100, 0xC0182101


class Caller(NamedTuple):
    pid: int

    def write(self, address: int, content: bytes) -> None:
        with open(f"/proc/{self.pid}/mem", "wb", buffering=0) as memory:
            os.pwrite(memory.fileno(), content, address)

    def string_at(self, address: int) -> str:
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.fsdecode(os.pread(memory.fileno(), PATH_BYTES, address).partition(b"\0")[0])


# Takes the caller and the call's arguments. Returns its result, None for 0, or raises `OSError`.
Handler = Callable[..., int | None]


class Interceptor(NamedTuple):
    listener: int
    handlers: dict[int, Handler]  # by the number of the system call

    def answer(self) -> None:
        request = bytearray(_REQUEST.size)
        with contextlib.suppress(OSError):  # the caller was killed meanwhile
            fcntl.ioctl(self.listener, _RECEIVE, request)
            ticket, pid, _, number, _, _, *arguments = _REQUEST.unpack(request)
            result = code = 0
            try:
                result = self.handlers[number](Caller(pid), *arguments) or 0
            except (OSError, OverflowError) as error:
                code = getattr(error, "errno", None) or errno.EFAULT
            fcntl.ioctl(self.listener, _SEND, _RESPONSE.pack(ticket, result, -code, 0))
