"""The agent's loop. It ends, and the sandbox with it, when the session hangs up."""

import contextlib
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

from . import confinement, mounts
from .disguise import disguises
from .files import Copy
from .frames import FRAME_BYTES, Unpacker, pack
from .limits import Allowance, Watchdog, kill_everything, volunteer_for_oom_killer
from .owners import Owners
from .programs import Program

WATCH_S = 0.1


class Agent:
    def __init__(self, setup: dict[str, Any]) -> None:
        """Finish the jail, and then give up the means to change it."""
        volunteer_for_oom_killer()
        own_proc = os.open("/proc/self", os.O_PATH)  # which is about to be covered
        mounts.copy_configuration()
        provided = mounts.open_software({*setup["shown"]}, {*setup["replaced"]})
        mounts.mask_kernel(setup["masks"])
        mounts.remove_stage()
        with contextlib.suppress(OSError):
            socket.sethostname(setup["machine"]["uname"][1])
        confinement.become(setup["uid"], setup["gid"], own_proc)
        os.close(own_proc)
        confinement.drop_privileges()
        self._owners = Owners()
        handlers = disguises(setup["machine"]) | self._owners.handlers()
        self.interceptor = confinement.filter_system_calls(handlers)
        self._allowance = Allowance(**setup["allowance"])
        self._watchdog = Watchdog(self._allowance)
        self._next_watch = 0.0
        self._copy = Copy(provided)
        self.programs: dict[int, Program] = {}

    def receive(self, fields: dict[str, Any], payload: bytes) -> None:
        kind = fields["kind"]
        with contextlib.suppress(OSError):  # a program that is running may undo any step
            if kind == "put":
                self._copy.put(fields, payload)
            elif kind == "write":
                self._copy.write(fields, payload)
            elif kind == "remove":
                self._copy.remove(fields["path"])
            elif kind == "report":
                for frame in self._copy.report(self._allowance.quota_bytes, self._owners.take()):
                    _send(frame)
                _send(pack("reported"))
            elif kind == "run":
                self._run(fields)
            elif fields["id"] in self.programs:
                self.programs[fields["id"]].receive(fields, payload)

    def reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (news := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                self.watch()  # or a stream of short-lived orphans would hold it off
                pid, status = news
                for program in [each for each in self.programs.values() if each.pid == pid]:
                    if os.WIFSTOPPED(status):
                        program.note_stop()
                        continue
                    self.programs.pop(program.id).finish(status)
                    if not self.programs:
                        kill_everything()  # nothing runs on unwatched

    def watch(self) -> None:
        if self.programs and time.monotonic() >= self._next_watch:
            self._next_watch = time.monotonic() + WATCH_S
            self._watchdog.check()

    def _run(self, request: dict[str, Any]) -> None:
        if not self.programs:
            self._watchdog.forgive()
        program = None
        try:
            program = Program(request, _send)
            program.start(self._allowance)
        except OSError as error:
            if program:
                program.close()
            _send(pack("failed", id=request["id"], reason=error.strerror))
        else:
            self.programs[program.id] = program
            _send(pack("started", id=program.id))


def _send(frame: bytes) -> None:
    sys.stdout.buffer.write(frame)


def _wait(agent: Agent | None, child_ended: int) -> list[Callable[[], object]]:
    """Wait for anything to do, and return what the programs' streams are ready for."""
    poller, actions = select.poll(), dict[int, Callable[[], object]]()
    poller.register(0, select.POLLIN)
    poller.register(child_ended, select.POLLIN)
    programs = agent.programs.values() if agent else ()
    if agent and agent.interceptor:
        poller.register(agent.interceptor.listener, select.POLLIN)
        actions[agent.interceptor.listener] = agent.interceptor.answer
    for descriptor, writing, action in (wait for each in programs for wait in each.waits()):
        poller.register(descriptor, select.POLLOUT if writing else select.POLLIN)
        actions[descriptor] = action
    ready = [descriptor for descriptor, _ in poller.poll(WATCH_S * 1000 if programs else None)]
    if child_ended in ready:
        os.read(child_ended, FRAME_BYTES)
    return [actions[descriptor] for descriptor in ready if descriptor in actions]


def main() -> None:
    highest = max(map(int, os.listdir("/proc/self/fd")))
    os.closerange(3, highest + 1)  # or programs would inherit what the driver left open
    child_ended, on_signal = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(on_signal, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 gets only the signals that it handles
    unpacker, agent = Unpacker(), None
    while True:
        sys.stdout.buffer.flush()
        for action in _wait(agent, child_ended):
            action()
        if select.select([0], [], [], 0)[0]:
            if not (data := os.read(0, FRAME_BYTES)):
                return
            for fields, payload in unpacker.feed(data):
                if agent:
                    agent.receive(fields, payload)
                else:
                    agent = Agent(fields)
                    _send(pack("ready"))
        if agent:
            agent.reap()
            agent.watch()
