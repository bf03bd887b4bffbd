"""The system calls that make or name a process. Programs see only the decoy's pids."""

import dataclasses
import errno
import functools
import os
import resource
import signal
import struct
import termios

from .confinement import PR_SET_SECCOMP, Condition, equal, not_null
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
    **dict.fromkeys(("wait4", "getpgid", "getsid", "prlimit64", "rt_sigqueueinfo", "tkill"), (0,)),
    **dict.fromkeys(("sched_setaffinity", "sched_getscheduler", "sched_getparam"), (0,)),
    "sched_getattr": (0,),
    **dict.fromkeys(("waitid", "getpriority", "setpriority"), (1,)),
    "setpgid": (0, 1),
    "getpgrp": (),
}
_RETURNING = ("wait4", "getpgid", "getsid", "getpgrp")
_READ_BOUNDING_SET = 23
# A program's own filter would overrule ours, so loading one does nothing. The others read the
# seccomp mode, the secure bits, no_new_privs and the ambient set.
_CONFINEMENT = (PR_SET_SECCOMP, _READ_BOUNDING_SET, 21, 27, 39, 47)
_CAPABILITIES, _SMALL_SETS = 41, 0x19980330
_ASKING = ("getpgid", "getsid", "getpriority", "prlimit64", *(n for n in _NAMING if "_get" in n))
# The sandbox's own differ from the decoy's, so a program's changes to these are only shown.
_SHOWN_LIMITS = (
    *(resource.RLIMIT_DATA, resource.RLIMIT_CORE, resource.RLIMIT_NPROC, resource.RLIMIT_NOFILE),
    *(resource.RLIMIT_MEMLOCK, resource.RLIMIT_SIGPENDING),
)


class ProcessCalls:
    most_threads = 0
    is_root = False

    def __init__(self, link: Link, tracer: Tracer, nodes: Nodes) -> None:
        self._link, self._tracer, self._nodes = link, tracer, nodes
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
            "gettid": self._gettid,
            "capget": self._capabilities,
            "prctl": self._prctl,
            "getsid": self._getsid,
            "prlimit64": self._limit,
            **{
                name: functools.partial(self._priority, name)
                for name in ("getpriority", "setpriority")
            },
            "rt_sigaction": self._sigaction,
        }

    def requests(self) -> dict[int, Handler]:
        """Return the handlers of `ioctl`."""
        requests = (termios.TIOCGPGRP, termios.TIOCSPGRP, termios.TIOCSCTTY, *SETTING_REQUESTS)
        return dict.fromkeys(requests, self._ioctl)

    @staticmethod
    def conditions() -> dict[str, list[Condition]]:
        return {
            "prctl": [equal(0, option) for option in _CONFINEMENT],
            "rt_sigaction": [equal(0, signal.SIGTSTP)],
            # The first also keeps programs from lowering the agent's.
            "prlimit64": [not_null(0), *(equal(1, kind) for kind in _SHOWN_LIMITS)],
        }

    async def _fork(self, name: str, call: SystemCall) -> int | None:
        if len(self._tracer.threads) + self._starting >= self.most_threads:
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
        if name in _ASKING and (pid := as_int(call.arguments[_NAMING[name][0]])) > 0:
            is_here = self._tracer.find(call.process, pid) or self._is_own(call, pid)
            if not is_here and not (name == "prlimit64" and call.arguments[2]):
                return await self._ask_about(name, call, pid)
        for index in _NAMING[name]:
            if (pid := as_int(call.arguments[index])) not in (0, -1) and not self._is_own(
                call, pid
            ):
                call.replace(index, self._real(call, pid))
        if name in _RETURNING and (result := await call.run()) > 0:
            return self._tracer.shown(result)
        if name == "waitid" and await call.run() == 0:
            self._show_at(call, call.arguments[2] + _SENDER_OFFSET)
        return None

    async def _ask_about(self, name: str, call: SystemCall, pid: int) -> int | None:
        """Answer for a process that only the session has. In the rest it is like the caller."""
        try:
            task, _ = await self._link.ask("task", id=call.process.id, pid=pid)
        except OSError:
            return -errno.ESRCH
        call.replace(_NAMING[name][0], 0)
        if name == "prlimit64" and (kind := as_int(call.arguments[1])) in _SHOWN_LIMITS:
            call.thread.write(call.arguments[3], struct.pack("2Q", *call.process.limits[kind]))
            return 0
        known = {
            "getpgid": task["group"],
            "getsid": task["session"],
            "getpriority": 20 - task["nice"],
        }
        return known.get(name)

    async def _getpid(self, call: SystemCall) -> int:
        return call.process.pid

    async def _gettid(self, call: SystemCall) -> int | None:
        return call.process.pid if call.thread.tid == call.process.real_pid else None

    async def _getsid(self, call: SystemCall) -> int | None:
        process = self._tracer.find(call.process, as_int(call.arguments[0]) or call.process.pid)
        if process and process.in_job:
            return process.session
        return await self._translate("getsid", call)

    async def _limit(self, call: SystemCall) -> int | None:
        process, (pid, kind), (new, old) = (
            call.process,
            map(as_int, call.arguments[:2]),
            call.arguments[2:4],
        )
        if pid not in (0, process.pid):
            return await self._translate("prlimit64", call)
        if kind not in _SHOWN_LIMITS:
            call.replace(0, 0)
            return None
        before = process.limits[kind]
        if new:
            soft, hard = call.thread.unpack("2Q", new)
            if soft > hard:
                return -errno.EINVAL
            if hard > before[1] and not self.is_root:
                return -errno.EPERM
            process.limits = [*process.limits[:kind], [soft, hard], *process.limits[kind + 1 :]]
        if old:
            call.thread.write(old, struct.pack("2Q", *before))
        return 0

    async def _capabilities(self, call: SystemCall) -> None:
        header, sets = call.arguments[:2]
        version, pid = call.thread.unpack("Ii", header)
        if pid == call.process.pid:
            call.replace(0, struct.pack("Ii", version, 0))
        if sets and version != _SMALL_SETS and await call.run() == 0 and self.is_root:
            is_still_root = b"\nUid:\t0\t0" in call.process.read("status")
            high, low = divmod((2**_CAPABILITIES - 1) * is_still_root, 2**32)
            call.thread.write(sets, struct.pack("6I", low, low, 0, high, high, 0))

    async def _prctl(self, call: SystemCall) -> int:
        if as_int(call.arguments[0]) != _READ_BOUNDING_SET:
            return 0
        return 1 if 0 <= call.arguments[1] < _CAPABILITIES else -errno.EINVAL

    async def _priority(self, name: str, call: SystemCall) -> int | None:
        process, (kind, pid, wanted) = call.process, map(as_int, call.arguments[:3])
        if kind != os.PRIO_PROCESS or pid not in (0, process.pid):
            return await self._translate(name, call)
        if name == "getpriority":
            return 20 - process.niceness
        if wanted < process.niceness and not self.is_root:
            return -errno.EACCES
        process.niceness = min(max(wanted, -20), 19)
        return 0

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
        if pid != call.process.real_pid:  # as the C library may remember it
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

    def _is_own(self, call: SystemCall, tid: int) -> bool:
        """Say whether this is the real number of one of the caller's threads."""
        thread = self._tracer.threads.get(tid)
        is_own = getattr(thread, "process", None) is call.process
        return is_own and not self._tracer.find(call.process, tid)

    def _real(self, call: SystemCall, pid: int) -> int:
        process = self._tracer.find(call.process, abs(pid))
        real = process.real_pid if process else NO_PROCESS
        return real if pid > 0 else -real

    def _show_at(self, call: SystemCall, address: int) -> None:
        (real,) = call.thread.unpack("i", address)
        call.thread.write(address, struct.pack("i", self._tracer.shown(real)))
