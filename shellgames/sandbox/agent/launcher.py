"""The child that becomes the next program.

Under gVisor, forking the agent costs more than a whole run of a small program: both copies then
fault on every page that Python touches. So the child shares the agent's memory, and runs no Python.
It is a loop of machine code that makes the system calls of a table, of which the last is `execve`.
It waits halfway, for its descriptors and the rest of its table.
"""

import ctypes
import errno
import mmap
import os
import resource
import signal
import socket
import struct
import termios
from collections.abc import Iterable

from . import confinement
from .confinement import libc, number_of
from .limits import NICENESS, SandboxLimits, resource_limits
from .loop import Fields, error
from .tracee import Thread

MOST_DESCRIPTORS = 250  # that one message can carry
_CLONE_VM = 0x100
_STACK_BYTES = 1 << 14  # the tracer writes below the stack pointer
_ROWS = 3 * MOST_DESCRIPTORS + 128  # to move those, and for signals and the rest
_CODE = bytes.fromhex(
    "4889fc"  # mov rsp, rdi: the table is its stack
    "5b 58 5f 5e 5a 415a 4158"  # pop rbx, rax, rdi, rsi, rdx, r10, r8
    "0f05 4885d8 79f0"  # syscall; unless it has failed and rbx says that it must not, go on
    "68e7000000 58 6a7f 5f 0f05"  # exit_group(127)
)
_ROW = struct.Struct("7q")

libc.clone.argtypes = [ctypes.c_long] * 4


class Child:
    """Keep it until the child has executed its program or ended, since this is its memory."""

    pid = 0

    def __init__(self, rows: int) -> None:
        self._memory = ctypes.create_string_buffer(_STACK_BYTES + rows * _ROW.size)
        self.table = ctypes.addressof(self._memory) + _STACK_BYTES
        self._end = _STACK_BYTES
        self._held: list[object] = []

    def hold(self, content: bytes) -> int:
        """Return the address of a copy, which ends with a zero byte."""
        self._held.append(buffer := ctypes.create_string_buffer(content))
        return ctypes.addressof(buffer)

    def strings(self, texts: Iterable[str]) -> bytes:
        """Return an array as `execve` takes it."""
        words = [os.fsencode(each) + b"\0" for each in texts]
        addresses = [self.hold(b"".join(words))]
        for word in words:
            addresses.append(addresses[-1] + len(word))
        return struct.pack(f"{len(addresses)}Q", *addresses[:-1], 0)

    def add(self, name: str, *arguments: int | bytes, may_fail: bool = False) -> None:
        values = [self.hold(each) if isinstance(each, bytes) else each for each in arguments]
        values += [0] * (5 - len(values))
        _ROW.pack_into(self._memory, self._end, may_fail - 1, number_of(name), *values)
        self._end += _ROW.size

    def handle(self, number: int, action: signal.Handlers) -> None:
        self.add("rt_sigaction", number, struct.pack("Q24x", action), 0, 8, may_fail=True)


class Launcher:
    def __init__(self, limits: SandboxLimits, code: bytes, *, owners: bool) -> None:
        """`code` is the filter that has the agent trace a program."""
        self._limits, self._filter, self._owners = limits, code, owners
        self._waiting: tuple[Child, socket.socket, int] | None = None
        self._page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
        self._page.write(_CODE)
        self._code = ctypes.addressof(ctypes.c_char.from_buffer(self._page))
        if libc.mprotect(ctypes.c_void_p(self._code), len(_CODE), mmap.PROT_READ | mmap.PROT_EXEC):
            raise error(ctypes.get_errno())

    def prepare(self, proc: int) -> tuple[Child, socket.socket, int]:
        """Call this early only while no program runs, or one could signal the child."""
        if self._waiting is None:
            ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
            with theirs:
                child = self._first_half(theirs.fileno(), confinement.own_descriptors(proc))
                pid = libc.clone(self._code, child.table, _CLONE_VM | signal.SIGCHLD, child.table)
                if pid < 0:
                    raise error(ctypes.get_errno())
                child.pid, self._waiting = pid, (child, ours, theirs.fileno())
            Thread(pid).seize()
        return self._waiting

    def launch(self, request: Fields, descriptors: dict[int, int], proc: int) -> Child:
        """`descriptors` are by the numbers that the program knows them by."""
        if len(descriptors) > MOST_DESCRIPTORS:
            raise error(errno.EMFILE)
        (child, channel, its_end), self._waiting = self.prepare(proc), None
        child.add("close", its_end)
        # They arrive as the lowest numbers that are free, which mostly is right already.
        arrived = [each for each in range(len(descriptors) + 1) if each != its_end]
        _renumber(child, dict(zip(descriptors, arrived, strict=False)))
        with channel:
            try:
                self._second_half(child, request)
                socket.send_fds(channel, [b"\0"], [*descriptors.values()])
            except (OSError, ValueError):
                os.kill(child.pid, signal.SIGKILL)
                raise error(errno.EINVAL) from None
        return child

    def _first_half(self, channel: int, inherited: list[int]) -> Child:
        child = Child(_ROWS + len(inherited))
        for number in {*inherited} - {channel}:
            child.add("close", number, may_fail=True)
        child.add("setsid")
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGALRM):
            child.handle(number, signal.SIG_DFL)
        if not self._owners:  # gVisor's scheduler would not heed it
            child.add("setpriority", os.PRIO_PROCESS, 0, NICENESS, may_fail=True)
        for kind, most in resource_limits(self._limits, owners=self._owners).items():
            if not 0 <= resource.getrlimit(kind)[1] < most:
                child.add("setrlimit", kind, struct.pack("2Q", most, most))
        program = struct.pack("HP", len(self._filter) // 8, child.hold(self._filter))
        child.add("prctl", confinement.PR_SET_SECCOMP, 2, program)
        room = socket.CMSG_SPACE(4 * MOST_DESCRIPTORS)
        vector = child.hold(struct.pack("2Q", child.hold(b""), 1))
        header = struct.pack("16x4Q8x", vector, 1, child.hold(bytes(room)), room)
        child.add("recvmsg", channel, header, 0)
        return child

    def _second_half(self, child: Child, request: Fields) -> None:
        for number in request["ignored"]:
            child.handle(number, signal.SIG_IGN)
        child.add("rt_sigprocmask", signal.SIG_SETMASK, bytes(8), 0, 8)
        child.add("umask", request["umask"])
        if terminal := request["terminal"]:
            child.add("ioctl", terminal["descriptors"][0], termios.TIOCSCTTY, 0)
        child.add("chdir", os.fsencode(request["cwd"]), may_fail=True)
        if self._owners:  # under gVisor, `exec` does not apply the bounding set to root
            uid, gid, groups = request["user"]
            child.add("setgroups", len(groups), struct.pack(f"{len(groups)}I", *groups))
            child.add("setgid", gid)
            child.add("setuid", uid)
            child.add("capset", *confinement.capability_sets(0 if uid else confinement.AS_ROOT))
        environment = (f"{name}={value}" for name, value in request["environ"].items())
        path = os.fsencode(request["path"])
        child.add("execve", path, child.strings(request["argv"]), child.strings(environment))


def _renumber(child: Child, arrived: dict[int, int]) -> None:
    """Move each descriptor to its own number, by way of one that is above them all."""
    moved = [(number, now) for number, now in arrived.items() if number != now]
    aside = max([0, *arrived, *arrived.values()]) + 1
    for index, (_, now) in enumerate(moved):
        child.add("dup3", now, aside + index, os.O_CLOEXEC)
        child.add("close", now)
    for index, (number, _) in enumerate(moved):
        child.add("dup2", aside + index, number)
