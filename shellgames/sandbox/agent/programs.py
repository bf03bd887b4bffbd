"""One running program, and the pipes and terminal between it and the session."""

import contextlib
import errno
import fcntl
import os
import signal
import struct
import termios
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

from .frames import CHUNK_BYTES, pack
from .leader import fork_job
from .limits import Allowance, limit_program

TERMINAL = -1  # stands for a descriptor's number in frames
_LAST_CHUNKS = 20  # read after the end, though a child that lives on may write for ever
_OUTPUT_FLAGS, _LOCAL_FLAGS = 1, 3


class Program:
    """One chunk is under way on each stream at a time, so a slow reader stalls no other program."""

    def __init__(self, request: dict[str, Any], send: Callable[[bytes], None]) -> None:
        self.id = request["id"]
        self.pid = 0  # of the program, or on a terminal of its leader
        self._group = 0
        self._request = request
        self._send = send
        self._theirs: dict[int, int] = {}  # by the number that the program knows it by
        self._inputs: dict[int, int] = {}
        self._outputs: dict[int, int] = {}
        self._unwritten: dict[int, bytes] = {}
        self._unconfirmed: set[int] = set()
        self._connect()

    def start(self, allowance: Allowance) -> None:
        """Raise `OSError` if the program does not start."""
        failure, report = os.pipe()
        with open(failure, "rb") as answer:
            try:
                self.pid = os.fork()
                if not self.pid:
                    self._become(allowance, report)
            finally:
                os.close(report)
            group, _, code = answer.read().partition(b" ")
        if code:
            raise OSError(int(code), os.strerror(int(code)))
        self._group = int(group or self.pid)

    def waits(self) -> Iterator[tuple[int, bool, Callable[[], object]]]:
        """Yield a descriptor, whether it is to be written, and what to do when it is ready."""
        for stream in self._outputs.keys() - self._unconfirmed:
            yield self._outputs[stream], False, partial(self._pass_output, stream)
        for stream in self._unwritten:
            yield self._inputs[stream], True, partial(self._pass_input, stream)

    def receive(self, fields: dict[str, Any], payload: bytes) -> None:
        kind, stream = fields["kind"], fields.get("stream", TERMINAL)
        if kind == "input" and payload:
            self._unwritten[stream] = payload
        elif kind == "input":
            os.close(self._inputs.pop(stream))
        elif kind == "shown":
            self._unconfirmed.discard(stream)
        elif kind == "refused" and stream in self._outputs:
            os.close(self._outputs.pop(stream))
        elif kind == "signal":
            os.killpg(self._group, fields["number"])
        elif kind == "resize":
            self._resize(fields["size"])

    def note_stop(self) -> None:
        if self.pid != self._group:
            os.kill(self.pid, signal.SIGCONT)  # the leader stopped only to tell of it
            self._drain(TERMINAL)  # an editor has just put the screen back
        self._send(pack("stopped", id=self.id))

    def finish(self, wait_status: int) -> None:
        for stream in [*self._outputs]:
            self._drain(stream)
        # Input that the program left unread belongs to whichever command comes next.
        unread = len(self._unwritten.get(0, b""))
        if 0 in self._request["inputs"]:
            in_pipe = fcntl.ioctl(self._theirs[0], termios.FIONREAD, bytes(4))
            unread += struct.unpack("i", in_pipe)[0]
        status = os.waitstatus_to_exitcode(wait_status)
        self._send(pack("exit", id=self.id, status=status, unread=unread))
        self.close()

    def close(self) -> None:
        for descriptor in {*self._theirs.values(), *self._inputs.values(), *self._outputs.values()}:
            os.close(descriptor)
        self._theirs, self._inputs, self._outputs, self._unwritten = {}, {}, {}, {}

    def _connect(self) -> None:
        request = self._request
        for number in request["inputs"]:
            self._theirs[number], self._inputs[number] = os.pipe()
        for numbers in request["outputs"]:  # stdout and stderr may share a pipe, to keep order
            self._outputs[numbers[0]], end = os.pipe()
            self._theirs.update(dict.fromkeys(numbers, end))
        if terminal := request["terminal"]:
            self._outputs[TERMINAL], end = os.openpty()
            self._inputs[TERMINAL] = os.dup(self._outputs[TERMINAL])
            self._theirs.update(dict.fromkeys([TERMINAL, *terminal["descriptors"]], end))
            self._resize(terminal["size"])
            if not terminal["raw"]:  # the session's own terminal echoes and ends lines
                modes = termios.tcgetattr(end)
                modes[_OUTPUT_FLAGS] &= ~termios.OPOST
                modes[_LOCAL_FLAGS] &= ~termios.ECHO
                termios.tcsetattr(end, termios.TCSANOW, modes)
        for descriptor in (*self._inputs.values(), *self._outputs.values()):
            os.set_blocking(descriptor, False)

    def _become(self, allowance: Allowance, report: int) -> NoReturn:
        request, code = self._request, errno.EINVAL
        try:
            os.setsid()
            if TERMINAL in self._theirs:
                fcntl.ioctl(self._theirs[TERMINAL], termios.TIOCSCTTY, 0)
                fork_job(self._theirs.pop(TERMINAL))
            os.write(report, b"%d" % os.getpid())
            lowest = max(self._theirs, default=2) + 1
            report = fcntl.fcntl(report, fcntl.F_DUPFD_CLOEXEC, lowest)
            moved = {
                number: fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, lowest)
                for number, end in self._theirs.items()
            }
            os.closerange(0, 3)
            for number, end in moved.items():
                os.dup2(end, number)
            for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT):
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            with contextlib.suppress(OSError):
                os.chdir(request["cwd"])
            os.umask(request["umask"])
            limit_program(allowance)
            path = next(filter(os.path.exists, request["paths"]), request["paths"][0])
            os.execve(path, request["argv"], request["environ"])
        except OSError as error:
            code = error.errno or code
        finally:
            os.write(report, b" %d" % code)
            os._exit(127)

    def _resize(self, size: list[int]) -> None:
        if TERMINAL in self._theirs:
            fcntl.ioctl(self._theirs[TERMINAL], termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))

    def _drain(self, stream: int) -> None:
        for _ in range(_LAST_CHUNKS):
            if not self._pass_output(stream):
                break

    def _pass_output(self, stream: int) -> bool:
        try:
            data = os.read(self._outputs[stream], CHUNK_BYTES)
        except (OSError, KeyError):
            return False
        if data:
            self._unconfirmed.add(stream)
            self._send(pack("output", data, id=self.id, stream=stream))
        return bool(data)

    def _pass_input(self, stream: int) -> None:
        with contextlib.suppress(OSError, KeyError):
            data = self._unwritten[stream]
            self._unwritten[stream] = data[os.write(self._inputs[stream], data) :]
            if not self._unwritten[stream]:
                del self._unwritten[stream]
                self._send(pack("taken", id=self.id, stream=stream))
