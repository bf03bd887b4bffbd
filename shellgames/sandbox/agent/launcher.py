"""The child that becomes the next program. It is forked early, since gVisor forks slowly."""

import contextlib
import fcntl
import json
import os
import signal
import socket
import termios
from typing import NoReturn

from . import confinement
from .limits import SandboxLimits, limit_program
from .loop import Fields
from .tracee import Thread

MOST_DESCRIPTORS = 250  # that one message can carry
_ALL_DESCRIPTORS = 4096


class Launcher:
    def __init__(self, limits: SandboxLimits, code: bytes, *, owners: bool) -> None:
        """`code` is the filter that has the agent trace a program."""
        self._limits, self._code, self._owners = limits, code, owners
        self._waiting: tuple[int, socket.socket] | None = None

    def prepare(self) -> tuple[int, socket.socket]:
        """Call this early only while no program runs, or one could signal the child."""
        if self._waiting is None:
            ours, theirs = socket.socketpair()
            with theirs:
                self._waiting = os.fork() or self._wait(theirs), ours
            Thread(self._waiting[0]).seize()
        return self._waiting

    def launch(self, request: Fields, descriptors: dict[int, int]) -> int:
        """Return the program's real pid. `descriptors` are by the numbers that it knows them by."""
        (pid, channel), self._waiting = self.prepare(), None
        message = json.dumps({**request, "numbers": [*descriptors]}).encode()
        with channel:
            sent = socket.send_fds(channel, [message], [*descriptors.values()])
            if sent < len(message):
                channel.sendall(message[sent:])
        return pid

    def _wait(self, channel: socket.socket) -> NoReturn:
        try:
            os.closerange(0, channel.fileno())
            os.closerange(channel.fileno() + 1, _ALL_DESCRIPTORS)
            os.setsid()
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            limit_program(self._limits, owners=self._owners)
            confinement.load_filter(self._code)
            message, descriptors, _, _ = socket.recv_fds(channel, 1 << 16, MOST_DESCRIPTORS)
            while rest := channel.recv(1 << 16):
                message += rest
            channel.close()
            self._become(json.loads(message), descriptors)
        finally:
            os._exit(127)

    def _become(self, request: Fields, received: list[int]) -> NoReturn:
        if received != request["numbers"]:  # mostly they are 0, 1 and 2 already
            lowest = max(received + request["numbers"]) + 1
            moved = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, lowest) for each in received]
            for each in received:
                os.close(each)
            for number, each in zip(request["numbers"], moved, strict=True):
                os.dup2(each, number)
        for number in request["ignored"]:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.umask(request["umask"])
        if terminal := request["terminal"]:
            fcntl.ioctl(terminal["descriptors"][0], termios.TIOCSCTTY, 0)
        with contextlib.suppress(OSError):
            os.chdir(request["cwd"])
        confinement.become(*request["user"], owners=self._owners)
        os.execve(request["path"], request["argv"], request["environ"])
