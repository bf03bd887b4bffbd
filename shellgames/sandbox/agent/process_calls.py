"""The system calls that make or name a process. Programs see only the decoy's pids."""

import dataclasses
import errno
import functools
import signal
import struct
import termios

from .confinement import Condition, equal, not_null
from .loop import Link
from .nodes import Nodes
from .terminals import KERNEL_MODES, SETTING_REQUESTS, with_signal_keys_moved
from .tracee import Handler, SystemCall, as_int
from .tracer import Tracer

NO_PROCESS = 0x3FFFFF  # above any pid of a sandbox
_CLONE_THREAD = 0x10000
_SENDER_OFFSET = 16  # of `si_pid`
# Which argument is a pid, or minus a group.
_NAMING = {
    **dict.fromkeys(("wait4", "getpgid", "getsid", "prlimit64", "rt_sigqueueinfo"), (0,)),
    **dict.fromkeys(("sched_setaffinity", "sched_getscheduler", "sched_getparam"), (0,)),
    **dict.fromkeys(("waitid", "getpriority", "setpriority"), (1,)),
    "setpgid": (0, 1),
    "getpgrp": (),
}
_RETURNING = ("wait4", "getpgid", "getsid", "getpgrp")


class ProcessCalls:
    def __init__(self, link: Link, tracer: Tracer, nodes: Nodes, most_threads: int) -> None:
        self._link, self._tracer, self._nodes = link, tracer, nodes
        self._most_threads = most_threads
        self._starting = 0

    def handlers(self) -> dict[str, Handler]:
        return {
            **{name: functools.partial(self._translate, name) for name in _NAMING},
            **{name: functools.partial(self._fork, name) for name in ("fork", "vfork", "clone")},
            "getpid": self._getpid,
            "getppid": self._getppid,
            "setsid": self._setsid,
            "kill": self._kill,
            "tgkill": self._tgkill,
            "ioctl": self._ioctl,
            "rt_sigaction": self._sigaction,
        }

    @staticmethod
    def conditions() -> dict[str, list[Condition]]:
        requests = (termios.TIOCGPGRP, termios.TIOCSPGRP, termios.TIOCSCTTY, *SETTING_REQUESTS)
        return {
            "ioctl": [equal(1, request) for request in requests],
            "rt_sigaction": [equal(0, signal.SIGTSTP)],
            "prlimit64": [not_null(0)],  # which also keeps programs from lowering the agent's
        }

    async def _fork(self, name: str, call: SystemCall) -> int | None:
        if len(self._tracer.threads) + self._starting >= self._most_threads:
            return -errno.EAGAIN
        parent = call.process
        if name == "clone" and call.arguments[0] & _CLONE_THREAD:
            call.on_fork = lambda tid: self._tracer.adopt(tid, parent)
            await call.run()
            return None
        self._starting += 1
        try:
            answer, _ = await self._link.ask("fork", id=parent.id)
        except OSError:
            return -errno.EAGAIN
        finally:
            self._starting -= 1
        child = dataclasses.replace(
            parent, id=answer["id"], pid=answer["pid"], real_pid=0, parent_pid=0
        )

        def adopt(real_pid: int) -> None:
            child.real_pid = real_pid
            self._tracer.adopt(real_pid, child)
            self._nodes.expire_live()

        call.on_fork = adopt
        try:
            return child.pid if await call.run() > 0 else None
        finally:
            if not child.real_pid:
                self._link.tell("exit", id=child.id, status=0, unread=0)

    async def _translate(self, name: str, call: SystemCall) -> int | None:
        for index in _NAMING[name]:
            if (pid := as_int(call.arguments[index])) not in (0, -1):
                call.replace(index, self._real(call, pid))
        if name in _RETURNING and (result := await call.run()) > 0:
            return self._tracer.shown(result)
        if name == "waitid" and await call.run() == 0:
            self._show_at(call, call.arguments[2] + _SENDER_OFFSET)
        return None

    async def _getpid(self, call: SystemCall) -> int:
        return call.process.pid

    async def _getppid(self, call: SystemCall) -> int:
        return call.process.parent_pid or self._tracer.shown(await call.run())

    async def _setsid(self, call: SystemCall) -> int | None:
        if await call.run() < 0:
            return None
        call.process.terminal, call.process.in_job = "", False
        self._link.tell("detached", id=call.process.id)
        return call.process.pid

    async def _kill(self, call: SystemCall) -> int | None:
        pid, number = map(as_int, call.arguments[:2])
        if pid in (0, -1):
            return None
        if abs(real := self._real(call, pid)) != NO_PROCESS:
            call.replace(0, real)
            return None
        try:
            await self._link.ask("kill", id=call.process.id, pid=pid, number=number)
        except OSError as refusal:
            return -(refusal.errno or errno.ESRCH)
        return 0

    async def _tgkill(self, call: SystemCall) -> None:
        pid, tid = map(as_int, call.arguments[:2])
        if pid != call.process.real_pid:  # as `gettid` still gives it
            call.replace(0, real := self._real(call, pid))
            call.replace(1, real if tid == pid else tid)

    async def _ioctl(self, call: SystemCall) -> None:
        descriptor, request, address = call.arguments[:3]
        if as_int(request) in SETTING_REQUESTS:
            modes = call.thread.read(address, KERNEL_MODES.size)
            if (moved := with_signal_keys_moved(modes)) != modes:
                call.replace(2, moved)
        elif as_int(request) == termios.TIOCSPGRP:
            (group,) = call.thread.unpack("i", address)
            call.replace(2, struct.pack("i", self._real(call, group)))
        elif await call.run() != 0:
            return
        elif as_int(request) == termios.TIOCGPGRP:
            self._show_at(call, address)
        else:
            call.process.terminal = call.process.link(f"fd/{as_int(descriptor)}")

    async def _sigaction(self, call: SystemCall) -> None:
        if call.arguments[1]:
            call.process.handles_stop = bool(call.thread.unpack("Q", call.arguments[1])[0])

    def _real(self, call: SystemCall, pid: int) -> int:
        process = self._tracer.find(call.process, abs(pid))
        real = process.real_pid if process else NO_PROCESS
        return real if pid > 0 else -real

    def _show_at(self, call: SystemCall, address: int) -> None:
        (real,) = call.thread.unpack("i", address)
        call.thread.write(address, struct.pack("i", self._tracer.shown(real)))
