"""Starting a program for the session, with pipes and a terminal to it."""

import contextlib
import fcntl
import os
import struct
import termios

from . import terminals
from .launcher import Launcher
from .loop import Fields, Link
from .streams import Stream, Streams
from .tracee import Process
from .tracer import Tracer


class Program:
    def __init__(self, request: Fields, link: Link, streams: Streams) -> None:
        self._request, self._link, self._streams = request, link, streams
        self._theirs: dict[int, int] = {}  # by the number that the program knows it by
        self._terminal = -1
        for number, stream in request["inputs"]:
            self._theirs[number], ours = os.pipe()
            streams.add(ours, stream)
        self._input = streams.open.get(dict(request["inputs"]).get(0, 0))
        for numbers, stream in request["outputs"]:  # stdout and stderr may share one, to keep order
            ours, theirs = os.pipe()
            streams.add(ours, stream)
            self._theirs.update(dict.fromkeys(numbers, theirs))
        if terminal := request["terminal"]:
            ours, self._terminal = os.openpty()
            streams.open[streams.add(ours, terminal["stream"])].resize(terminal)
            self._theirs.update(dict.fromkeys(terminal["descriptors"], self._terminal))
            if not terminal["raw"]:
                terminals.leave_echo_to_session(self._terminal)

    def start(self, launcher: Launcher, tracer: Tracer, proc: int) -> None:
        request = self._request
        self._child = launcher.launch(request, dict(sorted(self._theirs.items())), proc)
        real_pid = self._child.pid
        process = Process(request["id"], request["pid"], real_pid, proc, request["parent"])
        process.is_new, process.session = True, request["session"]
        process.niceness, process.limits = request["niceness"], request["limits"]
        tracer.adopt(real_pid, process, is_stopped=False)
        # We keep the reading end of its input, to count what it leaves unread, and its terminal.
        kept = {self._theirs.get(0), self._terminal}
        for descriptor in {*self._theirs.values()} - kept:
            os.close(descriptor)
        self._theirs = {n: each for n, each in self._theirs.items() if each in kept}

    def drain(self) -> None:
        for stream in self._outputs():
            stream.tell_when_dry()

    def finish(self) -> int:
        """Return how much input it has left unread, which belongs to the next command."""
        unread = 0
        if stream := self._input:
            unread = sum(map(len, stream.unwritten))
        if 0 in self._theirs and self._theirs[0] != self._terminal:
            waiting = fcntl.ioctl(self._theirs[0], termios.FIONREAD, bytes(4))
            unread += struct.unpack("i", waiting)[0]
        if terminal := self._request["terminal"]:
            with contextlib.suppress(KeyError):
                self._streams.open[terminal["stream"]].is_over = True
        self.drain()
        for descriptor in {*self._theirs.values(), self._terminal} - {-1}:
            os.close(descriptor)
        return unread

    def _outputs(self) -> list[Stream]:
        numbers = [stream for _, stream in self._request["outputs"]]
        if terminal := self._request["terminal"]:
            numbers.append(terminal["stream"])
        return [self._streams.open[each] for each in numbers if each in self._streams.open]
