"""Processes: coroutines with a pid, descriptors, an environment and signals."""

import asyncio
import errno
import os
import signal
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from shellgames.events import Event
from shellgames.kernel.account import Account
from shellgames.kernel.handlers import ProgramHandler, SocketHandler
from shellgames.kernel.limits import PROGRAMS_AT_THE_LIMIT, Budget, Limits
from shellgames.kernel.opening import open_stream
from shellgames.kernel.sockets import Listener, Uplink
from shellgames.kernel.stopping import STOP_SIGNALS, Gate, current_process
from shellgames.kernel.streams import Pipe, Stream
from shellgames.kernel.terminal import Terminal
from shellgames.memory.files import Files
from shellgames.memory.inode import Credentials, LiveInode, os_error
from shellgames.memory.memory import Memory
from shellgames.memory.resource_limits import lowered_limit
from shellgames.memory.watcher import Author
from shellgames.posix.errors import Killed

DEFAULT_PATH = "/bin:/usr/bin"
PROCESS_DEPTH = 48  # generations of children; each nests Python frames
FORK_COST_S = 0.0002  # a child that ends before its second checkpoint would otherwise run for free
_HARMLESS = {0, signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH}

_Object = TypeVar("_Object")


def clone(original: _Object) -> _Object:
    """`copy.copy` for a plain object, in a third of the time."""
    twin = object.__new__(type(original))
    twin.__dict__ = original.__dict__.copy()
    return twin


class Signalled(int):
    """The exit status of a process that a signal ended: 128 plus the signal's number."""


@dataclass(eq=False)
class Context:
    """What all processes of one session share."""

    memory: Memory
    programs: ProgramHandler
    limits: Limits
    mount: Callable[[str, "Process"], LiveInode]  # /proc or /sys, as one process sees it
    open_socket: SocketHandler
    account: Account = field(default_factory=Account)
    running: dict[int, "Process"] = field(default_factory=dict)
    fifos: dict[int, Pipe] = field(default_factory=dict)
    listeners: dict[int, Listener] = field(default_factory=dict)  # by TCP port
    stopped: list["Process"] = field(default_factory=list)
    jobs: dict[str, asyncio.Task[None]] = field(default_factory=dict)  # see `kernel.jobs`
    on_job_end: Callable[[], None] = lambda: None
    _changed: asyncio.Event = field(default_factory=asyncio.Event)

    def note_change(self, _cause: object = None) -> None:
        """Tell whoever waits that a job has stopped, gone on or ended."""
        self._changed.set()

    async def next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def signal_group(self, group: int, number: int) -> None:
        for process in [each for each in self.running.values() if each.group == group]:
            process.signal(number)

    def kill_all(self) -> None:
        while self.jobs:
            self.jobs.popitem()[1].cancel()
        for process in [*self.running.values()]:
            process.signal(signal.SIGKILL)


class Capture(Protocol):
    def __call__(self, path: str, content: bytes, url: str | None = None) -> None:
        """Keep what the visitor brought. What is written to a file is kept without this."""


async def refuse_download(url: str) -> bytes:
    raise os_error(errno.ECONNREFUSED)


@dataclass(frozen=True, eq=False)
class Login:
    """The SSH channel that a process descends from."""

    user: str
    source: str  # the visitor's address
    emit: Callable[[Event], None]
    terminal: Terminal | None = None
    time: float = field(default_factory=time.time)
    password: str | None = None  # None after a login by key
    fetch: Callable[[str], Awaitable[bytes]] = refuse_download  # fails with `OSError`
    capture: Capture = field(default=lambda *arguments, **options: None)
    author: Author | None = None  # of its changes to files
    uplink: Uplink = field(default_factory=Uplink)


class Process:
    """Made by `Process(...)` for a login and by `fork` otherwise; ended by `supervise`."""

    def __init__(self, context: Context, login: Login, credentials: Credentials) -> None:
        self.context = context
        self.memory = context.memory
        self.login = login
        self.terminal = login.terminal
        self.emit = login.emit
        self.files = Files(context.memory.tree, credentials)
        self.files.author = login.author
        self.argv: Sequence[str] = ()
        self.environ: dict[str, str] = {}
        self.descriptors: dict[int, Stream] = {}
        self.budget = Budget(context.limits.cpu_seconds)
        self.ignored_signals: frozenset[int] = frozenset()  # inherited, as by `nohup`
        self.executable = "/usr/bin/bash"
        self.parent_pid = context.memory.machine.next_pid()  # that of this login's sshd
        self.depth = 0
        self.niceness = 0
        self.unit = ""  # systemd's name for its control group
        self.gate: Gate | None = None  # without one, as in a login's own task, it cannot stop
        self.job = 0  # the group that a shell with job control put it in
        self._start()
        self.group = self.pid

    def _start(self) -> None:
        if len(self.context.running) >= self.context.limits.processes or self.depth > PROCESS_DEPTH:
            raise os_error(errno.EAGAIN)
        self.pid = self.memory.machine.next_pid()
        self.started = time.time()
        self.on_signal: Callable[[int], bool] | None = None  # returns True if it handled the signal
        self.files.mount = lambda name: self.context.mount(name, self)
        self._task: asyncio.Task[Any] | None = None
        self._fatal_signal = 0
        self._held_bytes = 0
        self.stop_signal = 0  # what it is stopped by
        self.context.running[self.pid] = self

    def take_pid(self, pid: int) -> None:
        """Go on under the pid that this process had before its view was unloaded."""
        running = self.context.running
        if pid not in running:
            running[pid] = running.pop(self.pid)
            self.pid = self.group = pid
            if self.terminal:
                self.terminal.foreground = pid

    def fork(self) -> "Process":
        """Return a child, which the caller must `supervise`. Fails with EAGAIN at the limits."""
        uid, allowed = self.files.credentials.uid, lowered_limit(self.files.resource_limits, "u")
        if uid and allowed is not None:
            owners = [each.files.credentials.uid for each in self.context.running.values()]
            if owners.count(uid) >= allowed:
                raise os_error(errno.EAGAIN)
        child = clone(self)
        child.files = clone(self.files)
        child.parent_pid, child.depth = self.pid, self.depth + 1
        child._start()
        self.budget.left_s -= FORK_COST_S
        child.environ = self.environ.copy()
        child.descriptors = {number: each.hold() for number, each in self.descriptors.items()}
        return child

    def hold_memory(self, size: int) -> None:
        """Call before holding `size` bytes: too many end the process as the OOM killer would.

        The most that it has asked for counts until it ends.
        """
        if (growth := size - self._held_bytes) > 0:
            account, limit = self.context.account, self.context.limits.memory_bytes
            if size > limit or account.program_bytes + growth > PROGRAMS_AT_THE_LIMIT * limit:
                raise Killed
            account.program_bytes += growth
            self._held_bytes = size

    def attach(self, number: int, stream: Stream | None) -> None:
        """Point a descriptor at a stream, taking over the caller's hold on it. None closes it."""
        old = self.descriptors.pop(number, None)
        if stream is not None:
            self.descriptors[number] = stream
        if old is not None:
            old.release()

    def stream(self, number: int) -> Stream:
        """Return a descriptor's stream. Using a closed one fails with EBADF."""
        return self.descriptors.get(number) or Stream()

    async def open(
        self, path: str, flags: int = os.O_RDONLY, mode: int = 0o666, *, invent: bool = True
    ) -> Stream:
        """Open a path, for the caller to `release`.

        Reading a listed text file has the model invent it. A walk over many files passes
        `invent=False`.
        """
        return await open_stream(self, path, flags, mode, invent)

    def locate(self, name: str, search_path: str | None = None) -> str:
        """Find a program as `execvp` does, or fail with ENOENT, EACCES, EISDIR and so on."""
        if "/" in name:
            inode = self.files.stat(name)
            if inode.is_directory:
                raise os_error(errno.EISDIR, name)
            if not (inode.is_file and inode.permits(self.files.credentials, os.X_OK)):
                raise os_error(errno.EACCES, name)
            return name
        if search_path is None:
            search_path = self.environ.get("PATH", DEFAULT_PATH)
        failure = os_error(errno.ENOENT, name)
        for directory in search_path.split(":"):
            path = f"{directory.rstrip('/') if directory else '.'}/{name}"
            if (found := self.files.probe(path)) and found.is_file:
                if found.permits(self.files.credentials, os.X_OK):
                    return path
                failure = os_error(errno.EACCES, path)
        raise failure

    async def run(
        self,
        argv: Sequence[str],
        *,
        path: str | None = None,
        environ: Mapping[str, str] | None = None,
        descriptors: Mapping[int, Stream] | None = None,
        credentials: Credentials | None = None,
    ) -> int:
        """Run a program in a child and wait for it. An `OSError` means that it never started."""
        path = path or self.locate(argv[0], environ.get("PATH") if environ else None)
        child = self.fork()
        if environ is not None:
            child.environ = dict(environ)
        if credentials is not None:
            child.files.credentials = credentials
        for number, stream in (descriptors or {}).items():
            child.attach(number, stream.hold())
        return await child.supervise(lambda: child.execute(path, argv))

    async def execute(self, path: str, argv: Sequence[str]) -> int:
        """Become the program at `path`, by whichever route answers it."""
        self.argv = argv
        self.executable = self.files.real_path(path)
        return await self.context.programs.execute(self, path)

    async def supervise(self, work: Callable[[], Awaitable[int]]) -> int:
        """Run `work` as this process's life: a fatal signal ends it, and its descriptors close."""
        task = self._task = asyncio.current_task()
        assert task is not None
        outer = current_process.get(self)
        current_process.set(self)
        try:
            if self._fatal_signal:
                return Signalled(128 + self._fatal_signal)
            try:
                status = await self.context.account.run(work(), lambda: self.budget.is_long)
            except Killed as death:
                status = Signalled(128 + death.number)
            if self._fatal_signal:
                await asyncio.sleep(0)  # it signalled itself: take the cancellation here
            return status
        except asyncio.CancelledError:
            # Children run in their parent's task, so the cancellation may be meant for it too.
            if not self._fatal_signal or task.uncancel():
                raise
            return Signalled(128 + self._fatal_signal)
        finally:
            current_process.set(outer)
            self.close()

    @property
    def is_running_now(self) -> bool:
        return self._task is asyncio.current_task()

    def close(self) -> None:
        self._task = None
        self._resume()
        self.context.account.program_bytes -= self._held_bytes
        self._held_bytes = 0
        self.context.running.pop(self.pid, None)
        for number in [*self.descriptors]:
            self.attach(number, None)

    def signal(self, number: int) -> None:
        if number == signal.SIGCONT:
            self._resume()
        if number != signal.SIGKILL:
            if number in self.ignored_signals or (self.on_signal and self.on_signal(number)):
                return
            if number == signal.SIGSTOP or (number in STOP_SIGNALS and self.job):
                self.stop(number)
            if number in _HARMLESS or number in STOP_SIGNALS:
                return
        if not self._fatal_signal:
            self._fatal_signal = number
            if self._task:
                self._task.cancel()
            self._resume()

    def stop(self, number: int) -> None:
        if self.gate and not self.stop_signal and not self._fatal_signal:
            self.stop_signal = number
            self.gate.close(self.pid)
            self.context.stopped.append(self)
            self.context.note_change()

    def stop_job(self, number: int) -> None:
        for member in self.context.running.values():
            if member.job == self.job:
                member.stop(number)

    def _resume(self) -> None:
        if self.gate and self.stop_signal:
            self.stop_signal = 0
            self.gate.open(self.pid)
            self.context.stopped.remove(self)
            self.context.note_change()
