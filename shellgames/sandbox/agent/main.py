"""The agent's life. It ends, and the sandbox with it, when the session hangs up."""

import contextlib
import gc
import math
import os
import signal
import time
from typing import Any

from . import confinement, gvisor_gaps
from .disguise import disguises
from .exec_calls import ExecCalls
from .file_calls import FileCalls
from .interfaces import REQUESTS as INTERFACE_REQUESTS
from .interfaces import Interfaces
from .launcher import Launcher
from .limits import SandboxLimits, Watchdog, prepare_agent
from .loop import Fields, Link
from .nodes import Nodes
from .paths import Paths
from .process_calls import ProcessCalls
from .programs import Program
from .socket_calls import SocketCalls
from .streams import Streams
from .terminals import hang_up_closed
from .tracee import Process, as_int
from .tracer import Tracer
from .writes import Writes

LAST_FRAMES_S = 0.005  # for a program's last output to go, before the next one's child is made
TICK_S = 0.2  # how often running programs' writes are sent, and their use is added up


class Agent:
    def __init__(self, link: Link, *, owners: bool) -> None:
        """Do all that is the same for every view, since a spare sandbox has time for it."""
        self._link, self._owners = link, owners
        self._proc = os.open("/proc", os.O_RDONLY | os.O_DIRECTORY)
        self._identity: dict[str, Any] = {}
        self._programs: dict[int, Program] = {}
        self._next_tick = math.inf
        self._streams = streams = Streams(link)
        self.tracer = tracer = Tracer(link)
        self._nodes = nodes = Nodes(link, owners=owners)
        paths = Paths(nodes, tracer.find)
        self._writes = writes = Writes(link, nodes, tracer.open_paths)
        self._files = files = FileCalls(link, nodes, paths, writes, owners=owners)
        self._processes = processes = ProcessCalls(link, tracer, nodes)
        interfaces = Interfaces(link)
        self._sockets = SocketCalls(link, tracer, files, nodes, paths, streams, interfaces)
        handlers = {
            **ExecCalls(link, files, nodes, paths, writes, streams).handlers(),
            **disguises(link, self._identity, files),
        }
        conditions: dict[str, list[confinement.Condition]] = {}
        for calls in (files, processes, self._sockets, interfaces):
            handlers |= calls.handlers()
            conditions |= calls.conditions()
        requests = processes.requests() | dict.fromkeys(INTERFACE_REQUESTS, interfaces.ioctl)
        if owners:  # which only gVisor has
            handlers |= gvisor_gaps.HANDLERS
            conditions |= gvisor_gaps.CONDITIONS
            requests |= gvisor_gaps.REQUESTS
        handlers["ioctl"] = lambda call: requests[as_int(call.arguments[1])](call)
        conditions["ioctl"] = [confinement.equal(1, request) for request in requests]
        self._refusals = confinement.refusals()
        self._tracing = confinement.tracing(
            [(name,) for name in handlers.keys() - conditions.keys()]
            + [(name, each) for name, alternatives in conditions.items() for each in alternatives]
        )
        tracer.handle(handlers)
        tracer.on_stop, tracer.on_exit = self._stopped, self._ended
        link.handlers |= {"setup": self._set_up, "trial": self._try_out}

    def _set_up(self, setup: Fields, _payload: bytes) -> None:
        self._limits = limits = SandboxLimits(**setup["limits"])
        self._watchdog = Watchdog(limits)
        self._nodes.root.describe(setup["root"])
        self._files.files_left, self._processes.most_threads = limits.files, limits.processes
        self._processes.is_root = setup["uid"] == 0
        self._confine(limits, setup["uid"], setup["gid"], setup["uptime_s"])
        self._link.handlers |= {"run": self._run, "signal": self._signal, "flush": self._flush}

    def _try_out(self, _fields: Fields, _payload: bytes) -> None:
        self._confine(SandboxLimits(1 << 30, 1, 2, 1), 0, 0, 1)
        self._link.tell("passed")

    def _confine(self, limits: SandboxLimits, uid: int, gid: int, uptime_s: float) -> None:
        """Enter the root as the session's user, and give up the means to leave it."""
        try:
            confinement.enter_root(uid, gid, uptime_s, owners=self._owners)
            confinement.load_filter(self._refusals)
            self._launcher = Launcher(limits, self._tracing, owners=self._owners)
            self._launcher.prepare(self._proc)
        except OSError as error:
            raise SystemExit(f"cannot confine and trace a program: {error}") from None

    @property
    def wait_s(self) -> float | None:
        return None if self._next_tick == math.inf else max(0, self._next_tick - time.monotonic())

    def tick(self) -> None:
        if time.monotonic() < self._next_tick:
            return
        if not self.tracer.processes:
            self._next_tick = math.inf
            with contextlib.suppress(OSError):
                self._launcher.prepare(self._proc)
        else:
            self._link.tell("alive")
            self._watchdog.check(self.tracer.processes.values())
            self._writes.flush_and_prune(thoroughly=False)
            self._sockets.prune()
            hang_up_closed(self.tracer.processes.values())
            self._next_tick = time.monotonic() + TICK_S

    def _run(self, request: Fields, _payload: bytes) -> None:
        self._identity.update(request["identity"])
        if not self.tracer.processes:
            self._next_tick = time.monotonic() + TICK_S
        self._watchdog.forgive()
        self._nodes.expire_live()
        try:
            if len(self.tracer.threads) >= self._limits.processes:
                raise BlockingIOError
            program = self._programs[request["id"]] = Program(request, self._link, self._streams)
            program.start(self._launcher, self.tracer, self._proc)
        except OSError:
            if failed := self._programs.pop(request["id"], None):
                failed.finish()
            self._link.tell("exit", id=request["id"], status=127, unread=0)

    def _signal(self, fields: Fields, _payload: bytes) -> None:
        if process := self.tracer.processes.get(fields["id"]):
            (os.killpg if fields.get("group") else os.kill)(process.real_pid, fields["number"])

    def _flush(self, _fields: Fields, _payload: bytes) -> None:
        self._writes.flush()
        self._link.tell("flushed")

    def _stopped(self, process: Process) -> None:
        if program := self._programs.get(process.id):
            self._writes.flush()
            program.drain()  # an editor has just put the screen back
            self._link.tell("stopped", id=process.id)

    def _ended(self, process: Process, status: int) -> None:
        self._writes.flush_and_prune(thoroughly=not self.tracer.processes)
        self._sockets.prune()
        self._nodes.expire_live()
        program = self._programs.pop(process.id, None)
        unread = program.finish() if program else 0
        self._link.tell("exit", id=process.id, status=status, unread=unread, cpu_s=process.cpu_s)
        if not self.tracer.processes:
            self._next_tick = time.monotonic() + LAST_FRAMES_S


def main() -> None:
    highest = max(map(int, os.listdir("/proc/self/fd")))
    os.closerange(3, highest + 1)  # or programs would inherit what the driver left open
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 gets only the signals that it handles
    os.umask(0)
    prepare_agent()
    link, owners = Link(), confinement.prepare_root()
    agent = Agent(link, owners=owners)
    gc.freeze()
    link.tell("ready", owners=owners)
    while True:
        link.turn(0 if agent.tracer.follow_closely() else agent.wait_s)
        agent.tick()
