"""One traced thread on x86-64: its stops, its memory, and the system call that it is making."""

import ctypes
import errno
import os
import signal
import struct
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from .confinement import libc, number_of
from .loop import Mailbox, error

CONTINUE, INTERRUPT, LISTEN = 7, 0x4207, 0x4208
_POKE, _GET_REGISTERS, _SET_REGISTERS, _TO_NEXT_CALL = 5, 12, 13, 24
_GET_EVENT, _GET_SIGNAL, _SEIZE = 0x4201, 0x4202, 0x4206
_OPTIONS = 0x10009F  # mark calls; follow fork, vfork, clone, exec and seccomp; kill at our exit
FORK_EVENTS, EXEC_EVENT, SECCOMP_EVENT, STOP_EVENT = (1, 2, 3), 4, 7, 128
_CALL_STOP = signal.SIGTRAP | 0x80
_FROM_KERNEL = 0x80
# Places in `struct user_regs_struct`.
_RESULT, _NUMBER, _INSTRUCTION, _STACK = 10, 15, 16, 19
_ARGUMENTS = (14, 13, 12, 7, 9, 8)
_Registers = ctypes.c_long * 27
_WORD_BYTES = 8
_SYSCALL_BYTES, _RED_ZONE_BYTES, _PAGE_BYTES, PATH_BYTES = 2, 128, 4096, 4096

libc.ptrace.argtypes = [ctypes.c_long] * 4


class Ended(Exception):
    """The thread is gone. The argument is its wait status."""


@dataclass(eq=False)
class Process:
    id: int  # in frames
    pid: int  # on the decoy
    real_pid: int
    proc: int  # a descriptor of the real /proc, which programs cannot reach
    parent_pid: int = 0  # on the decoy; set if the parent is a process of the session
    terminal: str = ""  # what /dev/tty leads to
    in_job: bool = True  # it has not left the session of the program that the decoy started
    handles_stop: bool = False
    # By descriptor, when a terminal that has been silent since was put into packet mode.
    silent_since: dict[int, float] = field(default_factory=dict)
    is_new: bool = False  # its first `exec` is the session's own choice
    # These three are only shown, as the shell has them.
    session: int = 0
    niceness: int = 0
    limits: list[list[int]] = field(default_factory=list)  # soft and hard; replaced, not changed
    cpu_s: float = 0  # once it has ended, with the children that it waited for
    memory: int = field(default=-1, init=False)

    def link(self, name: str) -> str:
        return os.readlink(f"{self.real_pid}/{name}", dir_fd=self.proc)

    def open(self, name: str) -> int:
        return os.open(f"{self.real_pid}/{name}", os.O_RDONLY, dir_fd=self.proc)

    def read(self, name: str) -> bytes:
        with open(self.open(name), "rb", buffering=0) as file:
            return file.readall()

    def descriptors(self) -> list[int]:
        directory = self.open("fd")
        try:
            return sorted(map(int, os.listdir(directory)))
        finally:
            os.close(directory)

    def forget_memory(self) -> None:
        if self.memory >= 0:
            os.close(self.memory)
        self.memory = -1


class Thread:
    process: Process  # set when the fork that made it is seen, which may be after its first stop

    def __init__(self, tid: int) -> None:
        self.tid = tid
        self.stops: Mailbox[int] = Mailbox()

    def request(self, kind: int, data: int = 0) -> None:
        if libc.ptrace(kind, self.tid, 0, data):
            raise error(ctypes.get_errno())

    def seize(self) -> None:
        self.request(_SEIZE, _OPTIONS)

    async def next_stop(self) -> int:
        status = await self.stops
        if not os.WIFSTOPPED(status):
            raise Ended(status)
        return status

    def event_value(self) -> int:
        value = ctypes.c_long()
        self.request(_GET_EVENT, ctypes.addressof(value))
        return value.value

    def signal_is_from_kernel(self) -> bool:
        information = (ctypes.c_int * 32)()
        self.request(_GET_SIGNAL, ctypes.addressof(information))
        return bool(information[2] == _FROM_KERNEL)

    def read(self, address: int, size: int) -> bytes:
        return os.pread(self._memory(), size, address)

    def unpack(self, layout: str, address: int) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def string(self, address: int) -> str:
        text = self.read(address, _PAGE_BYTES - address % _PAGE_BYTES)
        if b"\0" not in text:
            text += self.read(address + len(text), PATH_BYTES)
        return os.fsdecode(text.partition(b"\0")[0])

    def write(self, address: int, content: bytes) -> None:
        """A word at a time, since gVisor's /proc/PID/mem cannot be written."""
        if part := len(content) % _WORD_BYTES:
            content += self.read(address + len(content), _WORD_BYTES - part)
        for index, (word,) in enumerate(struct.iter_unpack("l", content)):
            if libc.ptrace(_POKE, self.tid, address + index * _WORD_BYTES, word):
                raise error(errno.EFAULT)

    def _memory(self) -> int:
        if self.process.memory < 0:
            self.process.memory = self.process.open("mem")
        return self.process.memory


class SystemCall:
    """A call that the filter has stopped. Unless its handler does more, it goes on as it is."""

    def __init__(self, thread: Thread) -> None:
        self.thread, self.process = thread, thread.process
        self.on_fork: Callable[[int], object] | None = None
        self.result: int | None = None  # once it has run
        self._registers = _Registers()
        self._load()
        self.number: int = self._registers[_NUMBER]
        self.arguments: list[int] = [self._registers[place] for place in _ARGUMENTS]
        self._original: list[int] = self._registers[:]
        self._free = self._original[_STACK] - _RED_ZONE_BYTES
        self._changed = False
        self._held_signals: list[int] = []

    def put(self, content: bytes) -> int:
        """Write below the thread's stack, and return the address."""
        self._free = self._free - len(content) & ~0xF
        self.thread.write(self._free, content)
        return self._free

    def replace(self, index: int, value: int | bytes) -> None:
        self._registers[_ARGUMENTS[index]] = self.put(value) if isinstance(value, bytes) else value
        self._changed = True

    def substitute(self, name: str, *arguments: int | bytes) -> None:
        """Have the thread make another call in this one's stead."""
        self._registers[_NUMBER], self._changed = number_of(name), True
        for index, value in enumerate(arguments):
            self.replace(index, value)

    async def run(self) -> int:
        """Let the call happen, and return its result, which is minus an errno on failure."""
        if self._changed:
            self._store()
        entered = False
        while True:
            self.thread.request(_TO_NEXT_CALL)
            status = await self.thread.next_stop()
            event, number = status >> 16, os.WSTOPSIG(status)
            if number == _CALL_STOP:
                self._load()
                # gVisor stops at the entry after the filter, and Linux before it.
                if entered or self._registers[_RESULT] != -errno.ENOSYS:
                    result: int = self._registers[_RESULT]
                    self.result = result
                    return result
                entered = True
            elif event in FORK_EVENTS and self.on_fork:
                self.on_fork(self.thread.event_value())
            elif not event:
                self._held_signals.append(number)

    def start_anew(self) -> None:
        """Take the registers as `exec` has left them."""
        self.process.forget_memory()
        self._original, self._changed = self._registers[:], False
        self._free = self._original[_STACK]

    def inject(self, name: str, *arguments: int | bytes, at: int = 0) -> Awaitable[int]:
        """After `run`, make one more call, with the `syscall` instruction `at`.

        Without that it must be the call that was stopped: gVisor may have rewritten its site.
        """
        self.substitute(name, *arguments)
        self._aim(at or self._original[_INSTRUCTION] - _SYSCALL_BYTES)
        return self.run()

    def go_on(self, name: str, *arguments: int | bytes) -> Awaitable[int]:
        """Make the stopped call with other arguments, whether or not another has run first."""
        if self.result is not None:
            return self.inject(name, *arguments)
        self.substitute(name, *arguments)
        return self.run()

    def divert(self, at: int, name: str, *arguments: int) -> None:
        """From any stop, go on with another call and do not come back."""
        self.substitute(name, *arguments)
        self._aim(at)
        self._store()
        self.thread.request(CONTINUE)

    def repeat(self) -> None:
        """After `run`, have the thread make the stopped call anew."""
        self._registers = _Registers(*self._original)
        self._aim(self._original[_INSTRUCTION] - _SYSCALL_BYTES)
        self._store()
        self.thread.request(CONTINUE)

    async def finish(self, result: int | None) -> None:
        """Resume the thread. With a `result`, that is what the program sees."""
        if result is None and self._changed and self.result is None:
            await self.run()
        if self._changed or result not in (None, self.result):
            self._registers = _Registers(*self._original)  # programs count on the others
            if self.result is None:
                self._registers[_NUMBER] = -1
            self._registers[_RESULT] = (self.result or 0) if result is None else result
            self._store()
        for number in self._held_signals:
            libc.syscall(number_of("tkill"), self.thread.tid, number)
        self.thread.request(CONTINUE)

    def _aim(self, address: int) -> None:
        registers = self._registers
        registers[_RESULT], registers[_NUMBER] = registers[_NUMBER], -1
        registers[_INSTRUCTION] = address

    def _load(self) -> None:
        self.thread.request(_GET_REGISTERS, ctypes.addressof(self._registers))

    def _store(self) -> None:
        self.thread.request(_SET_REGISTERS, ctypes.addressof(self._registers))


# Returns what the program is to see as the result, or None for the real one. So does an `OSError`.
Handler = Callable[[SystemCall], Awaitable[int | None]]


def as_int(argument: int) -> int:
    """Return an `int` argument, whose register's upper half is undefined."""
    return ctypes.c_int(argument).value
