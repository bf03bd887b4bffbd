"""Following every thread of the sandbox from stop to stop, and knowing each process's pid."""

import contextlib
import ctypes
import os
import signal
import struct
import time
from collections.abc import Callable

from .confinement import libc, number_of
from .loop import Link, spawn
from .tracee import (
    CONTINUE,
    EXEC_EVENT,
    LISTEN,
    SECCOMP_EVENT,
    STOP_EVENT,
    Ended,
    Handler,
    Process,
    SystemCall,
    Thread,
)

REMEMBERED_PIDS = 2000  # a parent waits for a child some time after its end
CLOSELY_S = 0.01
_ALL_THREADS = 0x40000000
_STOP_SIGNALS = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


class Diverted(Exception):
    """A handler has resumed the thread itself."""


class Tracer:
    def __init__(self, link: Link) -> None:
        self.threads: dict[int, Thread] = {}
        self.processes: dict[int, Process] = {}  # that are alive, by their ids
        self.on_stop: Callable[[Process], None] = lambda process: None
        self.on_exit: Callable[[Process, int], None] = lambda process, status: None
        self._handlers: dict[int, Handler] = {}
        self._by_real_pid: dict[int, Process] = {}
        self._by_pid: dict[int, Process] = {}
        self._link = link
        self._is_in_run = self._has_timer = self._needs_timer = False
        self._status, self._usage = ctypes.c_int(), (ctypes.c_long * 18)()
        signal.signal(signal.SIGALRM, self._on_timer)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        mask = struct.pack("Q120x", 1 << signal.SIGCHLD - 1)
        self._signals: int = libc.signalfd(-1, mask, os.O_CLOEXEC)
        link.readers[self._signals] = self._collect

    def handle(self, handlers: dict[str, Handler]) -> None:
        self._handlers = {number_of(name): handler for name, handler in handlers.items()}

    def adopt(self, tid: int, process: Process, *, is_stopped: bool = True) -> Thread:
        thread = self.threads.setdefault(tid, Thread(tid))
        thread.process = process
        if tid == process.real_pid:
            self.processes[process.id] = process
            self._by_real_pid.pop(tid, None)
            self._by_real_pid[tid] = process
            # A program that the session runs for a process here has that process's pid too.
            older = self._by_pid.get(process.pid)
            if not (older and older.id in self.processes):
                self._by_pid[process.pid] = process
            if len(self._by_real_pid) > REMEMBERED_PIDS:
                self._forget_oldest()
        spawn(self._follow(thread, is_stopped=is_stopped))
        return thread

    def find(self, caller: Process, pid: int) -> Process | None:
        return caller if pid == caller.pid else self._by_pid.get(pid)

    def shown(self, real_pid: int) -> int:
        """Return the pid that a process has on the decoy."""
        return process.pid if (process := self._by_real_pid.get(real_pid)) else real_pid

    def open_paths(self) -> set[str]:
        paths = set()
        for process in self.processes.values():
            with contextlib.suppress(OSError):
                for number in process.descriptors():
                    with contextlib.suppress(OSError):
                        paths.add(process.link(f"fd/{number}"))
        return paths

    def _forget_oldest(self) -> None:
        old = next(each for each in self._by_real_pid.values() if each.id not in self.processes)
        del self._by_real_pid[old.real_pid]
        if self._by_pid.get(old.pid) is old:
            del self._by_pid[old.pid]

    def follow_closely(self) -> bool:
        """Serve calls for a moment, if they come in a run. Return whether more are likely.

        A starting program makes a hundred. Waiting for them alone, and not for descriptors too,
        saves a third of our own system calls. A timer ends the wait.
        """
        until, self._needs_timer = time.monotonic() + CLOSELY_S, True
        while self._is_in_run and self._link.is_idle and time.monotonic() < until:
            if not self._has_timer:
                signal.setitimer(signal.ITIMER_REAL, CLOSELY_S, CLOSELY_S)
                self._has_timer = True
            self._is_in_run = False
            self._take_news(0)
            self._link.work()
        self._needs_timer = self._is_in_run and self._link.is_idle
        return self._needs_timer

    def _on_timer(self, *_: object) -> None:
        if not self._needs_timer:
            signal.setitimer(signal.ITIMER_REAL, 0)
            self._has_timer = False

    def _collect(self) -> None:
        os.read(self._signals, 1024)
        while self._take_news(os.WNOHANG):
            if self._is_in_run and len(self.threads) == 1:
                break  # no other thread can have news, and asking is not cheap

    def _take_news(self, options: int) -> bool:
        """Python's own `wait4` would go on waiting after the timer."""
        tid = libc.wait4(-1, ctypes.byref(self._status), options | _ALL_THREADS, self._usage)
        if tid <= 0:
            return False
        status = self._status.value
        self._is_in_run = status >> 16 == SECCOMP_EVENT
        if os.WIFSTOPPED(status):
            thread = self.threads.get(tid) or self.threads.setdefault(tid, Thread(tid))
            if status >> 16 == EXEC_EVENT:
                thread = self._renumber(thread)
            thread.stops.put(status)
        elif tid in self.threads:
            if process := self._by_real_pid.get(tid):
                process.cpu_s = sum(self._usage[0:4:2]) + sum(self._usage[1:4:2]) / 1e6
            self.threads.pop(tid).stops.put(status)
        return True

    def _renumber(self, leader: Thread) -> Thread:
        """A thread that calls `exec` takes its leader's number."""
        with contextlib.suppress(OSError, KeyError):
            caller = self.threads.pop(leader.event_value())
            caller.tid = leader.tid
            self.threads[leader.tid] = caller
        return self.threads[leader.tid]

    async def _follow(self, thread: Thread, *, is_stopped: bool) -> None:
        try:
            if is_stopped:  # as every child starts
                await thread.next_stop()
                with contextlib.suppress(OSError):
                    thread.request(CONTINUE)
            while True:
                status = await thread.next_stop()
                with contextlib.suppress(OSError, Diverted):  # it was killed while it stood
                    await self._resume(thread, status >> 16, os.WSTOPSIG(status))
        except Ended as end:
            if thread.tid == (process := thread.process).real_pid:
                del self.processes[process.id]
                process.forget_memory()
                self.on_exit(process, os.waitstatus_to_exitcode(end.args[0]))

    async def _resume(self, thread: Thread, event: int, number: int) -> None:
        if event == SECCOMP_EVENT:
            call, result = SystemCall(thread), None
            # Given a path or a pointer that is no good, the kernel says so better than we can.
            with contextlib.suppress(OSError, OverflowError, ValueError, KeyError, struct.error):
                result = await self._handlers[call.number](call)
            await call.finish(result)
        elif event == STOP_EVENT and number in _STOP_SIGNALS:
            thread.request(LISTEN)
            if thread.tid == thread.process.real_pid:
                self.on_stop(thread.process)
        else:
            thread.request(CONTINUE, 0 if event else _as_under_a_shell(thread, number))


def _as_under_a_shell(thread: Thread, number: int) -> int:
    """Return the signal to deliver.

    A program leads its session here, which on the decoy a shell does. So the kernel would
    drop Ctrl-Z, and hang up on the program's children when it ends.
    """
    if thread.process.in_job:
        if number == signal.SIGTSTP and not thread.process.handles_stop:
            return signal.SIGSTOP
        if number == signal.SIGHUP and thread.signal_is_from_kernel():
            return 0
    return number
